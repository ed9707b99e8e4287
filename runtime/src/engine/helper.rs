//! The thread that keeps a node's traffic moving while its images compute or sleep.

use super::actor::assist_node;
use super::mailbox::Mailbox;
use super::runtime::Runtime;
use crate::transport::network::Network;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// The longest that work goes unseen while no image polls.
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
/// The same, for images that have long made only blocking calls, and so expect nothing between them.
const DOZE: Duration = Duration::from_millis(10);
const CALM_BEFORE_DOZE: Duration = Duration::from_millis(3);

/// Whether anything is under way that should move as soon as the images stop polling.
fn has_background_work(runtime: &Runtime) -> bool {
    let has_requests = |mailbox: &Arc<Mailbox>| {
        mailbox.is_serving()
            || mailbox.private.state.try_lock().is_none_or(|locked| locked.1.requests.has_lists())
    };
    runtime.waiters.bells.has_naps()
        || runtime.exposed.is_used.load(Relaxed)
        || runtime.parked.iter().any(|parked| !parked.is_empty())
        || runtime.mailboxes.iter().any(has_requests)
}

/// Polls until told to `stop`.
///
/// Pauses grow with the time since an image fell asleep or this thread had to answer, so they add a
/// bounded share to any wait. While images poll for themselves, it keeps off their cores.
pub(crate) fn help(runtime: &Runtime, network: &Network, stop: &AtomicBool) {
    let mut naps = 0;
    let (relief, mut last_event, mut last_alert) =
        (&runtime.waiters.bells.relief, Instant::now(), Instant::now());
    while !stop.load(Acquire) {
        let is_alone = !network.take_attended();
        let sent = network.answers_given();
        let found_work = assist_node(runtime, false);
        // Parked calls have polled just now, on this thread.
        network.take_attended();
        let has_new_sleeper = std::mem::replace(&mut naps, runtime.waiters.bells.naps_taken()) != naps;
        // A message that only waits for its image is no reason to interrupt that more often.
        let has_answered = found_work && sent != network.answers_given();
        if relief.take_alert() || is_alone || has_answered || has_new_sleeper {
            last_alert = Instant::now();
        }
        if (found_work && is_alone) || has_new_sleeper {
            if has_answered || has_new_sleeper || runtime.waiters.bells.anyone_asleep() {
                last_event = Instant::now();
            }
        } else if !is_alone && last_alert.elapsed() > CALM_BEFORE_DOZE && !has_background_work(runtime) {
            relief.doze(DOZE);
        } else if !is_alone {
            thread::park_timeout(LONGEST_PAUSE);
        } else if network.is_streaming() {
            thread::yield_now();
        } else {
            thread::park_timeout((last_event.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
    }
}
