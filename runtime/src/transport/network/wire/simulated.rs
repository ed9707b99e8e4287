//! The wire of unit tests: any number of nodes in one thread, round by round.
#![allow(unsafe_code)]
#![cfg_attr(loom, allow(dead_code))]

use crate::base::error::Error;
use crate::base::launch::Launch;
use crate::base::span::{Source, Target, total_len};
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

/// A receive that has not finished, if it is one: from whom, under which tag, and into what.
pub(crate) struct Transfer(Option<(Channel, usize, u32, Vec<Target<'static>>)>);

// SAFETY: whoever starts a receive keeps its spans for it.
unsafe impl Send for Transfer {}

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

    pub fn takes_threads_at_once(&self) -> bool {
        true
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
    pub unsafe fn send(&self, node: usize, tag: u32, spans: &[Source<'_>], _: bool) -> Transfer {
        assert!(tag <= super::MAX_TAG);
        let (mut medium, mut bytes) = (self.medium.lock().unwrap(), Vec::new());
        spans.iter().for_each(|span| span.append_to(&mut bytes));
        let message = Message { from: self.node, round: medium.round, bytes };
        medium.queues.entry((node, self.index, tag)).or_default().push_back(message);
        Transfer(None)
    }

    pub unsafe fn receive(&self, node: usize, tag: u32, spans: &[Target<'_>]) -> Transfer {
        // SAFETY: the caller keeps them.
        let spans = spans.iter().map(|span| unsafe { Target::from_raw(span.start(), span.len()) });
        Transfer(Some((self.clone(), node, tag, spans.collect())))
    }

    pub fn listener(&self, tag: u32, len: usize) -> Listener {
        Listener { channel: self.clone(), tag, len, message: Some(Vec::new()) }
    }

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
    tag: u32,
    len: usize,
    /// `None` while it listens.
    message: Option<Vec<u8>>,
}

impl Listener {
    pub fn start(&mut self) {
        self.message = None;
    }

    pub fn arrival(&mut self) -> Option<usize> {
        let Message { from, bytes, .. } =
            self.message.is_none().then(|| self.channel.take(None, self.tag))??;
        assert!(bytes.len() <= self.len);
        self.message = Some(bytes);
        Some(from)
    }

    pub fn message(&self) -> &[u8] {
        self.message.as_ref().unwrap()
    }
}

impl Transfer {
    pub fn is_finished(&mut self) -> bool {
        let Some((channel, from, tag, spans)) = &self.0 else { return true };
        if channel.medium.lock().unwrap().is_cut {
            return true;
        }
        let Some(message) = channel.take(Some(*from), *tag) else { return false };
        assert!(message.bytes.len() <= total_len(spans));
        let mut rest = &message.bytes[..];
        for span in spans {
            let part = rest.split_off(..span.len().min(rest.len())).unwrap();
            span.slice(0..part.len()).copy_from(Source::of(part));
        }
        self.0 = None;
        true
    }

    pub fn cancel(&mut self) {
        self.0 = None;
    }
}
