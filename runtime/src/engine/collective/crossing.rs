//! The blocks that a party trades with the others, sender by sender and then receiver by receiver.

use super::blocks::Pattern;
use crate::base::span::{Source, Target};
use crate::engine::membership::Who;
use crate::transport::network::{Spans, Traffic};

pub(super) struct Crossing<'a, S, T> {
    pub who: &'a Who,
    pub pattern: Pattern,
    /// The block that a seat sends to a rank.
    pub source: S,
    /// Where a seat keeps the block from a rank.
    pub target: T,
}

/// Each block that goes from one party to another, as the seats of its sender and its receiver.
pub(super) fn pairs(
    who: &Who,
    pattern: Pattern,
    from: usize,
    to: usize,
) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
    let receivers = pattern.landings(who, to);
    pattern
        .senders(who, from)
        .flat_map(move |sender| receivers.clone().map(move |receiver| (sender, receiver)))
}

impl<'a, S: Fn(usize, usize) -> Source<'a>, T: Fn(usize, usize) -> Target<'a>> Traffic
    for Crossing<'a, S, T>
{
    fn outgoing(&self, to: usize) -> Spans<'_, false> {
        let ranks = self.who.roster.ranks(to);
        pairs(self.who, self.pattern, self.who.party, to)
            .map(|(sender, receiver)| (self.source)(sender, ranks[receiver]))
            .collect()
    }

    fn incoming(&self, from: usize) -> Spans<'_, true> {
        let ranks = self.who.roster.ranks(from);
        pairs(self.who, self.pattern, from, self.who.party)
            .map(|(sender, receiver)| (self.target)(receiver, ranks[sender]))
            .collect()
    }
}
