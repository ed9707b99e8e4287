//! What a thread does in a mailbox that it has locked: matching messages, moving their data, and running handlers.

mod arrival;
mod copying;
mod fetching;
mod serving;
mod unread;

pub(crate) use unread::unread;

use super::handler::is_in_handler;
use super::mailbox::{Entry, Fit, Locked, Mailbox, Stage, State, Table};
use super::runtime::{Address, Runtime};
use super::watcher::Watcher;
use crate::base::envelope::{Class, Content};
use crate::base::error::{Error, ErrorKind};
use crate::base::sync::Ordering::*;
use crate::transport::network::Fresh;
use crate::transport::node::{Popped, Pressure, Reader};

/// Messages that one drive takes in, so that a flood cannot keep a thread from its own wait.
const DRIVE_LIMIT: usize = 256;

/// A mailbox, locked.
pub(crate) struct Matcher<'a> {
    runtime: &'a Runtime,
    image: usize,
    pub state: &'a mut State,
    /// Whether this thread acts for the image, and so may run its handlers.
    runs_handlers: bool,
    /// Whether something has happened that a waiter may care about.
    pub has_changed: bool,
}

/// Does `work` in a mailbox. `None` if the job has failed, and buffers are off limits.
#[inline(always)]
pub(crate) fn with_matcher<R>(
    runtime: &Runtime,
    mailbox: &Mailbox,
    mut locked: Locked<'_>,
    is_own: bool,
    work: impl FnOnce(&mut Matcher<'_>, &mut Reader) -> R,
) -> Option<R> {
    if runtime.waiters.poison.is_set() {
        return None;
    }
    let (image, private) = (mailbox.image, &mailbox.private);
    let (reader, state) = &mut *locked;
    let runs_handlers = is_own && !private.holds_handlers.load(Relaxed) && !is_in_handler();
    let mut matcher = Matcher { runtime, image, state, runs_handlers, has_changed: false };
    let result = work(&mut matcher, reader);
    if matcher.has_changed {
        private.has_unhandled.store(matcher.state.services.has_unhandled(), Relaxed);
        private.changes.store(private.changes.load(Relaxed) + 1, Release);
        drop(locked);
        runtime.waiters.bells.ring(&[image]);
        runtime.network.iter().for_each(|network| network.flush_own());
    }
    Some(result)
}

/// Takes in an image's messages, unless another thread is at it and the caller does not `insist`.
#[inline]
pub(crate) fn drive_mailbox(runtime: &Runtime, image: usize, is_own: bool, insist: bool) -> bool {
    let mailbox = &runtime.mailboxes[image];
    if !mailbox.needs_driving(is_own, 0) {
        // Its writer will wake the receiver only, and the caller may be a sender behind it.
        return insist && mailbox.inbox.is_held_up();
    }
    let state = &mailbox.private.state;
    let locked = if insist { Some(state.lock()) } else { state.try_lock() };
    let drive = |matcher: &mut Matcher<'_>, reader: &mut Reader| {
        matcher.drive(reader, |_| false);
        matcher.has_changed
    };
    locked.and_then(|locked| with_matcher(runtime, mailbox, locked, is_own, drive)).unwrap_or(false)
}

/// Takes an image's tagged messages straight from a frame, for as long as receives may be waiting for them.
/// Then runs `after` under the same lock, if it has got that.
#[inline(always)]
pub(crate) fn take_fresh(
    runtime: &Runtime,
    mailbox: &Mailbox,
    mut fresh: Fresh<'_, '_>,
    after: impl FnOnce(&mut Table),
) {
    // Earlier frames' messages are in the overflow list, to which no frame adds while we hold the lane.
    if mailbox.inbox.is_overflowing() {
        return;
    }
    let Some(locked) = mailbox.private.state.try_lock() else { return };
    with_matcher(
        runtime,
        mailbox,
        locked,
        false,
        #[inline(always)]
        |matcher, _| {
            matcher.land_in_order(&mut fresh);
            if !fresh.is_empty() {
                matcher.take_mixed(&mut fresh);
            }
            after(&mut matcher.state.requests);
        },
    );
}

/// Ends a request whose outcome nobody will take, if it has finished. If it has failed, so does the job.
#[inline]
pub(crate) fn close_untaken(runtime: &Runtime, image: usize, requests: &mut Table, key: usize) -> bool {
    let entry = &requests.entries[key];
    if entry.stage != Stage::Done {
        return false;
    }
    if entry.fit != Fit::Fits {
        fail_for_untaken(runtime, image, entry);
    }
    requests.close(key);
    true
}

#[cold]
fn fail_for_untaken(runtime: &Runtime, image: usize, entry: &Entry) {
    let (failure, rank, query) = (entry.failure().unwrap_or_default(), runtime.rank_of(image), entry.query);
    let message =
        format!("a receive failed, and nobody took its outcome: {failure}\n  image {rank}: {query}");
    runtime.waiters.suspect(Error::new(ErrorKind::Misuse, message));
}

impl Matcher<'_> {
    /// Takes in messages until there are none, or the caller `has_enough`. Leaving the rest in the
    /// inbox lets a later receive take them without a copy.
    #[inline(always)]
    pub fn drive(&mut self, reader: &mut Reader, has_enough: impl Fn(&State) -> bool) {
        if self.runs_handlers && self.state.services.has_unhandled() {
            self.handle_deferred();
        }
        reader.begin();
        for _ in 0..DRIVE_LIMIT {
            if has_enough(self.state) {
                break;
            }
            match reader.pop(
                #[inline(always)]
                |envelope, payload| self.take_in(envelope, payload),
            ) {
                Popped::Nothing => break,
                Popped::Message => {}
                Popped::Relief => self.runtime.waiters.bells.ring_all(),
            }
            self.has_changed = true;
        }
    }

    /// The rest of [`take_fresh`], for messages that take more than a copy.
    #[inline(never)]
    fn take_mixed(&mut self, fresh: &mut Fresh<'_, '_>) {
        let rank = self.runtime.rank_of(self.image);
        while let Some((envelope, payload)) = fresh.take_message_if(rank, |envelope| match envelope.content {
            Content::Eager | Content::RequestToSend => !self.state.expected.is_empty(),
            Content::Reply => true,
            // A handler could keep the lane for any length of time.
            _ => false,
        }) {
            self.take_in(&envelope, payload);
            self.has_changed = true;
        }
    }

    fn gauge(&self, pressure: Pressure, bytes: usize) {
        if self.runtime.mailboxes[self.image].inbox.gauge(pressure, bytes) {
            self.runtime.waiters.bells.ring_all();
        }
    }

    /// Gives credit back for messages from the node of `origin` that have been consumed, and took so many `bytes`.
    #[inline(always)]
    fn repay(&mut self, origin: u32, class: Class, bytes: usize) {
        if let Some(network) = &self.runtime.network
            && let Address::Remote(from) = self.runtime.address_of(origin as usize)
        {
            let owed = &mut self.state.owed.at(from.node)[class as usize];
            network.repay(self.runtime.rank_of(self.image), from, class, bytes, owed);
        }
    }

    #[inline(always)]
    fn finish(&mut self, key: usize) {
        let entry = &mut self.state.requests.entries[key];
        entry.stage = Stage::Done;
        if entry.needs_announcing() {
            self.announce(key);
        }
        self.has_changed = true;
    }

    /// Acts on the end of a request that nobody is going to look at.
    #[inline(never)]
    fn announce(&mut self, key: usize) {
        let entry = &mut self.state.requests.entries[key];
        entry.watcher.take().into_iter().for_each(Watcher::notify);
        if entry.is_detached {
            close_untaken(self.runtime, self.image, &mut self.state.requests, key);
        }
    }
}
