//! Checks the arguments of a collective call, and erases their types.

use crate::api::team::Team;
use crate::base::call::{Call, Kind, Shape};
use crate::base::element::Element;
use crate::base::span::{Source, Target};
use crate::engine::collective::{Operation, Pattern, even_share};
use bytemuck::Pod;
use std::ops::Range;

/// A call's buffers, as the user gave them.
pub(crate) enum Buffers<'a, T> {
    Apart(&'a [T], &'a mut [T]),
    InPlace(&'a mut [T]),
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
        Self::empty(call)
    }

    /// A call without buffers that has been checked.
    #[inline(always)]
    pub fn empty(call: Call) -> Self {
        Self { call, source: Source::EMPTY, target: Target::EMPTY, offset: 0, inexact: false }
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
        let per_block = |len: usize, blocks: usize| match blocks {
            1 => len,
            // A division is a twentieth of a short call.
            _ if size.is_power_of_two() => len >> size.trailing_zeros(),
            _ => len / size,
        };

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
