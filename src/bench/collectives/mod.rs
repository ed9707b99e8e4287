//! `parweave bench collectives`: every collective, at growing sizes, under every pair of sync modes.

mod plan;
mod section;
mod storage;
mod table;
mod trial;

use anyhow::Result;
use serde::Serialize;

use super::harness::{Benchmark, Harness, MemoryLimit, Options};
use super::operation::{Call, Operation};
use super::units::{format_bytes, format_count, parse_bytes, parse_count};
use plan::{ELEMENT_BYTES, Plan, parse_growth};
use section::{Section, Sections};
use storage::{Place, Storage};
use trial::{Buffers, Trial};

const ROOT: usize = 0;
const DEFAULT_CALLS: usize = 50;
const DEFAULT_ITERATIONS: usize = 20;
/// An image's data grows with the job. Above this many images, the default counts fall to make up for it.
const IMAGES_AT_FULL_COUNTS: usize = 8;

#[derive(clap::Args)]
pub struct Collectives {
    /// Sync modes to run, as entry/exit: A no/no, B no/my, C no/all, D my/no, E my/my, F my/all,
    /// G all/no, H all/my, I all/all
    #[arg(long, value_name = "LETTERS", default_value = section::LETTERS, value_parser = Sections::parse)]
    sections: Sections,

    /// Upper bound on the sizes, which start at 4 bytes
    #[arg(long, value_name = "SIZE", default_value = "32KiB")]
    #[arg(value_parser = parse_bytes::<ELEMENT_BYTES>, allow_negative_numbers = true)]
    max_bytes: usize,

    /// Factor from one size to the next
    #[arg(long, value_name = "FACTOR", default_value_t = 2.0)]
    #[arg(value_parser = parse_growth, allow_negative_numbers = true)]
    growth: f64,

    /// Rounds of checked calls, for each operation and size
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = parse_count::<1>, allow_negative_numbers = true)]
    rounds: u32,

    /// Calls in a round, and the most that overlap [default: 50, fewer above 8 images]
    #[arg(long, value_name = "N", value_parser = parse_count::<1>, allow_negative_numbers = true)]
    calls: Option<u32>,

    /// Timed calls, serial and again overlapped; 0 only checks [default: 20, fewer above 8 images]
    #[arg(long, value_name = "N", value_parser = parse_count::<0>, allow_negative_numbers = true)]
    iterations: Option<u32>,

    /// Whether the sources are in the segment
    #[arg(long, value_name = "PLACE", value_enum, default_value_t = Place::In)]
    source: Place,

    /// Whether the destinations are in the segment
    #[arg(long, value_name = "PLACE", value_enum, default_value_t = Place::In)]
    destination: Place,

    /// Show every size in a table of several sections, not only the first, middle and last
    #[arg(long)]
    all_sizes: bool,

    #[command(flatten)]
    memory: MemoryLimit,

    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Timing {
    section: char,
    entry: &'static str,
    exit: &'static str,
    operation: &'static str,
    bytes: usize,
    serial_us: Option<f64>,
    overlapped_us: Option<f64>,
}

impl Benchmark for Collectives {
    fn name(&self) -> &'static str {
        "collectives"
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn run(&self, harness: &mut Harness) -> Result<()> {
        let image = harness.image;
        let plan = self.plan(harness)?;
        let storage = |place| Storage::new(image.world(), place, plan.buffer_len(image.size()));
        let mut sources = harness.agree(storage(self.source))?;
        let mut results = harness.agree(storage(self.destination))?;
        harness.report.table_line(plan);
        let (source, destination) = (self.source.description(), self.destination.description());
        harness.report.table_line(format_args!("sources {source}, destinations {destination}"));
        if plan.iterations > 0 {
            let calls = format_count(plan.iterations, "call");
            harness.report.table_line(format_args!("microseconds per call, serial/overlapped, over {calls}"));
            harness.report.table_line(format_args!("\n{}", table::heading()));
        }
        harness.report.expect_steps(self.sections.0.len() * plan.block_lens().len());
        for &section in &self.sections.0 {
            let rows = sources.lend(|sources| {
                results.lend(|results| {
                    run_section(harness, &plan, section, &mut Buffers::new(section, sources, results))
                })
            })?;
            harness.report.table_line(format_args!("{:9}  PASS", section.to_string()));
            for (_, row) in rows.iter().enumerate().filter(|&(index, _)| self.shows_row(index, rows.len())) {
                harness.report.table_line(row);
            }
        }
        if image.nodes() > 1 {
            let messages = format_count(image.network_messages(), "MPI message");
            harness.report.table_line(format_args!("\nnode 0 sent {messages}"));
        }
        Ok(())
    }
}

impl Collectives {
    /// The work asked for, cut down if memory is short. Collective.
    fn plan(&self, harness: &mut Harness) -> Result<Plan> {
        let world = harness.image.world();
        let scaled = |count: usize| (count * IMAGES_AT_FULL_COUNTS / world.size()).clamp(2, count) as u32;
        let asked = Plan {
            max_block_len: self.max_bytes / ELEMENT_BYTES,
            growth: self.growth,
            rounds: self.rounds.into(),
            calls: self.calls.unwrap_or(scaled(DEFAULT_CALLS)),
            iterations: self.iterations.unwrap_or(scaled(DEFAULT_ITERATIONS)),
        };
        let plan = asked.fitted(world.size(), self.memory.per_image(world))?;
        if plan != asked {
            harness.report.warn(format_args!("short of memory: running {plan}"));
        }
        Ok(plan)
    }

    fn shows_row(&self, index: usize, rows: usize) -> bool {
        self.all_sizes || self.sections.0.len() == 1 || [0, rows / 2, rows - 1].contains(&index)
    }
}

/// Runs and records every trial of a section, and returns its table rows if it was timed.
fn run_section(
    harness: &mut Harness,
    plan: &Plan,
    section: Section,
    buffers: &mut Buffers,
) -> Result<Vec<String>> {
    let image = harness.image;
    let (entry, exit) = section.modes();
    let team = &image.world().with_sync(entry, exit);
    let (entry, exit) = section.mode_names();
    let mut rows = Vec::new();
    for block_len in plan.block_lens() {
        let bytes = block_len * ELEMENT_BYTES;
        harness.report.begin_step(format_args!("{section} {}", format_bytes(bytes)));
        let mut row = Vec::new();
        for operation in Operation::ALL {
            let call = Call::new(team, operation, block_len, ROOT);
            let times = Trial { image, section, team, call }.run(harness, plan, buffers)?;
            harness.report.record(&Timing {
                section: section.letter(),
                entry,
                exit,
                operation: operation.name(),
                bytes,
                serial_us: times.map(|times| times.serial_us),
                overlapped_us: times.map(|times| times.overlapped_us),
            });
            for (way, us) in
                times.iter().flat_map(|t| [("serial", t.serial_us), ("overlapped", t.overlapped_us)])
            {
                harness.report.point(format_args!("{section}, {way}"), operation.name(), bytes, us * 1e3);
            }
            row.extend(times);
        }
        if !row.is_empty() {
            rows.push(table::row(bytes, &row));
        }
    }
    Ok(rows)
}
