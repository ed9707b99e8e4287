//! Traffic between nodes. The only place that names MPI.

mod cube;
mod delivery;
mod frame;
mod lane;
mod link;
mod sweep;
mod wire;

pub(crate) use delivery::{Spans, Traffic};
pub(crate) use link::Link;
pub(crate) use sweep::Sweep;
pub(crate) use wire::Fabric;
pub use wire::mpi_library;

use crate::error::{Error, ErrorKind};
use crate::span::Source;
use crate::sync::{AtomicBool, Mutex, Ordering::Relaxed};
use crate::wait::Waiters;
use crossbeam_utils::CachePadded;
use frame::{NoticeHead, Record, take_record};
use lane::Lane;
use link::Letters;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Lanes let several threads be inside MPI at once. Each costs a communicator and 256 KiB.
const MAX_LANES: usize = 8;

/// What the nodes' supervisors tell one another when a job breaks.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    /// To the first node: print this and abort.
    Failed(Error),
    /// To the first node: members of a team differ on this call.
    Disagreement { team: u64, call: u64 },
    /// From the first node: say what your images called.
    Inquiry { team: u64, call: u64 },
    /// To the first node: these images made this call.
    Testimony { images: Vec<usize>, call: String },
}

pub(crate) struct Network {
    lanes: Box<[CachePadded<(Lane, Letters)>]>,
    notices: Mutex<Vec<Notice>>,
    waiters: Arc<Waiters>,
    node: usize,
    /// Whether a lane has been polled since the helper last asked.
    attended: AtomicBool,
}

impl Network {
    /// Collective over the nodes. `widest` is the most images that any of them has.
    pub fn open(fabric: &Fabric, widest: usize, waiters: Arc<Waiters>) -> Self {
        let lane = |_| (Lane::new(fabric.open_channel()), Letters::default()).into();
        Self {
            lanes: (0..widest.min(MAX_LANES)).map(lane).collect(),
            notices: Mutex::default(),
            waiters,
            node: fabric.node(),
            attended: AtomicBool::new(false),
        }
    }

    /// Polls every lane once. Returns whether anything happened.
    pub fn poll(&self) -> bool {
        (0..self.lanes.len()).fold(false, |moved, lane| self.poll_lane(lane) | moved)
    }

    fn poll_lane(&self, index: usize) -> bool {
        if !self.attended.load(Relaxed) {
            self.attended.store(true, Relaxed);
        }
        let (lane, letters) = &*self.lanes[index];
        lane.poll(&self.waiters.bells, |node, mut frame| {
            while !frame.is_empty() {
                match take_record(&mut frame) {
                    Some(Record::Letter(head, payload)) => {
                        letters.deliver(head, payload, &self.waiters.bells)
                    }
                    Some(Record::Taking(taking)) => lane.mark_streaming(taking.tag),
                    Some(Record::Notice(json)) if let Ok(notice) = serde_json::from_slice(json) => {
                        self.raise(notice)
                    }
                    _ => return self.reject(node, "a malformed frame"),
                }
            }
        })
    }

    /// Whether anyone has polled since the last call.
    pub fn take_attended(&self) -> bool {
        self.attended.swap(false, Relaxed)
    }

    /// Whether a long transfer is moving, so that polling should not pause.
    pub fn is_streaming(&self) -> bool {
        self.lanes.iter().any(|lane| lane.0.is_streaming())
    }

    /// Sends what is left, and lets go of MPI, even if a user has leaked a handle. Collective.
    pub fn close(&self) {
        while self.lanes.iter().any(|lane| lane.0.is_sending()) {
            self.poll();
            std::thread::yield_now();
        }
        self.lanes.iter().for_each(|lane| lane.0.close());
    }

    /// How many MPI messages this node has sent.
    pub fn messages_sent(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.0.sent()).sum()
    }

    /// Tells a node's supervisor, which may be this node's.
    pub fn notify(&self, node: usize, notice: Notice) {
        if node == self.node {
            return self.raise(notice);
        }
        let json = serde_json::to_vec(&notice).expect("a notice is plain data");
        // One that is too long is left to its sender, which speaks up when nobody aborts the job.
        if json.len() <= frame::MAX_PAYLOAD {
            self.lanes[0].0.send(node, &NoticeHead, &[Source::of(&json)]);
        }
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
    fn reject(&self, sender: usize, what: &str) {
        let message = format!("node {} got {what} from node {sender}", self.node);
        self.waiters.poison.record(Error::new(ErrorKind::Network, message));
    }
}
