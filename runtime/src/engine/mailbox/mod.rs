//! An image's messages: what has arrived, and what it has asked for. `matching` brings the two together.
//!
//! All of it is behind one lock, which any thread may take to move it along. Users' buffers are
//! touched only under that lock, and only while the job is not poisoned. So a thread that must
//! unwind takes its buffers back by poisoning the job and passing through every mailbox's lock.
//! A buffer that goes on to the network must also be withdrawn from that.

mod owned;
mod queue;
mod table;
mod unexpected;

pub(crate) use owned::OwnedBuffer;
pub(crate) use queue::Pattern;
pub(crate) use table::{
    BLOCKING, Entry, Fit, Outcome, Query, ReceiveFor, RequestList, Stage, Table, VecLanding,
};
pub use table::{ReceiveError, Status};
pub(crate) use unexpected::{Arrived, request_to_send_in, status_of};

use super::handler::Service;
use crate::base::dense::Dense;
use crate::base::envelope::ByClass;
use crate::base::sync::{AtomicBool, AtomicU64, Mutex, MutexGuard, Ordering::Relaxed};
use crate::transport::node::{Inbox, Reader, Records};
use crossbeam_utils::CachePadded;
use owned::OwnedBuffers;
use queue::Queue;
use std::sync::Arc;
use unexpected::Subscriptions;

pub(crate) struct Mailbox {
    /// The image's index in its node.
    pub image: usize,
    pub inbox: Arc<Inbox>,
    pub owned: CachePadded<Mutex<OwnedBuffers>>,
    pub private: CachePadded<Private>,
    /// A hint that a thread of the image is waiting for a long send, and so has time to help with it.
    pub awaits_receiver: CachePadded<AtomicBool>,
}

/// What only the image's own threads use, as a rule.
pub(crate) struct Private {
    pub state: Mutex<(Reader, State)>,
    /// Counts the drives that did something, so that a waiter knows when to look again.
    pub changes: AtomicU64,
    /// Whether active messages wait for one of the image's threads.
    pub has_unhandled: AtomicBool,
    pub is_serving: AtomicBool,
    /// Whether handlers must not run for now.
    pub holds_handlers: AtomicBool,
    /// The teams whose subscriptions have ended since messages were last freed, and whether there are any.
    pub lapsed: Mutex<Vec<u64>>,
    pub has_lapsed: AtomicBool,
    pub active_sent: AtomicU64,
    pub states_lent: AtomicU64,
}

pub(crate) type Locked<'a> = MutexGuard<'a, (Reader, State)>;

#[derive(Default)]
pub(crate) struct State {
    pub requests: Table,
    /// Receives without a message.
    pub expected: Queue<usize, 1>,
    /// Messages without a receive, and the memory that those from this node take, and those from others.
    pub unexpected: Queue<Arrived, 4>,
    pub waiting_local: usize,
    pub waiting_remote: usize,
    pub subscriptions: Subscriptions,
    pub services: Services,
    /// Credit not yet given back, by node and class.
    pub owed: Dense<ByClass>,
}

impl Mailbox {
    pub fn new(image: usize, (inbox, reader): (Arc<Inbox>, Reader)) -> Self {
        let [has_unhandled, is_serving, holds_handlers, has_lapsed] = Default::default();
        let [changes, active_sent, states_lent] = Default::default();
        let state = Mutex::new((reader, State::default()));
        let private = Private {
            state,
            changes,
            has_unhandled,
            is_serving,
            holds_handlers,
            lapsed: Mutex::default(),
            has_lapsed,
            active_sent,
            states_lent,
        };
        Self {
            image,
            inbox,
            owned: CachePadded::default(),
            private: private.into(),
            awaits_receiver: CachePadded::default(),
        }
    }

    #[inline(always)]
    pub fn is_serving(&self) -> bool {
        self.private.is_serving.load(Relaxed)
    }

    /// Writes only a change, so that receivers keep the line.
    #[inline(always)]
    pub fn set_awaits_receiver(&self, awaits: bool) {
        if self.awaits_receiver.load(Relaxed) != awaits {
            self.awaits_receiver.store(awaits, Relaxed);
        }
    }

    #[inline(always)]
    pub fn needs_driving(&self, is_own: bool, likely_len: usize) -> bool {
        self.inbox.has_news(likely_len) || (is_own && self.private.has_unhandled.load(Relaxed))
    }
}

#[derive(Default)]
pub(crate) struct Services {
    pub open: Vec<(u64, &'static dyn Service)>,
    pub opened: u64,
    pub deferred: Records,
    pub handled: u64,
}

impl Services {
    #[inline(always)]
    pub fn has_unhandled(&self) -> bool {
        !self.deferred.is_empty()
    }
}
