//! Where the blocks of a call lie in the members' buffers.

use crate::base::call::Kind;
use crate::base::span::{Source, Target};
use crate::engine::membership::View;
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

    /// The seats in `group` that send.
    #[inline(always)]
    pub fn senders(self, view: &View, group: usize) -> Range<usize> {
        seats(view, group, self.from)
    }

    /// The seats in `group` that blocks from other groups go to. A block for all goes to the first.
    pub fn landings(self, view: &View, group: usize) -> Range<usize> {
        if self.is_copied() { 0..1 } else { seats(view, group, self.to) }
    }

    /// How many blocks a sender has for the other ranks of a team.
    #[inline(always)]
    pub fn blocks_out(self, team_size: usize) -> usize {
        if self.split_source { team_size - 1 } else { 1 }
    }
}

/// The seat in `group` of `only`, if it is there, or without one, all seats.
#[inline(always)]
fn seats(view: &View, group: usize, only: Option<usize>) -> Range<usize> {
    let seat = |rank| view.roster.seat_in(group, rank).map_or(0..0, |seat| seat..seat + 1);
    only.map_or(0..view.roster.ranks(group).len(), seat)
}

/// The part of `total` that falls to `rank`, when the first ranks get one more than the rest.
pub(crate) fn even_share(total: usize, rank: usize, size: usize) -> Range<usize> {
    let start = |rank: usize| rank * (total / size) + rank.min(total % size);
    start(rank)..start(rank + 1)
}

/// One member's view of a call's data.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a> {
    pub view: &'a View,
    pub pattern: Pattern,
    /// Bytes in a block.
    pub len: usize,
    pub source: Source<'a>,
    pub target: Target<'a>,
}

impl<'a> Blocks<'a> {
    /// The block of a source that goes to the rank `to`.
    #[inline(always)]
    pub fn block_for<'b>(&self, source: Source<'b>, to: usize) -> Source<'b> {
        source.block(if self.pattern.split_source { to } else { 0 }, self.len)
    }

    /// The block of a target that comes from the rank `from`.
    #[inline(always)]
    pub fn block_from<'b>(&self, target: Target<'b>, from: usize) -> Target<'b> {
        target.block(if self.pattern.split_target { from } else { 0 }, self.len)
    }

    /// The block that this member sends to itself, if any, and where it goes.
    #[inline(always)]
    pub fn own_block(&self) -> Option<(Source<'a>, Target<'a>)> {
        let me = self.view.rank;
        (self.pattern.sends(me) && self.pattern.receives(me))
            .then(|| (self.block_for(self.source, me), self.block_from(self.target, me)))
    }

    /// The other seats and their ranks, starting after `seat` so that members spread out.
    #[inline(always)]
    pub fn others(&self, seat: usize) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let ranks = self.view.neighbours();
        (seat + 1..seat + ranks.len()).map(move |other| {
            let other = if other < ranks.len() { other } else { other - ranks.len() };
            (other, ranks[other])
        })
    }
}
