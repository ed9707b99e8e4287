//! `parweave bench semaphores`: posts and signalling puts between neighbours, checked and timed.

mod checks;
mod link;
mod measurement;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::harness::{Benchmark, Harness, Options};
use super::units::{format_bytes, microseconds_each, parse_bytes, parse_count, parse_count_up_to, round_to};
use link::{Link, Put, Signal};
use measurement::{Content, Measurement, Message, Traffic};

/// The most that a semaphore is ever asked to hold.
const MOST_COUNT: u32 = 65_535;
const DEFAULT_ITERATIONS: u32 = 1000;
/// Unless iterations are given, the most that an image sends at one size. It keeps a default run short.
const DEFAULT_BYTES_PER_SIZE: usize = 64 << 20;
/// A warm-up or a check makes one iteration for so many timed ones.
const TIMED_PER_UNTIMED: u32 = 10;

#[derive(clap::Args)]
pub struct Semaphores {
    /// Round trips of a ping-pong, and messages of a flood [default: 1000, fewer above 64KiB]
    #[arg(long, value_name = "N", value_parser = parse_count::<1>, allow_negative_numbers = true)]
    iterations: Option<u32>,

    /// What post_n adds to a semaphore
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = parse_count_up_to::<1, MOST_COUNT>, allow_negative_numbers = true)]
    count: u32,

    /// Upper bound on the sizes, which double from 1 byte
    #[arg(long, value_name = "SIZE", default_value = "2MiB")]
    #[arg(value_parser = parse_bytes::<1>, allow_negative_numbers = true)]
    max_bytes: usize,

    /// Time only this kind of traffic
    #[arg(long, value_enum)]
    traffic: Option<Traffic>,

    /// Time only messages with this content
    #[arg(long, value_enum)]
    content: Option<Content>,

    /// Time only this way of telling the partner
    #[arg(long, value_enum)]
    signal: Option<Signal>,

    /// Skip the untimed run before each measurement
    #[arg(long)]
    no_warm_up: bool,

    /// Skip the checks, both before and after the measurements
    #[arg(long)]
    no_checks: bool,

    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Timing {
    traffic: &'static str,
    method: &'static str,
    bytes: usize,
    count: u32,
    iterations: u32,
    total_seconds: f64,
    mean_us: f64,
    mib_per_second: Option<f64>,
}

impl Benchmark for Semaphores {
    fn name(&self) -> &'static str {
        "semaphores"
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn run(&self, harness: &mut Harness) -> Result<()> {
        ensure!(harness.image.size().is_multiple_of(2), "semaphores needs an even number of images");
        let mut link = Link::new(harness, self.max_bytes)?;
        if !self.no_checks {
            checks::run(harness, &mut link, self)?;
        }
        let measurements = self.measurements();
        harness.report.expect_steps(measurements.len());
        if measurements.is_empty() {
            harness.report.warn("nothing to time: flags are used only in ping-pongs of data");
        } else {
            let heading = ["traffic", "method", "size", "count", "iterations", "seconds", "us", "MiB/s"];
            harness.report.table_line(format_args!("\n{}", table_line(heading.map(String::from))));
        }
        measurements.into_iter().try_for_each(|measurement| self.measure(harness, &mut link, measurement))
    }
}

impl Semaphores {
    fn sizes(&self) -> impl Iterator<Item = usize> {
        (0..=self.max_bytes.ilog2()).map(|power| 1 << power)
    }

    fn iterations_at(&self, bytes: usize) -> u32 {
        let affordable = (DEFAULT_BYTES_PER_SIZE / bytes.max(1)).clamp(2, DEFAULT_ITERATIONS as usize);
        self.iterations.unwrap_or(affordable as u32)
    }

    fn untimed_iterations_at(&self, bytes: usize) -> u32 {
        self.iterations_at(bytes).div_ceil(TIMED_PER_UNTIMED)
    }

    fn measurements(&self) -> Vec<Measurement> {
        let mut all = Vec::new();
        let mut add = |traffic, message: Message| {
            all.push(Measurement::new(traffic, message, self.iterations_at(message.bytes())));
        };
        for message in [Message::Post, Message::PostMany(self.count)] {
            add(Traffic::PingPong, message);
            add(Traffic::Flood, message);
        }
        for (traffic, puts) in [(Traffic::PingPong, &Put::ALL[..]), (Traffic::Flood, &Put::SIGNALLING)] {
            for &put in puts {
                self.sizes().for_each(|bytes| add(traffic, Message::Data(put, bytes)));
            }
        }
        all.retain(|Measurement { traffic, message, .. }| {
            self.traffic.is_none_or(|only| only == *traffic)
                && self.content.is_none_or(|only| only == message.content())
                && self.signal.is_none_or(|only| only == message.signal())
        });
        all
    }

    fn measure(&self, harness: &mut Harness, link: &mut Link, measurement: Measurement) -> Result<()> {
        let Measurement { traffic, message, iterations } = measurement;
        harness.report.begin_step(measurement);
        if !self.no_warm_up {
            Measurement { iterations: iterations.div_ceil(TIMED_PER_UNTIMED), ..measurement }.seconds(link);
        }
        let seconds = measurement.seconds(link);
        harness.agree(if self.no_checks { Ok(()) } else { measurement.check(link) })?;
        let mean_seconds = seconds / traffic.messages_per_iteration() / f64::from(iterations);
        let mib = message.bytes() as f64 / f64::from(1 << 20);
        let timing = Timing {
            traffic: traffic.name(),
            method: message.name(),
            bytes: message.bytes(),
            count: message.count(),
            iterations,
            total_seconds: round_to(seconds, 9),
            mean_us: microseconds_each(mean_seconds, 1),
            mib_per_second: (message.content() == Content::Data).then(|| round_to(mib / mean_seconds, 3)),
        };
        harness.report.record(&timing);
        harness.report.point(timing.traffic, timing.method, timing.bytes, mean_seconds * 1e9);
        harness.report.table_line(table_line(timing.cells()));
        Ok(())
    }
}

impl Timing {
    fn cells(&self) -> [String; 8] {
        [
            self.traffic.into(),
            self.method.into(),
            format_bytes(self.bytes),
            self.count.to_string(),
            self.iterations.to_string(),
            format!("{:.6}", self.total_seconds),
            format!("{:.3}", self.mean_us),
            self.mib_per_second.map_or("-".into(), |rate| format!("{rate:.1}")),
        ]
    }
}

fn table_line([traffic, method, numbers @ ..]: [String; 8]) -> String {
    let numbers: String = numbers.iter().map(|number| format!(" {number:>10}")).collect();
    format!("{traffic:9} {method:16}{numbers}")
}
