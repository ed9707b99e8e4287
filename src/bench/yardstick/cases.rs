//! What one step of each case does, and how the case is checked.

use anyhow::{Context, Result};
use parweave::{Handle, Image, Messenger, Team};

use super::messages::Traffic;
use super::pair::Pair;
use super::sums::Summation;
use super::{active, pieces, signalling, step_ns, updates};
use crate::bench::buffer::PageAligned;
use crate::bench::operation::{Call, Operation};
use crate::bench::pattern::Pattern;
use crate::bench::touch::{WORD_BYTES, consume, produce};
use crate::bench::{straggler, uneven};

const SIZES: &[usize] = &[8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 4 << 20];
const FLOOD_SIZES: &[usize] = SIZES.split_at(5).0;
const PIECE_SIZES: &[usize] = &[4, 32, 256, 2 << 10, 16 << 10, 128 << 10, 1 << 20];
const ROOTS_CHECKED: usize = 3;

pub struct Case {
    pub name: &'static str,
    pub sizes: &'static [usize],
    /// How many times the size each buffer must hold, given the number of images.
    pub buffer_blocks: fn(images: usize) -> usize,
    /// How many times the size the case allocates for itself while it runs, given the number of images.
    pub extra_blocks: fn(images: usize) -> usize,
    pub least_images: usize,
    /// True for the cases that `mpi_peer.c` runs by default. Others run only when they are named.
    pub runs_by_default: bool,
    /// The nanoseconds of one operation. Collective.
    pub time: fn(&mut Work, bytes: usize) -> Result<f64>,
    /// Moves known data the way that a step does, and checks it. Collective, and never timed.
    pub check: fn(&mut Work, bytes: usize) -> Result<()>,
}

/// A macro, so that each step is compiled for its own operation and chooses nothing while it is timed.
macro_rules! collective {
    ($operation:expr) => {
        Case {
            name: $operation.name(),
            sizes: SIZES,
            buffer_blocks: |images| images,
            extra_blocks: |_| 0,
            least_images: 1,
            runs_by_default: true,
            time: |work, bytes| Ok(step_ns(work.world, |step| work.collective_step($operation, bytes, step))),
            check: |work, bytes| work.check_collective($operation, bytes),
        }
    };
}

macro_rules! messages {
    ($traffic:expr, $sizes:expr) => {
        Case {
            name: $traffic.name(),
            sizes: $sizes,
            buffer_blocks: |_| $traffic.messages_per_step(),
            extra_blocks: |_| 0,
            least_images: 2,
            runs_by_default: true,
            time: |work, bytes| {
                let ns = step_ns(work.world, |step| work.message_step($traffic, bytes, step));
                Ok(ns / $traffic.messages_per_step() as f64)
            },
            check: |work, bytes| work.check_messages($traffic, bytes),
        }
    };
}

macro_rules! sum {
    ($summation:expr) => {
        Case {
            name: $summation.name(),
            sizes: SIZES,
            buffer_blocks: |images| $summation.source_blocks(images),
            extra_blocks: |_| 0,
            least_images: 1,
            runs_by_default: false,
            time: |work, bytes| {
                work.prepare_sum($summation, bytes);
                Ok(step_ns(work.world, |_| work.sum_step($summation, bytes)))
            },
            check: |work, bytes| work.check_sum($summation, bytes),
        }
    };
}

pub const CASES: &[Case] = &[
    Case {
        name: "barrier",
        sizes: &[0],
        buffer_blocks: |_| 0,
        extra_blocks: |_| 0,
        least_images: 1,
        runs_by_default: true,
        time: |work, _| Ok(step_ns(work.world, |_| work.team.barrier())),
        check: |work, _| work.check_barrier(),
    },
    collective!(Operation::Broadcast),
    collective!(Operation::Scatter),
    collective!(Operation::Gather),
    collective!(Operation::GatherAll),
    collective!(Operation::Exchange),
    collective!(Operation::Reduce),
    collective!(Operation::ReduceAll),
    messages!(Traffic::PingPong, SIZES),
    messages!(Traffic::Flood, FLOOD_SIZES),
    Case {
        name: "active_ping_pong",
        sizes: &[8],
        buffer_blocks: |_| 0,
        extra_blocks: |_| 0,
        least_images: 2,
        runs_by_default: false,
        time: |work, _| Ok(active::one_way_ns(work.image)),
        check: |work, _| active::check(work.image),
    },
    Case {
        name: "signal_ping_pong",
        sizes: SIZES,
        buffer_blocks: |_| 1,
        extra_blocks: |_| 1,
        least_images: 2,
        runs_by_default: false,
        time: signalling::one_way_ns,
        check: signalling::check,
    },
    Case {
        name: "random_updates",
        sizes: &[8],
        buffer_blocks: |_| 0,
        extra_blocks: |_| updates::PIECE_LEN,
        least_images: 1,
        runs_by_default: false,
        time: |work, _| updates::update_ns(work.world),
        check: |work, _| updates::check(work.world),
    },
    Case {
        name: "collect",
        sizes: PIECE_SIZES,
        buffer_blocks: |images| pieces::COLLECT_DESTINATIONS * images,
        extra_blocks: |_| 0,
        least_images: 1,
        runs_by_default: false,
        time: pieces::collect_ns,
        check: pieces::check_collect,
    },
    Case {
        name: "exchange_uneven",
        sizes: PIECE_SIZES,
        buffer_blocks: |images| uneven::LONGEST * images,
        extra_blocks: |images| uneven::LONGEST * images,
        least_images: 1,
        runs_by_default: false,
        time: pieces::exchange_ns,
        check: pieces::check_exchange,
    },
    sum!(Summation::Scan),
    sum!(Summation::ReduceScatter),
    sum!(Summation::ExactSum),
    sum!(Summation::ExactTotal),
    sum!(Summation::PlainTotal),
];

/// What one image's steps work on.
pub struct Work<'a> {
    pub image: &'a Image,
    pub world: &'a Team,
    /// Where barriers and collectives run. It has all images, in any order.
    pub team: &'a Team,
    pub handle: Handle<Messenger>,
    pub pair: Option<Pair>,
    pub source: PageAligned<f64>,
    pub result: PageAligned<f64>,
    calls_checked: u64,
}

impl<'a> Work<'a> {
    pub fn new(image: &'a Image, buffer_bytes: usize) -> Result<Self> {
        let buffer = || PageAligned::zeroed(buffer_bytes / WORD_BYTES);
        let (world, source, result) = (image.world(), buffer()?, buffer()?);
        let (handle, pair) = (world.handle(), Pair::of(world));
        Ok(Self { image, world, team: world, handle, pair, source, result, calls_checked: 0 })
    }

    /// A number for a checked call's data. All images draw them in step.
    pub fn next_serial(&mut self) -> u64 {
        self.calls_checked += 1;
        self.calls_checked
    }

    #[inline(always)]
    fn collective_step(&mut self, operation: Operation, bytes: usize, step: usize) {
        // The root moves with each step, so that no image can run far ahead.
        let call = Call::new(self.team, operation, bytes / WORD_BYTES, step % self.team.size());
        produce(&mut self.source[..call.source_len()], step);
        consume(self.communicate(call));
    }

    /// Makes the call, and returns what this image received.
    #[inline(always)]
    fn communicate(&mut self, call: Call) -> &[f64] {
        let (source, result) = (&mut self.source[..call.source_len()], &mut self.result[..call.result_len()]);
        match call.operation {
            // As in MPI, the root gets no copy of its own.
            Operation::Broadcast if call.rank == call.root => {
                self.team.broadcast_in_place(source, call.root);
                return &[];
            }
            Operation::Broadcast => self.team.broadcast_in_place(result, call.root),
            _ => call.run(self.team, source, result),
        }
        result
    }

    fn check_collective(&mut self, operation: Operation, bytes: usize) -> Result<()> {
        let mut outcome = Ok(());
        for root in straggler::spread_ranks(self.team.size(), ROOTS_CHECKED) {
            let call = Call::new(self.team, operation, bytes / WORD_BYTES, root);
            let pattern = Pattern { call, serial: self.next_serial() };
            pattern.prepare(&mut self.source[..call.source_len()], &mut self.result[..call.result_len()]);
            outcome = outcome.and(pattern.check(self.communicate(call)));
        }
        Ok(outcome?)
    }

    fn check_barrier(&self) -> Result<()> {
        let team = self.team;
        straggler::check(team, || team.barrier())
            .with_context(|| format!("image {}: barrier", self.image.rank()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_delivers_its_number_in_the_first_word_of_each_line() {
        let results = parweave::Config::default().threads_per_node(2).run(|image| {
            let mut work = Work::new(image, 128).unwrap();
            work.collective_step(Operation::ReduceAll, 128, 21);
            work.result.to_vec()
        });
        let line = [42.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        assert_eq!(results.unwrap(), [line.repeat(2), line.repeat(2)]);
    }

    #[test]
    fn the_check_fails_when_an_image_sends_other_data() {
        let failures = parweave::Config::default().threads_per_node(2).run(|image| {
            let mut work = Work::new(image, 128).unwrap();
            work.calls_checked = 100 * image.rank() as u64;
            Operation::ALL.map(|operation| work.check_collective(operation, 64).is_err())
        });
        assert_eq!(failures.unwrap(), [[true; 7]; 2]);
    }

    #[test]
    fn the_checks_of_pieces_and_sums_fail_when_an_image_sends_other_data() {
        let names = [
            "collect",
            "exchange_uneven",
            "scan",
            "reduce_scatter",
            "exact_sum",
            "exact_total",
            "plain_total",
        ];
        let failures = parweave::Config::default().threads_per_node(2).run(|image| {
            let mut work = Work::new(image, 256).unwrap();
            work.calls_checked = 100 * image.rank() as u64;
            let case = |name| CASES.iter().find(|case| case.name == name).unwrap();
            names.map(|name| (case(name).check)(&mut work, 64).is_err())
        });
        // The first image's scan has only its own terms.
        assert_eq!(failures.unwrap(), [names.map(|name| name != "scan"), [true; 7]]);
    }
}
