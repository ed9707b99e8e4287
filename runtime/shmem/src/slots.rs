//! Values behind C's handles. A handle is a number, so that a stale or made-up one is caught.

use crate::locked;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::*};

/// A handle's low bits are its slot plus one. The rest count how often the slot has been used before.
const GENERATION: usize = 1 << 32;

pub(crate) struct Slots<T> {
    /// A value's handle, or zero, and its box.
    slots: boxcar::Vec<(AtomicUsize, AtomicPtr<T>)>,
    /// The next handle of each slot that is empty.
    vacant: Mutex<Vec<usize>>,
}

impl<T: Send + Sync> Slots<T> {
    pub fn new() -> Self {
        Self { slots: boxcar::Vec::new(), vacant: Mutex::default() }
    }

    /// The first values get the handles 1, 2 and so on.
    pub fn insert(&self, value: T) -> usize {
        let handle = locked(&self.vacant).pop().unwrap_or_else(|| self.slots.push(Default::default()) + 1);
        let (owner, boxed) = &self.slots[handle % GENERATION - 1];
        boxed.store(Box::into_raw(Box::new(value)), Relaxed);
        owner.store(handle, Release);
        handle
    }

    #[inline(always)]
    pub fn get(&self, handle: usize) -> Option<&T> {
        let (owner, boxed) = self.slots.get((handle % GENERATION).checked_sub(1)?)?;
        // SAFETY: the box lives until `remove`, whose caller knows that nobody uses it.
        (owner.load(Acquire) == handle).then(|| unsafe { &*boxed.load(Relaxed) })
    }

    /// # Safety
    /// No thread uses the value, or is about to get it.
    pub unsafe fn remove(&self, handle: usize) -> Option<Box<T>> {
        let (owner, boxed) = self.slots.get((handle % GENERATION).checked_sub(1)?)?;
        owner.compare_exchange(handle, 0, Acquire, Relaxed).ok()?;
        // SAFETY: `insert` made the box, and only one thread wins the exchange.
        let value = unsafe { Box::from_raw(boxed.load(Relaxed)) };
        locked(&self.vacant).push(handle.wrapping_add(GENERATION));
        Some(value)
    }
}
