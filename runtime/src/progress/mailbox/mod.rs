//! An image's messages: what has arrived, what it has asked for, and the matching of the two.
//!
//! All of it is behind one lock, which any thread may take to move it along. Users' buffers are
//! touched only under that lock, and only while the job is not poisoned. So a thread that must
//! unwind takes its buffers back by poisoning the job and passing through every mailbox's lock.

mod arrival;
mod copying;
mod fetching;
mod requests;
mod sending;
mod serving;
mod table;
mod unread;

pub(crate) use requests::{AWAITS_ROOM, Collector, Landing, Pending};
pub(crate) use sending::Address;
pub(crate) use serving::{Service, as_handler, is_in_handler};
pub(crate) use table::{BLOCKING, Outcome, Query};
pub use table::{ReceiveError, Status};
pub(crate) use unread::Subscription;

use super::{Actor, Runtime};
use crate::envelope::Class;
use crate::node::{Inbox, Popped, Pressure, Reader};
use crate::sync::{AtomicBool, AtomicU64, Mutex, MutexGuard, Ordering::*};
use crate::wait::unwinding_cause;
use arrival::{Arrived, Transfers};
use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;
use sending::Gifts;
use serving::Services;
use std::collections::VecDeque;
use std::sync::Arc;
use table::Table;
use unread::Subscriptions;

/// Messages that one drive takes in, so that a flood cannot keep a thread from its own wait.
const DRIVE_LIMIT: usize = 256;

pub(super) struct Mailbox {
    pub inbox: Arc<Inbox>,
    gifts: CachePadded<Mutex<Gifts>>,
    desk: CachePadded<Desk>,
    /// A hint that a thread of the image is waiting for a long send, and so has time to help with it.
    awaits_answer: CachePadded<AtomicBool>,
}

/// What only the image's own threads use, as a rule.
struct Desk {
    state: Mutex<(Reader, State)>,
    /// Counts the drives that did something, so that a waiter knows when to look again.
    changes: AtomicU64,
    /// Whether `state` has work that the inbox does not show.
    has_work: AtomicBool,
    /// Whether active messages wait for one of the image's threads.
    has_unhandled: AtomicBool,
    is_serving: AtomicBool,
    /// Whether handlers must not run for now.
    holds_handlers: AtomicBool,
    /// Whether a subscription has ended since messages were last freed.
    has_lapsed: AtomicBool,
    active_sent: AtomicU64,
    states_lent: AtomicU64,
}

#[derive(Default)]
struct State {
    requests: Table,
    /// Receives without a message, oldest first.
    posted: VecDeque<usize>,
    /// Messages without a receive, oldest first, and the memory that they take.
    unmatched: VecDeque<Arrived>,
    unmatched_bytes: usize,
    subscriptions: Subscriptions,
    transfers: Transfers,
    services: Services,
    /// Credit not yet given back, by node.
    owed: FxHashMap<(usize, Class), usize>,
}

impl Mailbox {
    pub fn new((inbox, reader): (Arc<Inbox>, Reader)) -> Self {
        let [has_work, has_unhandled, is_serving, holds_handlers, has_lapsed] = Default::default();
        let [changes, active_sent, states_lent] = Default::default();
        let state = Mutex::new((reader, State::default()));
        let desk = Desk {
            state,
            changes,
            has_work,
            has_unhandled,
            is_serving,
            holds_handlers,
            has_lapsed,
            active_sent,
            states_lent,
        };
        Self {
            inbox,
            gifts: CachePadded::default(),
            desk: desk.into(),
            awaits_answer: CachePadded::default(),
        }
    }

    #[inline(always)]
    pub fn is_serving(&self) -> bool {
        self.desk.is_serving.load(Relaxed)
    }

    /// Writes only a change, so that receivers keep the line.
    #[inline(always)]
    fn set_awaits_answer(&self, awaits: bool) {
        if self.awaits_answer.load(Relaxed) != awaits {
            self.awaits_answer.store(awaits, Relaxed);
        }
    }

    #[inline(always)]
    fn needs_driving(&self, is_own: bool, expected: usize) -> bool {
        self.inbox.has_news(expected)
            || self.desk.has_work.load(Relaxed)
            || (is_own && self.desk.has_unhandled.load(Relaxed))
    }
}

/// A mailbox, locked.
struct Clerk<'a> {
    runtime: &'a Runtime,
    image: usize,
    state: &'a mut State,
    /// Whether this thread acts for the image, and so may run its handlers.
    runs_handlers: bool,
    /// Whether something has happened that a waiter may care about.
    has_changed: bool,
}

impl Runtime {
    /// Does `work` in a mailbox. `None` if the job has failed, and buffers are off limits.
    #[inline(always)]
    fn with_clerk<R>(
        &self,
        image: usize,
        mut locked: MutexGuard<'_, (Reader, State)>,
        is_own: bool,
        work: impl FnOnce(&mut Clerk<'_>, &mut Reader) -> R,
    ) -> Option<R> {
        if self.waiters.poison.is_set() {
            return None;
        }
        let desk = &self.mailboxes[image].desk;
        let (reader, state) = &mut *locked;
        let runs_handlers = is_own && !desk.holds_handlers.load(Relaxed) && !is_in_handler();
        let mut clerk = Clerk { runtime: self, image, state, runs_handlers, has_changed: false };
        let result = work(&mut clerk, reader);
        if clerk.has_changed {
            desk.has_work.store(clerk.state.transfers.any(), Relaxed);
            desk.has_unhandled.store(clerk.state.services.has_unhandled(), Relaxed);
            desk.changes.store(desk.changes.load(Relaxed) + 1, Release);
            drop(locked);
            self.waiters.bells.ring(&[image]);
            self.network.iter().for_each(|network| network.flush_own());
        }
        Some(result)
    }

    /// Takes in an image's messages, unless another thread is at it and the caller does not `insist`.
    #[inline]
    pub(super) fn drive_mailbox(&self, image: usize, is_own: bool, insist: bool) -> bool {
        let mailbox = &self.mailboxes[image];
        if !mailbox.needs_driving(is_own, 0) {
            // Its writer will wake the receiver only, and the caller may be a sender behind it.
            return insist && mailbox.inbox.is_held_up();
        }
        let state = &mailbox.desk.state;
        let locked = if insist { Some(state.lock()) } else { state.try_lock() };
        let drive = |clerk: &mut Clerk<'_>, reader: &mut Reader| {
            clerk.drive(reader, |_| false);
            clerk.has_changed
        };
        locked.and_then(|locked| self.with_clerk(image, locked, is_own, drive)).unwrap_or(false)
    }

    /// Fails the job, and returns once no thread can touch any message's buffer.
    pub(super) fn revoke_messages(&self) {
        self.waiters.spoil(unwinding_cause());
        // Only a request that a handler was handed gets here from inside one. That thread holds a
        // lock itself, and the request's own scope has yet to end.
        if !is_in_handler() {
            self.clear_mailboxes();
        }
    }

    /// Returns once every thread that was in a mailbox when the job was poisoned has left it.
    pub fn clear_mailboxes(&self) {
        self.mailboxes.iter().for_each(|mailbox| drop(mailbox.desk.state.lock()));
    }
}

impl Actor {
    #[inline(always)]
    pub(super) fn mailbox(&self) -> &Mailbox {
        &self.runtime.mailboxes[self.image]
    }

    /// Does `work` in the image's mailbox. Unwinds if the job has failed.
    #[inline(always)]
    fn with_clerk<R>(&self, work: impl FnOnce(&mut Clerk<'_>, &mut Reader) -> R) -> R {
        self.check_not_in_handler();
        let locked = self.mailbox().desk.state.lock();
        self.runtime
            .with_clerk(self.image, locked, true, work)
            .unwrap_or_else(|| self.waiters().poison.unwind())
    }

    /// Polls the lane on which the image's messages come, unless some are here already.
    #[inline(always)]
    fn listen(&self) {
        if let Some(network) = &self.runtime.network
            && !self.mailbox().inbox.has_news(0)
        {
            network.flush_own();
            network.poll_for(self.rank());
        }
    }

    /// Takes in the image's messages, and runs their handlers. Returns whether there were any.
    #[inline]
    pub fn poll_messages(&self) -> bool {
        self.listen();
        self.runtime.drive_mailbox(self.image, true, false)
    }
}

impl Clerk<'_> {
    /// Takes in messages until there are none, or the caller `has_enough`. Leaving the rest in the
    /// inbox lets a later receive take them without a copy.
    #[inline(always)]
    fn drive(&mut self, reader: &mut Reader, has_enough: impl Fn(&State) -> bool) {
        if self.state.transfers.any() {
            self.advance_transfers();
        }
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

    fn gauge(&self, pressure: Pressure, bytes: usize) {
        if self.runtime.mailboxes[self.image].inbox.gauge(pressure, bytes) {
            self.runtime.waiters.bells.ring_all();
        }
    }

    /// Gives credit back for a message from `origin` that has been consumed.
    #[inline]
    fn repay(&mut self, origin: u32, class: Class, len: usize) {
        if let Some(network) = &self.runtime.network
            && let Address::Remote(from) = self.runtime.address_of(origin as usize)
        {
            let owed = self.state.owed.entry((from.node, class)).or_default();
            network.repay(self.runtime.rank_of(self.image), from, class, len, owed);
        }
    }
}
