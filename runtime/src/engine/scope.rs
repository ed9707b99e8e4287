//! The scope that keeps buffers borrowed while non-blocking calls use them.
#![allow(unsafe_code)]

use super::actor::Actor;
use super::closing::{close_block, withdraw};
use super::mailbox::RequestList;
use super::parked::Task;
use super::pending::Pending;
use super::turns::Receipt;
use crate::base::call::Call;
use crate::base::sync::Mutex;
use std::collections::VecDeque;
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
    /// Oldest first. A call stands for those before it on its team, and one that has finished may be left out.
    calls: Mutex<VecDeque<(Receipt, Call)>>,
    messages: RequestList,
}

impl Started<'_> {
    fn finish(&self) {
        // An operator may start more calls while we wait.
        while let Some((receipt, call)) = self.first_unfinished() {
            self.actor.wait_for(&receipt, &call);
        }
        while self.messages.head().is_some() {
            let unfinished = Pending::reclaim(self.actor, &self.messages);
            unfinished.iter().for_each(|pending| pending.finish_untaken(self.actor));
            // A receive that was dropped may have failed the job, and its buffer is then stale.
            self.actor.waiters().poison.check();
        }
    }

    fn first_unfinished(&self) -> Option<(Receipt, Call)> {
        let mut calls = self.calls.lock();
        while calls.pop_front_if(|(receipt, _)| receipt.is_finished()).is_some() {}
        calls.front().cloned()
    }
}

/// Runs `body`, and then waits for the calls that it has started.
#[track_caller]
pub(crate) fn in_scope<'env, R>(
    actor: &'env Actor,
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R,
) -> R {
    actor.check_not_in_handler();
    let started = Started { actor, calls: Mutex::default(), messages: RequestList::new() };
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
        if self.0.first_unfinished().is_some() || !Pending::reclaim(actor, &self.0.messages).is_empty() {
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

    /// The list through which the scope will wait for a send or a receive.
    #[inline]
    pub(crate) fn for_message(&self) -> Option<&RequestList> {
        Some(&self.started.messages)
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
        let mut calls = self.started.calls.lock();
        calls.pop_back_if(|(other, _)| other.queue() == receipt.queue());
        // Only when the list is full, so that each call costs the same however many are unfinished.
        if calls.len() == calls.capacity() {
            calls.retain(|(other, _)| !other.is_finished());
            let unfinished = calls.len();
            calls.reserve(unfinished);
        }
        calls.push_back((receipt.clone(), call));
        drop(calls);
        // SAFETY: `calls` makes the scope finish or drop the call before it ends.
        self.actor().park(receipt, unsafe { Task::new(future) });
    }
}
