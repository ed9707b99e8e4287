//! A collective call with its arguments checked and its types erased, and how it is run.

use super::blocks::{Blocks, Pattern, even_share};
use super::methods::{Method, posts, stream_part};
use super::operator::Operator;
use super::posted::Posted;
use super::{exact, reduce, scan, shared_value};
use crate::call::{Call, Entry, Exit, Kind, OperatorName, Shape};
use crate::element::Element;
use crate::progress::Actor;
use crate::span::{Combine, Source, Target};
use crate::team::{Member, Team, Who};
use bytemuck::Pod;
use std::ops::Range;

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
    /// Where the target lies in the result of a reduction.
    pub(super) offset: usize,
    /// Whether the grouping of operands shows in the result.
    pub(super) inexact: bool,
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
        team.own.check_between_phases(&call);
        Self { call, source: Source::EMPTY, target: Target::EMPTY, offset: 0, inexact: false }
    }

    /// A reduction to all, in place, that the runtime makes on behalf of `call`.
    pub fn unchecked<T: Pod>(call: Call, buffer: &'a mut [T]) -> Self {
        let call = Call { element: Element::of::<T>(), count: buffer.len(), ..call };
        let target = Target::of_mut(buffer);
        Self { call, source: target.source(), target, offset: 0, inexact: false }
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

        let mut offset = 0;
        let mut share = |count| {
            let share = even_share(count, rank, size);
            offset = share.start * size_of::<T>();
            share
        };

        let (count, source, target, misfit) = match buffers {
            Buffers::Apart(source, target) if kind == Kind::ReduceScatter => {
                let misfit = misfit("destination", target.len(), 1, share(source.len()).len());
                (source.len(), Source::of(source), Target::of_mut(target), misfit)
            }
            Buffers::InPlace(buffer) if kind == Kind::ReduceScatter => {
                let (count, Range { start, end }) = (buffer.len(), share(buffer.len()));
                let whole = Target::of_mut(buffer);
                (count, whole.source(), whole.slice(start * size_of::<T>()..end * size_of::<T>()), None)
            }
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

        let call = checked_call::<T>(team, kind, count, root);
        if let Some(Misfit { buffer, len, blocks, count }) = misfit {
            let need = if blocks == 1 { String::new() } else { format!(" for each of {blocks} images") };
            team.actor.misuse(
                &call,
                format_args!("the {buffer} holds {len} elements, but must hold {count}{need}"),
            );
        }
        let (source, target) =
            (if sends { source } else { Source::EMPTY }, if receives { target } else { Target::EMPTY });
        Self { call, source, target, offset, inexact: false }
    }

    /// Makes this a reduction by `O`.
    #[inline(always)]
    pub fn by<T, O: Operator<T>>(mut self, _: &O) -> Self {
        self.call.shape.operator = O::NAME;
        self.inexact = !O::EXACT || O::NAME == OperatorName::Custom;
        self
    }

    #[inline(always)]
    pub(super) fn pattern(&self) -> Pattern {
        Pattern::of(self.call.shape.kind, self.call.shape.root as usize)
    }

    /// The bytes of a reduction's result that this member gets.
    pub(super) fn window(&self) -> Range<usize> {
        self.offset..self.offset + self.target.len()
    }

    /// What this member gets of the bytes `range` of the result, counted from their start, and where that goes.
    pub(super) fn overlap(&self, range: Range<usize>) -> (Range<usize>, Target<'a>) {
        let (start, end) = (range.start.max(self.offset), range.end.min(self.window().end));
        match start < end {
            true => (
                start - range.start..end - range.start,
                self.target.slice(start - self.offset..end - self.offset),
            ),
            false => (0..0, Target::EMPTY),
        }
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

    /// The length of the longer buffer.
    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        self.source.len().max(self.target.len())
    }

    /// Whether [`Posted`] can carry out this kind of call.
    #[inline(always)]
    fn suits_posts(&self) -> bool {
        !self.call.shape.kind.is_scan() && self.call.shape.kind != Kind::ReduceScatter
    }

    pub async fn run(&self, member: &mut Member, operator: Option<&dyn Combine>) {
        let Shape { kind, operator: name, .. } = self.call.shape;
        let body = async |mut member: &mut Member| {
            if member.who.roster.is_interleaved && (kind.is_scan() || name == OperatorName::Custom) {
                // Calls are compared on the usual board, since only this one goes to the other.
                member.who.barrier(&mut member.seat).await;
                member = member.in_runs();
                member.begin(&self.call, self.inexact);
            }
            if name == OperatorName::ExactSum {
                Box::pin(exact::sum(self, member)).await;
            } else {
                self.transfer(member, operator).await;
            }
            if let Some(operator) = operator.filter(|_| kind == Kind::ExclusiveScan && member.who.rank == 0) {
                let identity = operator.identity();
                (0..self.call.count)
                    .for_each(|index| self.target.block(index, identity.len()).copy_from(identity));
            }
        };
        framed(member, &self.call, self.inexact, body).await;
    }

    /// Chooses a method, and moves or combines the data by it.
    pub(super) async fn transfer(&self, member: &mut Member, operator: Option<&dyn Combine>) {
        let Member { who, seat, scratch, distance, .. } = member;
        let (kind, blocks) = (self.call.shape.kind, self.blocks(who));
        let method = match operator {
            _ if who.is_networked => Method::Network,
            _ if posts(&blocks, operator.is_some()) => Method::Posted,
            _ => match stream_part(who, blocks.pattern, blocks.len, operator.map(|_| self.call.element.size))
            {
                Some(part_len) if self.suits_posts() && distance.is_far(seat, self.source).await => {
                    Method::Streamed(part_len)
                }
                _ => Method::Lent,
            },
        };
        who.actor.note_method(&self.call, method.name());
        // Boxed, so that the futures of short calls that stay inside a node are small.
        match (method, operator) {
            (_, Some(operator)) if kind.is_scan() => scan::run(self, who, seat, scratch, operator).await,
            (Method::Network, None) if kind.is_barrier() => who.barrier(seat).await,
            (Method::Network, None) if kind != Kind::Broadcast => {
                Box::pin(blocks.move_across_nodes(seat)).await
            }
            (Method::Network, _) => {
                Box::pin(shared_value::across_nodes(self, who, seat, scratch, operator)).await
            }
            (_, Some(operator)) if kind == Kind::ReduceScatter => {
                reduce::scatter(self, who, seat, &mut scratch[0], operator).await
            }
            (Method::Posted, _) => Posted::whole(blocks, operator).run(seat).await,
            (Method::Streamed(part_len), _) => Posted::stream(blocks, operator, part_len, seat).await,
            (Method::Lent, Some(operator)) => {
                reduce::by_lending(self, who, seat, &mut scratch[0], operator).await
            }
            (Method::Lent, None) => blocks.move_by_lending(seat).await,
        }
    }

    /// Runs the call to its end on the calling thread.
    #[inline(always)]
    pub fn block<C: Combine>(&self, team: &Team, operator: Option<&C>) {
        // Each kind of call gets its own code, but not where that only slows the build.
        if cfg!(debug_assertions) {
            self.block_erased(team, operator.map(|operator| operator as _));
        } else {
            self.block_as(team, operator, operator.map(|operator| operator as _));
        }
    }

    #[inline(never)]
    fn block_erased(&self, team: &Team, operator: Option<&dyn Combine>) {
        self.block_as(team, operator, operator);
    }

    #[inline(always)]
    fn block_as<C: Combine + ?Sized>(&self, team: &Team, operator: Option<&C>, erased: Option<&dyn Combine>) {
        let (actor, call) = (&team.actor, &self.call);
        if actor.runtime.observer.is_some() {
            return self.block_observed(team, erased);
        }
        team.in_turn(
            call,
            #[inline(always)]
            |member| {
                if member.who.is_networked
                    || call.synchronises()
                    || !self.suits_posts()
                    || call.shape.operator == OperatorName::ExactSum
                    || !posts(&self.blocks(&member.who), operator.is_some())
                {
                    return self.block_on_future(actor, member, erased);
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

    /// Apart, so that a call that nobody observes pays for one test.
    #[cold]
    fn block_observed(&self, team: &Team, operator: Option<&dyn Combine>) {
        let _observation = team.actor.observe_call(&self.call, || self.bytes());
        team.in_turn(&self.call, |member| self.block_on_future(&team.actor, member, operator));
    }

    #[inline(never)]
    fn block_on_future(&self, actor: &Actor, member: &mut Member, operator: Option<&dyn Combine>) {
        actor.block_on(&self.call, self.run(member, operator));
    }
}

/// Runs `body` as the data's part of `call`: logged, between the barriers that its modes ask for, and
/// failing the job if it is left half done. See [`Member::begin`] for `regular`.
#[inline(always)]
pub(super) async fn framed(
    member: &mut Member,
    call: &Call,
    regular: bool,
    body: impl AsyncFnOnce(&mut Member),
) {
    member.begin(call, regular);
    let member = Underway(member);
    if call.shape.entry == Entry::All {
        member.0.who.barrier(&mut member.0.seat).await;
    }
    body(member.0).await;
    if call.shape.exit == Exit::All {
        member.0.who.barrier(&mut member.0.seat).await;
    }
    std::mem::forget(member);
}

struct Underway<'a>(&'a mut Member);

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        drop(self.0.who.actor.waiters().tripwire());
    }
}

/// A call on `team`, from the user's line. Ends the job if the root is not in it, or a phase is open.
#[track_caller]
#[inline(always)]
pub(super) fn checked_call<T: 'static>(team: &Team, kind: Kind, count: usize, root: usize) -> Call {
    let (bare, (entry, exit)) = (Call::bare(kind), team.modes);
    let shape = Shape { entry, exit, root: root.try_into().unwrap_or(u32::MAX), ..bare.shape };
    let call = Call { shape, element: Element::of::<T>(), count, ..bare };
    team.own.check_between_phases(&call);
    if root >= team.size() {
        team.actor.misuse(&call, format_args!("root {root} is not in a team of {}", team.size()));
    }
    call
}

/// A buffer of `len` elements that should hold `blocks` blocks of `count`.
struct Misfit {
    buffer: &'static str,
    len: usize,
    blocks: usize,
    count: usize,
}

/// `None` if the buffer fits, or is not used.
#[inline(always)]
fn misfit(buffer: &'static str, len: usize, blocks: usize, count: usize) -> Option<Misfit> {
    (blocks != 0 && count.checked_mul(blocks) != Some(len)).then_some(Misfit { buffer, len, blocks, count })
}
