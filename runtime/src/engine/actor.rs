//! Acting for one image: what moves while one of its threads waits.

use super::handler::is_in_handler;
use super::mailbox::{Locked, Mailbox, Outcome};
use super::matching::{Matcher, drive_mailbox, take_fresh, with_matcher};
use super::parked::Parked;
use super::runtime::Runtime;
use super::turns::{Receipt, Task};
use crate::base::call::{Call, Site};
use crate::base::error::{Error, ErrorKind};
use crate::base::line::SourceLine;
use crate::base::observe::Observation;
use crate::base::sync::Ordering::Relaxed;
use crate::base::wait::{Awaits, Effort, Wait, Waiters};
use crate::transport::network::Network;
use crate::transport::node::Reader;
use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// The means to act for one image, from any thread.
#[derive(Clone)]
pub(crate) struct Actor {
    pub runtime: Arc<Runtime>,
    /// The image's index in its node.
    pub image: usize,
    /// The runtime has it too, but finding it there would be a tenth of a short message's cost.
    mailbox: Arc<Mailbox>,
}

impl Actor {
    pub fn new(runtime: Arc<Runtime>, image: usize) -> Self {
        Self { mailbox: runtime.mailboxes[image].clone(), runtime, image }
    }

    #[inline(always)]
    pub fn waiters(&self) -> &Waiters {
        &self.runtime.waiters
    }

    /// The image's world rank.
    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.runtime.rank_of(self.image)
    }

    /// Counts the time until the result is dropped as a call from the user's line.
    #[track_caller]
    #[inline(always)]
    pub fn observe(&self, operation: &'static str, bytes: usize) -> Observation<'_> {
        let caller = std::panic::Location::caller();
        Observation::of(self.runtime.observer.as_deref(), self.image, || {
            ((operation, SourceLine::of(caller)), bytes)
        })
    }

    #[inline(always)]
    pub fn observe_site(&self, site: &Site, bytes: usize) -> Observation<'_> {
        Observation::of(self.runtime.observer.as_deref(), self.image, || ((site.0, site.1), bytes))
    }

    #[inline(always)]
    pub fn observe_call(&self, call: &Call, bytes: impl FnOnce() -> usize) -> Observation<'_> {
        Observation::of(self.runtime.observer.as_deref(), self.image, || {
            ((call.shape.kind.name(), call.site), bytes())
        })
    }

    /// Tells the profile how a collective moves its data.
    #[inline(always)]
    pub fn note_method(&self, call: &Call, method: &'static str) {
        if let Some(observer) = &self.runtime.observer {
            observer.note_method(self.image, (call.shape.kind.name(), call.site), method);
        }
    }

    #[inline(always)]
    pub(super) fn parked(&self) -> &Parked {
        &self.runtime.parked[self.image]
    }

    #[inline(always)]
    fn progress(&self, effort: Effort) {
        self.flush();
        self.parked().drive(self.waiters(), self.image, Effort::Glance);
        // Tagged messages are left to those who wait for them, who can spare them a copy.
        if self.mailbox().is_serving() {
            self.poll_messages();
        } else if let Some(network) = &self.runtime.network
            && self.runtime.exposed.is_used.load(Relaxed)
        {
            network.poll_for(self.rank(), |_| ());
        }
        if effort >= Effort::Assist {
            self.assist(effort == Effort::Thorough);
        }
    }

    #[inline(never)]
    fn assist(&self, insist: bool) {
        self.check_not_in_handler();
        let moved =
            drive_mailbox(&self.runtime, self.image, true, insist) | assist_node(&self.runtime, insist);
        if moved && insist {
            // There may be more to do, for which nobody will ring.
            self.waiters().bells.ring(&[self.image]);
        }
    }

    /// Sends the packs that this thread has added to.
    #[inline(always)]
    pub fn flush(&self) {
        if let Some(network) = &self.runtime.network {
            network.flush_own();
        }
    }

    /// Moves work along, and backs off, after a call that must not block has found nothing.
    pub fn idle(&self) {
        self.progress(self.waiters().after_failed_test());
    }

    /// Repeats `attempt` until it is ready, moving the image's other work meanwhile.
    #[inline(always)]
    pub fn wait<T>(&self, what: &dyn Display, attempt: impl FnMut() -> Poll<T>) -> T {
        self.waiters().wait(self.image, what, attempt, |effort| self.progress(effort))
    }

    /// [`Self::wait`], for a layer below.
    #[inline(always)]
    pub fn waiting_in<'a>(&'a self, what: &'a dyn Display) -> impl Wait {
        struct Waiting<'a>(&'a Actor, &'a dyn Display);
        impl Wait for Waiting<'_> {
            #[inline(always)]
            fn until<T>(&self, attempt: impl FnMut() -> Poll<T>) -> T {
                self.0.wait(self.1, attempt)
            }
        }
        Waiting(self, what)
    }

    /// As [`Self::wait`], for what rings no bell.
    #[inline(always)]
    pub fn watch<T>(&self, what: &dyn Display, attempt: impl FnMut() -> Poll<T>) -> T {
        self.waiters().wait_for(Awaits::Anything, self.image, what, attempt, |effort| self.progress(effort))
    }

    /// Runs a call in place: its blocking form. A future that was passed in would be copied.
    #[inline(always)]
    pub fn block_on<F: Future>(&self, what: &dyn Display, make: impl FnOnce() -> F) -> F::Output {
        let mut call = pin!(make());
        self.wait(what, || call.as_mut().poll(&mut Context::from_waker(Waker::noop())))
    }

    /// Moves the image's own work along once.
    pub fn glance(&self) {
        self.progress(Effort::Glance);
    }

    /// Says that the caller waits for the parked calls of this queue.
    #[inline]
    pub fn favour(&self, queue: usize) {
        self.parked().favour(queue);
    }

    /// Waits until the image has no parked call.
    pub fn finish_parked(&self, what: &dyn Display) {
        self.wait(what, || if self.parked().is_empty() { Poll::Ready(()) } else { Poll::Pending });
    }

    pub fn wait_for(&self, receipt: &Receipt, what: &dyn Display) {
        self.favour(receipt.queue());
        self.glance();
        self.wait(what, || if receipt.is_finished() { Poll::Ready(()) } else { Poll::Pending });
    }

    /// Moves work along once, and tells whether `is_done` holds. Never blocks.
    pub fn test(&self, is_done: impl Fn() -> bool) -> bool {
        self.flush();
        is_done() || {
            self.idle();
            is_done()
        }
    }

    /// Starts a call that any waiting thread may move along: its non-blocking form.
    pub fn park(&self, receipt: &Receipt, call: Task) {
        self.waiters().bells.relief.alert();
        self.parked().start(self.waiters(), self.image, receipt, call);
    }

    /// Drops the image's unfinished calls, once the job has failed.
    pub fn abandon(&self) {
        self.parked().abandon();
    }

    #[inline(always)]
    pub(super) fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    /// Does `work` in the image's mailbox. Unwinds if the job has failed.
    #[inline(always)]
    pub(super) fn with_matcher<R>(&self, work: impl FnOnce(&mut Matcher<'_>, &mut Reader) -> R) -> R {
        self.with_locked_matcher(self.lock_mailbox(), work)
    }

    /// Until there is a matcher, no user's buffer may be touched.
    #[inline(always)]
    pub(super) fn lock_mailbox(&self) -> Locked<'_> {
        self.check_not_in_handler();
        self.mailbox().private.state.lock()
    }

    #[inline(always)]
    pub(super) fn with_locked_matcher<R>(
        &self,
        locked: Locked<'_>,
        work: impl FnOnce(&mut Matcher<'_>, &mut Reader) -> R,
    ) -> R {
        with_matcher(&self.runtime, &self.mailbox, locked, true, work)
            .unwrap_or_else(|| self.waiters().poison.unwind())
    }

    /// Polls the lane on which the image's messages come, unless some are here already.
    #[inline(always)]
    pub(super) fn listen(&self) {
        self.listen_for(None);
    }

    /// The same. If that finishes the request `wanted`, ends it, and gives its outcome.
    #[inline(always)]
    pub(super) fn listen_for(&self, wanted: Option<usize>) -> Option<Outcome> {
        let network = self.runtime.network.as_ref().filter(|_| !self.mailbox().inbox.has_news(0))?;
        self.listen_on(network, wanted)
    }

    #[inline(never)]
    fn listen_on(&self, network: &Network, wanted: Option<usize>) -> Option<Outcome> {
        let mut outcome = None;
        network.flush_own();
        network.poll_for(
            self.rank(),
            #[inline(always)]
            |fresh| {
                take_fresh(&self.runtime, &self.mailbox, fresh, |requests| {
                    outcome = outcome.or_else(|| requests.collect(wanted?));
                })
            },
        );
        outcome
    }

    /// Takes in the image's messages, and runs their handlers. Returns whether there were any.
    #[inline]
    pub fn poll_messages(&self) -> bool {
        let changes = || self.mailbox().private.changes.load(Relaxed);
        let before = changes();
        self.listen();
        drive_mailbox(&self.runtime, self.image, true, false) || changes() != before
    }

    #[inline(always)]
    pub fn check_not_in_handler(&self) {
        if is_in_handler() {
            let problem = format_args!(
                "a handler, an operator, or code that holds the handlers' state made a call that may wait"
            );
            self.misuse(&"only active messages and sends of up to 60 KiB may be made there", problem);
        }
    }

    /// Whether a send may wait for room. One that did so while the handlers' state is held, by its own
    /// thread or by the parent of a rayon task, could be waiting for that state.
    #[inline(always)]
    pub fn may_wait(&self) -> bool {
        !is_in_handler() && self.mailbox().private.states_lent.load(Relaxed) == 0
    }

    /// Ends the job for a bad call by this image.
    #[cold]
    pub fn misuse(&self, call: &dyn std::fmt::Display, problem: std::fmt::Arguments<'_>) -> ! {
        self.waiters().fail(self.misuse_error(call, problem))
    }

    pub fn misuse_error(&self, call: &dyn std::fmt::Display, problem: std::fmt::Arguments<'_>) -> Error {
        Error::new(ErrorKind::Misuse, format!("{problem}\n  image {}: {call}", self.rank()))
    }
}

impl PartialEq for Actor {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.mailbox, &other.mailbox)
    }
}

/// Moves along the work of the whole node. Skips what other threads have in hand, unless told to `insist`.
pub(super) fn assist_node(runtime: &Runtime, insist: bool) -> bool {
    let moved = runtime.network.as_ref().is_some_and(|network| {
        network.flush_all();
        network.poll()
    });
    let effort = if insist { Effort::Thorough } else { Effort::Assist };
    let drive = |image: usize| {
        runtime.parked[image].drive(&runtime.waiters, image, effort)
            | drive_mailbox(runtime, image, false, insist)
    };
    (0..runtime.images()).fold(moved, |moved, image| drive(image) | moved)
}
