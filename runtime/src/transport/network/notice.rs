//! What the nodes' supervisors tell one another, to find out whether a job is broken, and why.

use crate::base::envelope::Envelope;
use crate::base::error::Error;
use crate::base::observe::Findings;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    /// To the first node: print this and abort. From it: stop for this provisional cause.
    Failed(Error),
    /// To the first node: all of this node's images have stopped.
    Stopped,
    /// From the first node: it prints why the job failed. A launcher may take seconds to end the others.
    Reported,
    /// To the first node: members of a team differ on this call.
    Disagreement {
        team: u64,
        call: u64,
    },
    /// We wait for your message in this call. Did you make the same?
    Awaiting {
        team: u64,
        call: u64,
        signature: u64,
    },
    /// From the first node, with the inquiry's number.
    Inquiry(u64, Question),
    /// To the first node: the answer to the inquiry with this number.
    Testimony(u64, Box<Testimony>),
    /// To a child: answer with the census of your subtree.
    Wave,
    Census(Census),
    /// To the first node: say this of a message that nobody received, unless that has been said of one.
    Unreceived(String),
    /// To the first node: this node will end the job, once the profile and the trace are out.
    Publish(usize),
    /// From the first node: send your findings.
    SendFindings,
    Findings(Box<Findings>),
    /// From the first node: the answer to `Publish`.
    Published,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Question {
    /// What did your images make of this call?
    Call { team: u64, call: u64 },
    /// What do they wait for?
    Waits,
}

/// A node's answer to a question, or several nodes' together.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Testimony {
    /// What images did, each with their ranks.
    pub deeds: BTreeMap<String, Vec<usize>>,
    /// How many images of the whole job the question concerns, if the node knows.
    pub concerned: Option<usize>,
    pub unread: Vec<Unread>,
    /// The names of element types, by fingerprint. Only a message's sender is sure to have one.
    pub type_names: BTreeMap<u64, String>,
    /// A panic that has not ended the job.
    pub panic: Option<String>,
}

/// Messages of one kind that have found no receive.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unread {
    /// The world ranks of their receiver and their sender.
    pub image: usize,
    pub origin: u32,
    pub team: u64,
    /// The sender's rank in the team.
    pub source: u32,
    pub tag: u32,
    pub element: u64,
    pub count: usize,
    /// How many later messages are of kinds that are not listed.
    pub others: usize,
}

impl Unread {
    pub fn one(image: usize, envelope: &Envelope) -> Self {
        let Envelope { origin, source, tag, context: team, element, .. } = *envelope;
        Self { image, origin, team, source, tag, element, count: 1, others: 0 }
    }
}

/// How far from moving a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Rest {
    Busy,
    /// No thread of the program runs, but some may wake by themselves, as from a sleep or a read.
    Idle,
    /// Every thread waits for another, though not all in ways that the runtime can vouch for.
    Blocked,
    /// Only traffic from another node could make it act again.
    Deadlocked,
}

/// Counts that only grow. Notices are not in them.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub naps: u64,
    /// Frames sent, and long receives started.
    pub causes: u64,
    /// Frames read, and long sends finished.
    pub effects: u64,
}

impl Counts {
    /// Whether nothing is on its way, given the sums of nodes that have no long receive unfinished.
    pub fn is_settled(&self) -> bool {
        self.causes == self.effects
    }
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            naps: self.naps.wrapping_add(other.naps),
            causes: self.causes.wrapping_add(other.causes),
            effects: self.effects.wrapping_add(other.effects),
        }
    }
}

/// The state of one node, or of several together.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Census {
    pub counts: Counts,
    /// That of the node that is nearest to moving.
    pub rest: Rest,
    /// Since the last node moved.
    pub still_for: Duration,
    /// Whether any thread sleeps in the runtime, or any image on a lock.
    pub anyone_waits: bool,
    /// Whether a panic, or an error that an image is to return, may be waiting for a thread that is stuck.
    pub has_panic: bool,
    pub has_error: bool,
}

impl std::ops::Add for Census {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            counts: self.counts + other.counts,
            rest: self.rest.min(other.rest),
            still_for: self.still_for.min(other.still_for),
            anyone_waits: self.anyone_waits || other.anyone_waits,
            has_panic: self.has_panic || other.has_panic,
            has_error: self.has_error || other.has_error,
        }
    }
}
