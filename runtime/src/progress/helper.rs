//! The thread that keeps a node's traffic moving while its images compute or sleep.

use super::Runtime;
use std::sync::atomic::{AtomicBool, Ordering::Acquire};
use std::thread;
use std::time::{Duration, Instant};

/// The longest that a message to an idle node goes unseen.
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);

/// Polls until told to `stop`.
///
/// Pauses grow with the time since an image fell asleep or this thread found work, so they add a
/// bounded share to any wait. While images poll for themselves, neither happens.
pub(crate) fn help(runtime: &Runtime, stop: &AtomicBool) {
    let (bells, network) = (&runtime.waiters.bells, runtime.network.as_ref());
    let mut naps = 0;
    let mut last_event = Instant::now();
    while !stop.load(Acquire) {
        if runtime.assist() {
            last_event = Instant::now();
            continue;
        }
        if std::mem::replace(&mut naps, bells.naps_taken()) != naps {
            last_event = Instant::now();
        }
        if network.is_some_and(|network| network.is_streaming()) {
            thread::yield_now();
        } else {
            thread::park_timeout((last_event.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
    }
}
