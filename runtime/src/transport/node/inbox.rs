//! An image's queue of messages: any thread may push, without ever waiting, and one reader pops.
//!
//! Messages go in a ring of slots. What finds the ring full, or is too long, goes in an overflow
//! list, and so does everything after it until the reader has caught up.
//!
//! # Ordering
//! - A writer claims a position, fills the slot, and stores its stamp with `Release`, which the
//!   reader loads with `Acquire`. The reader then stores `head` with `Release`. A writer claims only
//!   positions below `limit`, which follows an `Acquire` of `head`, so the slot is free.
//! - The reader takes the list and reads `tail` under one lock, and pops the ring up to that `tail`
//!   before the list. A sender's earlier ring messages are below it. Its later messages go to the
//!   ring only once it sees [`OVERFLOWING`] cleared, which is after the list has been popped.
#![allow(unsafe_code)]

use crate::base::envelope::{Class, Envelope};
use crate::base::span::{Source, Target};
use crate::base::sync::{AtomicU32, AtomicU64, Mutex, Ordering::*, UnsafeCell};
use crossbeam_utils::CachePadded;
use std::sync::{Arc, OnceLock};

const SLOTS: u64 = if cfg!(loom) { 2 } else { 128 };
/// The longest payload that travels in a slot.
pub(crate) const SLOT_BYTES: usize = 576;
/// The longest that shares the stamp's cache line.
const SHORT_BYTES: usize = 24;
/// A stamp is the position, shifted by this, and the payload's length.
const LEN_BITS: u32 = 16;
/// Positions start just short of wrapping, so that every test crosses the limit.
const FIRST_POSITION: u64 = 0u64.wrapping_sub(2 * SLOTS);
/// Bytes of each kind that may wait for an image before its senders hold back.
pub(crate) const BACKLOG_BYTES: usize = 1 << 20;

/// The overflow list, or what the reader has taken of it, may not be empty.
const OVERFLOWING: u32 = 1;

/// A reason for senders to hold back.
#[derive(Clone, Copy)]
pub(crate) enum Pressure {
    /// The overflow list is long.
    Unread = 2,
    /// Many tagged messages have found no receive.
    Unexpected = 4,
    /// Many active messages wait for the image to poll.
    Unhandled = 8,
}

#[repr(C, align(128))]
pub(super) struct Slot {
    stamp: AtomicU64,
    envelope: UnsafeCell<[u8; size_of::<Envelope>()]>,
    payload: UnsafeCell<[u8; SHORT_BYTES + SLOT_BYTES]>,
}

// SAFETY: a slot has one writer or one reader at a time; see the ordering argument.
unsafe impl Sync for Slot {}

struct Writers {
    tail: AtomicU64,
    limit: AtomicU64,
}

pub(crate) struct Inbox {
    /// Made by the first message.
    slots: OnceLock<Box<[Slot; SLOTS as usize]>>,
    /// [`OVERFLOWING`] and any [`Pressure`].
    flags: AtomicU32,
    writers: CachePadded<Writers>,
    head: CachePadded<AtomicU64>,
    overflow: CachePadded<Mutex<Records>>,
}

impl Inbox {
    /// An inbox and its one reader.
    pub fn open() -> (Arc<Self>, Reader) {
        let writers = Writers { tail: AtomicU64::new(FIRST_POSITION), limit: AtomicU64::new(FIRST_POSITION) };
        let inbox = Arc::new(Self {
            slots: OnceLock::new(),
            flags: AtomicU32::new(0),
            writers: writers.into(),
            head: AtomicU64::new(FIRST_POSITION).into(),
            overflow: CachePadded::default(),
        });
        (inbox.clone(), Reader { inbox, batch: Records::default(), batch_after: 0, streak: 0 })
    }

    #[inline(always)]
    pub(super) fn slots(&self) -> &[Slot; SLOTS as usize] {
        let unwritten = |_| Slot {
            stamp: AtomicU64::new(FIRST_POSITION.wrapping_sub(1) << LEN_BITS),
            envelope: UnsafeCell::new([0; _]),
            payload: UnsafeCell::new([0; _]),
        };
        self.slots.get_or_init(|| {
            Box::from_iter((0..SLOTS).map(unwritten)).try_into().ok().expect("as many as asked")
        })
    }

    /// Whether senders of `class` should hold back.
    #[inline(always)]
    pub fn is_congested(&self, class: Class) -> bool {
        let own = if class == Class::Tagged { Pressure::Unexpected } else { Pressure::Unhandled };
        self.flags.load(Relaxed) & (Pressure::Unread as u32 | own as u32) != 0
    }

    /// Notes how many `bytes` wait for a reason. Returns whether that has relieved the pressure.
    #[inline]
    pub fn gauge(&self, pressure: Pressure, bytes: usize) -> bool {
        let (bit, is_high) = (pressure as u32, bytes > BACKLOG_BYTES);
        let changes = is_high != (self.flags.load(Relaxed) & bit != 0);
        if changes {
            self.flags.fetch_xor(bit, Relaxed);
        }
        changes && !is_high
    }

    /// Queues a message whose payload is `pieces`, end to end. The caller rings the image's bell.
    #[inline(always)]
    pub fn push(&self, envelope: Envelope, pieces: [Source<'_>; 2]) {
        let len = pieces[0].len() + pieces[1].len();
        let fits = len <= SLOT_BYTES && self.flags.load(Acquire) & OVERFLOWING == 0;
        let Some(position) = fits.then(|| self.claim()).flatten() else {
            return self.push_overflow(&{ envelope }, &{ pieces });
        };
        let slots = self.slots();
        let slot = &slots[(position % SLOTS) as usize];
        // SAFETY: the slot is ours until we stamp it, and the payload fits.
        let payload =
            slot.payload.with_mut(|bytes| unsafe { Target::from_raw(payload_start(bytes.cast(), len), len) });
        payload.slice(0..pieces[0].len()).copy_from(pieces[0]);
        payload.slice(pieces[0].len()..len).copy_from(pieces[1]);
        // SAFETY: likewise.
        slot.envelope.with_mut(|bytes| unsafe { bytes.cast::<Envelope>().write(envelope) });
        slot.stamp.store(position << LEN_BITS | len as u64, Release);
        // Claiming the next position waits for these stores, so their lines must be ours already.
        for_each_line(
            &slots[(position.wrapping_add(look_ahead(len)) % SLOTS) as usize],
            len,
            crate::base::cache::prefetch_to_write,
        );
    }

    #[inline(always)]
    fn claim(&self) -> Option<u64> {
        let Writers { tail, limit } = &*self.writers;
        let is_below = |position: u64, limit: u64| (position.wrapping_sub(limit) as i64) < 0;
        let next = |position: u64| {
            if !is_below(position, limit.load(Acquire)) {
                let fresh = self.head.load(Acquire).wrapping_add(SLOTS);
                limit.store(fresh, Release);
                is_below(position, fresh).then_some(())?;
            }
            Some(position.wrapping_add(1))
        };
        tail.fetch_update(Relaxed, Relaxed, next).ok()
    }

    /// As [`Self::push`], for a poller that brings many messages at once.
    pub fn push_overflow(&self, envelope: &Envelope, pieces: &[Source<'_>; 2]) {
        let mut overflow = self.overflow.lock();
        if overflow.is_empty() {
            self.flags.fetch_or(OVERFLOWING, Relaxed);
        }
        overflow.push(envelope, *pieces);
        self.gauge(Pressure::Unread, overflow.len());
    }

    /// Whether a writer is part way through a message, which holds up those behind it.
    pub fn is_held_up(&self) -> bool {
        let is_held_up = self.writers.tail.load(Relaxed) != self.head.load(Relaxed) && !self.has_news(0);
        // The caller stays awake for the writer, and under loom its wait has no yield of its own.
        if cfg!(loom) && is_held_up {
            crate::base::sync::yield_now();
        }
        is_held_up
    }

    /// Whether there may be something to pop. A payload of `likely_len` bytes is fetched ahead.
    #[inline(always)]
    pub fn has_news(&self, likely_len: usize) -> bool {
        let head = self.head.load(Relaxed);
        let stamped = |slots: &[Slot; SLOTS as usize]| {
            let slot = &slots[(head % SLOTS) as usize];
            if (SHORT_BYTES + 1..=SLOT_BYTES).contains(&likely_len) {
                for_each_line(slot, likely_len, crate::base::cache::prefetch);
            }
            stamped_len(slot, head).is_some()
        };
        self.slots.get().is_some_and(|slots| stamped(slots)) || self.is_overflowing()
    }

    /// Whether a message in the overflow list may have yet to be popped.
    #[inline(always)]
    pub fn is_overflowing(&self) -> bool {
        self.flags.load(Relaxed) & OVERFLOWING != 0
    }
}

#[inline(always)]
fn payload_start(bytes: *mut u8, len: usize) -> *mut u8 {
    bytes.wrapping_add(if len <= SHORT_BYTES { 0 } else { SHORT_BYTES })
}

/// How many slots ahead both sides fetch in a run of messages: as many lines as a core can await.
#[inline(always)]
fn look_ahead(len: usize) -> u64 {
    if len <= 64 { 10 } else { 3 }
}

#[inline(always)]
fn for_each_line(slot: &Slot, len: usize, fetch: impl Fn(*const u8)) {
    let lines = if len <= SHORT_BYTES { 1 } else { 1 + len.div_ceil(64) };
    (0..lines).for_each(|line| fetch(std::ptr::from_ref(slot).cast::<u8>().wrapping_add(64 * line)));
}

#[inline(always)]
fn stamped_len(slot: &Slot, position: u64) -> Option<usize> {
    let len = slot.stamp.load(Acquire) ^ position << LEN_BITS;
    (len >> LEN_BITS == 0).then_some(len as usize)
}

pub(crate) struct Reader {
    inbox: Arc<Inbox>,
    /// What has been taken of the overflow list, and the position that comes after it.
    batch: Records,
    batch_after: u64,
    /// Ring messages popped in this run.
    streak: u64,
}

/// What a pop has led to.
#[derive(PartialEq)]
pub(crate) enum Popped {
    Nothing,
    Message,
    /// Senders that hold back should look again.
    Relief,
}

impl Reader {
    /// Starts a run of pops.
    #[inline(always)]
    pub fn begin(&mut self) {
        self.streak = 0;
    }

    /// Hands the next message to `read`.
    #[inline(always)]
    pub fn pop(&mut self, read: impl FnOnce(&Envelope, &[u8])) -> Popped {
        let inbox = &*self.inbox;
        let head = inbox.head.load(Relaxed);
        let unpacked;
        let (envelope, payload, from_ring) = if !self.batch.is_empty() && head == self.batch_after {
            unpacked = self.batch.pop().expect("not empty");
            (&unpacked.0, unpacked.1, false)
        } else if let Some(slots) = inbox.slots.get()
            && let slot = &slots[(head % SLOTS) as usize]
            && let Some(len) = stamped_len(slot, head)
        {
            self.streak += 1;
            // A second message in a row means a backlog, whose lines can all be on their way at once.
            if self.streak >= 2 {
                let nearest = if self.streak == 2 { 1 } else { look_ahead(len) };
                for ahead in nearest..look_ahead(len) + 1 {
                    for_each_line(
                        &slots[(head.wrapping_add(ahead) % SLOTS) as usize],
                        len,
                        crate::base::cache::prefetch,
                    );
                }
            }
            // SAFETY: stamped, so written by `push`, and not reused until we move the head.
            unsafe {
                let envelope = slot.envelope.with(|bytes| &*bytes.cast::<Envelope>());
                let start = slot.payload.with(|bytes| payload_start(bytes.cast_mut().cast(), len));
                (envelope, std::slice::from_raw_parts(start, len), true)
            }
        } else {
            return self.take_overflow();
        };
        read(envelope, payload);
        if from_ring {
            inbox.head.store(head.wrapping_add(1), Release);
        }
        Popped::Message
    }

    #[inline]
    fn take_overflow(&mut self) -> Popped {
        let inbox = &*self.inbox;
        if !self.batch.is_empty() || inbox.flags.load(Relaxed) & OVERFLOWING == 0 {
            return Popped::Nothing;
        }
        let mut overflow = inbox.overflow.lock();
        if overflow.is_empty() {
            inbox.flags.fetch_and(!OVERFLOWING, Release);
            return Popped::Nothing;
        }
        std::mem::swap(&mut self.batch, &mut overflow);
        self.batch_after = inbox.writers.tail.load(Relaxed);
        if inbox.gauge(Pressure::Unread, 0) { Popped::Relief } else { Popped::Message }
    }
}

/// Messages in one buffer, first in, first out.
#[derive(Default)]
pub(crate) struct Records {
    bytes: Vec<u8>,
    read: usize,
}

impl Records {
    /// Bytes not yet popped.
    pub fn len(&self) -> usize {
        self.bytes.len() - self.read
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn push(&mut self, envelope: &Envelope, pieces: [Source<'_>; 2]) {
        if self.read > self.len() {
            self.bytes.drain(..std::mem::take(&mut self.read));
        }
        self.bytes.extend_from_slice(bytemuck::bytes_of(envelope));
        self.bytes.extend_from_slice(&((pieces[0].len() + pieces[1].len()) as u64).to_ne_bytes());
        pieces.iter().for_each(|piece| piece.append_to(&mut self.bytes));
        // Keeps payloads aligned for most types, which spares their readers a copy.
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(Envelope, &[u8])> {
        let (envelope, rest) = self.bytes[self.read..].split_at_checked(size_of::<Envelope>())?;
        let (len, rest) = rest.split_first_chunk()?;
        let len = u64::from_ne_bytes(*len) as usize;
        self.read += size_of::<Envelope>() + 8 + len.next_multiple_of(8);
        Some((bytemuck::checked::pod_read_unaligned(envelope), &rest[..len]))
    }
}
