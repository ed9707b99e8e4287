//! Barrier, broadcast and reductions between groups: one value, by recursive doubling.
//!
//! A short value travels whole in every round. A long one is halved in each round but the last and
//! then put together again, so that no group sends more than twice its length. Operands are always
//! combined in group order and with the same brackets, so the bits of a result never vary.

use super::bulk::Bulk;
use super::doubling::Doubling;
use super::link::{Link, Reading};
use crate::base::span::{Combine, Source, Target};
use crate::base::thresholds::HALVING_BYTES;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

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

/// Brings a value, or the operands combined, to the groups that need it.
///
/// A future that is written by hand, since nested ones cost a short call more than MPI does.
pub(crate) struct Spread<'a> {
    link: Link<'a>,
    value: Value<'a>,
    doubling: Doubling,
    /// The rounds of doubling in which the value is halved.
    halvings: u32,
    /// Round 0 and the last are between an extra group and its proxy.
    rounds: Range<u32>,
    /// Each is `None` until the current round's message has been sent or read.
    sending: Option<Option<Bulk<'a>>>,
    receiving: Option<Option<Bulk<'a>>>,
    reading: Reading,
}

impl Future for Spread<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        self.get_mut().advance()
    }
}

impl<'a> Spread<'a> {
    #[inline(always)]
    pub fn new(link: Link<'a>, value: Value<'a>) -> Self {
        let doubling = link.doubling();
        let halvings = if value.input.len() >= HALVING_BYTES { doubling.rounds - 1 } else { 0 };
        let last = doubling.rounds + halvings + 1;
        let rounds = match (doubling.proxy_of(link.group), doubling.extra_of(link.group)) {
            (Some(_), _) => 0..2,
            (_, Some(_)) => 0..last + 1,
            _ => 1..last,
        };
        Self {
            link,
            value,
            doubling,
            halvings,
            rounds,
            sending: None,
            receiving: None,
            reading: Reading::default(),
        }
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Poll<()> {
        while !self.rounds.is_empty() {
            let Round { partner, outgoing, incoming, may_fold } = self.round(self.rounds.start);
            let Self { link, value, .. } = self;
            let reduction = value.reduction.filter(|_| may_fold);
            if self.sending.is_none() {
                let part = if let Carried::Bytes(range) = &outgoing {
                    value.input.slice(range.clone())
                } else {
                    Source::EMPTY
                };
                self.sending = Some(match outgoing {
                    Carried::NoMessage => None,
                    _ => link.send(partner, &[part]),
                });
            }
            if self.receiving.is_none() {
                let landing = match (&incoming, reduction) {
                    (Carried::Bytes(range), Some((_, room))) => room.slice(0..range.len()),
                    (Carried::Bytes(range), None) => value.output.slice(range.clone()),
                    _ => Target::EMPTY,
                };
                self.receiving = Some(match incoming {
                    Carried::NoMessage => None,
                    _ => ready!(link.try_receive(partner, &[landing], &mut self.reading)),
                });
            }
            for transfer in [&self.receiving, &self.sending] {
                if let Some(Some(bulk)) = transfer {
                    ready!(link.try_finish(bulk));
                }
            }
            if let Carried::Bytes(range) = incoming {
                if let Some((operator, room)) = reduction {
                    let (mine, theirs) =
                        (value.input.slice(range.clone()), room.slice(0..range.len()).source());
                    let (left, right) = if partner > link.group { (mine, theirs) } else { (theirs, mine) };
                    value.output.slice(range).combine(left, right, operator);
                }
                value.input = value.output.source();
            }
            (self.sending, self.receiving, self.reading) = (None, None, Reading::default());
            self.rounds.start += 1;
        }
        if self.value.to.is_none_or(|to| to == self.link.group) {
            self.value.output.copy_from(self.value.input);
        }
        Poll::Ready(())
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
