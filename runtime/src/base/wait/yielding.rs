//! Whether a waiting thread should yield its core, learnt from what its yields have cost.
//!
//! A thread that also waits soon yields back. One that computes, such as another program's, keeps the core
//! for a whole time slice, and the scheduler counts the yielder's own slice as spent. So after such a
//! yield a thread abstains for some waits, and for twice as many if its next yields fare no better. It
//! sleeps instead, which keeps its claim to the core. Spinning for 1 to 10 ms was no faster in a node, and
//! up to three times slower between nodes.

use crate::base::sync::yield_now;
use std::cell::Cell;
use std::time::{Duration, Instant};

/// A yield took 0.5 µs when nothing else could run, and 4 µs or more when something did.
const LONE_YIELD: Duration = Duration::from_nanos(2500);
/// Linux's time slices are 0.7 ms or longer.
const COSTLY_YIELD: Duration = Duration::from_micros(500);
/// So many waits with no costly yield show that the core is free again.
const CALM_WAITS: u32 = 64;
/// A thread abstains for no more waits than this, and no longer. It then risks one slice to find out.
const MOST_WAITS: u32 = 1 << 14;
const LONGEST_ABSTENTION: Duration = Duration::from_millis(250);

struct Record {
    /// Whether the last yield let another thread run, so that spinning would hold that up.
    shares_core: Cell<bool>,
    /// The waits of the latest abstention, and how many have begun since its start.
    penalty: Cell<u32>,
    waits: Cell<u32>,
    ends: Cell<Option<Instant>>,
}

thread_local! {
    static RECORD: Record = const {
        Record {
            shares_core: Cell::new(false),
            penalty: Cell::new(0),
            waits: Cell::new(0),
            ends: Cell::new(None),
        }
    };
}

#[inline(always)]
pub(super) fn shares_core() -> bool {
    RECORD.with(|record| record.shares_core.get())
}

/// Counts a wait that has done its spinning.
pub(super) fn begin_wait() {
    RECORD.with(|record| record.begin_wait(Instant::now));
}

/// Whether the current wait should do without yields.
pub(super) fn abstains() -> bool {
    RECORD.with(|record| record.ends.get().is_some())
}

/// Yields, and if it `is_timed`, learns from that.
pub(super) fn give_way(is_timed: bool) {
    let start = is_timed.then(Instant::now);
    yield_now();
    start.into_iter().for_each(|start| RECORD.with(|record| record.note_yield(start, start.elapsed())));
}

impl Record {
    fn begin_wait(&self, now: impl FnOnce() -> Instant) {
        if self.penalty.get() == 0 {
            return;
        }
        self.waits.update(|waits| waits + 1);
        match self.ends.get() {
            Some(ends) if self.waits.get() > self.penalty.get() || now() >= ends => {
                self.ends.set(None);
                self.waits.set(0);
            }
            None if self.waits.get() > CALM_WAITS => self.penalty.set(0),
            _ => {}
        }
    }

    fn note_yield(&self, start: Instant, took: Duration) {
        self.shares_core.set((LONE_YIELD..COSTLY_YIELD).contains(&took));
        if took >= COSTLY_YIELD {
            self.penalty.update(|penalty| (2 * penalty).clamp(1, MOST_WAITS));
            self.waits.set(0);
            self.ends.set(Some(start + took + LONGEST_ABSTENTION));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of so many waits yield, if each yield takes this long and no time passes otherwise.
    fn yields_in(record: &Record, now: Instant, waits: u32, took: Duration) -> usize {
        let yields = |_: &u32| {
            record.begin_wait(|| now);
            record.ends.get().is_none().then(|| record.note_yield(now, took)).is_some()
        };
        (0..waits).filter(yields).count()
    }

    #[test]
    fn a_thread_yields_rarely_beside_busy_work_and_always_once_that_has_gone() {
        let (now, slice) = (Instant::now(), Duration::from_millis(2));
        RECORD.with(|record| {
            assert_eq!(yields_in(record, now, 1000, 2 * LONE_YIELD), 1000);
            assert_eq!(yields_in(record, now, 1, slice) + yields_in(record, now, 100, LONE_YIELD), 100);
            assert!(yields_in(record, now, 100_000, slice) < 25);
            let later = now + slice + LONGEST_ABSTENTION;
            assert_eq!(yields_in(record, later, 1000, LONE_YIELD), 1000);
            assert_eq!(record.penalty.get(), 0);
        });
    }
}
