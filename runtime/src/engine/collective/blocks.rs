//! Where the blocks of a call lie in the members' buffers.

use crate::base::span::{Source, Target};
use crate::engine::membership::View;
use crate::transport::node::Group;
pub(crate) use crate::transport::node::Pattern;
use std::ops::Range;

impl Pattern {
    /// The seats in `group` that send.
    #[inline(always)]
    pub fn senders(self, view: &View, group: usize) -> Range<usize> {
        seats(view, group, self.from)
    }

    /// The seats in `group` that blocks from other groups go to. A block for all goes to the first.
    #[inline(always)]
    pub fn landings(self, view: &View, group: usize) -> Range<usize> {
        if self.is_copied() { 0..1 } else { seats(view, group, self.to) }
    }
}

impl View {
    #[inline(always)]
    pub(super) fn own_group(&self) -> Group<'_> {
        Group { ranks: self.neighbours(), team_size: self.size }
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
        source.block(self.pattern.index_for(to), self.len)
    }

    /// The block of a target that comes from the rank `from`.
    #[inline(always)]
    pub fn block_from<'b>(&self, target: Target<'b>, from: usize) -> Target<'b> {
        target.block(self.pattern.index_from(from), self.len)
    }

    /// The block that this member sends to itself, if any, and where it goes.
    #[inline(always)]
    pub fn own_block(&self) -> Option<(Source<'a>, Target<'a>)> {
        let (sent, kept) = self.pattern.own_indices(self.view.rank)?;
        Some((self.source.block(sent, self.len), self.target.block(kept, self.len)))
    }
}
