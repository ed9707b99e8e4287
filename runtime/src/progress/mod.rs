//! What moves while someone waits: the calls that have been started and not finished.

mod closing;
mod handle;
mod helper;
#[cfg(all(test, loom))]
mod loom_tests;
mod mailbox;
mod parked;
mod remote;
mod request;
mod scope;
mod turns;

pub(crate) use closing::is_error;
pub use handle::Handle;
pub(crate) use handle::Uncounted;
pub(crate) use helper::help;
pub(crate) use mailbox::{
    AWAITS_ROOM, Address, BLOCKING, Landing, Pending, Query, Service, Subscription, as_handler,
};
pub use mailbox::{ReceiveError, Status};
pub(crate) use parked::Task;
pub use request::Request;
pub(crate) use request::{Awaited, Loaned};
pub use scope::Scope;
pub(crate) use turns::{Dispenser, Receipt};

use crate::call::{Call, Site};
use crate::error::say;
use crate::line::Line;
use crate::network::{Fabric, Network, Notice};
use crate::node::{Exposed, Inbox};
use crate::observe::{Findings, Observation, Observer};
use crate::sync::{
    AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use crate::wait::{Awaits, Effort, Waiters};
use crossbeam_utils::CachePadded;
use mailbox::Mailbox;
use parked::Parked;
use std::fmt::Display;
use std::pin::pin;
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// What the threads of one node share.
pub(crate) struct Runtime {
    pub waiters: Arc<Waiters>,
    pub network: Option<Network>,
    pub node: usize,
    /// The rank of each node's first image, and then the number of images.
    pub first_ranks: Arc<[usize]>,
    /// The nodes that share this one's memory, itself too, in order.
    pub nodes_of_host: Vec<usize>,
    pub exposed: Arc<Exposed>,
    pub observer: Option<Box<Observer>>,
    parked: Box<[CachePadded<Parked>]>,
    mailboxes: Box<[Mailbox]>,
    handles_made: AtomicU64,
    handles_dropped: AtomicU64,
    said_unreceived: Once,
}

impl Runtime {
    /// Collective over the nodes of `fabric`.
    pub fn new(waiters: Arc<Waiters>, fabric: Option<&Fabric>, images_per_node: &[usize]) -> Self {
        let node = fabric.map_or(0, Fabric::node);
        let ends = images_per_node.iter().scan(0, |end, images| {
            *end += images;
            Some(*end)
        });
        let first_ranks: Arc<[usize]> = [0].into_iter().chain(ends).collect();
        let mailboxes: Box<[_]> = (0..images_per_node[node]).map(|_| Mailbox::new(Inbox::open())).collect();
        let inboxes = mailboxes.iter().map(|mailbox| mailbox.inbox.clone()).collect();
        let exposed = Arc::new(Exposed::new(mailboxes.len()));
        let network = fabric.map(|fabric| {
            Network::open(fabric, first_ranks.clone(), inboxes, exposed.clone(), waiters.clone())
        });
        let parked = mailboxes.iter().map(|_| CachePadded::default()).collect();
        let (handles_made, handles_dropped) = Default::default();
        Self {
            waiters,
            network,
            node,
            first_ranks,
            exposed,
            observer: None,
            nodes_of_host: vec![node],
            parked,
            mailboxes,
            handles_made,
            handles_dropped,
            said_unreceived: Once::new(),
        }
    }

    /// Panics in a job without one.
    pub fn network(&self) -> &Network {
        self.network.as_ref().expect("only a job with a network has other nodes")
    }

    pub fn node_of(&self, rank: usize) -> usize {
        self.first_ranks.partition_point(|&first| first <= rank) - 1
    }

    /// Tells the user of the job's first message that was freed unreceived.
    pub fn say_unreceived(&self, note: std::fmt::Arguments<'_>) {
        self.said_unreceived.call_once(|| match self.node {
            0 => say(&note),
            _ => self.network().notify(0, Notice::Unreceived(note.to_string())),
        });
    }

    /// What this node has observed, if it observes.
    pub fn findings(&self) -> Option<Findings> {
        let messages = self.network.as_ref().map_or(0, Network::messages_sent);
        Some(self.observer.as_ref()?.findings(self.node, self.rank_of(0), messages))
    }

    /// Has the job's findings published, from a thread that will then end the job.
    pub fn publish_observations(&self) {
        /// The first node may never answer.
        const PATIENCE: Duration = Duration::from_secs(20);
        let Some(observer) = &self.observer else { return };
        let Some(network) = &self.network else {
            return observer.publish(self.findings().unwrap_or_default());
        };
        network.notify(0, Notice::Publish(self.node));
        let start = Instant::now();
        while !observer.published.is_completed() && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// What `look` saw, and whether only images' own threads could act all the while.
    pub fn without_handles<T>(&self, look: impl FnOnce() -> T) -> (T, bool) {
        let dropped = self.handles_dropped.load(SeqCst);
        (look(), self.handles_made.load(SeqCst) == dropped)
    }

    /// How many images this node has.
    #[inline(always)]
    pub fn images(&self) -> usize {
        self.parked.len()
    }

    /// How many images the job has.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.first_ranks[self.nodes()]
    }

    #[inline(always)]
    pub fn nodes(&self) -> usize {
        self.first_ranks.len() - 1
    }

    /// The world rank of one of this node's images.
    #[inline(always)]
    pub fn rank_of(&self, image: usize) -> usize {
        self.first_ranks[self.node] + image
    }

    /// The world ranks of this node's images.
    pub fn own_ranks(&self) -> std::ops::Range<usize> {
        self.rank_of(0)..self.rank_of(self.images())
    }

    /// Moves along the work of the whole node. Skips what other threads have in hand, unless told to `insist`.
    fn assist(&self, insist: bool) -> bool {
        let moved = self.network.as_ref().is_some_and(|network| {
            network.flush_all();
            network.poll()
        });
        let drive = |image: usize| {
            self.parked[image].drive(&self.waiters, image, insist) | self.drive_mailbox(image, false, insist)
        };
        (0..self.images()).fold(moved, |moved, image| drive(image) | moved)
    }
}

/// The means to act for one image, from any thread.
#[derive(Clone)]
pub(crate) struct Actor {
    pub runtime: Arc<Runtime>,
    /// The image's index in its node.
    pub image: usize,
}

impl Actor {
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
            ((operation, Line::of(caller)), bytes)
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
    fn parked(&self) -> &Parked {
        &self.runtime.parked[self.image]
    }

    #[inline(always)]
    fn progress(&self, effort: Effort) {
        self.flush();
        self.parked().drive(self.waiters(), self.image, false);
        // Tagged messages are left to those who wait for them, who can spare them a copy.
        if self.mailbox().is_serving() {
            self.poll_messages();
        } else if let Some(network) = &self.runtime.network
            && self.runtime.exposed.is_used.load(Relaxed)
        {
            network.poll_for(self.rank());
        }
        if effort >= Effort::Assist {
            self.assist(effort == Effort::Thorough);
        }
    }

    #[inline(never)]
    fn assist(&self, insist: bool) {
        self.check_not_in_handler();
        let moved = self.runtime.drive_mailbox(self.image, true, insist) | self.runtime.assist(insist);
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

    /// As [`Self::wait`], for what rings no bell.
    #[inline(always)]
    pub fn watch<T>(&self, what: &dyn Display, attempt: impl FnMut() -> Poll<T>) -> T {
        self.waiters().wait_for(Awaits::Anything, self.image, what, attempt, |effort| self.progress(effort))
    }

    /// Runs a call in place: its blocking form.
    #[inline(always)]
    pub fn block_on<T>(&self, what: &dyn Display, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        self.wait(what, || call.as_mut().poll(&mut Context::from_waker(Waker::noop())))
    }

    /// Moves the image's own work along once.
    pub fn glance(&self) {
        self.progress(Effort::Glance);
    }

    /// Waits until the image has no parked call.
    pub fn finish_parked(&self, what: &dyn Display) {
        self.wait(what, || if self.parked().is_empty() { Poll::Ready(()) } else { Poll::Pending });
    }

    pub fn wait_for(&self, receipt: &Receipt, what: &dyn Display) {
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
        self.parked().start(self.waiters(), self.image, receipt.line(), call);
    }

    /// Drops the image's unfinished calls, once the job has failed.
    pub fn abandon(&self) {
        self.parked().abandon();
    }
}

impl PartialEq for Actor {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.runtime, &other.runtime) && self.image == other.image
    }
}
