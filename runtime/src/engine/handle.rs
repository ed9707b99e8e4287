//! How other threads act for an image.
#![allow(unsafe_code)]

use super::actor::Actor;
use super::scope::{Scope, in_scope};
use crate::base::sync::Ordering::SeqCst;
use crate::base::wait::unwinding_cause;
use std::marker::PhantomData;
use std::ops::Deref;

/// Keeps a value that can act for an image on that image's thread, or inside a [`Handle`].
///
/// It is neither `Send` nor `Sync`: another thread could otherwise get the value itself, or a `&mut` to it.
pub(crate) type Uncounted = PhantomData<*const ()>;

/// Lets any thread act for an image: a rayon worker, a sender or a poller. It derefs to the
/// [`Messenger`](crate::Messenger) or the [`Active`](crate::Active) that it was made from.
///
/// While a node has a handle, a thread that the runtime cannot see may still act, so a deadlock is
/// reported as a stall rather than proven. A handle that is dropped by a panic ends the job.
pub struct Handle<T> {
    actor: Actor,
    inner: T,
}

// SAFETY: `new` is given only values that are `Send` and `Sync` but for their `Uncounted` marker.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: likewise.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// # Safety
    /// Only an [`Uncounted`] keeps `T` from being `Send` and `Sync`.
    pub(crate) unsafe fn new(actor: &Actor, inner: T) -> Self {
        actor.runtime.handles_made.fetch_add(1, SeqCst);
        Self { actor: actor.clone(), inner }
    }

    /// As [`Image::scope`](crate::Image::scope). Not collective.
    #[track_caller]
    pub fn scope<'env, R>(&'env self, body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R) -> R {
        in_scope(&self.actor, body)
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // Its image may be waiting for what this thread was to send, and so never come to join it.
        if std::thread::panicking() {
            self.actor.waiters().spoil(unwinding_cause());
        }
        self.actor.runtime.handles_dropped.fetch_add(1, SeqCst);
    }
}
