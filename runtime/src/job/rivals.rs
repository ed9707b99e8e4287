//! Whether other processes use the CPUs of a node whose images share cores.
//!
//! An image there cannot tell whom its yield has let run. If that is a neighbour, yielding was right.

use super::kernel::{busy_time, cpu_time};
use crate::base::placement::Plan;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// The kernel counts a CPU's time in hundredths of a second, so a shorter look would be mostly noise.
const WINDOW: Duration = Duration::from_millis(200);
/// Others count from one part in so many of a CPU.
const PARTS: u32 = 3;

pub(super) struct Rivals {
    cpus: BTreeSet<usize>,
    /// When the window began, and how long those CPUs and this process had been busy then.
    before: Option<(Instant, Duration, Duration)>,
}

impl Rivals {
    pub fn new(plan: &Plan) -> Self {
        Self { cpus: plan.images.iter().flat_map(|place| place.cpus.iter().copied()).collect(), before: None }
    }

    /// At the end of each window, whether there were any in it.
    pub fn look(&mut self) -> Option<bool> {
        if self.before.is_some_and(|(start, ..)| start.elapsed() < WINDOW) {
            return None;
        }
        let (all, own) = (busy_time(&self.cpus), cpu_time(None));
        let (start, all_before, own_before) = self.before.replace((Instant::now(), all, own))?;
        Some(all.saturating_sub(all_before) > own.saturating_sub(own_before) + start.elapsed() / PARTS)
    }
}
