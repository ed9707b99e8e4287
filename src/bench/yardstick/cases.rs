//! What one step of each case does, and how the case is checked.
//!
//! In a step, a sender first stores to each cache line of its source, and a receiver afterwards loads
//! from each line of its result. Otherwise a runtime that reads its peer's buffer would be timed on
//! data that is already in its own cache.

use std::hint::black_box;

use anyhow::{Context, Result};
use parweave::Team;

use crate::bench::buffer::PageAligned;
use crate::bench::operation::{Call, Operation};
use crate::bench::pattern::Pattern;
use crate::bench::straggler;

const SIZES: &[usize] = &[8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 4 << 20];
const WORD_BYTES: usize = size_of::<f64>();
const WORDS_PER_LINE: usize = 64 / WORD_BYTES;
const ROOTS_CHECKED: usize = 3;

pub struct Case {
    pub name: &'static str,
    pub sizes: &'static [usize],
    /// How many times the size each buffer must hold, given the number of images.
    pub buffer_blocks: fn(images: usize) -> usize,
    /// The figure is a step's time divided by this.
    pub operations_per_step: usize,
    pub step: fn(&mut Work, bytes: usize, step: usize),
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
            operations_per_step: 1,
            step: |work, bytes, step| work.collective_step($operation, bytes, step),
            check: |work, bytes| work.check_collective($operation, bytes),
        }
    };
}

pub const CASES: &[Case] = &[
    Case {
        name: "barrier",
        sizes: &[0],
        buffer_blocks: |_| 0,
        operations_per_step: 1,
        step: |work, _, _| work.world.barrier(),
        check: |work, _| work.check_barrier(),
    },
    collective!(Operation::Broadcast),
    collective!(Operation::Scatter),
    collective!(Operation::Gather),
    collective!(Operation::GatherAll),
    collective!(Operation::Exchange),
    collective!(Operation::Reduce),
    collective!(Operation::ReduceAll),
];

/// What one image's steps work on.
pub struct Work<'a> {
    pub world: &'a Team,
    source: PageAligned<f64>,
    result: PageAligned<f64>,
    calls_checked: u64,
}

impl<'a> Work<'a> {
    pub fn new(world: &'a Team, buffer_bytes: usize) -> Result<Self> {
        let buffer = || PageAligned::zeroed(buffer_bytes / WORD_BYTES);
        Ok(Self { world, source: buffer()?, result: buffer()?, calls_checked: 0 })
    }

    #[inline(always)]
    fn collective_step(&mut self, operation: Operation, bytes: usize, step: usize) {
        // The root moves with each step, so that no image can run far ahead.
        let call = Call::new(self.world, operation, bytes / WORD_BYTES, step % self.world.size());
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
                self.world.broadcast_in_place(source, call.root);
                return &[];
            }
            Operation::Broadcast => self.world.broadcast_in_place(result, call.root),
            _ => call.run(self.world, source, result),
        }
        result
    }

    fn check_collective(&mut self, operation: Operation, bytes: usize) -> Result<()> {
        let mut outcome = Ok(());
        for root in straggler::spread_ranks(self.world.size(), ROOTS_CHECKED) {
            let call = Call::new(self.world, operation, bytes / WORD_BYTES, root);
            let pattern = Pattern { call, serial: self.calls_checked };
            self.calls_checked += 1;
            pattern.prepare(&mut self.source[..call.source_len()], &mut self.result[..call.result_len()]);
            outcome = outcome.and(pattern.check(self.communicate(call)));
        }
        Ok(outcome?)
    }

    fn check_barrier(&self) -> Result<()> {
        let world = self.world;
        straggler::check(world, || world.barrier())
            .with_context(|| format!("image {}: barrier", world.rank()))
    }
}

#[inline(always)]
fn produce(source: &mut [f64], step: usize) {
    for word in source.iter_mut().step_by(WORDS_PER_LINE) {
        *word = step as f64;
    }
    black_box(source);
}

#[inline(always)]
fn consume(result: &[f64]) {
    black_box(result.iter().step_by(WORDS_PER_LINE).fold(0, |seen, word| seen ^ word.to_bits()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_delivers_its_number_in_the_first_word_of_each_line() {
        let reduce_all = CASES.iter().find(|case| case.name == "reduce_all").unwrap();
        let results = parweave::Config::default().threads_per_node(2).run(|image| {
            let mut work = Work::new(image.world(), 128).unwrap();
            (reduce_all.step)(&mut work, 128, 21);
            work.result.to_vec()
        });
        let line = [42.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        assert_eq!(results.unwrap(), [line.repeat(2), line.repeat(2)]);
    }

    #[test]
    fn the_check_fails_when_an_image_sends_other_data() {
        let failures = parweave::Config::default().threads_per_node(2).run(|image| {
            let mut work = Work::new(image.world(), 128).unwrap();
            work.calls_checked = 100 * image.rank() as u64;
            Operation::ALL.map(|operation| work.check_collective(operation, 64).is_err())
        });
        assert_eq!(failures.unwrap(), [[true; 7]; 2]);
    }
}
