//! The blocks that a group trades with the others, sender by sender and then receiver by receiver.

use super::blocks::Pattern;
use crate::base::span::{Source, Span, Target};
use crate::engine::membership::View;
use crate::transport::network::{Spans, Traffic};
use crate::transport::node::RemoteBlocks;
use std::ops::Range;

pub(super) struct Crossing<'a, S, T> {
    pub view: &'a View,
    pub pattern: Pattern,
    /// The block that a seat sends to a rank.
    pub source: S,
    /// Where a seat keeps the block from a rank.
    pub target: T,
}

/// Straight from and into the buffers that the members have lent.
pub(super) fn lent<'a>(view: &'a View, pattern: Pattern, remote: &'a RemoteBlocks<'_>) -> impl Traffic {
    let (source, target) = (|seat, to| remote.source(seat, to), |seat, from| remote.target(seat, from));
    Crossing { view, pattern, source, target }
}

/// Each block that goes from one group to another, as the seats of its sender and its receiver.
#[inline(always)]
pub(super) fn pairs(
    view: &View,
    pattern: Pattern,
    from: usize,
    to: usize,
) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
    product(pattern.senders(view, from), pattern.landings(view, to))
}

fn product(senders: Range<usize>, receivers: Range<usize>) -> impl Iterator<Item = (usize, usize)> + Clone {
    senders.flat_map(move |sender| receivers.clone().map(move |receiver| (sender, receiver)))
}

impl<'a, S: Fn(usize, usize) -> Source<'a>, T: Fn(usize, usize) -> Target<'a>> Traffic
    for Crossing<'a, S, T>
{
    #[inline(always)]
    fn outgoing(&self, to: usize) -> Spans<'_, false> {
        let ranks = self.view.roster.ranks(to);
        let (senders, receivers) =
            (self.pattern.senders(self.view, self.view.group), self.pattern.landings(self.view, to));
        spans_of(senders, receivers, |sender, receiver| (self.source)(sender, ranks[receiver]))
    }

    #[inline(always)]
    fn incoming(&self, from: usize) -> Spans<'_, true> {
        let ranks = self.view.roster.ranks(from);
        let (senders, receivers) =
            (self.pattern.senders(self.view, from), self.pattern.landings(self.view, self.view.group));
        spans_of(senders, receivers, |sender, receiver| (self.target)(receiver, ranks[sender]))
    }
}

/// The `block` of each pair of seats, in the order of [`pairs`].
#[inline(always)]
fn spans_of<'a, const WRITABLE: bool>(
    senders: Range<usize>,
    receivers: Range<usize>,
    block: impl Fn(usize, usize) -> Span<'a, WRITABLE>,
) -> Spans<'a, WRITABLE> {
    // Between groups of one, a loop would cost more than the block's copy.
    match senders.len() * receivers.len() {
        0 => Spans::new(),
        1 => Spans::from_buf([block(senders.start, receivers.start)]),
        _ => product(senders, receivers).map(|(sender, receiver)| block(sender, receiver)).collect(),
    }
}
