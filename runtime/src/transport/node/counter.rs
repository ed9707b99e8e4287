//! The shared state of a semaphore.
//!
//! # Ordering
//! A post is a `Release` read-modify-write of `posted`, and a take loads that word with `Acquire`.
//! Posts form one release sequence, so a take sees all that came before every post that it counts.
//! Takers agree among themselves on `taken`, which has a line of its own so that they do not take
//! the posters' away. Each claim is `Release` and is read with `Acquire`, so a taker never sees a
//! `taken` that is ahead of its `posted`.

use crate::base::sync::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use crossbeam_utils::CachePadded;

/// Counts start just short of wrapping, so that every test crosses the limit.
const FIRST_COUNT: u64 = u64::MAX - 3;

#[derive(Default)]
pub(crate) struct Counter {
    /// How many semaphores have ended here. Tells a live semaphore's id from a stale one.
    pub generation: AtomicU32,
    posts: CachePadded<Posts>,
    taken: CachePadded<AtomicU64>,
}

#[derive(Default)]
struct Posts {
    /// The sum of all posts. For a boolean semaphore, its value.
    posted: AtomicU64,
    /// The address and the length of the latest signalled data. Only ever prefetched.
    data: [AtomicUsize; 2],
}

impl Counter {
    /// Gives a new semaphore the value zero.
    pub fn reset(&self, is_boolean: bool) {
        self.posts.posted.store(if is_boolean { 0 } else { FIRST_COUNT }, Relaxed);
        self.taken.store(FIRST_COUNT, Relaxed);
    }

    /// The caller then rings the owner's bell.
    #[inline(always)]
    pub fn post(&self, count: u32, is_boolean: bool) {
        if is_boolean {
            self.posts.posted.fetch_or(count.min(1).into(), Release);
        } else {
            self.posts.posted.fetch_add(count.into(), Release);
        }
    }

    /// Says where the data of the next post is, so that its taker can fetch all its lines at once.
    #[inline(always)]
    pub fn point_at(&self, address: usize, len: usize) {
        self.posts.data[0].store(address, Relaxed);
        self.posts.data[1].store(len, Relaxed);
    }

    /// Where the latest signalled data is.
    #[inline(always)]
    pub fn data(&self) -> (usize, usize) {
        (self.posts.data[0].load(Relaxed), self.posts.data[1].load(Relaxed))
    }

    /// Takes all of `count`, or nothing.
    #[inline(always)]
    pub fn try_take(&self, count: u32, is_boolean: bool) -> bool {
        if is_boolean {
            return count == 0
                || (self.posts.posted.load(Relaxed) == 1 && self.posts.posted.swap(0, Acquire) == 1);
        }
        let claim = |taken: u64| {
            (self.posts.posted.load(Acquire).wrapping_sub(taken) >= count.into())
                .then(|| taken.wrapping_add(count.into()))
        };
        self.taken.fetch_update(Release, Acquire, claim).is_ok()
    }
}
