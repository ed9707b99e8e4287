//! The handles of non-blocking calls.

use super::actor::Actor;
use super::keeper::{Awaited, HandBack, Keeper, Kept, Started};
use super::pending::Collector;
use super::scope::Scope;
use super::watcher::Watcher;
use std::fmt;
use std::task::Poll;

/// A non-blocking call that has been started. Waiting for it hands back `B`: its buffer or outcome.
///
/// Any thread may test it or wait for it. If it is dropped or forgotten, its scope waits for the call,
/// and a receive that fails then ends the job.
pub struct Request<'scope, B>(pub(super) Kept<'scope, B>);

impl<'scope> Request<'scope, ()> {
    /// Starts a call that hands nothing back.
    #[inline(always)]
    pub(crate) fn bare(
        scope: &'scope Scope<'scope, '_>,
        start: impl for<'call> FnOnce(Keeper<'call, 'scope>) -> Started<'call>,
    ) -> Self {
        Self::start(
            scope,
            &mut [],
            #[inline(always)]
            |keeper, _| start(keeper),
        )
    }
}

impl<'scope, B> Request<'scope, B> {
    /// Starts a call that has `buffer` until it has finished. A single value goes as a slice of one.
    #[inline(always)]
    pub(crate) fn start(
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope mut [B::Element],
        start: impl for<'call> FnOnce(Keeper<'call, 'scope>, &'call mut [B::Element]) -> Started<'call>,
    ) -> Self
    where
        B: HandBack<'scope>,
    {
        Self(Kept::start(scope, buffer, start))
    }

    #[inline(always)]
    pub(super) fn actor(&self) -> &'scope Actor {
        self.0.actor()
    }

    fn is_finished(&self) -> bool {
        match self.0.awaited() {
            Awaited::Nothing => true,
            Awaited::Call(call) => call.0.is_finished(),
            Awaited::Message(pending) => pending.try_finish(self.actor(), 0, |_| ()).is_ready(),
        }
    }

    /// Whether the call has finished. Moves it along, and never waits for others. Not collective.
    pub fn test(&self) -> bool {
        if let Awaited::Call(call) = self.0.awaited() {
            self.actor().favour(call.0.queue());
        }
        self.actor().test(|| self.is_finished())
    }

    /// Waits for the call to finish, and hands back its buffer or outcome. Not collective.
    #[track_caller]
    #[inline]
    pub fn wait(self) -> B {
        let _observation = self.actor().observe("wait", 0);
        self.0.wait()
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
        let mut requests = Vec::from_iter(requests.into_iter().map(|request| request.0)).into_iter();
        let mut outputs = Vec::with_capacity(requests.len());
        let Some(waiter) = requests.as_slice().first().map(|first| first.actor()) else { return outputs };
        let _observation = waiter.observe("wait", 0);
        while let Some(first) = requests.as_slice().first() {
            let (actor, Awaited::Message(pending)) = (first.actor(), first.awaited()) else {
                outputs.push(requests.next().expect("it is the first").wait());
                continue;
            };
            // One pass through the mailbox collects all that have finished in a row.
            let pending = pending.clone();
            let mut collect =
                |collector: Collector<'_>| Kept::collect(&mut requests, collector, &mut outputs);
            actor.wait(&pending.describe(actor), || pending.try_finish(actor, 0, &mut collect));
        }
        outputs
    }

    /// Takes out one request that has finished, if any has, and returns its index too. Not collective.
    #[must_use = "a receive's error is in what it hands back"]
    #[track_caller]
    pub fn test_any(requests: &mut [Option<Self>]) -> Option<(usize, B)> {
        let actor = requests.iter().flatten().next()?.actor();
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
            requests.iter().flatten().all(|other| other.actor() == first.actor()),
            "requests of several images"
        );
        let _observation = first.actor().observe("wait", 0);
        let what = fmt::from_fn(|f| first.describe_as_first(f));
        let index =
            first.actor().wait(&what, || Self::first_finished(requests).map_or(Poll::Pending, Poll::Ready));
        Some((index, requests[index].take()?.0.wait()))
    }

    pub(super) fn describe_as_first(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.awaited() {
            Awaited::Nothing => Ok(()),
            Awaited::Call(call) => write!(f, "wait_any, first for {}", call.1),
            Awaited::Message(pending) => write!(f, "wait_any, first for {}", pending.describe(self.actor())),
        }
    }

    /// Has `watcher` notified once the call has finished.
    pub(super) fn watch(&self, watcher: Watcher) {
        self.actor().check_not_in_handler();
        match self.0.awaited() {
            Awaited::Nothing => watcher.notify(),
            Awaited::Call(call) => self.actor().parked().watch(&call.0, watcher),
            Awaited::Message(pending) => pending.watch(self.actor(), watcher),
        }
    }

    fn first_finished(requests: &[Option<Self>]) -> Option<usize> {
        requests.iter().position(|request| request.as_ref().is_some_and(Self::is_finished))
    }
}
