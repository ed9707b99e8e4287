//! What every suite shares: common options, timing, output, and stopping all images on a failure.

mod batches;
mod memory;
mod plot;
mod progress;
mod report;
mod thread_barrier;
mod threads;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use parweave::{BarrierId, Image, Max, Team};

use super::units::{format_bytes, format_count};
use crate::layout::Layout;
use report::{Format, Report};

pub use batches::median_step_ns;
pub use memory::MemoryLimit;
pub use progress::progress_variable;
pub use thread_barrier::ThreadBarrier;
pub use threads::{MOST_THREADS, join_all, slowest_seconds_with_threads, spawn_unpinned};

/// The options that every suite takes.
#[derive(clap::Args)]
pub struct Options {
    /// How to print the results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// Also draw time against size, in this file on image 0's host
    #[arg(long, value_name = "FILE.svg", value_parser = plot::parse_file, value_hint = clap::ValueHint::FilePath)]
    plot: Option<PathBuf>,

    #[command(flatten)]
    pub layout: Layout,
}

/// A suite, as the harness sees it.
pub trait Benchmark: Sync {
    fn name(&self) -> &'static str;

    fn options(&self) -> &Options;

    /// Runs on every image. An error must come from [`Harness::agree`], or arise on all images alike.
    fn run(&self, harness: &mut Harness) -> Result<()>;
}

/// The error of an image that found nothing wrong itself.
#[derive(Debug, thiserror::Error)]
#[error("stopped, because an image on another node failed")]
struct Stopped;

/// Runs `benchmark` on this node's images, and returns the first failure among them.
pub fn run(benchmark: &dyn Benchmark) -> Result<()> {
    let options = benchmark.options();
    let outcomes = options.layout.config.run(|image| {
        let mut harness = Harness { image, report: Report::new(image, benchmark.name(), options.format) };
        let outcome = harness.begin(benchmark).and_then(|()| benchmark.run(&mut harness));
        let printed = harness.report.finish(outcome.is_ok());
        match outcome.and(printed) {
            // The launcher fails the job if any node fails; the bystanders need not all say so.
            Err(error) if error.is::<Stopped>() && image.rank() != 0 => None,
            outcome => outcome.err(),
        }
    })?;
    outcomes.into_iter().flatten().min_by_key(|error| error.is::<Stopped>()).map_or(Ok(()), Err)
}

/// One image's view of a running suite.
pub struct Harness<'a> {
    pub image: &'a Image,
    pub report: Report,
}

impl Harness<'_> {
    /// Prints the title, and starts the plot if one is wanted. Collective.
    fn begin(&mut self, benchmark: &dyn Benchmark) -> Result<()> {
        let (images, nodes) =
            (format_count(self.image.size(), "image"), format_count(self.image.nodes(), "node"));
        let title = format!("{}: {images} on {nodes}", benchmark.name());
        if let Some(file) = &benchmark.options().plot {
            let plot = (self.image.rank() == 0).then(|| plot::Plot::new(file, title.clone()));
            self.report.plot = self.agree(plot.transpose())?;
        }
        self.report.table_line(title);
        Ok(())
    }

    /// Fails on every image if `outcome` is a failure on any, so that none is left waiting. Collective.
    pub fn agree<T, E: Into<anyhow::Error>>(&mut self, outcome: Result<T, E>) -> Result<T> {
        let outcome = outcome.map_err(Into::into).and_then(|value| self.report.take_error().map(|()| value));
        // A barrier carries the verdict, because the collective that has just failed may be a reduction.
        let vote = if outcome.is_ok() { BarrierId::Named(0) } else { BarrierId::Mismatch };
        let verdict = self.image.world().named_barrier(vote);
        let value = outcome?;
        verdict.map_err(|_| Stopped)?;
        Ok(value)
    }

    /// Fails if no size fits in an image's `budget` of memory, and warns if some size is left out.
    pub fn report_shortage(
        &self,
        budget: usize,
        any_fits: bool,
        least_left_out: Option<usize>,
    ) -> Result<()> {
        ensure!(any_fits, "no size fits in {} of memory for each image", format_bytes(budget));
        if let Some(bytes) = least_left_out {
            self.report.warn(format_args!("short of memory: leaving out sizes from {}", format_bytes(bytes)));
        }
        Ok(())
    }
}

/// Starts `work` on all of `team` together, and returns the slowest image's seconds. Collective.
pub fn slowest_seconds(team: &Team, work: impl FnOnce()) -> f64 {
    team.barrier();
    let start = Instant::now();
    work();
    let mut seconds = [start.elapsed().as_secs_f64()];
    team.reduce_all_in_place(&mut seconds, Max);
    seconds[0]
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use anyhow::anyhow;
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct FailsOnImageTwo {
        #[command(flatten)]
        options: Options,
    }

    impl Benchmark for FailsOnImageTwo {
        fn name(&self) -> &'static str {
            "failing"
        }

        fn options(&self) -> &Options {
            &self.options
        }

        fn run(&self, harness: &mut Harness) -> Result<()> {
            harness.agree(if harness.image.rank() == 2 {
                Err(anyhow!("wrong on image 2"))
            } else {
                Ok(())
            })?;
            panic!("image {} went on after the failure", harness.image.rank());
        }
    }

    #[test]
    fn one_failure_stops_every_image_and_is_the_error_returned() {
        let suite = FailsOnImageTwo::parse_from(["failing", "--threads-per-node", "3", "--format", "csv"]);
        assert_eq!(run(&suite).unwrap_err().to_string(), "wrong on image 2");
    }

    #[test]
    fn every_image_gets_the_slowest_time() {
        let config = parweave::Config::default().threads_per_node(3);
        let times = config.run(|image| {
            let pause = Duration::from_millis(if image.rank() == 1 { 20 } else { 0 });
            slowest_seconds(image.world(), || std::thread::sleep(pause))
        });
        let times = times.unwrap();
        assert!(times.iter().all(|&seconds| seconds >= 0.02 && seconds == times[0]), "{times:?}");
    }
}
