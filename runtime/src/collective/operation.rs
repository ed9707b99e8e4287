//! A collective call with its arguments checked and its types erased, and how it is run.

use super::operator::Operator;
use super::{moves, reduce, shared_value};
use crate::call::{Call, Element, Entry, Exit, Kind, Shape};
use crate::node::Loan;
use crate::span::{Combine, Source, Target};
use crate::team::{Member, Team};
use bytemuck::Pod;

/// Whose blocks go where.
#[derive(Clone, Copy)]
pub(super) struct Pattern {
    /// The one rank that sends. `None` if all do.
    pub from: Option<usize>,
    /// The one rank that receives. `None` if all do.
    pub to: Option<usize>,
    /// Whether a source holds a block for each rank, or one for all.
    pub split_source: bool,
    /// Whether a target holds a block from each rank, or just one.
    pub split_target: bool,
}

impl Pattern {
    #[inline]
    fn of(kind: Kind, root: usize) -> Self {
        Self {
            from: matches!(kind, Kind::Broadcast | Kind::Scatter).then_some(root),
            to: matches!(kind, Kind::Gather | Kind::Reduce).then_some(root),
            split_source: matches!(kind, Kind::Scatter | Kind::Exchange),
            split_target: matches!(kind, Kind::Gather | Kind::GatherAll | Kind::Exchange),
        }
    }

    #[inline]
    pub fn sends(self, rank: usize) -> bool {
        self.from.is_none_or(|from| from == rank)
    }

    #[inline]
    pub fn receives(self, rank: usize) -> bool {
        self.to.is_none_or(|to| to == rank)
    }
}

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
    #[inline]
    pub fn bare(team: &Team, kind: Kind) -> Self {
        Self::of(team, Call::bare(kind))
    }

    /// A call without buffers, from any line.
    #[inline]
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
    #[inline]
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
        let actor = &team.own.actor;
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
    #[inline]
    pub fn by<T, O: Operator<T>>(mut self, _: &O) -> Self {
        self.call.shape.operator = O::NAME;
        self.inexact = !O::EXACT;
        self
    }

    #[inline]
    pub(super) fn pattern(&self) -> Pattern {
        Pattern::of(self.call.shape.kind, self.call.shape.root as usize)
    }

    pub(super) fn loan(&self) -> Loan<'a> {
        Loan { source: self.source, target: self.target }
    }

    /// The one implementation of every collective, blocking or not.
    pub async fn run(&self, member: &mut Member, operator: Option<&dyn Combine>) {
        let Shape { kind, entry, exit, .. } = self.call.shape;
        member.begin(&self.call, self.inexact);
        let Member { who, seat, scratch } = member;
        let tripwire = who.actor.waiters().tripwire();
        if entry == Entry::All {
            shared_value::barrier(who, seat).await;
        }
        match (kind, operator) {
            (Kind::Barrier | Kind::Return, _) => shared_value::barrier(who, seat).await,
            (_, Some(operator)) if !who.is_networked() => {
                reduce::in_node(self, who, seat, scratch, operator).await
            }
            (_, None) if !who.is_networked() => moves::in_node(self, who, seat).await,
            // Boxed, so that the futures of calls that stay inside a node are small.
            (Kind::Broadcast, _) | (_, Some(_)) => {
                Box::pin(shared_value::across_nodes(self, who, seat, scratch, operator)).await;
            }
            (_, None) => Box::pin(moves::across_nodes(self, who, seat)).await,
        }
        if exit == Exit::All {
            shared_value::barrier(who, seat).await;
        }
        tripwire.disarm();
    }

    /// Runs the call to its end on the calling thread.
    #[inline]
    pub fn block(&self, team: &Team, operator: Option<&dyn Combine>) {
        let call = team.own.member.ticket().run(async |member| self.run(member, operator).await);
        team.own.actor.block_on(&self.call, call);
    }
}

/// Describes a buffer that is used and does not hold `blocks` blocks of `count` elements.
#[inline]
fn misfit(
    buffer: &'static str,
    len: usize,
    blocks: usize,
    count: usize,
) -> Option<(&'static str, usize, usize)> {
    (blocks != 0 && count.checked_mul(blocks) != Some(len)).then_some((buffer, len, blocks))
}
