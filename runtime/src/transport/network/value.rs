//! Barrier, broadcast and reductions between groups: one value, by recursive doubling.
//!
//! A short value travels whole in every round. A long one is halved in each round but the last and
//! then put together again, so that no group sends more than twice its length. Operands are always
//! combined in group order and with the same brackets, so the bits of a result never vary.

use super::doubling::Doubling;
use super::link::{Link, Reading};
use crate::base::span::{Combine, Source, Target};
use crate::base::thresholds::{FOLDED_BYTES, HALVING_BYTES};
use crate::base::wait::Wait;
use std::ops::Range;

type Parts<T> = smallvec::SmallVec<[T; 1]>;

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
    /// Whether the operator is one of ours, which may run while its thread holds a lane.
    pub is_built_in: bool,
}

impl Value<'_> {
    /// A barrier's.
    pub const NOTHING: Self = Self {
        from: None,
        to: None,
        input: Source::EMPTY,
        output: Target::EMPTY,
        reduction: None,
        element_size: 1,
        is_built_in: true,
    };
}

/// What goes one way in a round.
enum Carried {
    NoMessage,
    /// A message without data, which still shows the sender's call.
    Nothing,
    Bytes(Range<usize>),
}

impl Carried {
    #[inline(always)]
    fn bytes_if(has_data: bool, range: Range<usize>, otherwise: Self) -> Self {
        if has_data { Self::Bytes(range) } else { otherwise }
    }
}

/// What a group trades with one partner, before it goes on.
struct Round {
    partner: usize,
    outgoing: Carried,
    incoming: Carried,
    /// Whether what comes is an operand of a reduction, rather than a part of its result.
    may_fold: bool,
}

/// How a partner's operand is combined with this group's.
#[derive(Clone, Copy)]
struct Fold<'a> {
    operator: &'a dyn Combine,
    mine: Source<'a>,
    result: Target<'a>,
    is_mine_first: bool,
}

impl Fold<'_> {
    fn of(self, part: Range<usize>) -> Self {
        Self { mine: self.mine.slice(part.clone()), result: self.result.slice(part), ..self }
    }

    #[inline(always)]
    fn with(self, theirs: Source<'_>) {
        let (left, right) = if self.is_mine_first { (self.mine, theirs) } else { (theirs, self.mine) };
        self.result.combine(left, right, self.operator);
    }
}

/// Brings a value, or the operands combined, to the groups that need it.
pub(crate) struct Spread<'a> {
    link: Link<'a>,
    value: Value<'a>,
    doubling: Doubling,
    /// The rounds of doubling in which the value is halved.
    halvings: u32,
}

impl<'a> Spread<'a> {
    #[inline(always)]
    pub fn new(link: Link<'a>, value: Value<'a>) -> Self {
        let doubling = link.doubling();
        let halvings = if value.input.len() >= HALVING_BYTES { doubling.rounds - 1 } else { 0 };
        Self { link, value, doubling, halvings }
    }

    pub async fn run(mut self) {
        for index in self.rounds() {
            let round = self.round(index);
            let (outgoing, landing, fold) = (self.outgoing(&round), self.landing(&round), self.fold(&round));
            let parts = |len: Option<usize>| self.parts(&round, len);
            let send = |part| self.link.send(round.partner, &[outgoing?.slice(part)]);
            let mut sends = Parts::from_iter(parts(outgoing.map(Source::len)).map(send)).into_iter();
            let mut receives = Parts::new();
            for (part, landing) in parts(landing.map(Target::len)).zip(landing.into_iter().cycle()) {
                receives.push((self.link.receive(round.partner, &[landing.slice(part.clone())]).await, part));
            }
            for (receiving, part) in receives {
                // In place, the fold overwrites what this part of the send reads.
                self.link.finish(receiving.into_iter().chain(sends.next().flatten())).await;
                if let Some((fold, landing)) = fold.zip(landing) {
                    // An operator that panics must stop here, since MPI still has the later parts.
                    let tripwire = self.link.network.waiters.tripwire();
                    fold.of(part.clone()).with(landing.slice(part).source());
                    tripwire.disarm();
                }
            }
            self.link.finish(sends.flatten()).await;
            self.end_round(&round);
        }
        self.end();
    }

    /// Whether [`Self::block`] can carry a value of `len` bytes.
    #[inline(always)]
    pub fn may_block(link: &Link<'_>, len: usize) -> bool {
        link.is_eager(len) && len < HALVING_BYTES
    }

    /// As [`Self::run`], without a future, which would cost a short call more than MPI does.
    #[inline(always)]
    pub fn block(self, wait: &impl Wait) {
        debug_assert!(Self::may_block(&self.link, self.value.input.len()));
        self.doubling.specialise(
            #[inline(always)]
            |doubling| Self { doubling, halvings: 0, ..self }.block_unhalved(wait),
        );
    }

    #[inline(always)]
    fn block_unhalved(mut self, wait: &impl Wait) {
        let link = self.link;
        for index in self.rounds() {
            let (round, mut reading) = (self.round(index), Reading::default());
            self.outgoing(&round).into_iter().for_each(|part| link.send_eager(round.partner, &[part]));
            let Some(landing) = self.landing(&round) else { continue };
            let fold = self.fold(&round).filter(|_| self.value.is_built_in);
            let read = move |payload: &[u8]| match fold {
                Some(fold) => fold.with(Source::of(payload)),
                None => landing.copy_from(Source::of(payload)),
            };
            wait.until(
                #[inline(always)]
                || link.try_receive_eager(round.partner, landing.len(), &mut reading, read),
            );
            if let Some(fold) = self.fold(&round).filter(|_| !self.value.is_built_in) {
                fold.with(landing.source());
            }
            self.end_round(&round);
        }
        self.end();
    }

    /// Round 0 and the last are between an extra group and its proxy.
    #[inline(always)]
    fn rounds(&self) -> Range<u32> {
        let last = self.doubling.rounds + self.halvings + 1;
        match (self.doubling.proxy_of(self.link.group), self.doubling.extra_of(self.link.group)) {
            (Some(_), _) => 0..2,
            (_, Some(_)) => 0..last + 1,
            _ => 1..last,
        }
    }

    /// The messages into which so many bytes are cut. Long operands are folded while their rest comes.
    fn parts(&self, round: &Round, len: Option<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let Value { element_size, reduction, .. } = self.value;
        let most = match reduction {
            Some(_) if round.may_fold => FOLDED_BYTES.next_multiple_of(element_size.max(1)),
            _ => usize::MAX,
        };
        len.into_iter()
            .flat_map(move |len| (0..len.max(1)).step_by(most).map(move |start| start..len.min(start + most)))
    }

    /// `None` if no message leaves.
    #[inline(always)]
    fn outgoing(&self, round: &Round) -> Option<Source<'a>> {
        match &round.outgoing {
            Carried::NoMessage => None,
            Carried::Nothing => Some(Source::EMPTY),
            Carried::Bytes(range) => Some(self.value.input.slice(range.clone())),
        }
    }

    /// `None` if no message comes.
    #[inline(always)]
    fn landing(&self, round: &Round) -> Option<Target<'a>> {
        match (&round.incoming, self.value.reduction.filter(|_| round.may_fold)) {
            (Carried::NoMessage, _) => None,
            (Carried::Nothing, _) => Some(Target::EMPTY),
            (Carried::Bytes(range), Some((_, room))) => Some(room.slice(0..range.len())),
            (Carried::Bytes(range), None) => Some(self.value.output.slice(range.clone())),
        }
    }

    /// `None` unless an operand comes.
    #[inline(always)]
    fn fold(&self, round: &Round) -> Option<Fold<'a>> {
        let (Carried::Bytes(range), Some((operator, _)), true) =
            (&round.incoming, self.value.reduction, round.may_fold)
        else {
            return None;
        };
        let (mine, result) = (self.value.input.slice(range.clone()), self.value.output.slice(range.clone()));
        Some(Fold { operator, mine, result, is_mine_first: round.partner > self.link.group })
    }

    #[inline(always)]
    fn end_round(&mut self, round: &Round) {
        if let Carried::Bytes(_) = round.incoming {
            self.value.input = self.value.output.source();
        }
    }

    #[inline(always)]
    fn end(&self) {
        if self.value.to.is_none_or(|to| to == self.link.group) {
            self.value.output.copy_from(self.value.input);
        }
    }

    #[inline(always)]
    fn round(&self, index: u32) -> Round {
        let Self { doubling, halvings, .. } = *self;
        match (doubling.proxy_of(self.link.group), index.checked_sub(1)) {
            (Some(proxy), _) => self.with_extra(proxy, index == 0),
            (_, Some(bit)) if bit < doubling.rounds => self.doubling(bit),
            (_, Some(done)) if done < doubling.rounds + halvings => {
                self.regathering(doubling.rounds + halvings - 1 - done)
            }
            _ => self.with_extra(self.link.group + 1, index == 0),
        }
    }

    /// An extra group first gives its proxy what it has, and in the end gets what it needs.
    #[inline(always)]
    fn with_extra(&self, partner: usize, is_first: bool) -> Round {
        let (Value { from, to, input, .. }, extra) = (&self.value, partner.max(self.link.group));
        let has_data = match is_first {
            true => from.is_none_or(|from| from == extra),
            false => to.is_none_or(|to| to == extra) && *from != Some(extra),
        };
        let carried = Carried::bytes_if(has_data, 0..input.len(), Carried::Nothing);
        let (outgoing, incoming) = match is_first == (extra == self.link.group) {
            true => (carried, Carried::NoMessage),
            false => (Carried::NoMessage, carried),
        };
        Round { partner, outgoing, incoming, may_fold: is_first }
    }

    /// The round across `bit`.
    #[inline(always)]
    fn doubling(&self, bit: u32) -> Round {
        let (me, other) = self.positions(bit);
        let to = self.value.to.map(|group| self.doubling.position(group));
        // Whether what a position holds after the round goes into the result.
        let counts =
            |position: usize| to.is_none_or(|to| ((position ^ to) % (2 << bit)) >> self.halvings == 0);
        let between = |sender, receiver| {
            Carried::bytes_if(
                self.has(sender, bit) && counts(receiver),
                self.share(receiver, bit),
                Carried::Nothing,
            )
        };
        let partner = self.doubling.group_at(other);
        Round { partner, outgoing: between(me, other), incoming: between(other, me), may_fold: true }
    }

    /// The round that joins the halves of the one across `bit`.
    #[inline(always)]
    fn regathering(&self, bit: u32) -> Round {
        let (me, other) = self.positions(bit);
        // Whether a position needs the half that it gave up, or never got.
        let lacks = |position: usize| match self.value.from {
            Some(_) => !self.has(position, bit),
            None => self.value.to.is_none_or(|to| (position ^ self.doubling.position(to)) >> bit == 0),
        };
        let between = |sender, receiver| {
            Carried::bytes_if(lacks(receiver), self.share(sender, bit), Carried::NoMessage)
        };
        let partner = self.doubling.group_at(other);
        Round { partner, outgoing: between(me, other), incoming: between(other, me), may_fold: false }
    }

    /// This group's position, and the one across `bit`.
    #[inline(always)]
    fn positions(&self, bit: u32) -> (usize, usize) {
        let me = self.doubling.position(self.link.group);
        (me, me ^ 1 << bit)
    }

    /// Whether a position has data before the round across `bit`.
    #[inline(always)]
    fn has(&self, position: usize, bit: u32) -> bool {
        self.value.from.is_none_or(|from| (position ^ self.doubling.position(from)) >> bit == 0)
    }

    /// The bytes that a position looks after, from the round across `bit` on.
    #[inline(always)]
    fn share(&self, position: usize, bit: u32) -> Range<usize> {
        let size = self.value.element_size;
        (0..self.halvings.min(bit + 1)).fold(0..self.value.input.len(), |range, bit| {
            let middle = range.start + range.len() / size / 2 * size;
            if position >> bit & 1 == 0 { range.start..middle } else { middle..range.end }
        })
    }
}
