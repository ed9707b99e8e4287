//! Where the blocks of a call lie in the members' buffers.

use crate::call::Kind;
use crate::span::{Source, Target};
use crate::team::Who;

/// Whose blocks go where.
#[derive(Clone, Copy)]
pub(super) struct Pattern {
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
        Self {
            from: matches!(kind, Kind::Broadcast | Kind::Scatter).then_some(root),
            to: matches!(kind, Kind::Gather | Kind::Reduce).then_some(root),
            split_source: matches!(kind, Kind::Scatter | Kind::Exchange),
            split_target: matches!(kind, Kind::Gather | Kind::GatherAll | Kind::Exchange),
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

    /// How many blocks a sender has for the other ranks of a team.
    #[inline(always)]
    pub fn blocks_out(self, team_size: usize) -> usize {
        if self.split_source { team_size - 1 } else { 1 }
    }
}

/// One member's view of a call's data.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'a> {
    pub who: &'a Who,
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
        let me = self.who.rank;
        (self.pattern.sends(me) && self.pattern.receives(me))
            .then(|| (self.block_for(self.source, me), self.block_from(self.target, me)))
    }

    /// The other seats and their ranks, starting after `seat` so that members spread out.
    #[inline(always)]
    pub fn others(&self, seat: usize) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let ranks = self.who.neighbours();
        (seat + 1..seat + ranks.len()).map(move |other| {
            let other = if other < ranks.len() { other } else { other - ranks.len() };
            (other, ranks[other])
        })
    }
}
