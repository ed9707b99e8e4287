//! The blocks that a group trades with the others, sender by sender and then receiver by receiver.

use super::blocks::Pattern;
use crate::base::span::{Source, Target};
use crate::engine::membership::View;
use crate::transport::network::{Spans, Traffic};
use crate::transport::node::Remote;

pub(super) struct Crossing<'a, S, T> {
    pub view: &'a View,
    pub pattern: Pattern,
    /// The block that a seat sends to a rank.
    pub source: S,
    /// Where a seat keeps the block from a rank.
    pub target: T,
}

/// Straight from and into the buffers that the members have lent.
pub(super) fn lent<'a>(view: &'a View, pattern: Pattern, remote: &'a Remote<'_>) -> impl Traffic {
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
    let receivers = pattern.landings(view, to);
    pattern
        .senders(view, from)
        .flat_map(move |sender| receivers.clone().map(move |receiver| (sender, receiver)))
}

impl<'a, S: Fn(usize, usize) -> Source<'a>, T: Fn(usize, usize) -> Target<'a>> Traffic
    for Crossing<'a, S, T>
{
    #[inline(always)]
    fn outgoing(&self, to: usize) -> Spans<'_, false> {
        let (ranks, mut spans) = (self.view.roster.ranks(to), Spans::new());
        pairs(self.view, self.pattern, self.view.group, to)
            .for_each(|(sender, receiver)| spans.push((self.source)(sender, ranks[receiver])));
        spans
    }

    #[inline(always)]
    fn incoming(&self, from: usize) -> Spans<'_, true> {
        let (ranks, mut spans) = (self.view.roster.ranks(from), Spans::new());
        pairs(self.view, self.pattern, from, self.view.group)
            .for_each(|(sender, receiver)| spans.push((self.target)(receiver, ranks[sender])));
        spans
    }
}
