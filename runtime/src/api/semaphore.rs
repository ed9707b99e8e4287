//! Semaphores: any image posts, and the owner waits.

use super::image::Image;
use super::team::Messenger;
use crate::base::call::Site;
use crate::base::sync::Ordering::Relaxed;
use crate::engine::{Actor, Handle, Uncounted, post_signal, shareable, signal_for};
use crate::transport::node::{Counter, SemaphoreId};
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Poll;

/// A waiter fetches this much signalled data before it is there, and this much once it is.
const LIKELY_BYTES: usize = 512;
const PREFETCHED_BYTES: usize = 32 << 10;

#[inline(always)]
fn prefetch_all(address: usize, len: usize) {
    (0..len)
        .step_by(64)
        .for_each(|at| crate::base::cache::prefetch(std::ptr::without_provenance(address.wrapping_add(at))));
}

/// What values a semaphore takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SemaphoreKind {
    /// Posts add up.
    #[default]
    Counting,
    /// Zero or one. A post to one that is set changes nothing.
    Boolean,
}

/// How a semaphore will be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SemaphoreOptions {
    /// What values it takes.
    pub kind: SemaphoreKind,
    /// A hint that only one image will post. It is ignored.
    pub single_producer: bool,
    /// A hint that only one thread will wait. It is ignored.
    pub single_consumer: bool,
}

/// A semaphore, as its owner holds it. Others post to it through its [`SemaphoreId`].
///
/// A wait sees the earlier puts and atomics to this image of those whose posts it takes. Theirs to
/// other images need a quiet before the post. Dropping it is not collective; a post that arrives
/// after that ends the job.
pub struct Semaphore {
    registration: Arc<Registration>,
    uncounted: Uncounted,
}

shareable!([] Semaphore { registration } but uncounted);

struct Registration {
    actor: Actor,
    id: SemaphoreId,
    counter: Arc<Counter>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.actor.runtime.exposed.counters[self.actor.image].close(self.id);
    }
}

/// Semaphores.
impl Image {
    /// A new semaphore of value zero, which this image owns. Not collective.
    pub fn semaphore(&self, options: SemaphoreOptions) -> Semaphore {
        let exposed = &self.actor.runtime.exposed;
        exposed.is_used.store(true, Relaxed);
        let (id, counter) =
            exposed.counters[self.actor.image].open(self.rank(), options.kind == SemaphoreKind::Boolean);
        Semaphore {
            registration: Arc::new(Registration { actor: self.actor.clone(), id, counter }),
            uncounted: PhantomData,
        }
    }
}

/// Semaphores.
impl Messenger {
    /// Adds `count` to a semaphore of any image, with no help from that image. Not collective.
    ///
    /// It lands after this image's earlier puts and atomics to that image.
    #[track_caller]
    pub fn post(&self, semaphore: SemaphoreId, count: u32) {
        let _observation = self.actor.observe("post", 0);
        let what = Site::of("post");
        post_signal(&self.actor, &what, signal_for(&self.actor, &what, semaphore, count), (0, 0));
    }
}

impl Semaphore {
    /// What other images need in order to post. Not collective.
    pub fn id(&self) -> SemaphoreId {
        self.registration.id
    }

    /// A handle through which any thread of this image can wait. Not collective.
    pub fn handle(&self) -> Handle<Self> {
        let twin = Self { registration: self.registration.clone(), uncounted: PhantomData };
        Handle::new(&self.registration.actor, twin)
    }

    /// Waits until the value is at least `count`, and subtracts that. Not collective.
    #[track_caller]
    pub fn wait(&self, count: u32) {
        let (what, actor) = (Site::of("wait for a semaphore"), &self.registration.actor);
        let _observation = actor.observe("semaphore wait", 0);
        self.check(&what, count);
        // Short data is likely to land where the last did. Fetching it with the post saves a crossing.
        let (likely, len) = self.registration.counter.data();
        let likely_len = if len <= LIKELY_BYTES { len } else { 0 };
        actor.wait(&what, || {
            prefetch_all(likely, likely_len);
            if self.take(count) { Poll::Ready(()) } else { Poll::Pending }
        });
        let (address, len) = self.registration.counter.data();
        prefetch_all(address, len.min(PREFETCHED_BYTES));
    }

    /// As [`Self::wait`] if that would return at once. Otherwise takes nothing. Not collective.
    #[track_caller]
    #[must_use]
    pub fn try_wait(&self, count: u32) -> bool {
        self.registration.actor.check_not_in_handler();
        self.check(&Site::of("try_wait"), count);
        self.take(count) || {
            self.registration.actor.idle();
            false
        }
    }

    #[inline(always)]
    fn take(&self, count: u32) -> bool {
        self.registration.counter.try_take(count, self.id().is_boolean != 0)
    }

    #[inline(always)]
    fn check(&self, what: &Site, count: u32) {
        if self.id().is_boolean != 0 && count > 1 {
            self.registration.actor.misuse(what, format_args!("a boolean semaphore never reaches {count}"));
        }
    }
}
