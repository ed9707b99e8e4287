//! Times every operation on awkward sizes, to find the cliffs where one method hands over to the next.
//!
//! `cargo bench --bench sweep -- [WORD...]`, with the layout in the `PARWEAVE_*` variables. A word is
//! an operation, a size in bytes, or one of `nonblocking`, `untouched`, `unaligned` and `sub-team`.
//! A `!` marks a cell that took a third longer than the next larger one.

use parweave::bytemuck::{cast_slice, cast_slice_mut};
use parweave::{ExactSum, Image, Max, Pieces, Shared, Sum, Team};
use std::hint::black_box;
use std::time::Instant;

/// Pairs lie on either side of a change of method.
const SIZES: &[usize] =
    &[24, 576, 600, 1000, 2048, 2100, 12_000, 12_500, 16384, 16500, 32768, 33000, 100_000, 1_000_000];
const OPERATIONS: &str = "broadcast scatter gather gather_all exchange reduce_i32 reduce_all_f32 reduce_all_own \
                          exact_sum_f32 scan reduce_scatter collect gather_uneven scatter_uneven exchange_uneven \
                          ping_pong send_receive put get";

struct Sweep<'a> {
    image: &'a Image,
    team: Team,
    array: Shared<u32>,
    source: &'a mut [u32],
    result: &'a mut [u32],
    pieces: Pieces<u32>,
    is_blocking: bool,
    touches: bool,
}

impl Sweep<'_> {
    fn step(&mut self, operation: &str, len: usize, step: usize) {
        let Self { image, team, array, pieces, .. } = self;
        let (rank, size) = (team.rank(), team.size());
        let (root, next) = (step % size, (rank + 1) % size);
        let blocks =
            |words: &[&str]| if words.iter().any(|word| operation.contains(word)) { size } else { 1 };
        let source = &mut self.source[..len * blocks(&["scatter", "exchange"])];
        let result = &mut self.result[..len * blocks(&["gather", "exchange"])];
        if self.touches {
            source.iter_mut().step_by(16).for_each(|word| *word = 1.5f32.to_bits() + step as u32 % 1000);
        }
        let source = &*black_box(source);
        macro_rules! call {
            ($name:ident($($argument:expr),*)) => {
                match self.is_blocking {
                    true => _ = team.$name($($argument),*),
                    false => image.scope(|scope| _ = team.start(scope).$name($($argument),*).wait()),
                }
            };
        }
        match operation {
            "broadcast" => call!(broadcast(source, result, root)),
            "scatter" => call!(scatter(source, result, root)),
            "gather" => call!(gather(source, result, root)),
            "gather_all" => call!(gather_all(source, result)),
            "exchange" => call!(exchange(source, result)),
            "reduce_i32" => call!(reduce(cast_slice::<_, i32>(source), cast_slice_mut(result), Max, root)),
            "reduce_all_f32" => call!(reduce_all(cast_slice::<_, f32>(source), cast_slice_mut(result), Sum)),
            "reduce_all_own" => {
                call!(reduce_all(source, result, |left: u32, right: u32| left.saturating_add(right)))
            }
            "exact_sum_f32" => {
                call!(reduce_all(cast_slice::<_, f32>(source), cast_slice_mut(result), ExactSum))
            }
            "scan" => call!(scan(source, result, Sum)),
            "reduce_scatter" => call!(reduce_scatter(source, result, Sum)),
            "collect" => call!(collect_into(source, pieces)),
            "gather_uneven" => call!(gather_uneven_into(source, pieces, root)),
            "scatter_uneven" => call!(scatter_uneven_into(source.chunks(len), pieces, root)),
            "exchange_uneven" => call!(exchange_uneven_into(source.chunks(len), pieces)),
            "ping_pong" if rank ^ 1 == size => {}
            "ping_pong" if (rank + step).is_multiple_of(2) => call!(send(source, rank ^ 1, 0)),
            "ping_pong" => call!(receive(result, rank ^ 1, 0)),
            "send_receive" => _ = team.send_receive(source, next, result, None, 0),
            "put" => array.put(source, next, 0),
            "get" => array.get(result, next, 0),
            _ => unreachable!("it comes from the list"),
        }
        if self.touches {
            let result =
                if operation.contains("uneven") || operation == "collect" { &**pieces } else { &*result };
            black_box(result.iter().step_by(16).fold(0, |seen, word| seen ^ word));
        }
    }

    /// The median of five batches, each timed on its slowest image.
    fn microseconds(&mut self, operation: &str, len: usize) -> f64 {
        let mut steps = 2 * self.team.size();
        let mut batch = |steps| {
            self.team.barrier();
            let start = Instant::now();
            (0..steps).for_each(|step| self.step(operation, len, step));
            self.image.quiet();
            let mut seconds = [start.elapsed().as_secs_f64()];
            self.team.reduce_all_in_place(&mut seconds, Max);
            seconds[0]
        };
        batch(steps);
        while batch(steps) < 0.001 {
            steps *= 2;
        }
        let mut times = [(); 5].map(|()| batch(steps) / steps as f64 * 1e6);
        times.sort_by(f64::total_cmp);
        times[2]
    }
}

fn main() -> Result<(), parweave::Error> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let has = |word: &str| words.iter().any(|other| other == word);
    let mut sizes = Vec::from_iter(words.iter().filter_map(|word| word.parse::<usize>().ok()));
    sizes.extend(SIZES.iter().filter(|_| words.iter().all(|word| word.parse::<usize>().is_err())));
    let is_chosen = |operation: &&str| has(operation) || !OPERATIONS.split(' ').any(has);
    parweave::run(|image| {
        let (world, most) = (image.world(), sizes.iter().max().map_or(0, |bytes| bytes.div_ceil(4)));
        let team = if has("sub-team") { world.split(0, world.size() - world.rank()) } else { world.clone() };
        let [mut source, mut result] = [(); 2].map(|()| vec![1.5f32.to_bits(); most * world.size() + 3]);
        let skip = usize::from(has("unaligned"));
        let mut sweep = Sweep {
            image,
            array: team.allocate(most).expect("room for the largest size"),
            team,
            source: &mut source[skip..],
            result: &mut result[3 * skip..],
            pieces: Pieces::default(),
            is_blocking: !has("nonblocking"),
            touches: !has("untouched"),
        };
        let print = |row: String| (image.rank() == 0).then(|| println!("{row}"));
        print(
            sizes.iter().fold(format!("{:16}", "µs for bytes"), |row, bytes| row + &format!("{bytes:>9} ")),
        );
        for operation in OPERATIONS.split(' ').filter(is_chosen) {
            let times =
                Vec::from_iter(sizes.iter().map(|bytes| sweep.microseconds(operation, bytes.div_ceil(4))));
            let mark = |index: usize| {
                if times.get(index + 1).is_some_and(|next| times[index] > next * 4.0 / 3.0) {
                    '!'
                } else {
                    ' '
                }
            };
            print(times.iter().enumerate().fold(format!("{operation:16}"), |row, (index, time)| {
                row + &format!("{time:9.2}{}", mark(index))
            }));
        }
    })?;
    Ok(())
}
