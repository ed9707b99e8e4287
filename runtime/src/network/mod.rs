//! Traffic between nodes. The only place that names MPI.

mod access;
mod cube;
mod delivery;
mod frame;
#[cfg(all(test, not(loom)))]
mod fuzz;
#[cfg(all(test, not(loom)))]
mod growth;
mod lane;
mod link;
mod notice;
mod order;
mod packs;
mod sweep;
mod wire;

pub(crate) use access::{ACCESS_BYTES, READER, ReplyTo, TO_READER, no_such_semaphore};
pub(crate) use delivery::{Spans, Traffic};
pub(crate) use frame::{Head, MAX_PAYLOAD, PostHead, TransferHead, UpdateHead};
pub(crate) use lane::Bulk;
pub(crate) use link::Link;
pub(crate) use notice::{Census, Counts, Notice, Question, Rest, Testimony, Unread};
pub(crate) use packs::{BULK_RECEIVES, Fare, Remote};
pub(crate) use sweep::Sweep;
pub(crate) use wire::Fabric;
pub use wire::mpi_library;

use crate::envelope::{Answer, Content, Envelope, Offer};
use crate::error::{Error, ErrorKind};
use crate::node::{Exposed, Inbox};
use crate::span::Source;
use crate::sync::{AtomicBool, Mutex, Ordering::Relaxed};
use crate::wait::Waiters;
use access::LastArray;
use crossbeam_utils::CachePadded;
use frame::{MessageHead, Record, take_record};
use lane::{Lane, RECEIVER_TAGS};
use link::Letters;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Lanes let several threads be inside MPI at once. Each costs a communicator, and 256 KiB where it
/// is received on. All that goes to one image takes one lane, which keeps it in order.
const MAX_LANES: usize = 8;

struct Route {
    lane: Lane,
    letters: Letters,
}

pub(crate) struct Network {
    lanes: Box<[CachePadded<Route>]>,
    node: usize,
    /// The rank of each node's first image, and then the number of images.
    first_ranks: Arc<[usize]>,
    inboxes: Box<[Arc<Inbox>]>,
    exposed: Arc<Exposed>,
    notices: Mutex<Vec<Notice>>,
    /// The parts so far of each node's latest notice.
    notice_parts: Mutex<FxHashMap<usize, Vec<u8>>>,
    waiters: Arc<Waiters>,
    /// Whether a lane has been polled since the helper last asked.
    attended: AtomicBool,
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
        let (node, lanes) = (fabric.node(), first_ranks[fabric.nodes()].min(MAX_LANES));
        let route = |index| {
            let receives = (first_ranks[node]..first_ranks[node + 1]).any(|rank| rank % lanes == index);
            Route { lane: Lane::new(fabric.open_channel(), receives), letters: Letters::default() }.into()
        };
        let (lanes, attended) = ((0..lanes).map(route).collect(), AtomicBool::new(false));
        let (notices, notice_parts) = Default::default();
        Self { lanes, node, first_ranks, inboxes, exposed, notices, notice_parts, waiters, attended }
    }

    fn nodes(&self) -> usize {
        self.first_ranks.len() - 1
    }

    /// The lane on which an image receives.
    fn lane_of(&self, rank: usize) -> usize {
        (rank as u32 % self.lanes.len() as u32) as usize
    }

    /// One of the lanes on which a node receives, chosen by `salt`.
    fn lane_into(&self, node: usize, salt: u64) -> usize {
        let (first, end) = (self.first_ranks[node], self.first_ranks[node + 1]);
        self.lane_of(first + (salt % (end - first) as u64) as usize)
    }

    /// Polls every lane once. Returns whether anything happened.
    pub fn poll(&self) -> bool {
        (0..self.lanes.len()).fold(self.reap(), |moved, lane| self.read_frame(lane) | moved)
    }

    /// Polls for one of this node's images.
    pub fn poll_for(&self, rank: usize) -> bool {
        self.poll_lane(self.lane_of(rank))
    }

    fn poll_lane(&self, index: usize) -> bool {
        self.read_frame(index) | self.reap()
    }

    fn reap(&self) -> bool {
        if !self.attended.load(Relaxed) {
            self.attended.store(true, Relaxed);
        }
        self.lanes.iter().fold(false, |moved, route| route.lane.reap(&self.waiters.bells) | moved)
    }

    fn read_frame(&self, index: usize) -> bool {
        let has_read = self.lanes[index].lane.poll(|node, frame| {
            let Some(mut frame) = frame else { return self.reject(node, "a frame without a fresh number") };
            let mut last_array = None;
            self.prefetch_updates(frame, &mut last_array);
            while !frame.is_empty() {
                let record = take_record(&mut frame);
                if record.and_then(|record| self.dispatch(index, node, record, &mut last_array)).is_none() {
                    return self.reject(node, "a malformed frame");
                }
            }
        });
        if has_read {
            // Replies to what the frame asked.
            self.flush_own();
        }
        has_read
    }

    /// The index in this node of the image `rank`, if it is here.
    fn image_of(&self, rank: usize) -> Option<usize> {
        rank.checked_sub(self.first_ranks[self.node]).filter(|&image| image < self.inboxes.len())
    }

    /// The image `rank`, if it is on `node` and that is not this one.
    fn remote(&self, node: usize, rank: u64) -> Option<Remote> {
        let ranks = self.first_ranks[node]..self.first_ranks[node + 1];
        (node != self.node && ranks.contains(&(rank as usize)))
            .then_some(Remote { rank: rank as usize, node })
    }

    /// `None` if the record makes no sense.
    #[inline(always)]
    fn dispatch(
        &self,
        lane: usize,
        node: usize,
        record: Record<'_>,
        last_array: &mut LastArray,
    ) -> Option<()> {
        match record {
            Record::Letter(head, payload) => {
                self.lanes[lane].letters.deliver(head, payload, &self.waiters.bells)
            }
            Record::Taking(taking) => self.lanes.get(taking.lane as usize)?.lane.mark_stream(taking.tag),
            Record::Notice(head, json) => self.take_notice(node, json, head.is_last != 0)?,
            Record::Credit(credit) => self.take_credit(credit),
            Record::Message(MessageHead { envelope, to }, payload) => {
                let image = self.image_of(to as usize)?;
                self.is_credible(node, &envelope, payload).then_some(())?;
                self.inboxes[image].push_overflow(&envelope, [Source::of(payload), Source::EMPTY]);
                self.waiters.bells.ring(&[image]);
            }
            access => self.serve(node, access, last_array)?,
        }
        Some(())
    }

    /// Whether `node` could have sent this. A message from this node could carry an address.
    fn is_credible(&self, node: usize, envelope: &Envelope, payload: &[u8]) -> bool {
        self.remote(node, envelope.origin.into()).is_some()
            && match envelope.content {
                Content::Eager | Content::Active | Content::Reply => true,
                Content::Offer => payload.len() == size_of::<Offer>(),
                Content::Answer => bytemuck::try_pod_read_unaligned(payload).is_ok_and(|answer: Answer| {
                    answer.bulk_tag == 0 || RECEIVER_TAGS.contains(&answer.bulk_tag)
                }),
                Content::Gift | Content::Push => false,
            }
    }

    /// Whether anyone has polled since the last call.
    pub fn take_attended(&self) -> bool {
        self.attended.swap(false, Relaxed)
    }

    /// Whether a long transfer is moving, so that polling should not pause.
    pub fn is_streaming(&self) -> bool {
        self.lanes.iter().any(|route| route.lane.is_streaming())
    }

    /// Whether MPI holds a user's buffer.
    pub fn has_bulks(&self) -> bool {
        self.lanes.iter().any(|route| route.lane.has_bulks())
    }

    /// Waits until no frame is on its way, which a later job could mistake for its own. Then lets go
    /// of MPI, even if a user has leaked a handle. Collective, once no thread can start a long transfer.
    pub fn close(&self, fabric: &Fabric) {
        let lanes = || self.lanes.iter().map(|route| &route.lane);
        let mut previous = None;
        loop {
            self.flush_all();
            while self.poll() {}
            let (sent, read) = (
                lanes().map(|lane| lane.outgoing().frames_sent).sum(),
                lanes().map(|lane| lane.frames_read().0).sum(),
            );
            let totals = fabric.sum([sent, read, lanes().any(Lane::has_sends).into()]);
            if totals == [totals[0], totals[0], 0] && previous == Some(totals) {
                return lanes().for_each(Lane::close);
            }
            previous = Some(totals);
        }
    }

    /// How many MPI messages this node has sent for its images.
    pub fn messages_sent(&self) -> u64 {
        self.lanes
            .iter()
            .map(|route| route.lane.outgoing())
            .map(|sent| sent.frames_sent - sent.notices_sent + sent.bulks_sent)
            .sum()
    }

    /// This node's traffic so far, unless some will move with no word from another node.
    pub fn counts(&self) -> Option<Counts> {
        self.lanes.iter().try_fold(Counts::default(), |sums, route| Some(sums + route.lane.counts()?))
    }

    /// Asks the nodes whose letters are awaited whether they are in the same call.
    pub fn send_reminders(&self) {
        self.lanes
            .iter()
            .flat_map(|route| route.letters.reminders())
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

    /// `None` if the notice is whole, and unreadable.
    #[cold]
    fn take_notice(&self, node: usize, part: &[u8], is_last: bool) -> Option<()> {
        let mut parts = self.notice_parts.lock();
        parts.entry(node).or_default().extend_from_slice(part);
        if is_last {
            self.raise(serde_json::from_slice(&parts.remove(&node)?).ok()?);
        }
        Some(())
    }

    /// Polls until there are notices or it is time to stop `waiting`, since the helper may be stopped.
    pub fn await_notices(&self, waiting: Duration) -> Vec<Notice> {
        let start = Instant::now();
        while self.notices.lock().is_empty() && start.elapsed() < waiting {
            if !self.poll() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.take_notices()
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.notices.lock())
    }

    fn raise(&self, notice: Notice) {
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
