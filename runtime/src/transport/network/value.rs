//! Barrier, broadcast, reductions and scans between groups: one value, by recursive doubling.
//!
//! A short value travels whole in every round. A long one is halved in each round but the last and
//! then put together again, so that no group sends more than twice its length. Operands are always
//! combined in group order and with the same brackets, so the bits of a result never vary.

use super::link::Link;
use crate::base::span::{Combine, Source, Target};
use crate::base::thresholds::HALVING_BYTES;
use std::ops::Range;

/// What a broadcast or a reduction carries. A barrier's is empty.
pub(crate) struct Value<'a> {
    /// The one group that has the value. `None` if each has an operand.
    pub from: Option<usize>,
    /// The one group that needs the result. `None` if all do.
    pub to: Option<usize>,
    /// This group's operand or value. Ignored, but for its length, where it has none.
    pub input: Source<'a>,
    /// Gets the result where that is needed, and is scratch elsewhere. May be the input.
    pub output: Target<'a>,
    /// The operator, and room for another group's operand.
    pub reduction: Option<(&'a dyn Combine, Target<'a>)>,
    pub element_size: usize,
}

impl Value<'_> {
    /// Where another group's bytes for `range` should land, if any come.
    fn landing(&self, range: Option<Range<usize>>) -> Target<'_> {
        range.map_or(Target::EMPTY, |range| match self.reduction {
            Some((_, room)) => room.slice(0..range.len()),
            None => self.output.slice(range),
        })
    }

    /// Takes in what has landed for `range`. From then on, the input is the output.
    fn absorb(&mut self, range: Range<usize>, from_later_group: bool) {
        if let Some((operator, room)) = self.reduction {
            let (mine, theirs) = (self.input.slice(range.clone()), room.slice(0..range.len()).source());
            let (left, right) = if from_later_group { (mine, theirs) } else { (theirs, mine) };
            self.output.slice(range).combine(left, right, operator);
        }
        self.input = self.output.source();
    }

    fn part(&self, range: Option<Range<usize>>) -> Source<'_> {
        range.map_or(Source::EMPTY, |range| self.input.slice(range))
    }

    /// The half of `range` that belongs to `position` in the round across `bit`.
    fn half(&self, range: &Range<usize>, position: usize, bit: u32) -> Range<usize> {
        let middle = range.start + range.len() / self.element_size / 2 * self.element_size;
        if position >> bit & 1 == 0 { range.start..middle } else { middle..range.end }
    }
}

impl Link<'_> {
    /// Brings the value, or the operands combined, to the groups that need it.
    pub async fn spread(&self, mut value: Value<'_>) {
        let (from, to, len) = (value.from, value.to, value.input.len());
        let whole_if = |condition: bool| condition.then_some(0..len);
        let has = |group| from.is_none_or(|from| from == group);
        let wants = |group| to.is_none_or(|to| to == group);
        let needs = |group| wants(group) && from != Some(group);

        if let Some(proxy) = self.doubling().proxy_of(self.group) {
            self.finish(self.send(proxy, &[value.part(whole_if(has(self.group)))]).await).await;
            let result = if needs(self.group) { value.output } else { Target::EMPTY };
            self.finish(self.receive(proxy, &[result]).await).await;
            if needs(self.group) {
                return;
            }
        } else if let Some(extra) = self.doubling().extra_of(self.group) {
            self.finish(self.receive(extra, &[value.landing(whole_if(has(extra)))]).await).await;
            if has(extra) {
                value.absorb(0..len, true);
            }
            self.double(&mut value).await;
            self.finish(self.send(extra, &[value.part(whole_if(needs(extra)))]).await).await;
        } else {
            self.double(&mut value).await;
        }
        if wants(self.group) {
            value.output.copy_from(value.input);
        }
    }

    /// Combines the `total`s of all groups before this one into `prefix`. The first group's is left as it is.
    ///
    /// `total` and `room` are scratch from then on.
    pub async fn scan(
        &self,
        total: Target<'_>,
        prefix: Target<'_>,
        room: Target<'_>,
        operator: &dyn Combine,
    ) {
        let doubling = self.doubling();
        let prefix_of = |group| if group == 0 { Target::EMPTY } else { prefix };
        if let Some(proxy) = doubling.proxy_of(self.group) {
            self.trade(proxy, total.source(), room).await;
            self.finish(self.receive(proxy, &[prefix_of(proxy)]).await).await;
            return prefix
                .fold((proxy > 0).then_some(prefix.source()).into_iter().chain([room.source()]), operator);
        }
        let mut has_prefix = false;
        for other in doubling.partners(self.group) {
            self.trade(other, total.source(), room).await;
            if other < self.group {
                prefix
                    .fold([room.source()].into_iter().chain(has_prefix.then_some(prefix.source())), operator);
                total.combine(room.source(), total.source(), operator);
                has_prefix = true;
            } else {
                total.combine(total.source(), room.source(), operator);
            }
        }
        if let Some(extra) = doubling.extra_of(self.group) {
            self.finish(self.send(extra, &[prefix_of(self.group).source()]).await).await;
        }
    }

    async fn double(&self, value: &mut Value<'_>) {
        let doubling = self.doubling();
        let me = doubling.position(self.group);
        let (from, to) = (
            value.from.map(|group| doubling.position(group)),
            value.to.map(|group| doubling.position(group)),
        );
        let halvings = if value.input.len() >= HALVING_BYTES { doubling.rounds - 1 } else { 0 };
        // Whether a position has its range before the round across `bit`.
        let has = |position: usize, bit: u32| from.is_none_or(|from| (position ^ from) >> bit == 0);
        // Whether what a position holds after that round goes into the result.
        let counts =
            |position: usize, bit: u32| to.is_none_or(|to| ((position ^ to) % (2 << bit)) >> halvings == 0);

        let mut range = 0..value.input.len();
        let mut halves = Vec::new();
        for bit in 0..doubling.rounds {
            let other = me ^ 1 << bit;
            let mut theirs = range.clone();
            if bit < halvings {
                (theirs, range) = (value.half(&range, other, bit), value.half(&range, me, bit));
                halves.push((range.clone(), theirs.clone()));
            }
            let outgoing = (has(me, bit) && counts(other, bit)).then_some(theirs);
            let incoming = (has(other, bit) && counts(me, bit)).then_some(range.clone());
            self.trade(doubling.group_at(other), value.part(outgoing), value.landing(incoming.clone())).await;
            if let Some(range) = incoming {
                value.absorb(range, other > me);
            }
        }

        // Whether a position needs the half that it gave up, or never got, in the round across `bit`.
        let lacks = |position: usize, bit: u32| match (from, to) {
            (Some(_), _) => !has(position, bit),
            (_, to) => to.is_none_or(|to| (position ^ to) >> bit == 0),
        };
        for (bit, (mine, theirs)) in (0..halvings).zip(halves).rev() {
            let other = me ^ 1 << bit;
            let group = doubling.group_at(other);
            let sending =
                if lacks(other, bit) { self.send(group, &[value.input.slice(mine)]).await } else { None };
            if lacks(me, bit) {
                self.finish(self.receive(group, &[value.output.slice(theirs)]).await).await;
            }
            self.finish(sending).await;
        }
    }
}
