//! One communicator, with the transfers under way on it.
//!
//! MPI keeps pointers to these buffers. They stay valid because a lane is closed before it is dropped,
//! and because no thread of a job with a network unwinds out of a call (see `Poison`).
#![allow(unsafe_code)]

use super::frame::{FRAME_BYTES, Head, Taking, begin_record};
use super::wire::{Channel, MAX_TAG, Transfer};
use crate::span::{Source, Target, total_len};
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, Mutex, Ordering::*};
use crate::wait::Bells;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

/// The tag of frames. All others belong to bulk transfers.
const FRAME_TAG: u32 = 0;
/// Receives that are kept posted, so that frames need no second copy inside MPI.
const POSTED_RECEIVES: usize = 4;
/// A transfer this long needs so many polls that the pauses of an idle node would slow it.
const STREAM_BYTES: usize = 2 << 20;
const SPARE_FRAMES: usize = 8;

pub(super) struct Lane {
    incoming: Mutex<Incoming>,
    outgoing: Mutex<Outgoing>,
    /// How many frames and bulk transfers `outgoing` holds.
    unfinished: AtomicUsize,
    /// How many of those are long, and known to be moving.
    streaming: AtomicUsize,
    sent: AtomicU64,
}

#[derive(Default)]
struct Incoming {
    /// Taken, here and in `Outgoing`, when the lane closes.
    channel: Option<Arc<Channel>>,
    /// Oldest first, which is the order in which MPI fills them.
    posted: VecDeque<(Transfer, Vec<u8>)>,
    /// Posted again at the next poll, when nobody is waiting for the frame just read.
    used: Vec<Vec<u8>>,
}

#[derive(Default)]
struct Outgoing {
    channel: Option<Arc<Channel>>,
    frames: Vec<(Transfer, Vec<u8>)>,
    spare: Vec<Vec<u8>>,
    bulks: Vec<BulkState>,
    free_tags: Vec<u32>,
    tags_made: u32,
}

struct BulkState {
    transfer: Transfer,
    finished: Arc<AtomicBool>,
    /// Whose bell to ring.
    image: usize,
    /// Of a send, to free.
    tag: Option<u32>,
    streaming: bool,
}

/// A transfer straight from or into users' buffers.
pub(super) struct Bulk<'a> {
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

impl Lane {
    pub fn new(channel: Channel) -> Self {
        let used = vec![vec![0; FRAME_BYTES]; POSTED_RECEIVES];
        let channel = Some(Arc::new(channel));
        Self {
            incoming: Mutex::new(Incoming { channel: channel.clone(), posted: VecDeque::new(), used }),
            outgoing: Mutex::new(Outgoing { channel, ..Outgoing::default() }),
            unfinished: AtomicUsize::new(0),
            streaming: AtomicUsize::new(0),
            sent: AtomicU64::new(0),
        }
    }

    /// How many MPI messages have left by this lane.
    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub fn is_sending(&self) -> bool {
        self.unfinished.load(Relaxed) != 0
    }

    pub fn is_streaming(&self) -> bool {
        self.streaming.load(Relaxed) != 0
    }

    /// Sends one record at once, without blocking.
    pub fn send(&self, node: usize, head: &impl Head, payload: &[Source<'_>]) {
        let mut outgoing = self.outgoing.lock();
        let mut frame = outgoing.spare.pop().unwrap_or_default();
        begin_record(&mut frame, head, total_len(payload));
        payload.iter().for_each(|span| span.append_to(&mut frame));
        assert!(frame.len() <= FRAME_BYTES, "a record longer than a frame");
        // SAFETY: the frame is kept, untouched, until the transfer has finished.
        let mut transfer =
            unsafe { open(&outgoing.channel).send(node, FRAME_TAG, &[Source::of(&frame)], false) };
        self.count_sent(&outgoing);
        if transfer.is_finished() {
            recycle(&mut outgoing.spare, frame);
        } else {
            outgoing.frames.push((transfer, frame));
            self.publish_counts(&outgoing);
        }
    }

    /// A tag for [`Self::send_bulk`], unless all are in use.
    pub fn reserve_tag(&self) -> Option<u32> {
        let mut outgoing = self.outgoing.lock();
        outgoing.free_tags.pop().or_else(|| {
            (outgoing.tags_made < MAX_TAG).then(|| {
                outgoing.tags_made += 1;
                outgoing.tags_made
            })
        })
    }

    /// Starts sending for `image`. The caller leaves `spans` unchanged until that has finished.
    pub fn send_bulk<'a>(&self, image: usize, node: usize, tag: u32, spans: &[Source<'a>]) -> Bulk<'a> {
        // Synchronous, so that the tag is used again only after this message has been matched.
        // SAFETY: the result borrows the spans, and cannot be dropped early.
        let transfer = unsafe { open(&self.outgoing.lock().channel).send(node, tag, spans, true) };
        self.track(transfer, image, Some(tag), false)
    }

    /// Starts receiving for `image`. The caller leaves `spans` alone until that has finished.
    pub fn receive_bulk<'a>(&self, image: usize, node: usize, tag: u32, spans: &[Target<'a>]) -> Bulk<'a> {
        // SAFETY: the result borrows the spans, and cannot be dropped early.
        let transfer = unsafe { open(&self.outgoing.lock().channel).receive(Some(node), tag, spans) };
        let streaming = total_len(spans) >= STREAM_BYTES;
        if streaming {
            self.send(node, &Taking { tag }, &[]);
        }
        self.track(transfer, image, None, streaming)
    }

    fn track<'a>(&self, transfer: Transfer, image: usize, tag: Option<u32>, streaming: bool) -> Bulk<'a> {
        let finished = Arc::new(AtomicBool::new(false));
        let mut outgoing = self.outgoing.lock();
        outgoing.bulks.push(BulkState { transfer, finished: finished.clone(), image, tag, streaming });
        if tag.is_some() {
            self.count_sent(&outgoing);
        }
        self.publish_counts(&outgoing);
        Bulk { finished, buffers: PhantomData }
    }

    pub fn mark_streaming(&self, tag: u32) {
        let mut outgoing = self.outgoing.lock();
        outgoing.bulks.iter_mut().filter(|bulk| bulk.tag == Some(tag)).for_each(|bulk| bulk.streaming = true);
        self.publish_counts(&outgoing);
    }

    /// Hands the next frame and its sender to `read`, and notes finished transfers.
    ///
    /// Returns whether anything happened. Does nothing while another thread polls.
    pub fn poll(&self, bells: &Bells, read: impl FnOnce(usize, &[u8])) -> bool {
        let Some(mut incoming) = self.incoming.try_lock().filter(|incoming| incoming.channel.is_some())
        else {
            return false;
        };
        while let Some(mut buffer) = incoming.used.pop() {
            // SAFETY: the buffer is kept, untouched, until the transfer has finished.
            let transfer =
                unsafe { open(&incoming.channel).receive(None, FRAME_TAG, &[Target::of_mut(&mut buffer)]) };
            incoming.posted.push_back((transfer, buffer));
        }
        let arrival = incoming.posted[0].0.arrival();
        if let Some(arrival) = &arrival
            && let Some((_, buffer)) = incoming.posted.pop_front()
        {
            read(arrival.node, &buffer[..arrival.len]);
            incoming.used.push(buffer);
        }
        arrival.is_some() | (self.is_sending() && self.reap(bells))
    }

    /// Gives the communicator back. Collective, once nothing is being sent.
    pub fn close(&self) {
        let mut incoming = self.incoming.lock();
        incoming.posted.iter_mut().for_each(|(transfer, _)| transfer.cancel());
        *incoming = Incoming::default();
        self.outgoing.lock().channel = None;
    }

    fn reap(&self, bells: &Bells) -> bool {
        let Some(mut guard) = self.outgoing.try_lock() else { return false };
        let outgoing = &mut *guard;
        let before = self.unfinished.load(Relaxed);
        for (_, frame) in outgoing.frames.extract_if(.., |(transfer, _)| transfer.is_finished()) {
            recycle(&mut outgoing.spare, frame);
        }
        for bulk in outgoing.bulks.extract_if(.., |bulk| bulk.transfer.is_finished()) {
            outgoing.free_tags.extend(bulk.tag);
            bulk.finished.store(true, Release);
            bells.ring(&[bulk.image]);
        }
        self.publish_counts(outgoing);
        self.unfinished.load(Relaxed) != before
    }

    /// Takes the lock's contents as proof that no other thread is counting.
    fn count_sent(&self, _locked: &Outgoing) {
        self.sent.store(self.sent.load(Relaxed) + 1, Relaxed);
    }

    fn publish_counts(&self, outgoing: &Outgoing) {
        self.unfinished.store(outgoing.frames.len() + outgoing.bulks.len(), Relaxed);
        self.streaming.store(outgoing.bulks.iter().filter(|bulk| bulk.streaming).count(), Relaxed);
    }
}

fn recycle(spare: &mut Vec<Vec<u8>>, mut frame: Vec<u8>) {
    if spare.len() < SPARE_FRAMES {
        frame.clear();
        spare.push(frame);
    }
}

fn open(channel: &Option<Arc<Channel>>) -> &Channel {
    channel.as_ref().expect("the job has ended")
}
