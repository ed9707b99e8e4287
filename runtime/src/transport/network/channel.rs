//! A node's lanes to the others, which lane serves whom, and what the supervisor asks of them.

use super::frame::{FRAME_BYTES, MAX_PAYLOAD, MOST_HEAD_BYTES};
use super::injector::Served;
use super::lane::Lane;
use super::notice::{Counts, Notice};
use super::outgoing::Outgoing;
use super::record::Head;
use super::wire::{Fabric, Threading};
use crate::base::error::{Error, ErrorKind};
use crate::base::span::Source;
use crate::base::sync::{AtomicBool, AtomicU32, BriefGuard, Mutex, Ordering::Relaxed};
use crate::base::wait::Waiters;
use crate::transport::node::{Exposed, Inbox};
use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// An image on another node.
#[derive(Clone, Copy)]
pub(crate) struct Remote {
    pub rank: usize,
    pub node: usize,
}

/// Lanes let several threads be inside MPI at once. Each costs a communicator, and 256 KiB where it
/// is received on. All that goes to one image takes one lane, which keeps it in order.
pub(super) const MAX_LANES: usize = 8;

/// What all other nodes together may have waiting for one image, in each class.
const CREDIT_PER_IMAGE: usize = 8 << 20;
/// What users are told that they may have waiting. The rest allows for credit that is on its way back.
pub(crate) const REMOTE_ROOM: usize = CREDIT_PER_IMAGE / 2;

/// Multiplying by this spreads numbers that are close over all 64 bits.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

pub(crate) struct Network {
    /// A power of two of them, since a division would be a tenth of a short message's cost.
    pub(super) lanes: Box<[CachePadded<Lane>]>,
    /// The logarithm of their number.
    pub(super) lane_bits: u32,
    /// Turns a lane's index into its injector's.
    injector_mask: usize,
    /// A bit for each injector that has frames to reap, and above those, for each lane that has transfers.
    pub(super) unreaped: CachePadded<AtomicU32>,
    /// The longest payload of a collective or a tagged message that travels in a frame. All nodes have the same.
    pub most_eager: usize,
    pub(super) node: usize,
    first_rank: usize,
    /// The rank of each node's first image, and then the number of images.
    pub(super) first_ranks: Arc<[usize]>,
    /// The bytes that this node may have waiting for one image, in each class.
    pub(super) credit: usize,
    pub(super) inboxes: Box<[Arc<Inbox>]>,
    pub(super) exposed: Arc<Exposed>,
    pub(super) notices: SegQueue<Notice>,
    /// The parts so far of each node's latest notice.
    pub(super) notice_parts: Mutex<FxHashMap<usize, Vec<u8>>>,
    pub(super) waiters: Arc<Waiters>,
    /// Whether a lane has been polled since the helper last asked.
    pub(super) attended: AtomicBool,
}

impl Network {
    /// Collective over the nodes.
    pub fn open(
        fabric: &Fabric,
        first_ranks: Arc<[usize]>,
        inboxes: Box<[Arc<Inbox>]>,
        exposed: Arc<Exposed>,
        waiters: Arc<Waiters>,
    ) -> Self {
        let (node, nodes) = (fabric.node(), fabric.nodes());
        let (threading, eager_bytes) = (fabric.threading(), fabric.eager_bytes().min(FRAME_BYTES));
        // If MPI takes one thread at a time, more lanes would only have to be polled.
        let lanes = match threading {
            Threading::Serialized => 1,
            _ => first_ranks[nodes].min(MAX_LANES).next_power_of_two(),
        };
        let channels = Vec::from_iter((0..lanes).map(|_| Arc::new(fabric.open_channel())));
        let open = |index| {
            let receives = (first_ranks[node]..first_ranks[node + 1]).any(|rank| rank % lanes == index);
            Lane::new(&channels, index, receives, eager_bytes).into()
        };
        let (unreaped, notices, notice_parts, attended) = Default::default();
        Self {
            lanes: (0..lanes).map(open).collect(),
            lane_bits: lanes.ilog2(),
            injector_mask: if threading == Threading::Parallel { lanes - 1 } else { 0 },
            unreaped,
            most_eager: (2 * eager_bytes - MOST_HEAD_BYTES).min(MAX_PAYLOAD),
            node,
            first_rank: first_ranks[node],
            first_ranks,
            credit: (CREDIT_PER_IMAGE / nodes).max(4 << 10),
            inboxes,
            exposed,
            notices,
            notice_parts,
            waiters,
            attended,
        }
    }

    /// Lets `fill` add records to a lane, and sends the frames that this has made ready. Never blocks.
    #[inline(always)]
    pub(super) fn write<R>(&self, index: usize, fill: impl FnOnce(&mut Outgoing) -> R) -> R {
        let mut outgoing = self.lanes[index].outgoing.lock();
        let result = fill(&mut outgoing);
        self.lanes[index].is_packing.store(outgoing.is_packing(), Relaxed);
        if outgoing.is_packing() {
            self.waiters.bells.relief.alert();
        }
        self.inject(index, outgoing);
        result
    }

    #[inline(always)]
    pub(super) fn inject(&self, lane: usize, outgoing: BriefGuard<'_, Outgoing>) {
        if !outgoing.ready.is_empty() {
            let index = lane & self.injector_mask;
            self.lanes[index].injector.inject(lane, outgoing, &Injecting(self, index));
        }
    }

    /// Sends a record to a node at once, behind any that wait. Never blocks.
    #[inline(always)]
    pub(super) fn send_record(&self, lane: usize, node: usize, head: &impl Head, payload: &[Source<'_>]) {
        self.inject_record((lane, node), self.lanes[lane].outgoing.lock(), (head, payload));
    }

    #[inline(always)]
    pub(super) fn inject_record(
        &self,
        (lane, node): (usize, usize),
        outgoing: BriefGuard<'_, Outgoing>,
        record: (&impl Head, &[Source<'_>]),
    ) {
        let index = lane & self.injector_mask;
        self.lanes[index].injector.inject_record((lane, node), outgoing, record, &Injecting(self, index));
    }

    pub(super) fn reap_frames(&self, index: usize) {
        self.lanes[index].injector.reap(&Injecting(self, index));
    }

    /// Notes, under the lock on a lane's transfers, that MPI now has some, or has none any more.
    pub(super) fn note_moving(&self, lane: usize, is_moving: bool) {
        self.note_unreaped(MAX_LANES + lane, is_moving);
    }

    pub(super) fn has_frames_leaving(&self) -> bool {
        self.unreaped.load(Relaxed) & ((1 << MAX_LANES) - 1) != 0
    }

    fn note_unreaped(&self, bit: usize, is_set: bool) {
        match is_set {
            true => self.unreaped.fetch_or(1 << bit, Relaxed),
            false => self.unreaped.fetch_and(!(1 << bit), Relaxed),
        };
    }

    /// The world rank of one of this node's images.
    #[inline(always)]
    pub(super) fn rank_of(&self, image: usize) -> usize {
        self.first_rank + image
    }

    pub(super) fn nodes(&self) -> usize {
        self.first_ranks.len() - 1
    }

    /// The lane on which an image receives.
    #[inline(always)]
    pub(super) fn lane_of(&self, rank: usize) -> usize {
        rank & (self.lanes.len() - 1)
    }

    /// One of the lanes on which a node receives, chosen by `salt`.
    #[inline(always)]
    pub fn lane_into(&self, node: usize, salt: u64) -> usize {
        let (first, end) = (self.first_ranks[node], self.first_ranks[node + 1]);
        let fraction = u128::from(salt.wrapping_mul(GOLDEN_RATIO));
        self.lane_of(first + ((fraction * (end - first) as u128) >> u64::BITS) as usize)
    }

    /// The index in this node of the image `rank`, if it is here.
    pub(super) fn image_of(&self, rank: usize) -> Option<usize> {
        rank.checked_sub(self.first_rank).filter(|&image| image < self.inboxes.len())
    }

    /// The image `rank`, if it is on `node` and that is not this one.
    #[inline(always)]
    pub(super) fn remote(&self, node: usize, rank: u64) -> Option<Remote> {
        self.senders_on(node).contains(&(rank as usize)).then_some(Remote { rank: rank as usize, node })
    }

    /// The ranks of a node, unless it is this one.
    #[inline(always)]
    pub(super) fn senders_on(&self, node: usize) -> Range<usize> {
        if node == self.node { 0..0 } else { self.first_ranks[node]..self.first_ranks[node + 1] }
    }

    /// Whether anyone has polled since the last call.
    pub fn take_attended(&self) -> bool {
        self.attended.swap(false, Relaxed)
    }

    /// Whether a long transfer is moving, so that polling should not pause.
    pub fn is_streaming(&self) -> bool {
        self.lanes.iter().any(|lane| lane.is_streaming.load(Relaxed))
    }

    /// How many frames and long transfers this node has sent for its images.
    pub fn messages_sent(&self) -> u64 {
        let of_lane = |lane: &Lane| {
            let long = lane.rendezvous.lock().sends_started;
            let outgoing = lane.outgoing.lock();
            outgoing.frames_sent - outgoing.notices_sent + long
        };
        self.lanes.iter().map(|lane| of_lane(lane)).sum()
    }

    /// Rises whenever this node does something that another may be waiting for.
    pub fn answers_given(&self) -> u64 {
        self.messages_sent()
            + self.lanes.iter().map(|lane| lane.rendezvous.lock().receives_started).sum::<u64>()
    }

    /// This node's traffic so far, unless some will move with no word from another node.
    pub fn counts(&self) -> Option<Counts> {
        self.lanes.iter().try_fold(Counts::default(), |sums, lane| Some(sums + lane.counts()?))
    }

    /// Asks the nodes whose messages are awaited whether they are in the same call.
    pub fn send_reminders(&self) {
        self.lanes
            .iter()
            .flat_map(|lane| lane.collectives.reminders())
            .for_each(|(node, notice)| self.notify(node, notice));
    }

    /// Tells a node's supervisor, which may be this node's.
    pub fn notify(&self, node: usize, notice: Notice) {
        if node == self.node {
            return self.raise(notice);
        }
        let json = serde_json::to_vec(&notice).expect("a notice is plain data");
        self.write(self.lane_into(node, 0), |outgoing| outgoing.send_notice(node, &json));
    }

    /// Tells every other node's supervisor.
    pub fn notify_others(&self, notice: impl Fn() -> Notice) {
        (0..self.nodes()).filter(|&node| node != self.node).for_each(|node| self.notify(node, notice()));
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        std::iter::from_fn(|| self.notices.pop()).collect()
    }

    pub(super) fn raise(&self, notice: Notice) {
        self.notices.push(notice);
        self.waiters.poison.wake_supervisor();
    }

    /// Fails the job, without stopping the caller.
    #[cold]
    pub fn reject(&self, sender: usize, what: &str) {
        let message = format!("node {} got {what} from node {sender}", self.node);
        self.waiters.poison.record(Error::new(ErrorKind::Network, message));
    }
}

/// The network, as its injector with this index sees it.
struct Injecting<'a>(&'a Network, usize);

impl Served for Injecting<'_> {
    fn outgoing(&self, lane: usize) -> BriefGuard<'_, Outgoing> {
        self.0.lanes[lane].outgoing.lock()
    }

    fn note_sending(&self, is_sending: bool) {
        self.0.note_unreaped(self.1, is_sending);
    }

    fn note_backlog(&self) {
        self.0.waiters.bells.relief.alert();
    }
}
