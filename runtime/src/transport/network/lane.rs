//! One communicator, with the transfers under way on it.
//!
//! MPI keeps pointers to these buffers. They stay valid because a lane is closed before it is dropped,
//! and because no thread of a job with a network unwinds out of a call (see `Poison`).
#![allow(unsafe_code)]

use super::frame::{FRAME_BYTES, FRAME_TAG, Head, MAX_PAYLOAD, NoticeHead, append_record, record_len};
use super::incoming::Incoming;
use super::ledger::Ledger;
use super::notice::Counts;
use super::order::Number;
use super::wire::{Channel, MAX_TAG, Transfer};
use crate::base::dense::Dense;
use crate::base::span::{Source, Target, total_len};
use crate::base::sync::{AtomicBool, Mutex, MutexGuard, Ordering::*};
use crate::base::wait::Bells;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// Senders choose the tags up to this one, and receivers those above.
pub(super) const LAST_SENDER_TAG: u32 = MAX_TAG / 2;
pub(super) const RECEIVER_TAGS: std::ops::RangeInclusive<u64> = LAST_SENDER_TAG as u64 + 1..=MAX_TAG as u64;
/// A transfer this long needs so many polls that the pauses of an idle node would slow it.
pub(super) const STREAM_BYTES: usize = 2 << 20;
const SPARE_FRAMES: usize = 8;

pub(super) struct Lane {
    incoming: Mutex<Incoming>,
    outgoing: Mutex<Outgoing>,
    /// What `outgoing` held when it was last unlocked, so that polls can skip the lock.
    is_sending: AtomicBool,
    is_streaming: AtomicBool,
    is_packing: AtomicBool,
    has_unconfirmed: AtomicBool,
}

/// What a lane knows of one node that it sends to.
#[derive(Default)]
pub(super) struct Peer {
    number: Number,
    /// The records that wait to leave. `None` unless some have been added since the last flush.
    pack: Option<Vec<u8>>,
    /// The credit in use in each class, by the receiver's place among the node's images on this lane.
    pub spent: Dense<[usize; 2]>,
    pub ledger: Ledger,
}

#[derive(Default)]
pub(super) struct Outgoing {
    /// Taken when the lane closes.
    channel: Option<Channel>,
    pub peers: Dense<Peer>,
    /// The nodes that have a pack.
    packing: Vec<usize>,
    /// The nodes that have yet to confirm some accesses.
    pub unconfirmed: Vec<usize>,
    frames: VecDeque<(Transfer, Vec<u8>)>,
    spare: Vec<Vec<u8>>,
    bulks: Vec<BulkState>,
    streams: usize,
    free_tags: Vec<u32>,
    tags_made: u32,
    pub frames_sent: u64,
    pub notices_sent: u64,
    pub bulks_sent: u64,
    bulks_awaited: u64,
}

struct BulkState {
    transfer: Transfer,
    finished: Arc<AtomicBool>,
    /// Whose bell to ring.
    image: usize,
    /// A reserved tag, to free.
    tag: Option<u32>,
    is_receive: bool,
    /// Whether it is long, and known to be moving.
    is_stream: bool,
}

/// A transfer straight from or into users' buffers.
pub(crate) struct Bulk<'a> {
    finished: Arc<AtomicBool>,
    buffers: PhantomData<&'a [u8]>,
}

impl Bulk<'_> {
    pub fn is_finished(&self) -> bool {
        self.finished.load(Acquire)
    }
}

impl Drop for Bulk<'_> {
    fn drop(&mut self) {
        if !self.is_finished() {
            eprintln!("parweave: a buffer was given up while MPI was using it");
            std::process::abort();
        }
    }
}

/// A lane's sending side, locked.
pub(super) struct Sender<'a> {
    lane: &'a Lane,
    outgoing: MutexGuard<'a, Outgoing>,
}

impl Deref for Sender<'_> {
    type Target = Outgoing;

    fn deref(&self) -> &Outgoing {
        &self.outgoing
    }
}

impl DerefMut for Sender<'_> {
    fn deref_mut(&mut self) -> &mut Outgoing {
        &mut self.outgoing
    }
}

impl Drop for Sender<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lane.is_sending.store(!self.frames.is_empty() || !self.bulks.is_empty(), Relaxed);
        self.lane.is_streaming.store(self.streams != 0, Relaxed);
        self.lane.has_unconfirmed.store(!self.unconfirmed.is_empty(), Relaxed);
        self.lane.is_packing.store(!self.packing.is_empty(), Relaxed);
    }
}

impl Outgoing {
    fn channel(&self) -> &Channel {
        self.channel.as_ref().expect("the job has ended")
    }

    /// Sends the records that `fill` appends at once if the node is idle, and otherwise keeps them.
    #[inline]
    pub fn batch(&mut self, node: usize, fill: impl FnOnce(&mut Self)) {
        let was_idle = self.peers.at(node).pack.is_none();
        fill(self);
        if was_idle && let Some(pack) = &mut self.peers.at(node).pack {
            let frame = std::mem::take(pack);
            self.send_frame(node, frame);
        }
    }

    /// Adds a record to a node's pack, after sending that if it is full.
    #[inline]
    pub fn append(&mut self, node: usize, head: &impl Head, payload: &[Source<'_>]) {
        let pack = self.peers.at(node).pack.get_or_insert_with(|| {
            self.packing.push(node);
            Vec::new()
        });
        if pack.capacity() != 0 && pack.len() + record_len(head, payload) <= FRAME_BYTES {
            return append_record(pack, head, payload);
        }
        let full = std::mem::replace(pack, self.spare.pop().unwrap_or_default());
        append_record(pack, head, payload);
        if !full.is_empty() {
            self.send_frame(node, full);
        }
    }

    #[inline]
    fn send(&mut self, node: usize, head: &impl Head, payload: &[Source<'_>]) {
        let mut frame = self.spare.pop().unwrap_or_default();
        append_record(&mut frame, head, payload);
        self.send_frame(node, frame);
    }

    fn send_frame(&mut self, node: usize, mut frame: Vec<u8>) {
        assert!(frame.len() <= FRAME_BYTES, "a record longer than a frame");
        self.peers.at(node).number.stamp(&mut frame);
        // SAFETY: the frame is kept, untouched, until the transfer has finished.
        let transfer = unsafe { self.channel().send(node, FRAME_TAG, &[Source::of(&frame)], false) };
        self.frames_sent += 1;
        self.frames.push_back((transfer, frame));
        self.reap_frames();
    }

    /// Oldest first, so that the cost does not grow with the backlog.
    fn reap_frames(&mut self) {
        while let Some((_, mut frame)) = self.frames.pop_front_if(|(transfer, _)| transfer.is_finished()) {
            if self.spare.len() < SPARE_FRAMES {
                frame.clear();
                self.spare.push(frame);
            }
        }
    }

    fn track<'a>(
        &mut self,
        (transfer, is_receive): (Transfer, bool),
        image: usize,
        tag: Option<u32>,
        is_stream: bool,
    ) -> Bulk<'a> {
        let finished = Arc::new(AtomicBool::new(false));
        self.bulks.push(BulkState {
            transfer,
            finished: finished.clone(),
            image,
            tag,
            is_receive,
            is_stream,
        });
        *(if is_receive { &mut self.bulks_awaited } else { &mut self.bulks_sent }) += 1;
        self.streams += usize::from(is_stream);
        Bulk { finished, buffers: PhantomData }
    }
}

impl Lane {
    /// If it `is_listened_on`, other nodes send frames to this one here.
    pub fn new(channel: Channel, is_listened_on: bool) -> Self {
        let incoming = if is_listened_on { Incoming::listening_on(&channel) } else { Incoming::default() };
        let [is_sending, is_streaming, is_packing, has_unconfirmed] = Default::default();
        let outgoing = Mutex::new(Outgoing { channel: Some(channel), ..Outgoing::default() });
        Self {
            incoming: Mutex::new(incoming),
            outgoing,
            is_sending,
            is_streaming,
            is_packing,
            has_unconfirmed,
        }
    }

    #[inline(always)]
    pub fn outgoing(&self) -> Sender<'_> {
        Sender { lane: self, outgoing: self.outgoing.lock() }
    }

    /// How many frames have been read, and how many of them were notices.
    pub fn frames_read(&self) -> (u64, u64) {
        let incoming = self.incoming.lock();
        (incoming.frames_read, incoming.notices_read)
    }

    /// `None` while a pack has yet to leave, or a long receive to finish.
    pub fn counts(&self) -> Option<Counts> {
        let ((frames, notices), outgoing) = (self.frames_read(), self.outgoing());
        (outgoing.packing.is_empty() && !outgoing.bulks.iter().any(|bulk| bulk.is_receive)).then(|| Counts {
            naps: 0,
            causes: outgoing.frames_sent - outgoing.notices_sent + outgoing.bulks_awaited,
            effects: frames - notices + outgoing.bulks_sent - outgoing.bulks.len() as u64,
        })
    }

    /// Whether a frame or a long send has yet to leave.
    pub fn has_sends(&self) -> bool {
        let outgoing = self.outgoing();
        !outgoing.frames.is_empty() || outgoing.bulks.iter().any(|bulk| !bulk.is_receive)
    }

    /// Whether MPI holds a user's buffer.
    pub fn has_bulks(&self) -> bool {
        !self.outgoing().bulks.is_empty()
    }

    pub fn has_unconfirmed(&self) -> bool {
        self.has_unconfirmed.load(Relaxed)
    }

    pub fn is_streaming(&self) -> bool {
        self.is_streaming.load(Relaxed)
    }

    /// Sends one record at once, ahead of any pack, and without blocking.
    pub fn send(&self, node: usize, head: &impl Head, payload: &[Source<'_>]) {
        self.outgoing().send(node, head, payload);
    }

    pub fn send_notice(&self, node: usize, json: &[u8]) {
        let mut outgoing = self.outgoing();
        let mut parts = json.chunks(MAX_PAYLOAD);
        while let Some(part) = parts.next() {
            outgoing.notices_sent += 1;
            outgoing.send(node, &NoticeHead { is_last: (parts.len() == 0).into() }, &[Source::of(part)]);
        }
    }

    /// Sends every pack, which makes every node idle.
    pub fn flush(&self) {
        if self.is_packing.load(Relaxed) {
            let mut outgoing = self.outgoing();
            while let Some(node) = outgoing.packing.pop() {
                if let Some(pack) = outgoing.peers.at(node).pack.take().filter(|pack| !pack.is_empty()) {
                    outgoing.send_frame(node, pack);
                }
            }
        }
    }

    /// A tag for [`Self::send_bulk`], unless all are in use.
    pub fn reserve_tag(&self) -> Option<u32> {
        let mut outgoing = self.outgoing();
        outgoing.free_tags.pop().or_else(|| {
            (outgoing.tags_made < LAST_SENDER_TAG).then(|| {
                outgoing.tags_made += 1;
                outgoing.tags_made
            })
        })
    }

    /// Starts sending for `image`, under a reserved tag. The caller leaves `spans` unchanged meanwhile.
    pub fn send_bulk<'a>(&self, image: usize, node: usize, tag: u32, spans: &[Source<'a>]) -> Bulk<'a> {
        let mut outgoing = self.outgoing();
        // Synchronous, so that the tag is used again only after this message has been matched.
        // SAFETY: the result borrows the spans, and cannot be dropped early.
        let transfer = unsafe { outgoing.channel().send(node, tag, spans, true) };
        outgoing.track((transfer, false), image, Some(tag), false)
    }

    /// As [`Self::send_bulk`], under the tag of a receive that has been started.
    pub fn send_awaited<'a>(&self, image: usize, node: usize, tag: u32, source: Source<'a>) -> Bulk<'a> {
        let mut outgoing = self.outgoing();
        // SAFETY: as in `send_bulk`.
        let transfer = unsafe { outgoing.channel().send(node, tag, &[source], false) };
        outgoing.track((transfer, false), image, None, source.len() >= STREAM_BYTES)
    }

    /// Starts receiving for `image`. The caller leaves `spans` alone until that has finished.
    pub fn receive_bulk<'a>(&self, image: usize, node: usize, tag: u32, spans: &[Target<'a>]) -> Bulk<'a> {
        let mut outgoing = self.outgoing();
        // SAFETY: as in `send_bulk`.
        let transfer = unsafe { outgoing.channel().receive(node, tag, spans) };
        outgoing.track((transfer, true), image, None, total_len(spans) >= STREAM_BYTES)
    }

    /// Notes that the send with this reserved tag is long, and is moving.
    pub fn mark_stream(&self, tag: u32) {
        let mut outgoing = self.outgoing();
        if let Some(bulk) = outgoing.bulks.iter_mut().find(|bulk| bulk.tag == Some(tag) && !bulk.is_stream) {
            bulk.is_stream = true;
            outgoing.streams += 1;
        }
    }

    /// As [`Incoming::poll`], unless another thread is polling.
    #[inline(always)]
    pub fn poll(&self, read: impl FnMut(usize, Option<&[u8]>)) -> bool {
        self.incoming.try_lock().is_some_and(|mut incoming| incoming.poll(read))
    }

    /// Notes which transfers have finished. Returns whether a bulk has.
    #[inline(always)]
    pub fn reap(&self, bells: &Bells) -> bool {
        self.is_sending.load(Relaxed) && self.reap_sends(bells)
    }

    fn reap_sends(&self, bells: &Bells) -> bool {
        let Some(outgoing) = self.outgoing.try_lock() else { return false };
        let mut sender = Sender { lane: self, outgoing };
        sender.reap_frames();
        let Outgoing { bulks, free_tags, streams, .. } = &mut *sender;
        let before = bulks.len();
        for bulk in bulks.extract_if(.., |bulk| bulk.transfer.is_finished()) {
            free_tags.extend(bulk.tag);
            *streams -= usize::from(bulk.is_stream);
            bulk.finished.store(true, Release);
            bells.ring(&[bulk.image]);
        }
        bulks.len() != before
    }

    /// Gives the communicator back, and with it every user's buffer. Collective, once nothing is being sent.
    pub fn close(&self) {
        *self.incoming.lock() = Incoming::default();
        let mut outgoing = self.outgoing();
        // These are the receives of leaked handles, whose senders have been stopped.
        for mut bulk in outgoing.bulks.drain(..) {
            bulk.transfer.cancel();
            bulk.finished.store(true, Release);
        }
        outgoing.channel = None;
        // A leaked handle may have sent since the last count, and MPI may still be reading that.
        outgoing.frames.drain(..).for_each(std::mem::forget);
    }
}
