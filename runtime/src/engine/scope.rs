//! The scope that keeps buffers borrowed while non-blocking calls use them.
#![allow(unsafe_code)]

use super::actor::Actor;
use super::closing::{close_block, withdraw};
use super::parked::Task;
use super::pending::Pending;
use super::turns::Receipt;
use crate::base::call::Call;
use crate::base::sync::{AtomicBool, Mutex, Ordering::Relaxed};
use std::marker::PhantomData;

/// Where non-blocking calls are started. See [`Image::scope`](crate::Image::scope).
///
/// `'scope` is the life of the scope, and `'env` that of the buffers which it borrows. Threads that
/// run inside a scope may start calls in it.
pub struct Scope<'scope, 'env: 'scope> {
    started: Started<'env>,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

struct Started<'a> {
    actor: &'a Actor,
    /// The latest collective call of each team.
    latest: Mutex<Vec<(Receipt, Call)>>,
    has_messages: AtomicBool,
}

impl Started<'_> {
    fn name(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn finish(&self) {
        // An operator may start more calls while we wait.
        while let Some((receipt, call)) = self.first_unfinished() {
            self.actor.wait_for(&receipt, &call);
        }
        if self.has_messages.load(Relaxed) {
            Pending::reclaim(self.actor, self.name())
                .iter()
                .for_each(|pending| pending.finish_untaken(self.actor));
            // A receive that was dropped may have failed the job, and its buffer is then stale.
            self.actor.waiters().poison.check();
        }
    }

    fn first_unfinished(&self) -> Option<(Receipt, Call)> {
        self.latest.lock().iter().find(|(receipt, _)| !receipt.is_finished()).cloned()
    }
}

/// Runs `body`, and then waits for the calls that it has started.
#[track_caller]
pub(crate) fn in_scope<'env, R>(
    actor: &'env Actor,
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
) -> R {
    actor.check_not_in_handler();
    let started = Started { actor, latest: Mutex::default(), has_messages: AtomicBool::new(false) };
    let scope = Scope { started, invariant: PhantomData };
    let guard = Unwinding(&scope.started);
    let result = body(&scope);
    let _observation = actor.observe("end of scope", 0);
    close_block(actor, &result, || scope.started.finish());
    std::mem::forget(guard);
    result
}

/// Takes back the buffers of a scope that is left by a panic.
struct Unwinding<'a>(&'a Started<'a>);

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        let actor = self.0.actor;
        if self.0.first_unfinished().is_some() || !Pending::reclaim(actor, self.0.name()).is_empty() {
            withdraw(actor);
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    pub(crate) fn actor(&self) -> &Actor {
        self.started.actor
    }

    /// Panics unless this scope is the actor's.
    #[inline]
    pub(crate) fn check_owner(&self, actor: &Actor) {
        assert!(self.actor() == actor, "a scope of one image was given to another");
    }

    /// The name under which the scope will wait for a send or a receive.
    #[inline]
    pub(crate) fn for_message(&self) -> usize {
        if !self.started.has_messages.load(Relaxed) {
            self.started.has_messages.store(true, Relaxed);
        }
        self.started.name()
    }

    /// Starts `future`, which finishes with `receipt`.
    ///
    /// # Safety
    /// As for [`Task::new`], but for the lifetime, which the scope sees to.
    pub(crate) unsafe fn start(
        &'scope self,
        receipt: &Receipt,
        call: Call,
        future: impl Future<Output = ()> + 'scope,
    ) {
        let mut latest = self.started.latest.lock();
        latest.retain(|(other, _)| other.queue() != receipt.queue() && !other.is_finished());
        latest.push((receipt.clone(), call));
        drop(latest);
        // SAFETY: `latest` makes the scope finish or drop the call before it ends.
        self.actor().park(receipt, unsafe { Task::new(future) });
    }
}
