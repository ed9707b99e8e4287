//! What the nodes' supervisors tell one another, to find out whether a job is broken, and why.

use crate::error::Error;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    /// To the first node: print this and abort.
    Failed(Error),
    /// From the first node: it prints why the job failed. A launcher may take seconds to end the others.
    Reported,
    /// To the first node: members of a team differ on this call.
    Disagreement {
        team: u64,
        call: u64,
    },
    /// We wait for your letter in this call. Did you make the same?
    Awaiting {
        team: u64,
        call: u64,
        signature: u64,
    },
    /// To the first node: the stall timeout has run out, as this headline says.
    Stalled(String),
    /// From the first node.
    Inquiry(Question),
    /// To the first node: what these images did, and how many the question concerns in all.
    Testimony {
        images: Vec<usize>,
        deed: String,
        concerned: Option<usize>,
    },
    /// To a child: if nothing can move in your subtree, answer.
    Wave(u64),
    Census(u64, Census),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Question {
    /// What did your images make of this call?
    Call { team: u64, call: u64 },
    /// What do they wait for?
    Waits,
}

/// Counts that only grow, for one node or summed over several. Notices are not in them.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Census {
    pub naps: u64,
    /// Frames sent, and long receives started.
    pub causes: u64,
    /// Frames read, and long sends finished.
    pub effects: u64,
}

impl Census {
    /// Whether nothing is on its way, given the sums of nodes that have no long receive unfinished.
    pub fn is_settled(&self) -> bool {
        self.causes == self.effects
    }
}

impl std::ops::Add for Census {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            naps: self.naps.wrapping_add(other.naps),
            causes: self.causes.wrapping_add(other.causes),
            effects: self.effects.wrapping_add(other.effects),
        }
    }
}
