//! Barrier, broadcast, reductions and scans between parties: one value, swept over the cube.
//!
//! A short value travels whole in every round. A long one is halved in each round but the last and
//! then put together again, so that no party sends more than twice its length. Operands are always
//! combined in party order and in the same groups, so the bits of a result never vary.

use super::link::Link;
use crate::base::span::{Combine, Source, Target};
use crate::base::thresholds::HALVING_BYTES;
use std::ops::Range;

pub(crate) struct Sweep<'a> {
    /// The one party that has the value. `None` if each has an operand.
    pub from: Option<usize>,
    /// The one party that needs the result. `None` if all do.
    pub to: Option<usize>,
    /// This party's operand or value. Ignored, but for its length, where it has none.
    pub input: Source<'a>,
    /// Gets the result where that is needed, and is scratch elsewhere. May be the input.
    pub output: Target<'a>,
    /// The operator, and room for another party's operand.
    pub reduction: Option<(&'a dyn Combine, Target<'a>)>,
    pub element_size: usize,
}

impl Sweep<'_> {
    /// Where another party's bytes for `range` should land, if any come.
    fn inbox(&self, range: Option<Range<usize>>) -> Target<'_> {
        range.map_or(Target::EMPTY, |range| match self.reduction {
            Some((_, room)) => room.slice(0..range.len()),
            None => self.output.slice(range),
        })
    }

    /// Takes in what has landed for `range`. From then on, the input is the output.
    fn absorb(&mut self, range: Range<usize>, from_later_party: bool) {
        if let Some((operator, room)) = self.reduction {
            let (mine, theirs) = (self.input.slice(range.clone()), room.slice(0..range.len()).source());
            let (left, right) = if from_later_party { (mine, theirs) } else { (theirs, mine) };
            self.output.slice(range).combine(left, right, operator);
        }
        self.input = self.output.source();
    }

    fn part(&self, range: Option<Range<usize>>) -> Source<'_> {
        range.map_or(Source::EMPTY, |range| self.input.slice(range))
    }

    /// The half of `range` that belongs to `corner` in the round across `bit`.
    fn half(&self, range: &Range<usize>, corner: usize, bit: u32) -> Range<usize> {
        let middle = range.start + range.len() / self.element_size / 2 * self.element_size;
        if corner >> bit & 1 == 0 { range.start..middle } else { middle..range.end }
    }
}

impl Link<'_> {
    pub async fn sweep(&self, mut sweep: Sweep<'_>) {
        let (from, to, len) = (sweep.from, sweep.to, sweep.input.len());
        let whole_if = |condition: bool| condition.then_some(0..len);
        let has = |party| from.is_none_or(|from| from == party);
        let wants = |party| to.is_none_or(|to| to == party);
        let needs = |party| wants(party) && from != Some(party);

        if let Some(host) = self.cube().host_of(self.party) {
            self.finish(self.send(host, &[sweep.part(whole_if(has(self.party)))]).await).await;
            let result = if needs(self.party) { sweep.output } else { Target::EMPTY };
            self.finish(self.receive(host, &[result]).await).await;
            if needs(self.party) {
                return;
            }
        } else if let Some(guest) = self.cube().guest_of(self.party) {
            self.finish(self.receive(guest, &[sweep.inbox(whole_if(has(guest)))]).await).await;
            if has(guest) {
                sweep.absorb(0..len, true);
            }
            self.sweep_corners(&mut sweep).await;
            self.finish(self.send(guest, &[sweep.part(whole_if(needs(guest)))]).await).await;
        } else {
            self.sweep_corners(&mut sweep).await;
        }
        if wants(self.party) {
            sweep.output.copy_from(sweep.input);
        }
    }

    /// Combines the `total`s of all parties before this one into `prefix`. The first party's is left as it is.
    ///
    /// `total` and `room` are scratch from then on.
    pub async fn scan(
        &self,
        total: Target<'_>,
        prefix: Target<'_>,
        room: Target<'_>,
        operator: &dyn Combine,
    ) {
        let cube = self.cube();
        let prefix_of = |party| if party == 0 { Target::EMPTY } else { prefix };
        if let Some(host) = cube.host_of(self.party) {
            self.trade(host, total.source(), room).await;
            self.finish(self.receive(host, &[prefix_of(host)]).await).await;
            return prefix
                .fold((host > 0).then_some(prefix.source()).into_iter().chain([room.source()]), operator);
        }
        let mut has_prefix = false;
        for other in cube.neighbours(self.party) {
            self.trade(other, total.source(), room).await;
            if other < self.party {
                prefix
                    .fold([room.source()].into_iter().chain(has_prefix.then_some(prefix.source())), operator);
                total.combine(room.source(), total.source(), operator);
                has_prefix = true;
            } else {
                total.combine(total.source(), room.source(), operator);
            }
        }
        if let Some(guest) = cube.guest_of(self.party) {
            self.finish(self.send(guest, &[prefix_of(self.party).source()]).await).await;
        }
    }

    async fn sweep_corners(&self, sweep: &mut Sweep<'_>) {
        let cube = self.cube();
        let me = cube.corner(self.party);
        let (from, to) =
            (sweep.from.map(|party| cube.corner(party)), sweep.to.map(|party| cube.corner(party)));
        let halvings = if sweep.input.len() >= HALVING_BYTES { cube.dimensions - 1 } else { 0 };
        // Whether a corner has its range before the round across `bit`.
        let has = |corner: usize, bit: u32| from.is_none_or(|from| (corner ^ from) >> bit == 0);
        // Whether what a corner holds after that round goes into the result.
        let counts =
            |corner: usize, bit: u32| to.is_none_or(|to| ((corner ^ to) % (2 << bit)) >> halvings == 0);

        let mut range = 0..sweep.input.len();
        let mut halves = Vec::new();
        for bit in 0..cube.dimensions {
            let other = me ^ 1 << bit;
            let mut theirs = range.clone();
            if bit < halvings {
                (theirs, range) = (sweep.half(&range, other, bit), sweep.half(&range, me, bit));
                halves.push((range.clone(), theirs.clone()));
            }
            let outgoing = (has(me, bit) && counts(other, bit)).then_some(theirs);
            let incoming = (has(other, bit) && counts(me, bit)).then_some(range.clone());
            self.trade(cube.party_at(other), sweep.part(outgoing), sweep.inbox(incoming.clone())).await;
            if let Some(range) = incoming {
                sweep.absorb(range, other > me);
            }
        }

        // Whether a corner needs the half that it gave up, or never got, in the round across `bit`.
        let lacks = |corner: usize, bit: u32| match (from, to) {
            (Some(_), _) => !has(corner, bit),
            (_, to) => to.is_none_or(|to| (corner ^ to) >> bit == 0),
        };
        for (bit, (mine, theirs)) in (0..halvings).zip(halves).rev() {
            let other = me ^ 1 << bit;
            let party = cube.party_at(other);
            let sending =
                if lacks(other, bit) { self.send(party, &[sweep.input.slice(mine)]).await } else { None };
            if lacks(me, bit) {
                self.finish(self.receive(party, &[sweep.output.slice(theirs)]).await).await;
            }
            self.finish(sending).await;
        }
    }
}
