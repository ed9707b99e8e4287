//! Whose blocks go where in a call, and which of those ranks share a board.

use crate::base::call::{Call, Kind};
use std::ops::Range;

/// Whose blocks go where.
#[derive(Clone, Copy)]
pub(crate) struct Pattern {
    /// The one rank that sends. `None` if all do.
    pub from: Option<usize>,
    /// The one rank that receives. `None` if all do.
    pub to: Option<usize>,
    /// Whether a source holds a block for each rank, or one for all.
    pub split_source: bool,
    /// Whether a target holds a block from each rank, or just one.
    pub split_target: bool,
}

impl Pattern {
    #[inline(always)]
    pub fn of(kind: Kind, root: usize) -> Self {
        use Kind::*;
        Self {
            from: matches!(kind, Broadcast | Scatter | ScatterUneven).then_some(root),
            to: matches!(kind, Gather | Reduce | GatherUneven).then_some(root),
            split_source: matches!(kind, Scatter | Exchange | ScatterUneven | ExchangeUneven),
            split_target: matches!(
                kind,
                Gather | GatherAll | Exchange | Split | Collect | GatherUneven | ExchangeUneven
            ),
        }
    }

    #[inline(always)]
    pub fn of_call(call: &Call) -> Self {
        Self::of(call.shape.kind, call.shape.root as usize)
    }

    #[inline(always)]
    pub fn sends(self, rank: usize) -> bool {
        self.from.is_none_or(|from| from == rank)
    }

    #[inline(always)]
    pub fn receives(self, rank: usize) -> bool {
        self.to.is_none_or(|to| to == rank)
    }

    pub fn root(self) -> Option<usize> {
        self.from.or(self.to)
    }

    /// Whether every rank gets the same blocks.
    pub fn is_copied(self) -> bool {
        self.to.is_none() && !self.split_source
    }

    /// The index of a sender's block for the rank `to`.
    #[inline(always)]
    pub fn index_for(self, to: usize) -> usize {
        if self.split_source { to } else { 0 }
    }

    /// The index of a receiver's block from the rank `from`.
    #[inline(always)]
    pub fn index_from(self, from: usize) -> usize {
        if self.split_target { from } else { 0 }
    }

    /// The block that `rank` sends to itself, if any: its index in the source, and in the target.
    #[inline(always)]
    pub fn own_indices(self, rank: usize) -> Option<(usize, usize)> {
        (self.sends(rank) && self.receives(rank)).then(|| (self.index_for(rank), self.index_from(rank)))
    }

    /// How many blocks a sender has for the other ranks of a team.
    #[inline(always)]
    pub fn blocks_out(self, team_size: usize) -> usize {
        if self.split_source { team_size - 1 } else { 1 }
    }
}

/// The members of a team that share a board.
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    /// By seat, and so ascending. All members have the same list.
    pub ranks: &'a [usize],
    pub team_size: usize,
}

impl<'a> Group<'a> {
    /// Whether the team has other groups.
    #[inline(always)]
    pub fn is_networked(self) -> bool {
        self.ranks.len() != self.team_size
    }

    #[inline(always)]
    pub fn seat_of(self, rank: usize) -> Option<usize> {
        let (first, last) = (self.ranks[0], self.ranks[self.ranks.len() - 1]);
        match last - first < self.ranks.len() {
            true => (first..=last).contains(&rank).then(|| rank - first),
            false => self.ranks.binary_search(&rank).ok(),
        }
    }

    /// The other seats and their ranks, starting after `seat` so that members spread out.
    #[inline(always)]
    pub fn others(self, seat: usize) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let ranks = self.ranks;
        (seat + 1..seat + ranks.len()).map(move |other| {
            let other = if other < ranks.len() { other } else { other - ranks.len() };
            (other, ranks[other])
        })
    }

    /// The runs of ranks that are in other groups.
    pub fn gaps(self) -> impl Iterator<Item = Range<usize>> + use<'a> {
        let starts = [0].into_iter().chain(self.ranks.iter().map(|rank| rank + 1));
        let ends = self.ranks.iter().copied().chain([self.team_size]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }
}
