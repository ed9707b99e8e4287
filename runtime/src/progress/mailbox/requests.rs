//! Sends and receives that have been started: posting them, and collecting what came of them.
#![allow(unsafe_code)]

use super::{Clerk, State};
use crate::call::Element;
use crate::envelope::Envelope;
use crate::progress::Actor;
use crate::span::{Source, Target};
use crate::sync::Ordering::Relaxed;
use bytemuck::Pod;
use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::task::Poll;

/// Who sent a message, and how long it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank in the team.
    pub source: usize,
    /// The tag that the sender gave.
    pub tag: u32,
    /// The length of the whole message.
    pub bytes: usize,
}

impl Status {
    /// How many elements of type `T` the message holds. Not collective.
    pub fn count<T>(&self) -> usize {
        self.bytes.checked_div(size_of::<T>()).unwrap_or(0)
    }
}

/// A message matched a receive, but did not fit it. The message is gone, and the buffer unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiveError {
    /// The message is longer than the buffer.
    #[error("the message from rank {} with tag {} has {} bytes, more than its buffer", .0.source, .0.tag, .0.bytes)]
    Truncated(Status),
    /// The message was sent as another element type.
    #[error("the message from rank {} with tag {} was sent as another element type", .0.source, .0.tag)]
    WrongType(Status),
}

pub(crate) type Outcome = Result<Status, ReceiveError>;

/// Which messages a receive takes.
#[derive(Clone, Copy)]
pub(crate) struct Pattern {
    pub context: u64,
    pub source: Option<u32>,
    pub tag: Option<u32>,
}

impl Pattern {
    #[inline(always)]
    pub(super) fn matches(&self, envelope: &Envelope) -> bool {
        self.context == envelope.context
            && self.source.is_none_or(|source| source == envelope.source)
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}

/// A call, for reports.
#[derive(Clone, Copy)]
pub(crate) struct Description {
    /// The verb, up to the peer: "send to".
    pub verb: &'static &'static str,
    pub peer: Option<u32>,
    pub tag: Option<u32>,
    pub site: &'static Location<'static>,
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |noun, number: Option<u32>| {
            number.map_or(format!("any {noun}"), |number| format!("{noun} {number}"))
        };
        write!(f, "{} {} with {} at {}", self.verb, name("rank", self.peer), name("tag", self.tag), self.site)
    }
}

/// A `Vec` that takes a message of any length.
pub(crate) trait VecLanding: Send {
    fn resize_to(&mut self, bytes: usize) -> Target<'_>;
    /// Becomes `gift`, a `Vec` of the same type.
    fn adopt(&mut self, gift: Box<dyn Any>);
}

impl<T: Pod + Send> VecLanding for Vec<T> {
    fn resize_to(&mut self, bytes: usize) -> Target<'_> {
        let count = bytes.checked_div(size_of::<T>()).unwrap_or(0);
        if count > self.capacity() {
            *self = bytemuck::zeroed_vec(count);
        }
        self.resize(count, T::zeroed());
        Target::of_mut(self)
    }

    fn adopt(&mut self, gift: Box<dyn Any>) {
        *self = *gift.downcast().expect("the element types have been compared");
    }
}

/// Where a receive puts its message.
pub(crate) enum Landing<'a> {
    Slice(Target<'a>),
    Vec(&'a mut dyn VecLanding),
}

pub(super) enum Work {
    Receive(Landing<'static>, &'static Element),
    /// An offer that awaits its answer.
    Send(Source<'static>),
    /// Matched, and crossing the network.
    Moving,
    Done(Outcome),
}

pub(super) struct Entry {
    pub work: Work,
    description: Description,
    /// The scope that must see it finished, or 0 for a blocking call.
    scope: usize,
    /// Whether nobody will collect the outcome.
    is_detached: bool,
}

// SAFETY: the spans stand for borrows of `Pod` data, which the thread that holds the lock uses alone.
unsafe impl Send for Entry {}

/// A send or a receive that has been started.
pub(crate) struct Pending {
    key: usize,
    /// How many changes the mailbox had had when it was last found unfinished.
    seen: Cell<u64>,
    /// The length of the buffer, as a guess at the message's.
    expected: usize,
}

impl Pending {
    pub(super) fn new(key: usize, expected: usize) -> Self {
        Self { key, seen: Cell::new(u64::MAX), expected }
    }
}

impl State {
    #[inline(always)]
    pub(super) fn open(&mut self, work: Work, description: Description, scope: usize) -> usize {
        self.requests.insert(Entry { work, description, scope, is_detached: false })
    }

    #[inline(always)]
    fn outcome(&self, key: usize) -> Option<Outcome> {
        match self.requests[key].work {
            Work::Done(outcome) => Some(outcome),
            _ => None,
        }
    }

    #[inline(always)]
    fn close(&mut self, key: usize) {
        self.requests.remove(key);
        if self.requests.is_empty() {
            // Otherwise one burst would slow every later walk over the requests.
            self.requests.clear();
        }
    }
}

impl Clerk<'_> {
    #[inline(always)]
    pub(super) fn finish(&mut self, key: usize, outcome: Outcome) {
        let entry = &mut self.state.requests[key];
        entry.work = Work::Done(outcome);
        if entry.is_detached {
            self.state.close(key);
        }
        self.has_changed = true;
    }
}

impl Actor {
    /// Starts a receive.
    ///
    /// # Safety
    /// Nothing else uses the landing until the receive has finished, or messages have been revoked.
    #[inline(always)]
    pub unsafe fn start_receive(
        &self,
        (pattern, description): (Pattern, Description),
        (landing, element): (Landing<'_>, &'static Element),
        scope: usize,
    ) -> Pending {
        let expected = if let Landing::Slice(target) = landing { target.len() } else { 0 };
        // SAFETY: only the lifetime changes, and the caller answers for that.
        let landing = unsafe { std::mem::transmute::<Landing<'_>, Landing<'static>>(landing) };
        self.with_clerk(
            #[inline(always)]
            |clerk, _| {
                let key = clerk.state.open(Work::Receive(landing, element), description, scope);
                let pending = Pending::new(key, expected);
                if clerk.state.unmatched.is_empty() || !clerk.match_unmatched(&pattern, key) {
                    clerk.state.posted.push_back((pattern, key));
                    pending.seen.set(self.mailbox().desk.changes.load(Relaxed));
                }
                pending
            },
        )
    }

    /// The outcome, if there is one. With `collect`, that is the end of the request.
    #[inline(always)]
    pub fn try_finish(&self, pending: &Pending, collect: bool) -> Poll<Outcome> {
        let (mailbox, key) = (self.mailbox(), pending.key);
        let is_unchanged = || mailbox.desk.changes.load(Relaxed) == pending.seen.get();
        if is_unchanged() {
            self.listen();
            if is_unchanged() && !mailbox.needs_driving(true, pending.expected) {
                return Poll::Pending;
            }
        }
        self.with_clerk(
            #[inline(always)]
            |clerk, reader| {
                clerk.drive(reader, |state| matches!(state.requests[key].work, Work::Done(_)));
                let Some(outcome) = clerk.state.outcome(key) else {
                    pending.seen.set(mailbox.desk.changes.load(Relaxed) + u64::from(clerk.has_changed));
                    return Poll::Pending;
                };
                if collect {
                    clerk.state.close(key);
                }
                Poll::Ready(outcome)
            },
        )
    }

    /// Waits for a request, and ends it. If that unwinds, messages are revoked first.
    #[inline(always)]
    pub fn finish(&self, pending: &Pending) -> Outcome {
        let revocable = self.revocable();
        let outcome = self.wait(
            &self.describe(pending),
            #[inline(always)]
            || self.try_finish(pending, true),
        );
        revocable.disarm();
        outcome
    }

    /// Revokes all messages if the result is dropped.
    #[inline(always)]
    pub fn revocable(&self) -> Revocable<'_> {
        Revocable(self)
    }

    pub fn describe(&self, pending: &Pending) -> impl fmt::Display {
        fmt::from_fn(|f| {
            let description = self.mailbox().desk.state.lock().1.requests[pending.key].description;
            write!(f, "{description}")
        })
    }

    /// Lets a request end by itself.
    pub fn detach(&self, pending: &Pending) {
        // A handler cannot take the lock. The scope then collects the request.
        if !super::is_in_handler() {
            let state = &mut self.mailbox().desk.state.lock().1;
            state.requests[pending.key].is_detached = true;
            if state.outcome(pending.key).is_some() {
                state.close(pending.key);
            }
        }
    }

    /// Takes over the requests of a scope whose body has ended, and returns those not finished.
    pub fn reclaim(&self, scope: usize) -> Vec<Pending> {
        let state = &mut self.mailbox().desk.state.lock().1;
        let mut unfinished = Vec::new();
        state.requests.retain(|key, entry| {
            let is_done = matches!(entry.work, Work::Done(_));
            if entry.scope == scope && !is_done {
                entry.is_detached = false;
                unfinished.push(Pending::new(key, 0));
            }
            entry.scope != scope || !is_done
        });
        unfinished
    }

    /// The first message that a receive with `pattern` would get, if it has arrived.
    pub fn peek(&self, pattern: &Pattern) -> Option<Status> {
        self.listen();
        self.with_clerk(|clerk, reader| {
            clerk.drive(reader, |_| false);
            clerk
                .state
                .unmatched
                .iter()
                .find(|arrived| pattern.matches(&arrived.envelope))
                .map(|arrived| arrived.status())
        })
    }
}

pub(crate) struct Revocable<'a>(&'a Actor);

impl Revocable<'_> {
    #[inline(always)]
    pub fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for Revocable<'_> {
    fn drop(&mut self) {
        self.0.runtime.revoke_messages();
    }
}
