//! `parweave bench collect`: the latency of single calls of `collect`, with a barrier between them.

use std::ops::{Range, RangeInclusive};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parweave::Team;
use serde::Serialize;

use super::buffer::PageAligned;
use super::harness::{Benchmark, Harness, MemoryLimit, Options};
use super::pattern::Payload;
use super::uneven::{self, ELEMENT_BYTES};
use super::units::{format_bytes, microseconds_each, parse_bytes, parse_count};

/// Larger sizes get fewer calls by default.
const SMALL_BYTES: usize = 8 << 10;

#[derive(clap::Args)]
#[command(version, disable_version_flag = true, display_name = "parweave")]
pub struct Collect {
    /// The bytes from each image, which double from MIN (4) up to MAX
    #[arg(long, short = 'm', visible_alias = "max-bytes", value_name = "[MIN:]MAX", default_value = "1MiB")]
    #[arg(value_parser = parse_sizes, allow_negative_numbers = true)]
    sizes: RangeInclusive<usize>,

    /// Timed calls at each size [default: 1000, and 100 above 8KiB]
    #[arg(long, short, value_name = "N", value_parser = parse_count::<1>, allow_negative_numbers = true)]
    iterations: Option<u32>,

    /// Untimed calls before those [default: 200, and 10 above 8KiB]
    #[arg(long, value_name = "N", value_parser = parse_count::<0>, allow_negative_numbers = true)]
    warm_up: Option<u32>,

    /// Add the fastest and slowest image's times, and the iterations, to the table
    #[arg(long, short)]
    full: bool,

    /// Vary each image's piece from call to call, between empty and twice the size
    #[arg(long)]
    uneven: bool,

    #[command(flatten)]
    memory: MemoryLimit,

    /// Print version
    #[arg(long, short, action = clap::ArgAction::Version)]
    version: (),

    #[command(flatten)]
    options: Options,
}

fn parse_sizes(text: &str) -> Result<RangeInclusive<usize>, String> {
    let parse = parse_bytes::<ELEMENT_BYTES>;
    let (least, most) = match text.split_once(':') {
        Some((least, most)) => (parse(least)?, parse(most)?),
        None => (ELEMENT_BYTES, parse(text)?),
    };
    if !least.is_multiple_of(ELEMENT_BYTES) {
        return Err(format!("the first size must be a multiple of {ELEMENT_BYTES} bytes"));
    }
    if least > most {
        return Err("the first size is above the last".into());
    }
    Ok(least..=most)
}

/// The mean, least and greatest of the images' mean times for a call.
#[derive(Serialize)]
struct Timing {
    bytes: usize,
    mean_us: f64,
    min_us: f64,
    max_us: f64,
    iterations: u32,
}

impl Timing {
    /// Combines each image's total `seconds`. Collective.
    fn of_all(world: &Team, bytes: usize, iterations: u32, seconds: f64) -> Self {
        let mut all = vec![0.0; world.size()];
        world.gather_all(&[seconds], &mut all);
        all.sort_by(f64::total_cmp);
        let mean = all.iter().sum::<f64>() / all.len() as f64;
        let [mean_us, min_us, max_us] =
            [mean, all[0], all[all.len() - 1]].map(|seconds| microseconds_each(seconds, iterations));
        Self { bytes, mean_us, min_us, max_us, iterations }
    }
}

impl Benchmark for Collect {
    fn name(&self) -> &'static str {
        "collect"
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn run(&self, harness: &mut Harness) -> Result<()> {
        let world = harness.image.world();
        ensure!(world.size() >= 2, "collect needs at least 2 images");
        let sizes = self.sizes_that_fit(harness)?;
        let pieces = if self.uneven { "from empty to twice the size" } else { "of one size" };
        harness.report.table_line(format_args!("pieces {pieces}\n"));
        harness.report.table_line(self.row(["size", "mean us", "min us", "max us", "iterations"]));
        harness.report.expect_steps(sizes.len());
        for bytes in sizes {
            let size = format_bytes(bytes);
            harness.report.begin_step(&size);
            let timing = self.measure(harness, bytes)?;
            harness.report.record(&timing);
            for (line, us) in
                [("slowest image", timing.max_us), ("mean", timing.mean_us), ("fastest image", timing.min_us)]
            {
                harness.report.point(format_args!("pieces {pieces}"), line, bytes, us * 1e3);
            }
            let [mean, min, max] =
                [timing.mean_us, timing.min_us, timing.max_us].map(|us| format!("{us:.3}"));
            harness.report.table_line(self.row([&size, &mean, &min, &max, &timing.iterations.to_string()]));
        }
        Ok(())
    }
}

impl Collect {
    fn row(&self, cells: [&str; 5]) -> String {
        let shown = if self.full { &cells[..] } else { &cells[..2] };
        shown.iter().map(|cell| format!("{cell:>12}")).collect::<Vec<_>>().join(" ")
    }

    /// How many times the size a piece can be.
    fn longest(&self) -> usize {
        if self.uneven { uneven::LONGEST } else { 1 }
    }

    /// Collective.
    fn sizes_that_fit(&self, harness: &Harness) -> Result<Vec<usize>> {
        let world = harness.image.world();
        let budget = self.memory.per_image(world);
        // An image holds its own piece, and one from everybody.
        let largest = budget / self.longest() / (1 + world.size());
        let (fitting, too_large): (Vec<_>, Vec<_>) =
            std::iter::successors(Some(*self.sizes.start()), |bytes| bytes.checked_mul(2))
                .take_while(|bytes| self.sizes.contains(bytes))
                .partition(|&bytes| bytes <= largest);
        harness.report_shortage(budget, !fitting.is_empty(), too_large.first().copied())?;
        Ok(fitting)
    }

    /// The untimed and the timed calls at a size.
    fn calls(&self, bytes: usize) -> (u32, u32) {
        let (warm_up, iterations) = if bytes <= SMALL_BYTES { (200, 1000) } else { (10, 100) };
        (self.warm_up.unwrap_or(warm_up), self.iterations.unwrap_or(iterations))
    }

    /// Collective.
    fn measure(&self, harness: &mut Harness, bytes: usize) -> Result<Timing> {
        let world = harness.image.world();
        let place = || format!("image {}: collect of {bytes} bytes", world.rank());
        let mut trial = harness.agree(Trial::new(self, world, bytes / ELEMENT_BYTES))?;
        for turn in 0..uneven::TURNS {
            trial.renew_data();
            trial.call(turn..turn + 1);
            harness.agree(trial.check(turn).with_context(place))?;
        }
        let (warm_up, iterations) = self.calls(bytes);
        let timed = warm_up as usize..warm_up as usize + iterations as usize;
        trial.renew_data();
        trial.call(0..timed.start);
        let seconds = trial.call(timed.clone()).as_secs_f64();
        harness.agree(trial.check(timed.end - 1).with_context(place))?;
        Ok(Timing::of_all(world, bytes, iterations, seconds))
    }
}

/// One image's calls at one size.
struct Trial<'a> {
    world: &'a Team,
    mean_len: usize,
    uneven: bool,
    source: PageAligned<u32>,
    result: PageAligned<u32>,
    /// The elements that the latest call reported.
    received: usize,
    serial: u64,
}

impl<'a> Trial<'a> {
    fn new(suite: &Collect, world: &'a Team, mean_len: usize) -> Result<Self> {
        let longest = mean_len * suite.longest();
        let (source, result) = (PageAligned::zeroed(longest)?, PageAligned::zeroed(longest * world.size())?);
        Ok(Self { world, mean_len, uneven: suite.uneven, source, result, received: 0, serial: 0 })
    }

    fn piece_len(&self, rank: usize, turn: usize) -> usize {
        if self.uneven { uneven::piece_len(self.mean_len, rank + turn) } else { self.mean_len }
    }

    fn payload(&self, rank: usize) -> Payload {
        Payload::of((self.mean_len, self.serial, rank))
    }

    fn renew_data(&mut self) {
        self.serial += 1;
        self.payload(self.world.rank()).fill(&mut self.source);
    }

    /// Makes a call for each turn, and returns the time spent inside them. Collective.
    fn call(&mut self, turns: Range<usize>) -> Duration {
        let mut inside = Duration::ZERO;
        for turn in turns {
            let piece = &self.source[..self.piece_len(self.world.rank(), turn)];
            let result = &mut self.result[..];
            self.world.barrier();
            let start = Instant::now();
            self.received = self.world.collect_into(piece, result);
            inside += start.elapsed();
        }
        // Keeps a fast image's checking away from a slow one's last call.
        self.world.barrier();
        inside
    }

    /// Checks the result of the latest call, which was that of `turn`.
    fn check(&self, turn: usize) -> Result<()> {
        let due = (0..self.world.size()).map(|rank| (self.payload(rank), self.piece_len(rank, turn)));
        uneven::check_pieces(&self.result[..self.received], due)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        suite: Collect,
    }

    #[test]
    fn the_default_calls_fall_above_8_kib_and_those_asked_for_do_not() {
        let calls = |words: &[&str]| [8192, 16384].map(|bytes| Command::parse_from(words).suite.calls(bytes));
        assert_eq!(calls(&["collect"]), [(200, 1000), (10, 100)]);
        assert_eq!(calls(&["collect", "-i", "7", "--warm-up", "0"]), [(0, 7); 2]);
    }

    #[test]
    fn stale_data_and_the_lengths_of_another_call_are_caught() {
        let suite = Command::parse_from(["collect", "--uneven"]).suite;
        let verdicts = parweave::Config::default().threads_per_node(2).run(|image| {
            let mut trial = Trial::new(&suite, image.world(), 6).unwrap();
            trial.renew_data();
            trial.call(1..2);
            let fresh = [1, 2].map(|turn| trial.check(turn).is_ok());
            trial.renew_data();
            (fresh, trial.check(1).is_ok())
        });
        assert_eq!(verdicts.unwrap(), [([true, false], false); 2]);
    }

    #[test]
    fn a_timing_spans_the_images() {
        let timings = parweave::Config::default().threads_per_node(3).run(|image| {
            let timing = Timing::of_all(image.world(), 4, 10, [6e-5, 1e-5, 2e-5][image.rank()]);
            [timing.mean_us, timing.min_us, timing.max_us]
        });
        assert_eq!(timings.unwrap(), [[3.0, 1.0, 6.0]; 3]);
    }
}
