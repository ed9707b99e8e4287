//! `parweave bench multisend`: many threads of one image send at once.

mod completion;
mod fan_out;
mod rates;
mod windows;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use parweave::Max;

use super::harness::{Benchmark, Harness, MOST_THREADS, Options};
use super::units::{format_count, parse_bytes, parse_count, parse_count_up_to, parse_duration};
use completion::Waiter;
use fan_out::FanOut;
use rates::{Column, Rates};

/// The image whose threads send.
const SENDER: usize = 0;

#[derive(clap::Args)]
pub struct Multisend {
    /// The variants to run [default: all]
    #[arg(value_name = "VARIANT", value_enum)]
    variants: Vec<Variant>,

    /// Numbers of sending threads. A variant with a thread for each target runs those below the number
    /// of targets, and then that number
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1,2,4,8")]
    #[arg(value_parser = parse_count_up_to::<1, MOST_THREADS>, allow_negative_numbers = true)]
    threads: Vec<u32>,

    /// Leave out the sizes above this
    #[arg(long, value_name = "SIZE", default_value = "2MiB")]
    #[arg(value_parser = parse_bytes::<{ windows::SIZES[0] }>, allow_negative_numbers = true)]
    max_bytes: usize,

    /// Messages of each size to each target, checked and again timed; not for windows
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = parse_count::<1>, allow_negative_numbers = true)]
    rounds: u32,

    /// Soak: repeat the run with new data until this much time has passed (90, 30s, 10m)
    #[arg(long, value_name = "TIME", value_parser = parse_duration, allow_negative_numbers = true)]
    duration: Option<Duration>,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Variant {
    /// A thread for each target, which waits for its own send
    OwnerWaits,
    /// A thread for each target; the first waits for all the sends
    OneWaitsAll,
    /// Any number of threads send windows of 64 small messages, each answered once
    Windows,
}

impl Variant {
    fn name(self) -> &'static str {
        match self {
            Self::OwnerWaits => "owner_waits",
            Self::OneWaitsAll => "one_waits_all",
            Self::Windows => "windows",
        }
    }

    /// `Some` for the variants with a thread for each target.
    fn waiter(self) -> Option<Waiter> {
        match self {
            Self::OwnerWaits => Some(Waiter::Owner),
            Self::OneWaitsAll => Some(Waiter::FirstThread),
            Self::Windows => None,
        }
    }
}

impl Benchmark for Multisend {
    fn name(&self) -> &'static str {
        "multisend"
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn run(&self, harness: &mut Harness) -> Result<()> {
        let world = harness.image.world();
        ensure!(world.size() > 1, "multisend needs at least 2 images");
        let start = Instant::now();
        self.sweep(harness, 0)?;
        let Some(duration) = self.duration else { return Ok(()) };
        let mut sweeps = 1;
        loop {
            // One clock for all, so that all stop after the same sweep.
            let mut seconds = [start.elapsed().as_secs_f64()];
            world.reduce_all_in_place(&mut seconds, Max);
            if seconds[0] >= duration.as_secs_f64() {
                let sweeps = format_count(sweeps, "sweep");
                harness.report.table_line(format_args!("\nsoak: {sweeps} in {:.1} s  PASS", seconds[0]));
                return Ok(());
            }
            self.sweep(harness, sweeps)?;
            sweeps += 1;
        }
    }
}

impl Multisend {
    /// Runs every variant once. Only the first sweep prints its figures.
    fn sweep(&self, harness: &mut Harness, sweep: u64) -> Result<()> {
        let images = harness.image.size();
        let is_wanted = |variant: &Variant| self.variants.is_empty() || self.variants.contains(variant);
        let variants = Variant::value_variants().iter().copied().filter(is_wanted);
        let steps = variants.clone().map(|variant| self.thread_counts(variant, images).len()).sum();
        harness.report.expect_steps(steps);
        for variant in variants {
            let rates = self.measure(harness, variant, sweep)?;
            if sweep == 0 {
                rates.print(harness);
            }
        }
        Ok(())
    }

    fn measure(&self, harness: &mut Harness, variant: Variant, sweep: u64) -> Result<Rates> {
        let sizes = self.sizes(variant);
        let mut columns = Vec::new();
        for threads in self.thread_counts(variant, harness.image.size()) {
            let place =
                format!("sweep {}, {}, {}", sweep + 1, variant.name(), format_count(threads, "thread"));
            harness.report.begin_step(&place);
            let message_ns = match variant.waiter() {
                Some(waiter) => {
                    FanOut { waiter, threads, sizes: &sizes, rounds: self.rounds, sweep }.message_ns(harness)
                }
                None => {
                    sizes.iter().map(|&bytes| windows::message_ns(harness, threads, bytes, sweep)).collect()
                }
            };
            columns.push(Column { threads, message_ns: message_ns.context(place)? });
        }
        Ok(Rates { variant: variant.name(), sizes, columns })
    }

    fn sizes(&self, variant: Variant) -> Vec<usize> {
        let mut sizes = if variant == Variant::Windows { windows::SIZES.to_vec() } else { fan_out::sizes() };
        sizes.retain(|&bytes| bytes <= self.max_bytes);
        sizes
    }

    fn thread_counts(&self, variant: Variant, images: usize) -> Vec<usize> {
        let asked = self.threads.iter().map(|&threads| threads as usize);
        if variant == Variant::Windows {
            return asked.collect();
        }
        let targets = (images - 1).min(fan_out::MOST_TARGETS);
        asked.filter(|&threads| threads < targets).chain([targets]).collect()
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        suite: Multisend,
    }

    #[test]
    fn only_windows_has_more_threads_than_targets() {
        let suite = Command::parse_from(["multisend"]).suite;
        assert_eq!(suite.thread_counts(Variant::Windows, 2), [1, 2, 4, 8]);
        assert_eq!(suite.thread_counts(Variant::OwnerWaits, 2), [1]);
        assert_eq!(suite.thread_counts(Variant::OneWaitsAll, 500), [1, 2, 4, 8, 127]);
    }
}
