//! The thread that keeps a node's traffic moving while its images compute or sleep.

use super::actor::assist_node;
use super::runtime::Runtime;
use crate::transport::network::Network;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::thread;
use std::time::{Duration, Instant};

/// The longest that a message to an idle node goes unseen.
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);

/// Polls until told to `stop`.
///
/// Pauses grow with the time since an image fell asleep or this thread had to answer, so they add a
/// bounded share to any wait. While images poll for themselves, it keeps off their cores.
pub(crate) fn help(runtime: &Runtime, network: &Network, stop: &AtomicBool) {
    let mut naps = 0;
    let mut last_event = Instant::now();
    while !stop.load(Acquire) {
        let is_alone = !network.take_attended();
        let sent = is_alone.then(|| network.answers_given());
        let found_work = assist_node(runtime, false);
        // Parked calls have polled just now, on this thread.
        network.take_attended();
        let has_new_sleeper = std::mem::replace(&mut naps, runtime.waiters.bells.naps_taken()) != naps;
        if (found_work && is_alone) || has_new_sleeper {
            // A message that only waits for an image that computes is no reason to interrupt that more often.
            let has_answered = sent != Some(network.answers_given());
            if has_answered || has_new_sleeper || runtime.waiters.bells.anyone_asleep() {
                last_event = Instant::now();
            }
        } else if !is_alone {
            thread::park_timeout(LONGEST_PAUSE);
        } else if network.is_streaming() {
            thread::yield_now();
        } else {
            thread::park_timeout((last_event.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
    }
}
