//! The one way to start a call that uses a borrowed buffer after its start has returned.
//!
//! A call is started in a closure, through a [`Keeper`], on borrows that last for `'call`. The closure must
//! work for any `'call`, and return the [`Started`] that only its keeper can make. So whoever made the
//! keeper knows of the call, and has it finished or revoked before it lets `'call` end.
#![allow(unsafe_code)]

use super::actor::Actor;
use super::mailbox::{Outcome, Query, ReceiveError, RequestList, Status};
use super::pending::{Collector, Landing, Pending, Revocable};
use super::scope::{Outstanding, Scope};
use super::turns::{Dispenser, Receipt};
use crate::base::call::Call;
use crate::base::element::Element;
use crate::base::envelope::Envelope;
use crate::base::span::{Source, Target};
use bytemuck::Pod;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::vec;

/// What a call that has been started waits for.
pub(super) enum Awaited {
    Nothing,
    Call(Box<(Receipt, Call)>),
    Message(Pending),
}

/// Invariant, so that one keeper's `'call` cannot pass for another's.
type Brand<'call> = PhantomData<fn(&'call ()) -> &'call ()>;

/// Starts one call. What is borrowed for `'env`, from outside the closure, lasts for `'call` too.
pub(crate) struct Keeper<'call, 'env: 'call> {
    actor: &'env Actor,
    scope: Option<&'env Outstanding<'env>>,
    brand: PhantomData<(Brand<'call>, &'call &'env ())>,
}

/// The call that a keeper has started.
pub(crate) struct Started<'call>(Awaited, Brand<'call>);

impl<'env> Keeper<'_, 'env> {
    /// Starts a message or a fetch, and waits for it. See [`Pending::try_finish`] for `likely_len`.
    #[inline(always)]
    pub fn block(
        actor: &'env Actor,
        likely_len: usize,
        start: impl for<'call> FnOnce(Keeper<'call, 'env>) -> Started<'call>,
    ) -> Outcome {
        // SAFETY: `finish` ends the call, or revokes it.
        let pending = unsafe { Self::leave(actor, start) };
        pending.map_or_else(
            Outcome::default,
            #[inline(always)]
            |pending| pending.finish(actor, likely_len),
        )
    }

    /// As [`Self::block`], for a call without an outcome, whose wait need not be inlined.
    #[inline(always)]
    pub fn complete(
        actor: &'env Actor,
        start: impl for<'call> FnOnce(Keeper<'call, 'env>) -> Started<'call>,
    ) {
        // SAFETY: as in `block`.
        if let Some(pending) = unsafe { Self::leave(actor, start) } {
            pending.complete(actor);
        }
    }

    /// Starts a message or a fetch, and leaves it to the caller. `None` if it has finished already.
    ///
    /// # Safety
    /// Its buffer stays valid, and no other use conflicts, until it has finished or been revoked.
    #[inline(always)]
    pub unsafe fn leave(
        actor: &'env Actor,
        start: impl for<'call> FnOnce(Keeper<'call, 'env>) -> Started<'call>,
    ) -> Option<Pending> {
        let revocable = Revocable(actor);
        let Started(awaited, _) = start(Keeper { actor, scope: None, brand: PhantomData });
        revocable.disarm();
        match awaited {
            Awaited::Nothing => None,
            Awaited::Message(pending) => Some(pending),
            Awaited::Call(_) => unreachable!("only a scope parks calls"),
        }
    }

    /// Lets `body` start a few calls, and then revokes them.
    #[cfg(all(test, not(loom)))]
    pub fn revoking<R>(actor: &'env Actor, body: impl for<'call> FnOnce([Keeper<'call, 'env>; 4]) -> R) -> R {
        let _revocable = Revocable(actor);
        body(std::array::from_fn(|_| Keeper { actor, scope: None, brand: PhantomData }))
    }
}

impl<'call> Keeper<'call, '_> {
    /// For a call that has finished as it started.
    #[inline(always)]
    pub fn finished(self) -> Started<'call> {
        Started(Awaited::Nothing, PhantomData)
    }

    /// See [`Pending::send`].
    #[inline(always)]
    pub fn send<T: Pod>(
        self,
        to: usize,
        envelope: Envelope,
        query: impl FnOnce() -> Query,
        data: &'call [T],
    ) -> Started<'call> {
        // SAFETY: the call has the borrow for as long as it lasts.
        let data = unsafe { Source::of(data).hold() };
        let pending = Pending::send(self.actor, to, envelope, query, data, self.list());
        Started(pending.map_or(Awaited::Nothing, Awaited::Message), PhantomData)
    }

    #[inline(always)]
    pub fn receive<T: Pod>(self, query: &Query, buffer: &'call mut [T]) -> Started<'call> {
        // SAFETY: as in `send`.
        self.expect::<T>(query, Landing::Slice(unsafe { Target::of_mut(buffer).hold() }))
    }

    #[inline(always)]
    pub fn receive_vec<T: Pod + Send>(self, query: &Query, values: &'call mut Vec<T>) -> Started<'call> {
        // SAFETY: as in `send`.
        self.expect::<T>(query, Landing::Vec(unsafe { &mut *std::ptr::from_mut(values) }))
    }

    /// See [`Pending::fetch`].
    #[inline(always)]
    pub fn fetch<T: Pod>(self, query: &Query, buffer: &'call mut [T]) -> (Started<'call>, u64) {
        // SAFETY: as in `send`.
        let buffer = unsafe { Target::of_mut(buffer).hold() };
        let (pending, number) = Pending::fetch(self.actor, query, buffer, self.list());
        (Started(Awaited::Message(pending), PhantomData), number)
    }

    /// Starts `body` as the next of the calls that take `turns`. Panics unless this is a scope's keeper.
    #[inline(always)]
    pub fn park<T: Send + 'static>(
        self,
        turns: &Dispenser<T>,
        call: &Call,
        body: impl AsyncFnOnce(&mut T) + Send + 'call,
    ) -> Started<'call> {
        let scope = self.scope.expect("only a scope parks calls");
        // SAFETY: the scope finishes or drops the task, and its receipt tells when `body` is gone.
        let (task, receipt) = unsafe { turns.borrowing_task(body) };
        scope.park(&receipt, call, task);
        Started(Awaited::Call(Box::new((receipt, *call))), PhantomData)
    }

    #[inline(always)]
    fn expect<T: Pod>(self, query: &Query, landing: Landing) -> Started<'call> {
        let pending = Pending::receive(self.actor, query, landing, Element::of::<T>(), self.list());
        Started(Awaited::Message(pending), PhantomData)
    }

    #[inline(always)]
    fn list(&self) -> Option<&RequestList> {
        self.scope.map(|scope| &scope.messages)
    }
}

#[cfg(all(test, loom))]
impl Started<'_> {
    /// Moves a message along. Once it has finished, its keeper does nothing more for it.
    pub(super) fn try_finish(&mut self, actor: &Actor) -> bool {
        let Awaited::Message(pending) = &self.0 else { panic!("not a message that is under way") };
        pending.try_finish(actor, 0, |_| ()).map(|()| self.0 = Awaited::Nothing).is_ready()
    }
}

/// What a request hands back, made from its buffer and its outcome.
pub(crate) trait HandBack<'scope> {
    type Element: 'scope;

    fn of(buffer: &'scope mut [Self::Element], outcome: Outcome) -> Self;
}

impl HandBack<'_> for () {
    type Element = ();

    fn of(_: &mut [()], _: Outcome) {}
}

impl<'scope, T> HandBack<'scope> for &'scope mut [T] {
    type Element = T;

    fn of(buffer: Self, _: Outcome) -> Self {
        buffer
    }
}

impl<'scope, T> HandBack<'scope> for &'scope mut T {
    type Element = T;

    fn of(buffer: &'scope mut [T], _: Outcome) -> Self {
        &mut buffer[0]
    }
}

impl<'scope, B: HandBack<'scope>> HandBack<'scope> for (Result<Status, ReceiveError>, B) {
    type Element = B::Element;

    #[inline(always)]
    fn of(buffer: &'scope mut [B::Element], outcome: Outcome) -> Self {
        (outcome.into_result(), B::of(buffer, outcome))
    }
}

/// A call in a scope, with the buffer that nothing else may have until it has finished.
pub(super) struct Kept<'scope, B> {
    actor: &'scope Actor,
    awaited: Awaited,
    /// A `&'scope mut` slice, which must not count as one meanwhile.
    buffer: *mut [()],
    /// Writes a `B` in place, since a copy would wait for the stores that made it. Naming the type
    /// here would keep requests of an outer scope from mixing with those of an inner one.
    hand_back: unsafe fn(*mut [()], Outcome, *mut ()),
    output: PhantomData<B>,
}

// SAFETY: `buffer` stands for a part of `B`.
unsafe impl<B: Send> Send for Kept<'_, B> {}

impl<'scope, B> Kept<'scope, B> {
    #[inline(always)]
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope mut [B::Element],
        start: impl for<'call> FnOnce(Keeper<'call, 'scope>, &'call mut [B::Element]) -> Started<'call>,
    ) -> Self
    where
        B: HandBack<'scope>,
    {
        let (actor, buffer) = (scope.actor(), std::ptr::from_mut(buffer));
        let keeper = Keeper { actor, scope: Some(&scope.outstanding), brand: PhantomData };
        // SAFETY: it was this very borrow.
        let Started(awaited, _) = start(keeper, unsafe { &mut *buffer });
        // SAFETY: it is called once, with room for a `B`, when the call has finished, and with it the only other borrow.
        let hand_back = |buffer, outcome, output: *mut ()| unsafe {
            output.cast::<B>().write(B::of(&mut *(buffer as *mut [B::Element]), outcome));
        };
        Self { actor, awaited, buffer: buffer as *mut [()], hand_back, output: PhantomData }
    }

    #[inline(always)]
    pub fn actor(&self) -> &'scope Actor {
        self.actor
    }

    #[inline(always)]
    pub fn awaited(&self) -> &Awaited {
        &self.awaited
    }

    #[inline]
    pub fn wait(mut self) -> B {
        self.actor.flush();
        let outcome = match &self.awaited {
            Awaited::Nothing => Outcome::default(),
            Awaited::Call(call) => {
                self.actor.wait_for(&call.0, &call.1);
                Outcome::default()
            }
            Awaited::Message(pending) => pending.finish(self.actor, 0),
        };
        self.awaited = Awaited::Nothing;
        let mut output = MaybeUninit::<B>::uninit();
        // SAFETY: the call has finished, and this is the end of it. The function writes the output.
        unsafe {
            (self.hand_back)(self.buffer, outcome, output.as_mut_ptr().cast());
            output.assume_init()
        }
    }

    /// Takes messages off the front of `calls` for as long as they have finished in the collector's mailbox,
    /// and adds what they hand back to `outputs`.
    #[inline(never)]
    pub fn collect(calls: &mut vec::IntoIter<Self>, mut collector: Collector<'_>, outputs: &mut Vec<B>) {
        outputs.reserve(calls.len());
        while let [Self { actor, awaited: Awaited::Message(pending), buffer, hand_back, .. }, ..] =
            calls.as_slice()
            && let Some(outcome) = collector.collect(actor, pending)
        {
            // SAFETY: the call has finished, and is forgotten at once. The function writes the next output.
            unsafe {
                hand_back(*buffer, outcome, outputs.as_mut_ptr().add(outputs.len()).cast());
                outputs.set_len(outputs.len() + 1);
            }
            std::mem::forget(calls.next());
        }
    }
}

impl<B> Drop for Kept<'_, B> {
    #[inline]
    fn drop(&mut self) {
        if let Awaited::Message(pending) = &self.awaited {
            pending.detach(self.actor);
        }
    }
}
