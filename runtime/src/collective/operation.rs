//! A collective call with its arguments checked and its types erased, and how it is run.

use super::blocks::{Blocks, Pattern};
use super::methods::{posts, stream_part};
use super::operator::Operator;
use super::posted::Posted;
use super::{reduce, shared_value};
use crate::call::{Call, Element, Entry, Exit, Kind, Shape};
use crate::node::Loan;
use crate::progress::Actor;
use crate::span::{Combine, Source, Target};
use crate::team::{Member, Team, Who};
use bytemuck::Pod;

/// A call's buffers, as the user gave them.
pub(crate) enum Buffers<'a, T> {
    Apart(&'a [T], &'a mut [T]),
    InPlace(&'a mut [T]),
}

#[derive(Clone, Copy)]
pub(crate) struct Operation<'a> {
    pub call: Call,
    /// Empty where the member sends nothing.
    pub(super) source: Source<'a>,
    /// Empty where the member receives nothing.
    pub(super) target: Target<'a>,
    /// Whether the grouping of operands shows in the result.
    inexact: bool,
}

impl<'a> Operation<'a> {
    /// A call without buffers.
    #[track_caller]
    #[inline(always)]
    pub fn bare(team: &Team, kind: Kind) -> Self {
        Self::of(team, Call::bare(kind))
    }

    /// A call without buffers, from any line.
    #[inline(always)]
    pub fn of(team: &Team, call: Call) -> Self {
        team.check_between_phases(&call);
        Self { call, source: Source::EMPTY, target: Target::EMPTY, inexact: false }
    }

    /// A reduction to all, in place, that the runtime makes on behalf of `call`.
    pub fn unchecked<T: Pod>(call: Call, buffer: &'a mut [T]) -> Self {
        let call = Call { element: Element::of::<T>(), count: buffer.len(), ..call };
        let target = Target::of_mut(buffer);
        Self { call, source: target.source(), target, inexact: false }
    }

    /// Ends the job if the arguments do not fit the team.
    #[track_caller]
    #[inline(always)]
    pub fn new<T: Pod>(team: &Team, kind: Kind, buffers: Buffers<'a, T>, root: usize) -> Self {
        let (rank, size) = (team.rank(), team.size());
        let pattern = Pattern::of(kind, root);
        let (sends, receives) = (pattern.sends(rank), pattern.receives(rank));
        let blocks = |used: bool, split: bool| if used && split { size } else { used.into() };
        let (source_blocks, target_blocks) =
            (blocks(sends, pattern.split_source), blocks(receives, pattern.split_target));
        let per_block = |len: usize, blocks: usize| if blocks == 1 { len } else { len / size };

        let (count, source, target, misfit) = match buffers {
            Buffers::Apart(source, target) => {
                // The buffer that every member passes gives the length of a block.
                let count = if pattern.from.is_some() {
                    target.len()
                } else {
                    per_block(source.len(), source_blocks)
                };
                let misfit = misfit("source", source.len(), source_blocks, count).or(misfit(
                    "destination",
                    target.len(),
                    target_blocks,
                    count,
                ));
                (count, Source::of(source), Target::of_mut(target), misfit)
            }
            Buffers::InPlace(buffer) => {
                let blocks = source_blocks.max(target_blocks);
                let count = per_block(buffer.len(), blocks);
                let misfit = misfit("buffer", buffer.len(), blocks, count);
                let whole = Target::of_mut(buffer);
                let part = |used| {
                    if used == 1 && blocks > 1 { whole.block(rank, count * size_of::<T>()) } else { whole }
                };
                (count, part(source_blocks).source(), part(target_blocks), misfit)
            }
        };

        let bare = Call::bare(kind);
        let (entry, exit) = team.modes;
        let shape = Shape { entry, exit, root: root.try_into().unwrap_or(u32::MAX), ..bare.shape };
        let call = Call { shape, element: Element::of::<T>(), count, ..bare };
        let actor = &team.actor;
        team.check_between_phases(&call);
        if root >= size {
            actor.misuse(&call, format_args!("root {root} is not in a team of {size}"));
        }
        if let Some((buffer, len, blocks)) = misfit {
            let need = if blocks == 1 { String::new() } else { format!(" for each of {blocks} images") };
            actor.misuse(
                &call,
                format_args!("the {buffer} holds {len} elements, but must hold {count}{need}"),
            );
        }
        let (source, target) =
            (if sends { source } else { Source::EMPTY }, if receives { target } else { Target::EMPTY });
        Self { call, source, target, inexact: false }
    }

    /// Makes this a reduction by `O`.
    #[inline(always)]
    pub fn by<T, O: Operator<T>>(mut self, _: &O) -> Self {
        self.call.shape.operator = O::NAME;
        self.inexact = !O::EXACT;
        self
    }

    #[inline(always)]
    pub(super) fn pattern(&self) -> Pattern {
        Pattern::of(self.call.shape.kind, self.call.shape.root as usize)
    }

    pub(super) fn loan(&self) -> Loan<'a> {
        Loan { source: self.source, target: self.target }
    }

    #[inline(always)]
    pub(super) fn blocks<'b>(&'b self, who: &'b Who) -> Blocks<'b> {
        Blocks {
            who,
            pattern: self.pattern(),
            len: self.call.block_bytes(),
            source: self.source,
            target: self.target,
        }
    }

    /// Chooses a method, and runs the call by it.
    pub async fn run(&self, member: &mut Member, operator: Option<&dyn Combine>) {
        let Shape { kind, entry, exit, .. } = self.call.shape;
        member.begin(&self.call, self.inexact);
        let Member { who, seat, scratch, distance } = member;
        let tripwire = who.actor.waiters().tripwire();
        if entry == Entry::All {
            shared_value::barrier(who, seat).await;
        }
        let blocks = self.blocks(who);
        if who.is_networked {
            // Boxed, so that the futures of calls that stay inside a node are small.
            match (kind, operator) {
                _ if kind.is_barrier() => shared_value::barrier(who, seat).await,
                (Kind::Broadcast, _) | (_, Some(_)) => {
                    Box::pin(shared_value::across_nodes(self, who, seat, scratch, operator)).await;
                }
                (_, None) => Box::pin(blocks.move_across_nodes(seat)).await,
            }
        } else if posts(&blocks, operator.is_some()) {
            Posted::whole(blocks, operator).run(seat).await;
        } else if let Some(part_len) = stream_part(&blocks, operator.map(|_| self.call.element.size))
            && distance.is_far(seat).await
        {
            Posted::stream(blocks, operator, part_len, seat).await;
        } else if let Some(operator) = operator {
            reduce::by_lending(self, who, seat, &mut scratch[0], operator).await;
        } else {
            blocks.move_by_lending(seat).await;
        }
        if exit == Exit::All {
            shared_value::barrier(who, seat).await;
        }
        tripwire.disarm();
    }

    /// Runs the call to its end on the calling thread.
    // Inlined so that each kind of call gets its own code, but not where that only slows the build.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn block<C: Combine>(&self, team: &Team, operator: Option<&C>) {
        let (actor, call) = (&team.actor, &self.call);
        let ticket = team.own.member.ticket();
        actor.wait(call, || ticket.try_turn());
        ticket.take_turn(
            #[inline(always)]
            |member| {
                let synchronises = call.shape.entry == Entry::All || call.shape.exit == Exit::All;
                if member.who.is_networked
                    || synchronises
                    || !posts(&self.blocks(&member.who), operator.is_some())
                {
                    return self.block_on_future(actor, member, operator.map(|operator| operator as _));
                }
                member.begin(call, self.inexact);
                let tripwire = actor.waiters().tripwire();
                let step = Posted::whole(self.blocks(&member.who), operator);
                actor.wait(
                    call,
                    #[inline(always)]
                    || step.try_send(&mut member.seat),
                );
                actor.wait(
                    call,
                    #[inline(always)]
                    || step.try_receive(&mut member.seat),
                );
                tripwire.disarm();
            },
        );
    }

    #[inline(never)]
    fn block_on_future(&self, actor: &Actor, member: &mut Member, operator: Option<&dyn Combine>) {
        actor.block_on(&self.call, self.run(member, operator));
    }
}

/// Describes a buffer that is used and does not hold `blocks` blocks of `count` elements.
#[inline(always)]
fn misfit(
    buffer: &'static str,
    len: usize,
    blocks: usize,
    count: usize,
) -> Option<(&'static str, usize, usize)> {
    (blocks != 0 && count.checked_mul(blocks) != Some(len)).then_some((buffer, len, blocks))
}
