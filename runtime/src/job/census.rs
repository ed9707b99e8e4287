//! Proving a deadlock across nodes.
//!
//! While all its images sleep, the first node sends waves down a binary tree. A node passes one on only
//! if it is still too, and answers with its subtree's counts of naps and of traffic. Counts only grow.
//! So if two waves in a row bring the same sums, and nothing is on its way, then between them no node
//! stirred, and nothing is left that could wake one.

use crate::network::{Census, Network, Notice};
use crate::progress::Runtime;
use std::time::{Duration, Instant};

/// Waves follow one another at the age of the stillness, within these bounds. The first comes
/// after a disagreement would have been found, which explains more.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
const LONGEST_GAP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Waves {
    number: u64,
    /// The sums so far, and how many children have yet to add theirs.
    open: Option<(Census, usize)>,
    /// On the first node: when the latest wave left, and what the last to return brought.
    left: Option<Instant>,
    previous: Option<Census>,
}

impl Waves {
    /// Whether the first node, which has been still `since` then, should send a wave now. Gives its number.
    pub fn due(&mut self, since: Instant) -> Option<u64> {
        let (age, gap) = (since.elapsed(), self.left.map_or(Duration::MAX, |left| left.elapsed()));
        let confirms = self.open.is_none() && self.previous.is_some();
        let is_due = age >= SHORTEST_GAP && (confirms || gap >= (age / 2).clamp(SHORTEST_GAP, LONGEST_GAP));
        is_due.then(|| {
            self.left = Some(Instant::now());
            self.number + 1
        })
    }

    /// Takes part in a wave with this node's counts. Returns whether that proves a deadlock.
    pub fn pass_on(&mut self, runtime: &Runtime, network: &Network, wave: u64, own: Census) -> bool {
        let children = (2 * runtime.node + 1..runtime.nodes()).take(2);
        children.clone().for_each(|child| network.notify(child, Notice::Wave(wave)));
        (self.number, self.open) = (wave, Some((Census::default(), children.len() + 1)));
        self.add(runtime, network, wave, own)
    }

    /// As [`Self::pass_on`], for the counts of a subtree.
    pub fn add(&mut self, runtime: &Runtime, network: &Network, wave: u64, counts: Census) -> bool {
        let Some((sums, missing)) = self.open.take_if(|_| wave == self.number) else { return false };
        let sums = sums + counts;
        match runtime.node.checked_sub(1) {
            _ if missing > 1 => self.open = Some((sums, missing - 1)),
            Some(before) => network.notify(before / 2, Notice::Census(wave, sums)),
            None => {
                let before = std::mem::replace(&mut self.previous, Some(sums).filter(Census::is_settled));
                return before == Some(sums);
            }
        }
        false
    }
}
