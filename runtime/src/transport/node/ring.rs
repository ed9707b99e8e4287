//! A ring of slots, in which one writer at a time posts bytes for many readers.
//!
//! # Ordering
//! The writer fills a slot, then stores its stamp with `Release`. A reader that loads that stamp
//! with `Acquire` sees the contents. That a slot is not refilled under a reader is up to the board.
#![allow(unsafe_code)]

use crate::base::span::{Scratch, Source, Target};
use crate::base::sync::{AtomicU64, AtomicUsize, Ordering::*, UnsafeCell};
use std::sync::Arc;

/// Slots in a ring. A power of two, so that steps may wrap.
pub(super) const DEPTH: u64 = if cfg!(loom) { 2 } else { 32 };
/// Buffers for posts that do not fit a slot. Few, so that they stay in cache.
const SPILLS: u64 = if cfg!(loom) { 2 } else { 4 };
/// The most bytes that travel in the slot itself.
pub(crate) const INLINE_BYTES: usize = 576;
/// The most that share the stamp's cache line. Longer posts leave that line to the stamp, so that
/// it is written once however often a reader takes it away.
const SHORT_BYTES: usize = 40;
/// The bit of a length which says that the bytes describe a loan, and are not a user's data.
const LOAN: usize = 1 << (usize::BITS - 1);
/// The step before the first. It is just short of wrapping, so that every test crosses the limit.
pub(super) const STEP_ZERO: u64 = u64::MAX - 70;

/// Names one step of a team: its number, and a hash of all calls up to it.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub number: u64,
    pub history: u64,
}

#[repr(C, align(128))]
struct Slot {
    /// The step's number.
    stamp: AtomicU64,
    history: AtomicU64,
    len: AtomicUsize,
    bytes: UnsafeCell<[u8; SHORT_BYTES + INLINE_BYTES]>,
}

pub(super) struct Ring {
    slots: [Slot; DEPTH as usize],
    spills: [UnsafeCell<Scratch>; SPILLS as usize],
}

// SAFETY: the cells are reached only through `write` and `read`, whose callers exclude races.
unsafe impl Sync for Ring {}

/// A post that a reader has found.
#[derive(Clone, Copy)]
pub(super) struct Post<'a> {
    pub bytes: Source<'a>,
    pub is_loan: bool,
}

/// How many steps apart two posts of `len` bytes must be to use the same memory.
#[inline(always)]
pub(super) fn reuse_distance(len: usize) -> u64 {
    if len <= INLINE_BYTES { DEPTH } else { SPILLS }
}

#[inline(always)]
fn inline_start(bytes: *mut u8, len: usize) -> *mut u8 {
    bytes.wrapping_add(if len <= SHORT_BYTES { 0 } else { SHORT_BYTES })
}

impl Ring {
    pub fn new() -> Arc<Self> {
        let slot = |_| Slot {
            stamp: AtomicU64::new(STEP_ZERO),
            history: AtomicU64::new(0),
            len: AtomicUsize::new(0),
            bytes: UnsafeCell::new([0; SHORT_BYTES + INLINE_BYTES]),
        };
        let spill = |_| UnsafeCell::new(Scratch::default());
        Arc::new(Self { slots: std::array::from_fn(slot), spills: std::array::from_fn(spill) })
    }

    /// Posts `len` bytes, which `fill` supplies.
    ///
    /// # Safety
    /// Nobody else writes this step, and everyone has finished with the post of
    /// [`reuse_distance`] steps before, and all earlier ones.
    #[inline(always)]
    pub unsafe fn write(&self, step: Step, len: usize, is_loan: bool, fill: impl FnOnce(Target<'_>)) {
        let slot = self.slot(step);
        fill(if len <= INLINE_BYTES {
            // SAFETY: in bounds, and the caller promises that we are alone here.
            slot.bytes.with_mut(|bytes| unsafe { Target::from_raw(inline_start(bytes.cast(), len), len) })
        } else {
            // SAFETY: the caller promises that we are alone here.
            self.spill(step).with_mut(|spill| unsafe { &mut *spill }.take(len))
        });
        slot.history.store(step.history, Relaxed);
        slot.len.store(if is_loan { len | LOAN } else { len }, Relaxed);
        slot.stamp.store(step.number, Release);
    }

    /// The post of `step`, if it is there. A post after other calls than the reader's never is.
    ///
    /// # Safety
    /// The post's memory is not reused while the result is.
    #[inline(always)]
    pub unsafe fn read(&self, step: Step) -> Option<Post<'_>> {
        let slot = self.slot(step);
        if slot.stamp.load(Acquire) != step.number || slot.history.load(Relaxed) != step.history {
            return None;
        }
        let marked_len = slot.len.load(Relaxed);
        let len = marked_len & !LOAN;
        let bytes = if len <= INLINE_BYTES {
            // SAFETY: in bounds, written before the stamp, and not reused, as the caller promises.
            slot.bytes
                .with(|bytes| unsafe { Source::from_raw(inline_start(bytes.cast_mut().cast(), len), len) })
        } else {
            // SAFETY: written before the stamp, and not reused, as the caller promises.
            self.spill(step).with(|spill| unsafe { &*spill }.view(len))
        };
        Some(Post { bytes, is_loan: marked_len & LOAN != 0 })
    }

    /// Fetches the lines of a post of `len` bytes along with its stamp, which saves a crossing.
    #[inline(always)]
    pub fn prefetch(&self, step: Step, len: usize) {
        if (SHORT_BYTES + 1..=INLINE_BYTES).contains(&len) {
            let slot = std::ptr::from_ref(self.slot(step)).cast::<u8>();
            (1..=len.div_ceil(64))
                .for_each(|line| crate::base::cache::prefetch(slot.wrapping_add(64 * line)));
        }
    }

    /// Whether the post of `step` is there, or has been and is overwritten.
    #[inline(always)]
    pub fn has_reached(&self, step: Step) -> bool {
        let slot = self.slot(step);
        match slot.stamp.load(Acquire).wrapping_sub(step.number) {
            0 => slot.history.load(Relaxed) == step.history,
            ahead => ahead == DEPTH,
        }
    }

    #[inline(always)]
    fn slot(&self, step: Step) -> &Slot {
        &self.slots[(step.number % DEPTH) as usize]
    }

    #[inline]
    fn spill(&self, step: Step) -> &UnsafeCell<Scratch> {
        &self.spills[(step.number % SPILLS) as usize]
    }
}
