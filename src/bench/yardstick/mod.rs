//! `parweave bench yardstick`: the work on which parweave is compared with MPI.
//!
//! The MPI peer does the same, step for step. A change to the steps, sizes or batching here makes the
//! comparison meaningless unless the peer changes too.

mod cases;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use serde::Serialize;

use super::harness::{Benchmark, Harness, MemoryLimit, Options, slowest_seconds};
use super::units::{format_bytes, parse_bytes, round_to};
use cases::{CASES, Case, Work};

const BATCHES: usize = 9;
const LEAST_BATCH_SECONDS: f64 = 0.003;
/// Unless asked for more, the most that one exchange moves in all. It keeps a default run short.
const DEFAULT_EXCHANGE_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Yardstick {
    /// The cases to run [default: all]
    #[arg(value_name = "CASE", value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name)))]
    cases: Vec<String>,

    /// Leave out the sizes above this [default: 4MiB, less above 4 images]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes::<8>, allow_negative_numbers = true)]
    max_bytes: Option<usize>,

    #[command(flatten)]
    memory: MemoryLimit,

    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Timing {
    case: &'static str,
    bytes: usize,
    ns: f64,
}

/// One case at one size.
struct Cell {
    case: &'static Case,
    bytes: usize,
    /// What the source and the result must each hold.
    buffer_bytes: usize,
}

impl Benchmark for Yardstick {
    fn name(&self) -> &'static str {
        "yardstick"
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn run(&self, harness: &mut Harness) -> Result<()> {
        let cells = self.cells_that_fit(harness)?;
        let buffer_bytes = cells.iter().map(|cell| cell.buffer_bytes).max().unwrap_or(0);
        let mut work = harness.agree(Work::new(harness.image.world(), buffer_bytes))?;
        harness.report.table_line(format_args!("\n{:10} {:>8} {:>12}", "case", "size", "ns"));
        harness.report.expect_steps(cells.len());
        for Cell { case, bytes, .. } in cells {
            let (name, size) = (case.name, format_bytes(bytes));
            harness.report.begin_step(format_args!("{name} {size}"));
            let ns = median_ns(&mut work, case, bytes);
            harness.agree((case.check)(&mut work, bytes))?;
            harness.report.record(&Timing { case: name, bytes, ns: round_to(ns, 1) });
            harness.report.table_line(format_args!("{name:10} {size:>8} {ns:12.1}"));
        }
        Ok(())
    }
}

impl Yardstick {
    fn cells_that_fit(&self, harness: &mut Harness) -> Result<Vec<Cell>> {
        let world = harness.image.world();
        let budget = self.memory.per_image(world);
        let (fitting, too_large): (Vec<_>, Vec<_>) =
            self.cells(world.size()).partition(|cell| 2 * cell.buffer_bytes <= budget);
        ensure!(!fitting.is_empty(), "no size fits in {} of memory for each image", format_bytes(budget));
        if let Some(bytes) = too_large.iter().map(|cell| cell.bytes).min() {
            harness
                .report
                .warn(format_args!("short of memory: leaving out sizes from {}", format_bytes(bytes)));
        }
        Ok(fitting)
    }

    fn cells(&self, images: usize) -> impl Iterator<Item = Cell> {
        let max_bytes = self.max_bytes.unwrap_or((DEFAULT_EXCHANGE_BYTES / images / images).max(8));
        let is_wanted =
            |case: &&Case| self.cases.is_empty() || self.cases.iter().any(|name| name == case.name);
        CASES.iter().filter(is_wanted).flat_map(move |case| {
            let sizes = case.sizes.iter().filter(move |&&bytes| bytes <= max_bytes);
            sizes.map(move |&bytes| Cell { case, bytes, buffer_bytes: bytes * (case.buffer_blocks)(images) })
        })
    }
}

/// The median, over the batches, of the slowest image's mean time for an operation.
fn median_ns(work: &mut Work, case: &Case, bytes: usize) -> f64 {
    let world = work.world;
    let mut batch_seconds =
        |steps: usize| slowest_seconds(world, || (0..steps).for_each(|step| (case.step)(work, bytes, step)));
    let mut steps = 2 * world.size();
    // The first batch only warms up: it could be slow enough to end the doubling too soon.
    batch_seconds(steps);
    while batch_seconds(steps) < LEAST_BATCH_SECONDS {
        steps *= 2;
    }
    let mut seconds: [f64; BATCHES] = std::array::from_fn(|_| batch_seconds(steps));
    seconds.sort_by(f64::total_cmp);
    seconds[BATCHES / 2] / (steps * case.operations_per_step) as f64 * 1e9
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        suite: Yardstick,
    }

    #[test]
    fn the_largest_size_falls_with_the_images_unless_it_is_given() {
        let largest = |words: &[&str], images| {
            Command::parse_from(words).suite.cells(images).map(|cell| cell.bytes).max().unwrap()
        };
        assert_eq!(
            [4, 8, 64, 100_000].map(|images| largest(&["yardstick"], images)),
            [4 << 20, 256 << 10, 4 << 10, 8]
        );
        assert_eq!(largest(&["yardstick", "--max-bytes", "4M"], 64), 4 << 20);
    }
}
