//! Messages of collectives that have arrived, and the calls that wait for one.

use super::notice::Notice;
use super::record::{CollectiveHead, GroupPair};
use crate::base::envelope::RequestToSend;
use crate::base::sync::{AtomicUsize, Mutex, Ordering::Relaxed};
use crate::base::wait::Bells;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;

pub(super) struct CollectiveMessage {
    pub head: CollectiveHead,
    pub payload: SmallVec<[u8; 64]>,
    /// Stands for a long payload.
    pub rts: Option<RequestToSend>,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<CollectiveMessage>,
    /// The image to wake, and what it awaits.
    reader: Option<(usize, Awaited)>,
}

#[derive(Clone, Copy)]
pub(super) struct Awaited {
    pub node: usize,
    pub call: u64,
    pub signature: u64,
}

/// The messages of one lane that have arrived and are not yet read.
#[derive(Default)]
pub(super) struct CollectiveQueues {
    by_pair: Mutex<FxHashMap<GroupPair, Queue>>,
    /// How many there are. It rises only while the lane is held for polling.
    kept: AtomicUsize,
}

impl CollectiveQueues {
    /// If it says no to the thread that polls the lane, what arrives is the oldest message of its pair.
    #[inline(always)]
    pub fn keeps_any(&self) -> bool {
        self.kept.load(Relaxed) != 0
    }

    pub fn deliver(&self, head: CollectiveHead, payload: &[u8], rts: Option<RequestToSend>, bells: &Bells) {
        let mut queues = self.by_pair.lock();
        let queue = queues.entry(head.pair()).or_default();
        queue.messages.push_back(CollectiveMessage { head, payload: SmallVec::from_slice(payload), rts });
        self.kept.store(self.kept.load(Relaxed) + 1, Relaxed);
        bells.ring(queue.reader.map(|(image, _)| image).as_slice());
    }

    /// For each message that is awaited, its sender's node, and a notice that asks whether it made the same call.
    pub fn reminders(&self) -> Vec<(usize, Notice)> {
        let reminder = |(pair, queue): (&GroupPair, &Queue)| {
            let (_, Awaited { node, call, signature }) =
                queue.reader.filter(|_| queue.messages.is_empty())?;
            Some((node, Notice::Awaiting { team: pair.team, call, signature }))
        };
        self.by_pair.lock().iter().filter_map(reminder).collect()
    }

    /// Takes the oldest message of a pair. If there is none, the next will wake the `reader`.
    pub fn take(&self, pair: GroupPair, reader: (usize, Awaited)) -> Option<CollectiveMessage> {
        let mut queues = self.by_pair.lock();
        let queue = queues.entry(pair).or_default();
        let Some(message) = queue.messages.pop_front() else {
            queue.reader = Some(reader);
            return None;
        };
        self.kept.store(self.kept.load(Relaxed) - 1, Relaxed);
        if queue.messages.is_empty() {
            queues.remove(&pair);
        }
        Some(message)
    }
}
