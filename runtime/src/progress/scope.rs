//! The scope that keeps buffers borrowed while non-blocking calls use them, and those calls' handles.
#![allow(unsafe_code)]

use super::parked::Task;
use super::{Actor, Receipt};
use crate::call::Call;
use crate::wait::unwinding_cause;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Where non-blocking calls are started. See [`Image::scope`](crate::Image::scope).
///
/// `'scope` is the life of the scope, and `'env` that of the buffers which it borrows.
pub struct Scope<'scope, 'env: 'scope> {
    actor: &'env Actor,
    /// The latest call of each team.
    latest: RefCell<Vec<(Receipt, Call)>>,
    invariant: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl Actor {
    pub fn scope<'env, R>(&'env self, body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R) -> R {
        let scope = Scope { actor: self, latest: RefCell::default(), invariant: PhantomData };
        let guard = Unwinding { actor: self, latest: &scope.latest };
        let result = body(&scope);
        for (receipt, call) in scope.latest.borrow().iter() {
            self.wait_for(receipt, call);
        }
        drop(guard);
        result
    }
}

/// Takes back the buffers of a scope that is left by a panic.
struct Unwinding<'a> {
    actor: &'a Actor,
    latest: &'a RefCell<Vec<(Receipt, Call)>>,
}

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        if !self.latest.borrow().iter().all(|(receipt, _)| receipt.is_finished()) {
            self.actor.waiters().spoil(unwinding_cause());
            self.actor.abandon();
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Panics unless this scope is the actor's.
    pub(crate) fn check_owner(&self, actor: &Actor) {
        assert!(self.actor == actor, "a scope of one image was given to another");
    }

    /// Starts `future`, which finishes with `receipt`, and hands `output` back after that.
    ///
    /// # Safety
    /// As for [`Task::new`], but for the lifetime, which the scope sees to. `output` is initialised.
    pub(crate) unsafe fn start<B>(
        &'scope self,
        (receipt, call): (Receipt, Call),
        future: impl Future<Output = ()> + 'scope,
        output: MaybeUninit<B>,
    ) -> Request<'scope, B> {
        let mut latest = self.latest.borrow_mut();
        latest.retain(|(other, _)| other.line() != receipt.line() && !other.is_finished());
        latest.push((receipt.clone(), call));
        drop(latest);
        // SAFETY: `latest` makes the scope finish or drop the call before it ends.
        self.actor.park(&receipt, unsafe { Task::new(future) });
        Request { actor: self.actor, receipt, call, output }
    }
}

/// A non-blocking call that has been started. Waiting for it hands back `B`, its result's buffer.
///
/// Any thread may test it or wait for it. If it is dropped or forgotten, its scope waits for the call.
pub struct Request<'scope, B> {
    actor: &'scope Actor,
    receipt: Receipt,
    call: Call,
    /// A borrow that must not count as one while the call writes through it.
    output: MaybeUninit<B>,
}

impl<B> Request<'_, B> {
    /// Whether the call has finished. Moves it along, and never blocks. Not collective.
    pub fn test(&self) -> bool {
        self.actor.test(|| self.receipt.is_finished())
    }

    /// Waits for the call to finish, and returns its result's buffer. Not collective.
    pub fn wait(self) -> B {
        self.actor.wait_for(&self.receipt, &self.call);
        // SAFETY: initialised, and the call has finished with it.
        unsafe { self.output.assume_init() }
    }
}
