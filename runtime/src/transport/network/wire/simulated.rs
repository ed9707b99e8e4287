//! The wire of unit tests: any number of nodes in one thread, round by round.
#![cfg_attr(loom, allow(dead_code))]

use super::{Endpoint, Threading};
use crate::base::error::Error;
use crate::base::launch::Launch;
use crate::base::span::{Held, Source, Target};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// Unit tests have no MPI.
pub fn mpi_library() -> Option<String> {
    None
}

#[derive(Default)]
struct Medium {
    /// By receiver, channel and tag.
    queues: FxHashMap<(usize, usize, u32), VecDeque<Message>>,
    nodes: usize,
    /// A message arrives in the round after the one that it was sent in.
    round: u32,
    is_cut: bool,
}

struct Message {
    from: usize,
    round: u32,
    bytes: Vec<u8>,
}

#[derive(Clone)]
pub(crate) struct Channel {
    medium: Arc<Mutex<Medium>>,
    node: usize,
    index: usize,
}

pub(crate) struct Fabric {
    first: Channel,
    opened: Cell<usize>,
}

/// No frame is ever still leaving.
pub(crate) enum Leaving {}

#[derive(Default)]
pub(crate) struct Transfers {
    finished: Vec<(usize, Vec<u8>)>,
    receives: Vec<Receive>,
}

struct Receive {
    key: usize,
    from: (Channel, usize, u32),
    /// Empty if the data goes to `own`.
    spans: Vec<Held<true>>,
    own: Vec<u8>,
}

impl Fabric {
    pub fn simulate(nodes: usize) -> Vec<Self> {
        let medium = Arc::new(Mutex::new(Medium { nodes, ..Medium::default() }));
        (0..nodes)
            .map(|node| Self { first: Channel { medium: medium.clone(), node, index: 0 }, opened: 0.into() })
            .collect()
    }

    pub fn next_round(&self) {
        self.first.medium.lock().unwrap().round += 1;
    }

    #[cfg(loom)]
    pub fn messages_on_their_way(&self) -> usize {
        self.first.medium.lock().unwrap().queues.values().map(VecDeque::len).sum()
    }

    /// Makes every receive count as finished, so that its buffer can be dropped.
    pub fn cut(&self) {
        self.first.medium.lock().unwrap().is_cut = true;
    }

    pub fn connect(_: Option<Launch>, _: bool) -> Result<Option<Self>, Error> {
        Ok(None)
    }

    pub fn node(&self) -> usize {
        self.first.node
    }

    pub fn nodes(&self) -> usize {
        self.first.medium.lock().unwrap().nodes
    }

    pub fn eager_bytes(&self) -> usize {
        4000
    }

    pub fn threading(&self) -> Threading {
        Threading::OneLock
    }

    pub fn open_channel(&self) -> Channel {
        Channel { index: self.opened.replace(self.opened.get() + 1), ..self.first.clone() }
    }

    pub fn gather(&self, _: &[u8]) -> Vec<Vec<u8>> {
        unreachable!("no job starts on this wire")
    }

    pub fn sum<const N: usize>(&self, _: [u64; N]) -> [u64; N] {
        unreachable!("no job ends on this wire")
    }

    pub fn abort(_: i32) -> ! {
        unreachable!("no job ends on this wire")
    }
}

impl Channel {
    pub fn send_frame(&self, node: usize, len: usize, bytes: &mut [u8]) -> Option<Leaving> {
        self.send(node, 0, bytes[..len].to_vec());
        None
    }

    fn send(&self, node: usize, tag: u32, bytes: Vec<u8>) {
        let mut medium = self.medium.lock().unwrap();
        let message = Message { from: self.node, round: medium.round, bytes };
        medium.queues.entry((node, self.index, tag)).or_default().push_back(message);
    }

    pub fn listener(&self, len: usize) -> Listener {
        Listener { channel: self.clone(), len, message: Some(Vec::new()) }
    }

    /// Sends here finish unmatched.
    pub fn discard_unmatched(&self) {}

    /// The oldest message that has arrived, `from` one node or from any.
    fn take(&self, from: Option<usize>, tag: u32) -> Option<Message> {
        let mut medium = self.medium.lock().unwrap();
        let round = medium.round;
        let matches =
            |message: &Message| message.round < round && from.is_none_or(|from| from == message.from);
        let queue = medium.queues.get_mut(&(self.node, self.index, tag))?;
        queue.remove(queue.iter().position(matches)?)
    }
}

pub(crate) struct Listener {
    channel: Channel,
    len: usize,
    /// `None` while it listens.
    message: Option<Vec<u8>>,
}

impl Listener {
    pub fn start(&mut self) {
        self.message = None;
    }

    pub fn arrival(&mut self) -> Option<usize> {
        let Message { from, bytes, .. } = self.message.is_none().then(|| self.channel.take(None, 0))??;
        assert!(bytes.len() <= self.len);
        self.message = Some(bytes);
        Some(from)
    }

    pub fn buffer(&self) -> &[u8] {
        self.message.as_ref().unwrap()
    }
}

impl Leaving {
    pub fn try_finish(&mut self) -> Option<Vec<u8>> {
        match *self {}
    }
}

impl Transfers {
    pub fn send(
        &mut self,
        key: usize,
        (channel, node, tag): Endpoint<'_>,
        spans: impl AsRef<[Held<false>]>,
        _: bool,
    ) {
        let mut bytes = Vec::new();
        spans.as_ref().iter().for_each(|held| held.span().append_to(&mut bytes));
        channel.send(node, tag, bytes);
        self.finished.push((key, Vec::new()));
    }

    pub fn receive(
        &mut self,
        key: usize,
        (channel, node, tag): Endpoint<'_>,
        spans: impl IntoIterator<Item = Held<true>>,
    ) {
        let spans = spans.into_iter().collect();
        self.receives.push(Receive { key, from: (channel.clone(), node, tag), spans, own: Vec::new() });
    }

    pub fn receive_own(&mut self, key: usize, (channel, node, tag): Endpoint<'_>, len: usize) {
        self.receives.push(Receive {
            key,
            from: (channel.clone(), node, tag),
            spans: Vec::new(),
            own: vec![0; len],
        });
    }

    pub fn reap(&mut self) -> Vec<(usize, Vec<u8>)> {
        let finished =
            self.receives.extract_if(.., Receive::try_finish).map(|receive| (receive.key, receive.own));
        finished.chain(self.finished.drain(..)).collect()
    }

    pub fn cancel_receives(&mut self) {
        self.receives.clear();
    }
}

impl Receive {
    fn try_finish(&mut self) -> bool {
        let (channel, node, tag) = &self.from;
        if channel.medium.lock().unwrap().is_cut {
            return true;
        }
        let Some(message) = channel.take(Some(*node), *tag) else { return false };
        let mut rest = &message.bytes[..];
        for span in self.spans.iter().map(Held::span).chain([Target::of_mut(&mut self.own)]) {
            let part = rest.split_off(..span.len().min(rest.len())).unwrap();
            span.slice(0..part.len()).copy_from(Source::of(part));
        }
        assert!(rest.is_empty());
        true
    }
}
