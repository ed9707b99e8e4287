//! Conjugate gradients on a sparse matrix whose rows are divided among the images. With `--exact`,
//! the solution has the same bits on any number of images.

use clap::Parser;
use parweave::{Max, Sum};
use std::time::Instant;

#[derive(Parser)]
struct Arguments {
    #[arg(default_value_t = 10_000)]
    unknowns: u32,
    #[arg(default_value = "1")]
    repeats: std::num::NonZeroU32,
    #[arg(long)]
    exact: bool,
}

/// The columns and values of a row. The matrix is symmetric, and its diagonal dominates.
fn row(i: usize, n: usize) -> [(u32, f64); 7] {
    let columns = [1 % n, n / 61, n / 3].map(|step| [(i + step) % n, (i + n - step) % n]);
    let mut row = [(i as u32, 0.01); 7];
    for (k, &j) in columns.as_flattened().iter().enumerate() {
        row[k + 1] = (j as u32, -1.0 / (1 + (i + j) % 7) as f64);
        row[0].1 -= row[k + 1].1;
    }
    row
}

fn main() -> Result<(), parweave::Error> {
    let Arguments { unknowns, repeats, exact } = Arguments::parse();
    parweave::run(|image| {
        let (world, n) = (image.world(), unknowns as usize);
        let entries = world.share(n).flat_map(|i| row(i, n));
        let (columns, values): (Vec<u32>, Vec<f64>) = entries.unzip();
        let mut whole = vec![0.0; n];
        let mut multiply = |x: &[f64], y: &mut [f64]| {
            world.collect_into(x, &mut whole[..]);
            for (y, (columns, values)) in
                y.iter_mut().zip(columns.chunks_exact(7).zip(values.chunks_exact(7)))
            {
                *y = columns.iter().zip(values).map(|(&j, value)| value * whole[j as usize]).sum();
            }
        };
        let dot = |x: &[f64], y: &[f64]| {
            let terms = x.iter().zip(y).map(|(x, y)| x * y);
            if exact { world.exact_total(terms) } else { world.reduce_all_value(terms.sum(), Sum) }
        };
        let wanted = Vec::from_iter(world.share(n).map(|i| (i % 10) as f64));
        let [mut b, mut x, mut r, mut p, mut q] = [(); 5].map(|()| wanted.clone());
        multiply(&wanted, &mut b);

        world.barrier();
        let (started, mut steps) = (Instant::now(), 0);
        for _ in 0..repeats.get() {
            x.fill(0.0);
            r.copy_from_slice(&b);
            p.copy_from_slice(&b);
            let mut residue = dot(&r, &r);
            steps = 0;
            while residue > 1e-16 {
                multiply(&p, &mut q);
                let alpha = residue / dot(&p, &q);
                x.iter_mut().zip(&p).for_each(|(x, p)| *x += alpha * p);
                r.iter_mut().zip(&q).for_each(|(r, q)| *r -= alpha * q);
                let before = std::mem::replace(&mut residue, dot(&r, &r));
                p.iter_mut().zip(&r).for_each(|(p, r)| *p = r + residue / before * *p);
                steps += 1;
            }
        }
        let seconds = world.reduce_all_value(started.elapsed().as_secs_f64(), Max);

        assert!(x.iter().zip(&wanted).all(|(x, wanted)| (x - wanted).abs() < 1e-5), "wrong solution");
        let bits = world.reduce_all_value(x.iter().map(|x| x.to_bits()).fold(0, u64::wrapping_add), Sum);
        if image.rank() == 0 {
            println!("{n} unknowns solved in {seconds:.6} s\n{steps} steps, checksum {bits:016x}");
        }
    })?;
    Ok(())
}
