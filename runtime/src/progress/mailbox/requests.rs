//! Starting receives, and collecting what came of sends and receives.
#![allow(unsafe_code)]

use super::Clerk;
use super::table::{Entry, Fit, Outcome, Query, Stage, Status, Table, VecLanding};
use crate::element::Element;
use crate::error::{Error, ErrorKind};
use crate::progress::{Actor, Runtime};
use crate::span::Target;
use crate::sync::Ordering::Relaxed;
use std::cell::Cell;
use std::fmt;
use std::task::Poll;

/// Users are told that a send of up to this much waits only for room.
const BUFFERED_SEND_BYTES: usize = 60 << 10;
/// Ends the description of such a send.
pub(crate) const AWAITS_ROOM: &str = ", which waits for room at its receiver";

/// Where a receive puts its message.
pub(crate) enum Landing<'a> {
    Slice(Target<'a>),
    Vec(&'a mut dyn VecLanding),
}

/// A send or a receive that has been started.
#[derive(Clone)]
pub(crate) struct Pending {
    key: usize,
    /// How many changes the mailbox had had when it was last found unfinished.
    seen: Cell<u64>,
}

impl Pending {
    pub(super) fn new(key: usize) -> Self {
        Self { key, seen: Cell::new(u64::MAX) }
    }
}

/// Takes the outcomes of requests that have finished, which ends those requests.
pub(crate) struct Collector<'a>(&'a mut Table);

impl Collector<'_> {
    #[inline(always)]
    pub fn collect(&mut self, pending: &Pending) -> Option<Outcome> {
        let entry = &self.0.entries[pending.key];
        let outcome = (entry.stage == Stage::Done).then(|| entry.outcome())?;
        self.0.close(pending.key);
        Some(outcome)
    }
}

impl Clerk<'_> {
    #[inline(always)]
    pub(super) fn finish(&mut self, key: usize) {
        let entry = &mut self.state.requests.entries[key];
        entry.stage = Stage::Done;
        if entry.is_detached {
            self.runtime.close_untaken(self.image, &mut self.state.requests, key);
        }
        self.has_changed = true;
    }
}

impl Runtime {
    /// Ends a request whose outcome nobody will take, if it has finished. If it has failed, so does the job.
    #[inline]
    fn close_untaken(&self, image: usize, requests: &mut Table, key: usize) -> bool {
        let entry = &requests.entries[key];
        if entry.stage != Stage::Done {
            return false;
        }
        if entry.fit != Fit::Fits {
            self.fail_for_untaken(image, entry);
        }
        requests.close(key);
        true
    }

    #[cold]
    fn fail_for_untaken(&self, image: usize, entry: &Entry) {
        let (failure, rank, query) = (entry.failure().unwrap_or_default(), self.rank_of(image), entry.query);
        let message =
            format!("a receive failed, and nobody took its outcome: {failure}\n  image {rank}: {query}");
        self.waiters.suspect(Error::new(ErrorKind::Misuse, message));
    }
}

impl Actor {
    /// Starts a receive of elements of the type `element`.
    ///
    /// # Safety
    /// Nothing else uses the landing until the receive has finished, or messages have been revoked.
    #[inline(always)]
    pub unsafe fn start_receive(
        &self,
        query: &Query,
        landing: Landing<'_>,
        element: &'static Element,
        scope: usize,
    ) -> Pending {
        // SAFETY: only the lifetime changes, and the caller answers for that.
        let landing = unsafe { std::mem::transmute::<Landing<'_>, Landing<'static>>(landing) };
        self.with_clerk(
            #[inline(always)]
            |clerk, _| {
                let (key, entry) = clerk.state.requests.open(Stage::Posted, query, scope);
                (entry.element, entry.element_type) = (element.fingerprint(), element);
                (entry.target, entry.vec) = match landing {
                    Landing::Slice(target) => (target, None),
                    Landing::Vec(vec) => (Target::EMPTY, Some(vec)),
                };
                let pending = Pending::new(key);
                if clerk.state.unmatched.is_empty() || !clerk.match_unmatched(key) {
                    clerk.state.posted.push_back(key);
                    pending.seen.set(self.mailbox().desk.changes.load(Relaxed));
                }
                pending
            },
        )
    }

    /// Moves messages along, and if the request has finished, runs `then` under the same lock.
    ///
    /// `expected` is the likely length of the next message.
    #[inline(always)]
    pub fn try_finish<R>(
        &self,
        pending: &Pending,
        expected: usize,
        then: impl FnOnce(Collector<'_>) -> R,
    ) -> Poll<R> {
        let (mailbox, key) = (self.mailbox(), pending.key);
        let is_unchanged = || mailbox.desk.changes.load(Relaxed) == pending.seen.get();
        if is_unchanged() {
            self.listen();
            if is_unchanged() && !mailbox.needs_driving(true, expected) {
                return Poll::Pending;
            }
        }
        self.with_clerk(
            #[inline(always)]
            |clerk, reader| {
                let is_done = |requests: &Table| requests.entries[key].stage == Stage::Done;
                if !is_done(&clerk.state.requests) {
                    clerk.drive(reader, |state| state.posted.is_empty() && is_done(&state.requests));
                }
                if is_done(&clerk.state.requests) {
                    return Poll::Ready(then(Collector(&mut clerk.state.requests)));
                }
                if clerk.state.requests.entries[key].stage == Stage::Offered {
                    mailbox.set_awaits_answer(true);
                }
                pending.seen.set(mailbox.desk.changes.load(Relaxed) + u64::from(clerk.has_changed));
                Poll::Pending
            },
        )
    }

    /// Waits for a request, and ends it. If that unwinds, messages are revoked first.
    #[inline(always)]
    pub fn finish(&self, pending: &Pending, expected: usize) -> Outcome {
        let revocable = self.revocable();
        let collect = |mut collector: Collector<'_>| collector.collect(pending).expect("it has finished");
        let outcome = self.wait(
            &self.describe(pending),
            #[inline(always)]
            || self.try_finish(pending, expected, collect),
        );
        revocable.disarm();
        outcome
    }

    /// Waits for a request of a scope whose body has ended. The scope revokes messages if that unwinds.
    pub fn finish_untaken(&self, pending: &Pending) {
        let close =
            |collector: Collector<'_>| self.runtime.close_untaken(self.image, collector.0, pending.key);
        self.wait(&self.describe(pending), || self.try_finish(pending, 0, close));
    }

    /// Revokes all messages if the result is dropped.
    #[inline(always)]
    pub fn revocable(&self) -> Revocable<'_> {
        Revocable(self)
    }

    pub fn describe(&self, pending: &Pending) -> impl fmt::Display {
        fmt::from_fn(|f| {
            let (query, lacks_room) = {
                let entry = &self.mailbox().desk.state.lock().1.requests.entries[pending.key];
                (entry.query, entry.stage == Stage::Offered && entry.source.len() <= BUFFERED_SEND_BYTES)
            };
            write!(f, "{query}{}", if lacks_room { AWAITS_ROOM } else { "" })
        })
    }

    /// Lets a request end by itself.
    pub fn detach(&self, pending: &Pending) {
        // A handler cannot take the lock. The scope then collects the request.
        if !super::is_in_handler() {
            let requests = &mut self.mailbox().desk.state.lock().1.requests;
            requests.entries[pending.key].is_detached = true;
            self.runtime.close_untaken(self.image, requests, pending.key);
        }
    }

    /// Takes over the requests of a scope whose body has ended, and returns those not finished.
    pub fn reclaim(&self, scope: usize) -> Vec<Pending> {
        let requests = &mut self.mailbox().desk.state.lock().1.requests;
        if requests.is_empty() {
            return Vec::new();
        }
        let open = requests
            .entries
            .iter_mut()
            .enumerate()
            .filter(|(_, entry)| entry.stage != Stage::Vacant && entry.scope == scope);
        let mut own = Vec::from_iter(open.map(|(key, entry)| {
            entry.is_detached = false;
            Pending::new(key)
        }));
        own.retain(|pending| !self.runtime.close_untaken(self.image, requests, pending.key));
        own
    }

    /// The first message that a receive would get, if it has arrived.
    pub fn peek(&self, query: &Query) -> Option<Status> {
        self.listen();
        self.with_clerk(|clerk, reader| {
            clerk.drive(reader, |_| false);
            clerk
                .state
                .unmatched
                .iter()
                .find(|arrived| query.matches(&arrived.envelope))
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
