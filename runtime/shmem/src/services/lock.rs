//! Locks, as the queue of Mellor-Crummey and Scott: first come, first served, and each PE waits at home.
//!
//! A lock's `long` is two words. The first, on the lock's home PE only, names the last PE in the queue.
//! The second names the PE behind this one, and says whether the lock has been handed over.
//! A PE is named by its number plus one.

use crate::pe::Pe;
use crate::symmetric::{Place, Use};
use parweave::foreign::Change;
use std::ffi::{c_int, c_long};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::*};

const HANDED_OVER: u32 = 1 << 31;

struct Lock<'a> {
    pe: &'a Pe,
    place: Place<'a>,
    own_link: &'a AtomicU32,
    own_name: u32,
}

impl Lock<'_> {
    /// Returns what the tail held.
    fn change_tail(&self, change: Change<u32>) -> u32 {
        // Neighbouring locks have different homes.
        let (home, mut old) = (self.place.offset / size_of::<c_long>() % self.pe.size, 0);
        // SAFETY: the call blocks.
        unsafe { self.place.segment.update(home, self.place.offset, change, &mut old, None) };
        old
    }

    fn mark_link(&self, name: u32, bits: u32) {
        let rank = (name as usize).wrapping_sub(1);
        if rank >= self.pe.size {
            self.pe.refuse(format_args!("the lock did not start as zero, or has been overwritten"));
        }
        // SAFETY: nothing is fetched.
        unsafe {
            self.place.segment.update(
                rank,
                self.place.offset + size_of::<u32>(),
                Change::Or(bits),
                null_mut(),
                None,
            )
        };
    }

    fn await_link(&self, mask: u32) -> u32 {
        self.pe.delegate.wait(|| Some(self.own_link.load(Acquire) & mask).filter(|&bits| bits != 0))
    }
}

impl Pe {
    fn lock(&self, lock: *mut u8) -> Lock<'_> {
        let place = self.words(Use::Writes("lock"), lock, 1, size_of::<c_long>());
        // SAFETY: the second half of an aligned `long` in symmetric memory, which only atomics touch.
        let own_link = unsafe { AtomicU32::from_ptr(lock.cast::<u32>().add(1)) };
        Lock { pe: self, place, own_link, own_name: self.rank as u32 + 1 }
    }

    pub fn set_lock(&self, lock: *mut u8) {
        let lock = self.lock(lock);
        let ahead = lock.change_tail(Change::Swap(lock.own_name));
        if ahead == lock.own_name {
            self.refuse(format_args!("this PE holds the lock already"));
        }
        if ahead != 0 {
            lock.mark_link(ahead, lock.own_name);
            lock.await_link(HANDED_OVER);
        }
        lock.own_link.fetch_or(HANDED_OVER, Relaxed);
    }

    pub fn test_lock(&self, lock: *mut u8) -> c_int {
        let lock = self.lock(lock);
        if lock.change_tail(Change::CompareSwap(0, lock.own_name)) != 0 {
            self.delegate.idle();
            return 1;
        }
        lock.own_link.fetch_or(HANDED_OVER, Relaxed);
        0
    }

    pub fn clear_lock(&self, lock: *mut u8) {
        let lock = self.lock(lock);
        if lock.own_link.load(Relaxed) & HANDED_OVER == 0 {
            self.refuse(format_args!("this PE does not hold the lock"));
        }
        self.delegate.quiet();
        let is_last = lock.change_tail(Change::CompareSwap(lock.own_name, 0)) == lock.own_name;
        let behind = (!is_last).then(|| lock.await_link(!HANDED_OVER));
        lock.own_link.store(0, Release);
        if let Some(behind) = behind {
            lock.mark_link(behind, HANDED_OVER);
            self.delegate.flush();
        }
    }
}
