//! The handles of non-blocking calls.
#![allow(unsafe_code)]

use super::actor::Actor;
use super::mailbox::Outcome;
use super::pending::{Collector, Pending};
use super::turns::Receipt;
use super::watcher::Watcher;
use crate::base::call::Call;
use std::fmt;
use std::marker::PhantomData;
use std::task::Poll;

/// What a request waits for.
pub(crate) enum Awaited {
    Nothing,
    Call(Box<(Receipt, Call)>),
    Message(Pending),
}

/// A `&mut` borrow that must not count as one while a call uses the buffer.
#[derive(Clone, Copy)]
pub(crate) struct Loaned {
    start: *mut (),
    len: usize,
}

impl Loaned {
    pub const NOTHING: Self = Self { start: std::ptr::dangling_mut(), len: 0 };

    /// Takes `buffer`, and returns a reborrow of it for a call to use.
    #[inline(always)]
    pub fn of<T>(buffer: &mut [T]) -> (Self, &mut [T]) {
        let loaned = Self { len: buffer.len(), start: buffer.as_mut_ptr().cast() };
        // SAFETY: it was this very borrow.
        (loaned, unsafe { loaned.give_back() })
    }

    /// # Safety
    /// It was made of a `&'a mut [T]`, and every reborrow of that has had its last use.
    #[inline(always)]
    pub unsafe fn give_back<'a, T>(self) -> &'a mut [T] {
        // SAFETY: promised by the caller.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast(), self.len) }
    }
}

/// A non-blocking call that has been started. Waiting for it hands back `B`: its buffer or outcome.
///
/// Any thread may test it or wait for it. If it is dropped or forgotten, its scope waits for the call,
/// and a receive that fails then ends the job.
pub struct Request<'scope, B> {
    pub(super) actor: &'scope Actor,
    awaited: Awaited,
    buffer: Loaned,
    hand_back: unsafe fn(Loaned, Outcome) -> B,
    output: PhantomData<B>,
}

// SAFETY: `buffer` stands for a part of `B`.
unsafe impl<B: Send> Send for Request<'_, B> {}

impl<'scope> Request<'scope, ()> {
    #[inline(always)]
    pub(crate) fn bare(actor: &'scope Actor, awaited: Awaited) -> Self {
        Self { actor, awaited, buffer: Loaned::NOTHING, hand_back: |_, _| (), output: PhantomData }
    }
}

impl<'scope, T> Request<'scope, &'scope mut [T]> {
    /// # Safety
    /// `buffer` was made of a `&'scope mut [T]`, which is free once `awaited` has finished.
    #[inline(always)]
    pub(crate) unsafe fn with_buffer(actor: &'scope Actor, awaited: Awaited, buffer: Loaned) -> Self {
        // SAFETY: promised by the caller.
        unsafe { Self::new(actor, awaited, buffer, |buffer, _| buffer.give_back()) }
    }
}

impl<'scope, T> Request<'scope, &'scope mut T> {
    /// # Safety
    /// As [`Request::with_buffer`], for a buffer of one value.
    pub(crate) unsafe fn with_value(actor: &'scope Actor, awaited: Awaited, value: Loaned) -> Self {
        // SAFETY: promised by the caller.
        unsafe { Self::new(actor, awaited, value, |value, _| &mut value.give_back()[0]) }
    }
}

impl<'scope, B> Request<'scope, B> {
    /// # Safety
    /// `hand_back` may be called on `buffer`, once, after `awaited` has finished.
    #[inline(always)]
    pub(crate) unsafe fn new(
        actor: &'scope Actor,
        awaited: Awaited,
        buffer: Loaned,
        hand_back: unsafe fn(Loaned, Outcome) -> B,
    ) -> Self {
        Self { actor, awaited, buffer, hand_back, output: PhantomData }
    }

    /// Ends a request that has finished. It is not used again.
    #[inline(always)]
    fn end(&mut self, outcome: Outcome) -> B {
        self.awaited = Awaited::Nothing;
        // SAFETY: the call has finished, and each caller drops the request next.
        unsafe { (self.hand_back)(self.buffer, outcome) }
    }

    fn is_finished(&self) -> bool {
        match &self.awaited {
            Awaited::Nothing => true,
            Awaited::Call(call) => call.0.is_finished(),
            Awaited::Message(pending) => pending.try_finish(self.actor, 0, |_| ()).is_ready(),
        }
    }

    /// Whether the call has finished. Moves it along, and never waits for others. Not collective.
    pub fn test(&self) -> bool {
        if let Awaited::Call(call) = &self.awaited {
            self.actor.favour(call.0.queue());
        }
        self.actor.test(|| self.is_finished())
    }

    /// Waits for the call to finish, and hands back its buffer or outcome. Not collective.
    #[track_caller]
    #[inline]
    pub fn wait(mut self) -> B {
        let _observation = self.actor.observe("wait", 0);
        self.actor.flush();
        let outcome = match &self.awaited {
            Awaited::Nothing => Outcome::default(),
            Awaited::Call(call) => {
                self.actor.wait_for(&call.0, &call.1);
                Outcome::default()
            }
            Awaited::Message(pending) => pending.finish(self.actor, 0),
        };
        self.end(outcome)
    }

    /// Whether all the calls have finished. Not collective.
    pub fn test_all<'a>(requests: impl IntoIterator<Item = &'a Self>) -> bool
    where
        Self: 'a,
    {
        requests.into_iter().all(Self::test)
    }

    /// Waits for all the calls, and returns what each hands back. Not collective.
    #[must_use = "a receive's error is in what it hands back"]
    #[track_caller]
    pub fn wait_all(requests: impl IntoIterator<Item = Self>) -> Vec<B> {
        // An iterator that starts the calls must start them all before we wait for any.
        let mut requests = Vec::from_iter(requests).into_iter();
        let mut outputs = Vec::with_capacity(requests.len());
        let Some(waiter) = requests.as_slice().first().map(|first| first.actor) else { return outputs };
        let _observation = waiter.observe("wait", 0);
        while let Some(first) = requests.as_slice().first() {
            let (actor, Awaited::Message(pending)) = (first.actor, &first.awaited) else {
                outputs.push(requests.next().expect("it is the first").wait());
                continue;
            };
            // One pass through the mailbox collects all that have finished in a row.
            let pending = pending.clone();
            let mut collect = |mut collector: Collector<'_>| {
                while let Some(next) = requests.as_mut_slice().first_mut().filter(|next| next.actor == actor)
                    && let Awaited::Message(pending) = &next.awaited
                    && let Some(outcome) = collector.collect(pending)
                {
                    outputs.push(next.end(outcome));
                    requests.next();
                }
            };
            actor.wait(&pending.describe(actor), || pending.try_finish(actor, 0, &mut collect));
        }
        outputs
    }

    /// Takes out one request that has finished, if any has, and returns its index too. Not collective.
    #[must_use = "a receive's error is in what it hands back"]
    #[track_caller]
    pub fn test_any(requests: &mut [Option<Self>]) -> Option<(usize, B)> {
        let actor = requests.iter().flatten().next()?.actor;
        if actor.test(|| Self::first_finished(requests).is_some()) { Self::wait_any(requests) } else { None }
    }

    /// As [`Self::test_any`], but waits for one. `None` if no request is left. Not collective.
    ///
    /// Both look at every request. For many, use a [`RequestSet`](crate::RequestSet).
    ///
    /// # Panics
    /// If the requests are not all one image's.
    #[must_use = "a receive's error is in what it hands back"]
    #[track_caller]
    pub fn wait_any(requests: &mut [Option<Self>]) -> Option<(usize, B)> {
        let first = requests.iter().flatten().next()?;
        assert!(
            requests.iter().flatten().all(|other| other.actor == first.actor),
            "requests of several images"
        );
        let _observation = first.actor.observe("wait", 0);
        let what = fmt::from_fn(|f| first.describe_as_first(f));
        let index =
            first.actor.wait(&what, || Self::first_finished(requests).map_or(Poll::Pending, Poll::Ready));
        Some((index, requests[index].take()?.wait()))
    }

    pub(super) fn describe_as_first(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.awaited {
            Awaited::Nothing => Ok(()),
            Awaited::Call(call) => write!(f, "wait_any, first for {}", call.1),
            Awaited::Message(pending) => write!(f, "wait_any, first for {}", pending.describe(self.actor)),
        }
    }

    /// Has `watcher` notified once the call has finished.
    pub(super) fn watch(&self, watcher: Watcher) {
        self.actor.check_not_in_handler();
        match &self.awaited {
            Awaited::Nothing => watcher.notify(),
            Awaited::Call(call) => self.actor.parked().watch(&call.0, watcher),
            Awaited::Message(pending) => pending.watch(self.actor, watcher),
        }
    }

    fn first_finished(requests: &[Option<Self>]) -> Option<usize> {
        requests.iter().position(|request| request.as_ref().is_some_and(Self::is_finished))
    }
}

impl<B> Drop for Request<'_, B> {
    #[inline]
    fn drop(&mut self) {
        if let Awaited::Message(pending) = &self.awaited {
            pending.detach(self.actor);
        }
    }
}
