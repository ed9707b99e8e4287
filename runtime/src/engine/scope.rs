//! The scope that keeps buffers borrowed while non-blocking calls use them.

use super::actor::Actor;
use super::closing::{close_block, withdraw};
use super::mailbox::RequestList;
use super::pending::Pending;
use super::turns::{Receipt, Task};
use crate::base::call::Call;
use crate::base::sync::Mutex;
use std::collections::VecDeque;
use std::marker::PhantomData;

/// Where non-blocking calls are started. See [`Image::scope`](crate::Image::scope).
///
/// `'scope` is the life of the scope, and `'env` that of the buffers which it borrows. Threads that
/// run inside a scope may start calls in it.
pub struct Scope<'scope, 'env: 'scope> {
    pub(super) outstanding: Outstanding<'env>,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// What a scope will finish, or take back, before it ends.
pub(super) struct Outstanding<'a> {
    actor: &'a Actor,
    /// Oldest first. A call stands for those before it on its team, and one that has finished may be left out.
    calls: Mutex<VecDeque<(Receipt, Call)>>,
    pub messages: RequestList,
}

impl Outstanding<'_> {
    /// Starts `task`, which finishes with `receipt`.
    pub fn park(&self, receipt: &Receipt, call: &Call, task: Task) {
        let mut calls = self.calls.lock();
        calls.pop_back_if(|(other, _)| other.queue() == receipt.queue());
        // Only when the list is full, so that each call costs the same however many are unfinished.
        if calls.len() == calls.capacity() {
            calls.retain(|(other, _)| !other.is_finished());
            let unfinished = calls.len();
            calls.reserve(unfinished);
        }
        calls.push_back((receipt.clone(), *call));
        drop(calls);
        self.actor.park(receipt, task);
    }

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
    actor.waiters().bells.relief.alert();
    let outstanding = Outstanding { actor, calls: Mutex::default(), messages: RequestList::new() };
    let scope = Scope { outstanding, invariant: PhantomData };
    let guard = Unwinding(&scope.outstanding);
    let result = body(&scope);
    let _observation = actor.observe("end of scope", 0);
    close_block(actor, &result, || scope.outstanding.finish());
    std::mem::forget(guard);
    result
}

/// Takes back the buffers of a scope that is left by a panic.
struct Unwinding<'a>(&'a Outstanding<'a>);

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        let actor = self.0.actor;
        if self.0.first_unfinished().is_some() || !Pending::reclaim(actor, &self.0.messages).is_empty() {
            withdraw(actor);
        }
    }
}

impl Scope<'_, '_> {
    pub(crate) fn actor(&self) -> &Actor {
        self.outstanding.actor
    }

    /// Panics unless this scope is the actor's.
    #[inline]
    pub(crate) fn check_owner(&self, actor: &Actor) {
        assert!(self.actor() == actor, "a scope of one image was given to another");
    }
}
