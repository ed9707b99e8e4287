//! `parweave bench yardstick`: the work on which parweave is compared with MPI.
//!
//! The peers in `benches/` do the same, step for step. A change to the steps, sizes or batching here makes the
//! comparison meaningless unless the peers change too.

mod active;
mod cases;
mod messages;
mod pair;
mod pieces;
mod signalling;
mod sums;
mod updates;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use parweave::Team;
use serde::Serialize;

use super::harness::{Benchmark, Harness, MemoryLimit, Options, median_step_ns, slowest_seconds};
use super::units::{format_bytes, parse_bytes, round_to};
use cases::{CASES, Case, Work};

const LEAST_BATCH_SECONDS: f64 = 0.003;
/// Unless asked for more, the most that one exchange moves in all. It keeps a default run short.
const DEFAULT_EXCHANGE_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Yardstick {
    /// The cases to run [default: those from barrier to flood]
    #[arg(value_name = "CASE", value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name)))]
    cases: Vec<String>,

    /// Leave out the sizes above this [default: 4MiB, less above 4 images]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes::<8>, allow_negative_numbers = true)]
    max_bytes: Option<usize>,

    /// Run barriers and collectives on a team split from the world, of all images in reverse order
    #[arg(long)]
    sub_team: bool,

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
        let world = harness.image.world();
        let sub_team = self.sub_team.then(|| world.split(0, world.size() - 1 - world.rank()));
        let mut work = harness.agree(Work::new(harness.image, buffer_bytes))?;
        if let Some(team) = &sub_team {
            work.team = team;
            harness.report.table_line("barriers and collectives on a team in reverse order");
        }
        harness.report.table_line(format_args!("\n{:16} {:>8} {:>12}", "case", "size", "ns"));
        harness.report.expect_steps(cells.len());
        for Cell { case, bytes, .. } in cells {
            let (name, size) = (case.name, format_bytes(bytes));
            harness.report.begin_step(format_args!("{name} {size}"));
            let ns = harness.agree((case.time)(&mut work, bytes))?;
            harness.agree((case.check)(&mut work, bytes))?;
            harness.report.point("median of the batches", name, bytes, ns);
            harness.report.record(&Timing { case: name, bytes, ns: round_to(ns, 1) });
            harness.report.table_line(format_args!("{name:16} {size:>8} {ns:12.1}"));
        }
        Ok(())
    }
}

impl Yardstick {
    fn cells_that_fit(&self, harness: &mut Harness) -> Result<Vec<Cell>> {
        let world = harness.image.world();
        for case in CASES.iter().filter(|case| self.names(case)) {
            let Case { name, least_images, .. } = case;
            ensure!(world.size() >= *least_images, "{name} needs at least {least_images} images");
        }
        let budget = self.memory.per_image(world);
        let (fitting, too_large): (Vec<_>, Vec<_>) = self.cells(world.size()).partition(|cell| {
            2 * cell.buffer_bytes + cell.bytes * (cell.case.extra_blocks)(world.size()) <= budget
        });
        harness.report_shortage(
            budget,
            !fitting.is_empty(),
            too_large.iter().map(|cell| cell.bytes).min(),
        )?;
        Ok(fitting)
    }

    fn names(&self, case: &Case) -> bool {
        self.cases.iter().any(|name| name == case.name)
    }

    fn cells(&self, images: usize) -> impl Iterator<Item = Cell> {
        let max_bytes = self.max_bytes.unwrap_or((DEFAULT_EXCHANGE_BYTES / images / images).max(8));
        let is_default = move |case: &Case| case.runs_by_default && images >= case.least_images;
        let is_wanted =
            move |case: &&Case| if self.cases.is_empty() { is_default(case) } else { self.names(case) };
        CASES.iter().filter(is_wanted).flat_map(move |case| {
            let sizes = case.sizes.iter().filter(move |&&bytes| bytes <= max_bytes);
            sizes.map(move |&bytes| Cell { case, bytes, buffer_bytes: bytes * (case.buffer_blocks)(images) })
        })
    }
}

/// The median, over the batches, of the slowest image's mean time for a step. Collective.
fn step_ns(world: &Team, mut step: impl FnMut(usize)) -> f64 {
    let batch_seconds = |steps| slowest_seconds(world, || (0..steps).for_each(&mut step));
    median_step_ns(world.size(), LEAST_BATCH_SECONDS, batch_seconds)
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
