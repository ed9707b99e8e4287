//! Sample sort. Most keys are small, so the images agree on splitters from samples of their keys.

use clap::Parser;
use parweave::{Max, Sum};
use std::time::Instant;

const SAMPLES: usize = 32;

#[derive(Parser)]
struct Arguments {
    #[arg(default_value_t = 1_000_000)]
    total: usize,
    #[arg(default_value = "1")]
    repeats: std::num::NonZeroU32,
}

fn hash(x: u64) -> u64 {
    let x = (x + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (x ^ x >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32
}

fn radix_sort<'a>(mut keys: &'a mut [u32], spare: &'a mut Vec<u32>) {
    spare.resize(spare.len().max(keys.len()), 0);
    let mut spare = &mut spare[..keys.len()];
    for shift in [0, 8, 16, 24] {
        let (mut next, digit) = ([0; 257], |key: u32| (key >> shift & 255) as usize);
        keys.iter().for_each(|&key| next[digit(key) + 1] += 1);
        (0..256).for_each(|digit| next[digit + 1] += next[digit]);
        for &key in &*keys {
            spare[next[digit(key)]] = key;
            next[digit(key)] += 1;
        }
        std::mem::swap(&mut keys, &mut spare);
    }
}

fn main() -> Result<(), parweave::Error> {
    let Arguments { total, repeats } = Arguments::parse();
    parweave::run(|image| {
        let world = image.world();
        let input =
            Vec::from_iter(world.share(total).map(|i| hash(i as u64)).map(|x| (x >> (x % 16)) as u32));
        let [mut keys, mut sorted, mut splitters, mut spare] = [const { Vec::new() }; 4];

        world.barrier();
        let started = Instant::now();
        for _ in 0..repeats.get() {
            keys.clone_from(&input);
            radix_sort(&mut keys, &mut spare);
            let samples: [_; SAMPLES] =
                std::array::from_fn(|i| *keys.get(i * keys.len() / SAMPLES).unwrap_or(&0));
            splitters.resize(SAMPLES * world.size(), 0);
            world.gather_all(&samples, &mut splitters);
            radix_sort(&mut splitters, &mut spare);
            let cut =
                |rank| keys.partition_point(|key| splitters.get(rank * SAMPLES).is_none_or(|end| key < end));
            world.exchange_uneven_into((0..world.size()).map(|to| &keys[cut(to)..cut(to + 1)]), &mut sorted);
            radix_sort(&mut sorted, &mut spare);
        }
        let seconds = world.reduce_all_value(started.elapsed().as_secs_f64(), Max);

        let before = world.exclusive_scan_value(*sorted.last().unwrap_or(&0), Max, 0);
        assert!([before].iter().chain(&sorted).is_sorted(), "keys are out of order");
        let checksum =
            |keys: &[u32]| world.reduce_all_value(keys.iter().map(|&key| hash(key.into())).sum::<u64>(), Sum);
        assert_eq!(checksum(&sorted), checksum(&input), "keys were lost");
        let most = world.reduce_all_value(sorted.len(), Max);
        if image.rank() == 0 {
            println!("{total} keys sorted, at most {most} to a rank, in {seconds:.6} s");
        }
    })?;
    Ok(())
}
