//! The handles of non-blocking calls.
#![allow(unsafe_code)]

use super::mailbox::{Outcome, Pending};
use super::{Actor, Receipt};
use crate::call::Call;
use std::fmt;
use std::mem::MaybeUninit;
use std::task::Poll;

/// What a request waits for.
pub(crate) enum Awaited<B> {
    Nothing,
    Call(Receipt, Call),
    /// With the way to write the outcome into the output.
    Message(Pending, fn(&mut B, Outcome)),
}

/// A non-blocking call that has been started. Waiting for it hands back `B`: its buffer or outcome.
///
/// Any thread may test it or wait for it. If it is dropped or forgotten, its scope waits for the call.
pub struct Request<'scope, B> {
    actor: &'scope Actor,
    awaited: Awaited<B>,
    /// A borrow that must not count as one while the call writes through it.
    output: MaybeUninit<B>,
}

/// Splits a borrow into one for a call to use, and one to hand back once that has finished.
///
/// # Safety
/// The second is assumed initialised only after the last use of the first.
#[inline(always)]
pub(crate) unsafe fn lend_until_finished<'a, T: ?Sized, B>(
    output: B,
    buffer: impl FnOnce(&mut B) -> &mut T,
) -> (&'a mut T, MaybeUninit<B>) {
    let mut output = MaybeUninit::new(output);
    // SAFETY: a reborrow of the buffer that `output` refers to, which the caller leaves alone.
    let buffer = unsafe { &mut *std::ptr::from_mut(buffer(output.assume_init_mut())) };
    (buffer, output)
}

impl<'scope, B> Request<'scope, B> {
    /// # Safety
    /// `output` is initialised, and may be used once `awaited` has finished.
    #[inline(always)]
    pub(crate) unsafe fn new(actor: &'scope Actor, awaited: Awaited<B>, output: MaybeUninit<B>) -> Self {
        Self { actor, awaited, output }
    }

    fn is_finished(&self) -> bool {
        match &self.awaited {
            Awaited::Nothing => true,
            Awaited::Call(receipt, _) => receipt.is_finished(),
            Awaited::Message(pending, _) => self.actor.try_finish(pending, false).is_ready(),
        }
    }

    /// Whether the call has finished. Moves it along, and never waits for others. Not collective.
    pub fn test(&self) -> bool {
        self.actor.test(|| self.is_finished())
    }

    /// Waits for the call to finish, and hands back its buffer or outcome. Not collective.
    #[inline]
    pub fn wait(mut self) -> B {
        self.actor.flush();
        let mut record = None;
        match std::mem::replace(&mut self.awaited, Awaited::Nothing) {
            Awaited::Nothing => {}
            Awaited::Call(receipt, call) => self.actor.wait_for(&receipt, &call),
            Awaited::Message(pending, write) => record = Some((write, self.actor.finish(&pending))),
        }
        // SAFETY: initialised, read once, and the call has finished with it.
        let mut output = unsafe { self.output.assume_init_read() };
        if let Some((write, outcome)) = record {
            write(&mut output, outcome);
        }
        output
    }

    /// Whether all the calls have finished. Not collective.
    pub fn test_all<'a>(requests: impl IntoIterator<Item = &'a Self>) -> bool
    where
        Self: 'a,
    {
        requests.into_iter().all(Self::test)
    }

    /// Waits for all the calls, and returns what each hands back. Not collective.
    pub fn wait_all(requests: impl IntoIterator<Item = Self>) -> Vec<B> {
        // An iterator that starts the calls must start them all before we wait for any.
        Vec::from_iter(requests).into_iter().map(Self::wait).collect()
    }

    /// Takes out one request that has finished, if any has, and returns its index too. Not collective.
    pub fn test_any(requests: &mut [Option<Self>]) -> Option<(usize, B)> {
        let actor = requests.iter().flatten().next()?.actor;
        actor.test(|| Self::first_finished(requests).is_some()).then(|| Self::wait_any(requests))?
    }

    /// As [`Self::test_any`], but waits for one. `None` if no request is left. Not collective.
    ///
    /// # Panics
    /// If the requests are not all one image's.
    pub fn wait_any(requests: &mut [Option<Self>]) -> Option<(usize, B)> {
        let first = requests.iter().flatten().next()?;
        assert!(
            requests.iter().flatten().all(|other| other.actor == first.actor),
            "requests of several images"
        );
        let what = fmt::from_fn(|f| match &first.awaited {
            Awaited::Nothing => Ok(()),
            Awaited::Call(_, call) => write!(f, "wait_any, first for {call}"),
            Awaited::Message(pending, _) => {
                write!(f, "wait_any, first for {}", first.actor.describe(pending))
            }
        });
        let index =
            first.actor.wait(&what, || Self::first_finished(requests).map_or(Poll::Pending, Poll::Ready));
        Some((index, requests[index].take()?.wait()))
    }

    fn first_finished(requests: &[Option<Self>]) -> Option<usize> {
        requests.iter().position(|request| request.as_ref().is_some_and(Self::is_finished))
    }
}

impl<B> Drop for Request<'_, B> {
    #[inline]
    fn drop(&mut self) {
        if let Awaited::Message(pending, _) = &self.awaited {
            self.actor.detach(pending);
        }
    }
}
