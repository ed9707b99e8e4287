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

/// A type that other threads may have, once the runtime has counted them. See [`shareable`].
///
/// # Safety
/// Only an [`Uncounted`] keeps it from being `Send` and `Sync`.
pub(crate) unsafe trait Shareable {
    /// Does nothing. That it compiles is the proof.
    fn prove(&self) {}
}

// SAFETY: it holds nothing.
unsafe impl Shareable for Uncounted {}

/// Makes a struct [`Shareable`]. This compiles only if it names every field, and each is `Send` and
/// `Sync`, but for the last, which is itself shareable.
macro_rules! shareable {
    ([$($generics:tt)*] $type:ty { $($field:ident),* } but $last:ident) => {
        #[allow(unsafe_code)]
        // SAFETY: `prove` checks every field.
        unsafe impl<$($generics)*> $crate::engine::Shareable for $type {
            fn prove(&self) {
                fn is_send_and_sync(_: &(impl Send + Sync)) {}
                let Self { $($field,)* $last } = self;
                $(is_send_and_sync($field);)*
                $crate::engine::Shareable::prove($last);
            }
        }
    };
}
pub(crate) use shareable;

/// A value that any thread may use. Whoever makes one sees to it that those threads are counted.
pub(crate) struct Unconfined<T>(T);

// SAFETY: `new` takes only what is `Shareable`.
unsafe impl<T> Send for Unconfined<T> {}
// SAFETY: likewise.
unsafe impl<T> Sync for Unconfined<T> {}

impl<T: Shareable> Unconfined<T> {
    pub fn new(value: T) -> Self {
        value.prove();
        Self(value)
    }
}

impl<T> Deref for Unconfined<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Lets any thread act for an image: a rayon worker, a sender or a poller. It derefs to the
/// [`Messenger`](crate::Messenger) or the [`Active`](crate::Active) that it was made from.
///
/// While a node has a handle, a thread that the runtime cannot see may still act, so a deadlock is
/// reported as a stall rather than proven. A handle that is dropped by a panic ends the job.
pub struct Handle<T> {
    actor: Actor,
    inner: Unconfined<T>,
}

impl<T> Handle<T> {
    pub(crate) fn new(actor: &Actor, inner: T) -> Self
    where
        T: Shareable,
    {
        actor.runtime.handles_made.fetch_add(1, SeqCst);
        Self { actor: actor.clone(), inner: Unconfined::new(inner) }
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
