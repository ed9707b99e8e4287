//! Letters that have arrived, and the calls that wait for one.

use super::frame::{Address, LetterHead};
use super::notice::Notice;
use crate::base::sync::Mutex;
use crate::base::wait::Bells;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) struct Letter {
    pub head: LetterHead,
    pub payload: SmallVec<[u8; 64]>,
}

#[derive(Default)]
struct Inbox {
    letters: SmallVec<[Letter; 1]>,
    /// The image to wake, and what it awaits.
    reader: Option<(usize, Awaited)>,
}

#[derive(Clone, Copy)]
pub(super) struct Awaited {
    pub node: usize,
    pub call: u64,
    pub signature: u64,
}

/// The letters of one lane that have arrived and are not yet read.
#[derive(Default)]
pub(super) struct Letters(Mutex<FxHashMap<Address, Inbox>>);

impl Letters {
    pub fn deliver(&self, head: LetterHead, payload: &[u8], bells: &Bells) {
        let mut inboxes = self.0.lock();
        let inbox = inboxes.entry(head.address).or_default();
        inbox.letters.push(Letter { head, payload: SmallVec::from_slice(payload) });
        bells.ring(inbox.reader.map(|(image, _)| image).as_slice());
    }

    /// For each letter that is awaited, its sender's node, and a notice that asks whether it made the same call.
    pub fn reminders(&self) -> Vec<(usize, Notice)> {
        let reminder = |(address, inbox): (&Address, &Inbox)| {
            let (_, Awaited { node, call, signature }) = inbox.reader.filter(|_| inbox.letters.is_empty())?;
            Some((node, Notice::Awaiting { team: address.team, call, signature }))
        };
        self.0.lock().iter().filter_map(reminder).collect()
    }

    pub fn take(&self, address: Address, reader: (usize, Awaited)) -> Option<Letter> {
        let mut inboxes = self.0.lock();
        let inbox = inboxes.entry(address).or_default();
        if inbox.letters.is_empty() {
            inbox.reader = Some(reader);
            return None;
        }
        let letter = inbox.letters.remove(0);
        if inbox.letters.is_empty() {
            inboxes.remove(&address);
        }
        Some(letter)
    }
}
