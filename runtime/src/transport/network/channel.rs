//! A node's lanes to the others, which lane serves whom, and what the supervisor asks of them.

use super::collectives::CollectiveQueues;
use super::lane::{Lane, RECEIVER_TAGS};
use super::notice::{Counts, Notice};
use super::wire::Fabric;
use crate::base::error::{Error, ErrorKind};
use crate::base::sync::{AtomicBool, Mutex, Ordering::Relaxed};
use crate::base::wait::Waiters;
use crate::transport::node::{Exposed, Inbox};
use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// An image on another node.
#[derive(Clone, Copy)]
pub(crate) struct Remote {
    pub rank: usize,
    pub node: usize,
}

/// Lanes let several threads be inside MPI at once. Each costs a communicator, and 256 KiB where it
/// is received on. All that goes to one image takes one lane, which keeps it in order.
const MAX_LANES: usize = 8;

/// How many long messages an image receives at once.
pub(crate) const BULK_RECEIVES: usize = 16;
/// The images of a node for whose long messages one lane has tags.
const IMAGES_PER_LANE: usize = (*RECEIVER_TAGS.end() - *RECEIVER_TAGS.start() + 1) as usize / BULK_RECEIVES;

/// What all other nodes together may have waiting for one image, in each class.
const CREDIT_PER_IMAGE: usize = 8 << 20;

/// Multiplying by this spreads numbers that are close over all 64 bits.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// How many lanes a job has. If MPI takes one thread at a time, more would only have to be polled.
fn lanes_for(first_ranks: &[usize], takes_threads_at_once: bool) -> usize {
    let images = first_ranks.windows(2).map(|node| node[1] - node[0]);
    let wanted = match takes_threads_at_once {
        true => images.sum::<usize>().min(MAX_LANES),
        false => images.max().unwrap_or(1).div_ceil(IMAGES_PER_LANE),
    };
    wanted.next_power_of_two()
}

pub(super) struct LaneState {
    pub(super) lane: Lane,
    pub(super) collectives: CollectiveQueues,
}

pub(crate) struct Network {
    /// A power of two of them, since a division would be a tenth of a short message's cost.
    pub(super) lanes: Box<[CachePadded<LaneState>]>,
    pub(super) node: usize,
    /// The rank of each node's first image, and then the number of images.
    pub(super) first_ranks: Arc<[usize]>,
    /// The bytes that this node may have waiting for one image, in each class.
    pub(super) credit: usize,
    pub(super) inboxes: Box<[Arc<Inbox>]>,
    pub(super) exposed: Arc<Exposed>,
    pub(super) notices: Mutex<Vec<Notice>>,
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
        let (node, lanes) = (fabric.node(), lanes_for(&first_ranks, fabric.takes_threads_at_once()));
        let credit = (CREDIT_PER_IMAGE / fabric.nodes()).clamp(4 << 10, 2 << 20);
        let open = |index| {
            let receives = (first_ranks[node]..first_ranks[node + 1]).any(|rank| rank % lanes == index);
            LaneState {
                lane: Lane::new(fabric.open_channel(), receives),
                collectives: CollectiveQueues::default(),
            }
            .into()
        };
        let (lanes, attended) = ((0..lanes).map(open).collect(), AtomicBool::new(false));
        let (notices, notice_parts) = Default::default();
        Self { lanes, node, first_ranks, credit, inboxes, exposed, notices, notice_parts, waiters, attended }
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
    pub(super) fn lane_into(&self, node: usize, salt: u64) -> usize {
        let (first, end) = (self.first_ranks[node], self.first_ranks[node + 1]);
        let fraction = u128::from(salt.wrapping_mul(GOLDEN_RATIO));
        self.lane_of(first + ((fraction * (end - first) as u128) >> u64::BITS) as usize)
    }

    /// The index in this node of the image `rank`, if it is here.
    pub(super) fn image_of(&self, rank: usize) -> Option<usize> {
        rank.checked_sub(self.first_ranks[self.node]).filter(|&image| image < self.inboxes.len())
    }

    /// The image `rank`, if it is on `node` and that is not this one.
    pub(super) fn remote(&self, node: usize, rank: u64) -> Option<Remote> {
        let ranks = self.first_ranks[node]..self.first_ranks[node + 1];
        (node != self.node && ranks.contains(&(rank as usize)))
            .then_some(Remote { rank: rank as usize, node })
    }

    /// Whether anyone has polled since the last call.
    pub fn take_attended(&self) -> bool {
        self.attended.swap(false, Relaxed)
    }

    /// Whether a long transfer is moving, so that polling should not pause.
    pub fn is_streaming(&self) -> bool {
        self.lanes.iter().any(|state| state.lane.is_streaming())
    }

    /// Whether MPI holds a user's buffer.
    pub fn has_bulks(&self) -> bool {
        self.lanes.iter().any(|state| state.lane.has_bulks())
    }

    /// How many MPI messages this node has sent for its images.
    pub fn messages_sent(&self) -> u64 {
        self.lanes
            .iter()
            .map(|state| state.lane.outgoing())
            .map(|sent| sent.frames_sent - sent.notices_sent + sent.bulks_sent)
            .sum()
    }

    /// This node's traffic so far, unless some will move with no word from another node.
    pub fn counts(&self) -> Option<Counts> {
        self.lanes.iter().try_fold(Counts::default(), |sums, state| Some(sums + state.lane.counts()?))
    }

    /// Asks the nodes whose messages are awaited whether they are in the same call.
    pub fn send_reminders(&self) {
        self.lanes
            .iter()
            .flat_map(|state| state.collectives.reminders())
            .for_each(|(node, notice)| self.notify(node, notice));
    }

    /// Tells a node's supervisor, which may be this node's.
    pub fn notify(&self, node: usize, notice: Notice) {
        if node == self.node {
            return self.raise(notice);
        }
        let json = serde_json::to_vec(&notice).expect("a notice is plain data");
        self.lanes[self.lane_into(node, 0)].lane.send_notice(node, &json);
    }

    /// Tells every other node's supervisor.
    pub fn notify_others(&self, notice: impl Fn() -> Notice) {
        (0..self.nodes()).filter(|&node| node != self.node).for_each(|node| self.notify(node, notice()));
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.notices.lock())
    }

    pub(super) fn raise(&self, notice: Notice) {
        self.notices.lock().push(notice);
        self.waiters.poison.wake_supervisor();
    }

    /// Fails the job, without stopping the caller.
    #[cold]
    pub fn reject(&self, sender: usize, what: &str) {
        let message = format!("node {} got {what} from node {sender}", self.node);
        self.waiters.poison.record(Error::new(ErrorKind::Network, message));
    }
}

#[cfg(test)]
mod tests {
    use super::lanes_for;

    #[test]
    fn a_serialized_mpi_gets_only_the_lanes_that_tags_need() {
        assert_eq!([3, 1024, 1025, 4096].map(|images| lanes_for(&[0, 1, 1 + images], false)), [1, 1, 2, 4]);
        assert_eq!([1, 2, 4096].map(|images| lanes_for(&[0, 1, 1 + images], true)), [2, 4, 8]);
    }
}
