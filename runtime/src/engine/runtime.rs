//! What the threads of one node share, and how they reach any image of the job.

use super::handler::is_in_handler;
use super::mailbox::Mailbox;
use super::parked::Parked;
use crate::base::envelope::Envelope;
use crate::base::error::say;
use crate::base::observe::{Findings, Observer};
use crate::base::span::Source;
use crate::base::sync::{AtomicU64, Ordering::SeqCst};
use crate::base::wait::{Waiters, unwinding_cause};
use crate::transport::network::{CreditUse, Fabric, Network, Notice, Remote};
use crate::transport::node::{Exposed, Inbox};
use crossbeam_utils::CachePadded;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

/// Where an image is.
#[derive(Clone, Copy)]
pub(crate) enum Address {
    /// By its index in this node.
    Local(usize),
    Remote(Remote),
}

/// What the threads of one node share.
pub(crate) struct Runtime {
    pub waiters: Arc<Waiters>,
    pub network: Option<Network>,
    pub node: usize,
    first_rank: usize,
    /// The rank of each node's first image, and then the number of images.
    pub first_ranks: Arc<[usize]>,
    /// Each rank's node.
    nodes_by_rank: Box<[u32]>,
    /// The nodes that share this one's memory, itself too, in order.
    pub nodes_of_host: Vec<usize>,
    pub exposed: Arc<Exposed>,
    pub observer: Option<Box<Observer>>,
    pub parked: Box<[CachePadded<Parked>]>,
    pub mailboxes: Box<[Arc<Mailbox>]>,
    pub handles_made: AtomicU64,
    pub handles_dropped: AtomicU64,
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
        let mailboxes: Box<[_]> =
            (0..images_per_node[node]).map(|image| Arc::new(Mailbox::new(image, Inbox::open()))).collect();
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
            first_rank: first_ranks[node],
            first_ranks,
            nodes_by_rank: (0..)
                .zip(images_per_node)
                .flat_map(|(node, &images)| std::iter::repeat_n(node, images))
                .collect(),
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
    #[inline(always)]
    pub fn network(&self) -> &Network {
        self.network.as_ref().expect("only a job with a network has other nodes")
    }

    #[inline(always)]
    pub fn node_of(&self, rank: usize) -> usize {
        self.nodes_by_rank[rank] as usize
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
        self.first_rank + image
    }

    /// The world ranks of this node's images.
    pub fn own_ranks(&self) -> std::ops::Range<usize> {
        self.rank_of(0)..self.rank_of(self.images())
    }

    #[inline(always)]
    pub fn address_of(&self, rank: usize) -> Address {
        let image = rank.wrapping_sub(self.rank_of(0));
        if image < self.images() {
            Address::Local(image)
        } else {
            Address::Remote(Remote { rank, node: self.node_of(rank) })
        }
    }

    /// Sends a message, and never blocks. Returns false, having sent nothing, for want of room.
    #[inline(always)]
    pub fn send(
        &self,
        to: Address,
        envelope: Envelope,
        payload: [Source<'_>; 2],
        credit_use: CreditUse,
    ) -> bool {
        match to {
            Address::Remote(to) => self.network().send(to, envelope, payload, credit_use),
            Address::Local(image) => {
                let inbox = &self.mailboxes[image].inbox;
                if matches!(credit_use, CreditUse::Required(class) if inbox.is_congested(class)) {
                    return false;
                }
                inbox.push(envelope, payload);
                self.waiters.bells.ring(&[image]);
                true
            }
        }
    }

    /// Fails the job for a malformed message, without stopping the caller.
    pub fn reject(&self, from: Address, what: &str) {
        let Address::Remote(from) = from else { unreachable!("{what}, from this node") };
        self.network().reject(from.node, what);
    }

    /// Fails the job, and returns once no thread can touch any message's buffer.
    pub fn revoke_messages(&self) {
        self.waiters.spoil(unwinding_cause());
        // Only a request that a handler was handed gets here from inside one. That thread holds a
        // lock itself, and the request's own scope has yet to end.
        if !is_in_handler() {
            self.clear_mailboxes();
        }
    }

    /// Returns once every thread that was in a mailbox when the job was poisoned has left it.
    pub fn clear_mailboxes(&self) {
        self.mailboxes.iter().for_each(|mailbox| drop(mailbox.private.state.lock()));
    }
}
