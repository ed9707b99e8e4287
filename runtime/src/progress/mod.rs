//! What moves while someone waits: the calls that have been started and not finished.

mod helper;
mod parked;
mod scope;
mod turns;

pub(crate) use helper::help;
pub(crate) use parked::Task;
pub use scope::{Request, Scope};
pub(crate) use turns::{Dispenser, Receipt};

use crate::network::Network;
use crate::node::Board;
use crate::sync::Mutex;
use crate::wait::{Effort, Waiters};
use crossbeam_utils::CachePadded;
use parked::Parked;
use rustc_hash::FxHashMap;
use std::fmt::Display;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

/// What the threads of one node share.
pub(crate) struct Runtime {
    pub waiters: Arc<Waiters>,
    pub network: Option<Network>,
    pub node: usize,
    /// The rank of each node's first image, and then the number of images.
    pub first_ranks: Box<[usize]>,
    /// This node's boards by team, for the supervisor to read.
    pub boards: Mutex<FxHashMap<u64, Vec<Weak<Board>>>>,
    parked: Box<[CachePadded<Parked>]>,
}

impl Runtime {
    pub fn new(
        waiters: Arc<Waiters>,
        network: Option<Network>,
        node: usize,
        images_per_node: &[usize],
    ) -> Self {
        let ends = images_per_node.iter().scan(0, |end, images| {
            *end += images;
            Some(*end)
        });
        let first_ranks = [0].into_iter().chain(ends).collect();
        let parked = (0..images_per_node[node]).map(|_| CachePadded::default()).collect();
        Self { waiters, network, node, first_ranks, boards: Mutex::default(), parked }
    }

    /// How many images this node has.
    pub fn images(&self) -> usize {
        self.parked.len()
    }

    /// How many images the job has.
    pub fn size(&self) -> usize {
        self.first_ranks[self.nodes()]
    }

    pub fn nodes(&self) -> usize {
        self.first_ranks.len() - 1
    }

    /// The world rank of one of this node's images.
    pub fn rank_of(&self, image: usize) -> usize {
        self.first_ranks[self.node] + image
    }

    /// Moves along the work of the whole node, skipping what other threads have in hand.
    fn assist(&self) -> bool {
        let moved = self.network.as_ref().is_some_and(Network::poll);
        let images = self.parked.iter().enumerate();
        images.fold(moved, |moved, (image, parked)| parked.drive(&self.waiters, image, false) | moved)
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
    pub fn rank(&self) -> usize {
        self.runtime.rank_of(self.image)
    }

    #[inline(always)]
    fn parked(&self) -> &Parked {
        &self.runtime.parked[self.image]
    }

    #[inline(always)]
    fn progress(&self, effort: Effort) {
        self.parked().drive(self.waiters(), self.image, effort == Effort::Thorough);
        if effort >= Effort::Assist {
            self.runtime.assist();
        }
    }

    /// Repeats `attempt` until it is ready, moving the image's other work meanwhile.
    #[inline(always)]
    pub fn wait<T>(&self, what: &dyn Display, attempt: impl FnMut() -> Poll<T>) -> T {
        self.waiters().wait(self.image, what, attempt, |effort| self.progress(effort))
    }

    /// Runs a call in place: its blocking form.
    #[inline(always)]
    pub fn block_on<T>(&self, what: &dyn Display, call: impl Future<Output = T>) -> T {
        let mut call = pin!(call);
        self.wait(what, || call.as_mut().poll(&mut Context::from_waker(Waker::noop())))
    }

    pub fn wait_for(&self, receipt: &Receipt, what: &dyn Display) {
        self.progress(Effort::Glance);
        self.wait(what, || if receipt.is_finished() { Poll::Ready(()) } else { Poll::Pending });
    }

    /// Moves work along once, and tells whether `is_done` holds. Never blocks.
    pub fn test(&self, is_done: impl Fn() -> bool) -> bool {
        if !is_done() {
            self.progress(Effort::Glance);
        }
        is_done() || {
            self.progress(self.waiters().after_failed_test());
            false
        }
    }

    /// Starts a call that any waiting thread may move along: its non-blocking form.
    pub fn park(&self, receipt: &Receipt, call: Task) {
        self.parked().start(receipt.line(), call);
    }

    /// Drops the image's unfinished calls, once the job has failed.
    pub fn abandon(&self) {
        self.parked().abandon();
    }
}

impl PartialEq for Actor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.runtime, &other.runtime) && self.image == other.image
    }
}
