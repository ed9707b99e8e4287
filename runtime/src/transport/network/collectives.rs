//! Messages of collectives that have arrived, and the calls that wait for one.

use super::frame::{CollectiveHead, GroupPair};
use super::notice::Notice;
use crate::base::sync::Mutex;
use crate::base::wait::Bells;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) struct CollectiveMessage {
    pub head: CollectiveHead,
    pub payload: SmallVec<[u8; 64]>,
}

#[derive(Default)]
struct Queue {
    messages: SmallVec<[CollectiveMessage; 1]>,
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
pub(super) struct CollectiveQueues(Mutex<FxHashMap<GroupPair, Queue>>);

impl CollectiveQueues {
    pub fn deliver(&self, head: CollectiveHead, payload: &[u8], bells: &Bells) {
        let mut queues = self.0.lock();
        let queue = queues.entry(head.pair).or_default();
        queue.messages.push(CollectiveMessage { head, payload: SmallVec::from_slice(payload) });
        bells.ring(queue.reader.map(|(image, _)| image).as_slice());
    }

    /// For each message that is awaited, its sender's node, and a notice that asks whether it made the same call.
    pub fn reminders(&self) -> Vec<(usize, Notice)> {
        let reminder = |(pair, queue): (&GroupPair, &Queue)| {
            let (_, Awaited { node, call, signature }) =
                queue.reader.filter(|_| queue.messages.is_empty())?;
            Some((node, Notice::Awaiting { team: pair.team, call, signature }))
        };
        self.0.lock().iter().filter_map(reminder).collect()
    }

    pub fn take(&self, pair: GroupPair, reader: (usize, Awaited)) -> Option<CollectiveMessage> {
        let mut queues = self.0.lock();
        let queue = queues.entry(pair).or_default();
        if queue.messages.is_empty() {
            queue.reader = Some(reader);
            return None;
        }
        let message = queue.messages.remove(0);
        if queue.messages.is_empty() {
            queues.remove(&pair);
        }
        Some(message)
    }
}
