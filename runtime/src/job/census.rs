//! Finding out, on the first node, whether the whole job is stuck.
//!
//! While it is still, the first node sends waves down a binary tree, one at a time. Each node answers with
//! the census of its subtree, or at once if it is busy. Counts of naps and of traffic only grow. So if two
//! waves in a row bring the same sums, and nothing is on its way, then between them no node stirred, and
//! nothing is left that could wake one.

use crate::engine::Runtime;
use crate::transport::network::{Census, Notice, Rest};
use std::time::{Duration, Instant};

/// Waves follow one another at half the age of the stillness, within these bounds. The first comes
/// after a disagreement would have been found, which explains more.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
const LONGEST_GAP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Waves {
    /// The sums so far, and how many children have yet to add theirs.
    open: Option<(Census, usize)>,
    /// When the latest wave came through.
    passed: Option<Instant>,
    /// On the first node: what the last wave brought, if the next could confirm it.
    previous: Option<Census>,
    is_confirmed: bool,
}

impl Waves {
    /// Whether the first node, which has been `still_for` so long, should send a wave now.
    pub fn is_due(&self, still_for: Duration, stall_timeout: Option<Duration>) -> bool {
        let longest =
            stall_timeout.map_or(LONGEST_GAP, |timeout| (timeout / 4).clamp(SHORTEST_GAP, LONGEST_GAP));
        let has_rested =
            self.passed.is_none_or(|at| at.elapsed() >= (still_for / 2).clamp(SHORTEST_GAP, longest));
        let confirms = self.previous.is_some() && !self.is_confirmed;
        self.open.is_none() && still_for >= SHORTEST_GAP && (confirms || has_rested)
    }

    /// How long the latest wave has been out.
    pub fn unanswered_for(&self) -> Duration {
        self.open.and(self.passed).map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// Takes part in a wave with this node's census. On the first node, returns the job's once it is whole.
    pub fn pass_on(&mut self, runtime: &Runtime, own: Census) -> Option<Census> {
        let children =
            (2 * runtime.node + 1..runtime.nodes()).take(if own.rest == Rest::Busy { 0 } else { 2 });
        children.clone().for_each(|child| runtime.network().notify(child, Notice::Wave));
        self.passed = Some(Instant::now());
        self.await_children(runtime, own, children.len())
    }

    /// As [`Self::pass_on`], for the census of a child's subtree.
    pub fn add(&mut self, runtime: &Runtime, subtree: Census) -> Option<Census> {
        let (sums, missing) = self.open.take()?;
        self.await_children(runtime, sums + subtree, missing - 1)
    }

    fn await_children(&mut self, runtime: &Runtime, sums: Census, missing: usize) -> Option<Census> {
        match runtime.node.checked_sub(1) {
            _ if missing > 0 => self.open = Some((sums, missing)),
            Some(before) => runtime.network().notify(before / 2, Notice::Census(sums)),
            None => return Some(self.confirm(sums)),
        }
        None
    }

    /// The census, with no deeper a rest than two waves in a row have shown.
    fn confirm(&mut self, census: Census) -> Census {
        let could_prove = census.rest >= Rest::Blocked && census.counts.is_settled();
        let before = std::mem::replace(&mut self.previous, could_prove.then_some(census));
        let before = before.filter(|before| before.counts == census.counts);
        self.is_confirmed = before.is_some();
        Census { rest: census.rest.min(before.map_or(Rest::Idle, |before| before.rest)), ..census }
    }
}
