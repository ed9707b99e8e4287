//! How long a thread has waited, for profiles.
//!
//! An attempt may copy megabytes and then find that it must wait. So waiting is the pauses between
//! attempts, and the attempts that were too short to have done anything.

use std::cell::Cell;
use std::time::{Duration, Instant};

const IDLE_ATTEMPT: Duration = Duration::from_micros(1);

thread_local! {
    static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static LAST_PAUSE_END: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// All that the calling thread has waited so far. What it does next is not part of a wait.
pub(crate) fn time_waited() -> Duration {
    LAST_PAUSE_END.set(None);
    WAITED.get()
}

#[cold]
pub(super) fn start_pause() -> Instant {
    let now = Instant::now();
    LAST_PAUSE_END.get().filter(|&end| now - end < IDLE_ATTEMPT).unwrap_or(now)
}

#[cold]
pub(super) fn end_pause(start: Instant) {
    let now = Instant::now();
    LAST_PAUSE_END.set(Some(now));
    WAITED.set(WAITED.get() + (now - start));
}
