//! One operation at one size under one pair of modes: checked, then timed in two ways.

use anyhow::{Context, Result};
use parweave::{Entry, Exit, Image, Team};

use super::plan::Plan;
use super::section::Section;
use crate::bench::harness::{Harness, slowest_seconds};
use crate::bench::operation::Call;
use crate::bench::pattern::Pattern;
use crate::bench::units::microseconds_each;

/// The mean time of a call.
#[derive(Clone, Copy)]
pub struct Times {
    pub serial_us: f64,
    pub overlapped_us: f64,
}

/// One image's buffers, from which each call in a batch gets a part of its own.
pub struct Buffers<'a> {
    sources: &'a mut [u32],
    results: &'a mut [u32],
    next_serial: u64,
}

/// One call's buffers, and the data that belongs in them.
struct Slot<'a> {
    pattern: Pattern,
    source: &'a [u32],
    result: &'a mut [u32],
}

impl<'a> Buffers<'a> {
    pub fn new(section: Section, sources: &'a mut [u32], results: &'a mut [u32]) -> Self {
        // Each section has its own range of serials, so that none repeats the data of another.
        Self { sources, results, next_serial: u64::from(section.letter()) << 56 }
    }

    /// Sets up `count` calls, with data that no earlier call had.
    fn prepare(&mut self, call: Call, count: u32) -> Vec<Slot<'_>> {
        let (mut sources, mut results) = (&mut self.sources[..], &mut self.results[..]);
        let serials = self.next_serial..self.next_serial + u64::from(count);
        self.next_serial = serials.end;
        let slots = serials.map(|serial| {
            let source = sources.split_off_mut(..call.source_len()).expect("the plan sized the buffers");
            let result = results.split_off_mut(..call.result_len()).expect("the plan sized the buffers");
            let pattern = Pattern { call, serial };
            pattern.prepare(source, result);
            Slot { pattern, source, result }
        });
        slots.collect()
    }
}

pub struct Trial<'a> {
    pub image: &'a Image,
    pub section: Section,
    /// The world, with the section's modes.
    pub team: &'a Team,
    pub call: Call,
}

impl Trial<'_> {
    /// Runs the trial, and returns its times if the plan asks for any. Collective.
    pub fn run(&self, harness: &mut Harness, plan: &Plan, buffers: &mut Buffers) -> Result<Option<Times>> {
        for _ in 0..plan.rounds {
            let mut slots = buffers.prepare(self.call, plan.calls);
            self.fenced(|| {
                slots.iter_mut().for_each(|slot| self.call.run(self.team, slot.source, slot.result))
            });
            harness.agree(self.check(&slots, "blocking"))?;
        }
        if plan.iterations == 0 {
            return Ok(None);
        }
        let serial = self.time_serial(harness, plan, buffers)?;
        let overlapped = self.time_overlapped(harness, plan, buffers)?;
        Ok(Some(Times {
            serial_us: microseconds_each(serial, plan.iterations),
            overlapped_us: microseconds_each(overlapped, plan.iterations),
        }))
    }

    fn time_serial(&self, harness: &mut Harness, plan: &Plan, buffers: &mut Buffers) -> Result<f64> {
        let mut slots = buffers.prepare(self.call, 1);
        let slot = &mut slots[0];
        let seconds = self
            .time(|| (0..plan.iterations).for_each(|_| self.call.run(self.team, slot.source, slot.result)));
        harness.agree(self.check(&slots, "timed blocking"))?;
        Ok(seconds)
    }

    /// Calls in flight cannot share a result, so they go in batches of as many as there are buffers for.
    fn time_overlapped(&self, harness: &mut Harness, plan: &Plan, buffers: &mut Buffers) -> Result<f64> {
        let mut seconds = 0.0;
        for done in (0..plan.iterations).step_by(plan.calls as usize) {
            let mut slots = buffers.prepare(self.call, plan.calls.min(plan.iterations - done));
            seconds += self.time(|| self.overlap(&mut slots));
            harness.agree(self.check(&slots, "overlapped"))?;
        }
        Ok(seconds)
    }

    fn overlap(&self, slots: &mut [Slot]) {
        self.image.scope(|scope| {
            let requests: Vec<_> = slots
                .iter_mut()
                .map(|slot| self.call.start(self.team, scope, slot.source, slot.result))
                .collect();
            for request in requests {
                request.wait();
            }
        });
    }

    fn time(&self, calls: impl FnOnce()) -> f64 {
        slowest_seconds(self.image.world(), || self.fenced(calls))
    }

    /// Surrounds `calls` with the barriers that a `No` mode leaves to the program.
    fn fenced(&self, calls: impl FnOnce()) {
        let (entry, exit) = self.section.modes();
        if matches!(entry, Entry::No) {
            self.image.world().barrier();
        }
        calls();
        if matches!(exit, Exit::No) {
            self.image.world().barrier();
        }
    }

    fn check(&self, slots: &[Slot], manner: &str) -> Result<()> {
        slots.iter().enumerate().try_for_each(|(index, slot)| {
            slot.pattern
                .check(slot.result)
                .with_context(|| format!("section {}, {manner} call {index}", self.section))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::section::Sections;
    use super::*;
    use crate::bench::operation::Operation;

    #[test]
    fn a_wrong_value_in_one_overlapped_call_is_named_in_full() {
        let outcomes = parweave::Config::default().threads_per_node(2).run(|image| {
            let (team, section) = (image.world(), Sections::parse("E").unwrap().0[0]);
            let trial = Trial { image, section, team, call: Call::new(team, Operation::Gather, 4, 0) };
            let (mut sources, mut results) = ([0; 3 * 8], [0; 3 * 8]);
            let mut buffers = Buffers::new(section, &mut sources, &mut results);
            let mut slots = buffers.prepare(trial.call, 3);
            trial.overlap(&mut slots);
            trial.check(&slots, "overlapped").unwrap();
            if let Some(value) = slots[2].result.get_mut(6) {
                *value = 0;
            }
            trial.check(&slots, "overlapped").map_err(|error| format!("{error:#}"))
        });
        let outcomes = outcomes.unwrap();
        let start =
            "section E my/my, overlapped call 2: image 0: gather of 16 bytes: element 6 is 0, expected ";
        assert!(outcomes[0].as_ref().is_err_and(|message| message.starts_with(start)), "{outcomes:?}");
        assert_eq!(outcomes[1], Ok(()));
    }
}
