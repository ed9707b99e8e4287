//! The sending side of a lane: records become frames.
//!
//! The first record to a node leaves at once. Those that follow gather in a pack, which leaves when
//! it is full, when a thread that added to it waits, or when the helper comes round.

use super::frame::{FRAME_BYTES, Frame, FrameHead, MAX_PAYLOAD};
use super::ledger::Ledger;
use super::order::Number;
use super::record::{Head, LikeLast, MessageHead, NoticeHead, record_len};
use crate::base::dense::Dense;
use crate::base::envelope::ByClass;
use crate::base::span::Source;
use std::collections::VecDeque;

pub(super) const SPARE_FRAMES: usize = 16;
/// A pack has one message for so many bytes of the eager limit: 32 on Open MPI's shared memory, and 524 on TCP.
const EAGER_BYTES_PER_MESSAGE: usize = 124;

/// What a lane knows of one node that it sends to.
#[derive(Default)]
pub(super) struct Peer {
    number: Number,
    /// The records that wait to leave.
    pack: Frame,
    /// How many more bytes of them it takes. 0 while it is empty.
    room: usize,
    /// Whether any have been added since the last flush.
    is_busy: bool,
    pub ledger: Ledger,
    /// See [`MessageHead::follow`], through which every message goes.
    pub last_message: MessageHead,
}

impl Peer {
    /// Adds a record to the pack, unless that is empty or full. Only a busy node has one.
    #[inline(always)]
    pub fn try_join(&mut self, head: &impl Head, payload: &[Source<'_>]) -> bool {
        let Some(room) = self.room.checked_sub(record_len(head, payload)) else { return false };
        self.room = room;
        self.pack.append(head, payload);
        true
    }
}

#[derive(Default)]
pub(super) struct Outgoing {
    /// The longest frame that MPI sends without a rendezvous of its own.
    eager_bytes: usize,
    pub peers: Dense<Peer>,
    /// The credit in use in each class, by the receiver's place among the images that receive on this lane.
    pub spent: Dense<ByClass>,
    /// The nodes that are busy.
    busy: Vec<usize>,
    /// The nodes that have yet to confirm some accesses.
    pub unconfirmed: Vec<usize>,
    /// Frames for MPI, with their nodes.
    pub ready: VecDeque<(usize, Frame)>,
    pub spare: Vec<Vec<u8>>,
    /// A frame that was cut counts once.
    pub frames_sent: u64,
    pub notices_sent: u64,
}

impl Outgoing {
    pub fn new(eager_bytes: usize) -> Self {
        Self { eager_bytes, ..Self::default() }
    }

    #[inline(always)]
    pub fn is_packing(&self) -> bool {
        !self.busy.is_empty()
    }

    /// The number for a frame that the caller writes and sends itself, with a record of `len` bytes.
    /// `None` unless that is eager, and would pass no other record.
    #[inline(always)]
    pub fn number_lone(&mut self, node: usize, len: usize) -> Option<u16> {
        let peer = self.peers.at(node);
        (self.ready.is_empty() && peer.pack.is_empty() && peer.pack.len() + len <= self.eager_bytes).then(
            || {
                self.frames_sent += 1;
                peer.number.draw()
            },
        )
    }

    /// Keeps a record until the next flush.
    pub fn keep(&mut self, node: usize, head: &impl Head) {
        self.add(node, head, &[]);
        self.mark_busy(node);
    }

    /// Sends a record at once, behind any that wait.
    pub fn send(&mut self, node: usize, head: &impl Head, payload: &[Source<'_>]) {
        self.add(node, head, payload);
        self.seal(node);
    }

    pub fn send_notice(&mut self, node: usize, json: &[u8]) {
        self.seal(node);
        let mut parts = json.chunks(MAX_PAYLOAD);
        while let Some(part) = parts.next() {
            self.notices_sent += 1;
            self.send(node, &NoticeHead { is_last: (parts.len() == 0).into() }, &[Source::of(part)]);
        }
    }

    /// Sends every pack, which makes every node idle.
    #[inline]
    pub fn flush(&mut self) {
        while let Some(node) = self.busy.pop() {
            self.peers.at(node).is_busy = false;
            self.seal(node);
        }
    }

    /// Returns whether the node was idle, in which case the caller's records leave at once.
    #[inline(always)]
    pub fn mark_busy(&mut self, node: usize) -> bool {
        let was_idle = !std::mem::replace(&mut self.peers.at(node).is_busy, true);
        if was_idle {
            self.busy.push(node);
        }
        was_idle
    }

    /// Adds a record to a node's pack, after sending that if it is full.
    #[inline(always)]
    pub fn add<H: Head>(&mut self, node: usize, head: &H, payload: &[Source<'_>]) {
        if !self.peers.at(node).try_join(head, payload) {
            self.start_pack(node, H::KIND, record_len(head, payload)).append(head, payload);
        }
    }

    /// Sends any pack that the node has, and sizes the next by its first record, which has `len` bytes.
    #[inline(never)]
    fn start_pack(&mut self, node: usize, kind: u16, len: usize) -> &mut Frame {
        self.seal(node);
        let most = match len {
            // Accesses need no matching, and a long run of them can be fetched ahead.
            _ if !matches!(kind, MessageHead::KIND | LikeLast::KIND) => FRAME_BYTES,
            // The receiver works on one pack while the next is filled.
            ..EAGER_BYTES_PER_MESSAGE => {
                size_of::<FrameHead>() + len * (self.eager_bytes / EAGER_BYTES_PER_MESSAGE)
            }
            _ if 2 * len <= self.eager_bytes => self.eager_bytes,
            // Long records share the cost of MPI's rendezvous.
            _ => FRAME_BYTES,
        };
        let peer = self.peers.at(node);
        peer.pack = Frame::reusing(self.spare.pop().unwrap_or_default());
        peer.room = most.saturating_sub(peer.pack.len() + len);
        &mut peer.pack
    }

    /// Makes a node's pack ready to leave.
    #[inline]
    pub fn seal(&mut self, node: usize) {
        if !self.peers.at(node).pack.is_empty() {
            self.seal_records(node);
        }
    }

    #[inline(never)]
    fn seal_records(&mut self, node: usize) {
        let peer = self.peers.at(node);
        let mut frame = std::mem::take(&mut peer.pack);
        peer.room = 0;
        // Two eager frames cost less than one that waits for its receiver.
        let is_cut =
            (self.eager_bytes + 1..=2 * self.eager_bytes - size_of::<FrameHead>()).contains(&frame.len());
        let rest = is_cut.then(|| frame.cut(self.spare.pop().unwrap_or_default()));
        frame.stamp(peer.number.draw(), is_cut);
        self.ready.push_back((node, frame));
        if let Some(mut rest) = rest {
            rest.stamp(peer.number.draw(), false);
            self.ready.push_back((node, rest));
        }
        self.frames_sent += 1;
    }
}
