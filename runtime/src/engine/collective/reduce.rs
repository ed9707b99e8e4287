//! Long reductions in a node: each member folds its share of all the lent buffers.
#![allow(unsafe_code)]

use super::methods::{CHUNK_BYTES, posts_reduction, whole_elements};
use super::operation::Operation;
use crate::base::span::{Combine, Scratch, Target};
use crate::engine::membership::View;
use crate::transport::node::{Lender, Loans, Purpose, Seat};
use std::ops::Range;

pub(super) async fn by_lending(
    operation: &Operation<'_>,
    view: &View,
    seat: &mut Seat,
    scratch: &mut Scratch,
    operator: &dyn Combine,
) {
    let (len, pattern) = (operation.source.len(), operation.pattern());
    let share = Share::of(seat, 0..len, operation.call.element.size);
    let root = pattern.to.and_then(|root| view.seat_of(root));
    let fold = async |lender: &mut Lender<'_>| {
        lender.meet().await;
        let loans = lender.visit().await;
        let first = root.unwrap_or(lender.index());
        for chunk in share.chunks() {
            let result = loans.target(first, 0).slice(chunk.clone());
            share.fold(&loans, chunk.clone(), result, scratch, operator);
            if root.is_none() {
                for other in (0..lender.members()).filter(|&other| other != first) {
                    loans.target(other, 0).slice(chunk.clone()).copy_from(result.source());
                }
            }
        }
    };
    // SAFETY: each member uses only its own share of every buffer.
    unsafe { seat.lend(Purpose::Data, &[operation.source], &[operation.target], fold).await };
}

/// A reduce_scatter: each member folds the part that it gets.
pub(super) async fn scatter(
    operation: &Operation<'_>,
    view: &View,
    seat: &mut Seat,
    scratch: &mut Scratch,
    operator: &dyn Combine,
) {
    let Operation { source, target, offset, .. } = *operation;
    let range = operation.window();
    if posts_reduction(view, source.len()) {
        seat.post(source, Some(operator)).await;
        seat.meet().await;
        return target.fold(seat.operands().map(|operand| operand.slice(range.clone())), operator);
    }
    let share = Share { range, element_size: operation.call.element.size, members: seat.members() };
    let fold = async |lender: &mut Lender<'_>| {
        lender.meet().await;
        let loans = lender.visit().await;
        for chunk in share.chunks() {
            let result = target.slice(chunk.start - offset..chunk.end - offset);
            share.fold(&loans, chunk, result, scratch, operator);
        }
    };
    // SAFETY: each member uses only its own part of every buffer.
    unsafe { seat.lend(Purpose::Data, &[source], &[], fold).await };
}

/// The bytes of a reduction that one member works on.
pub(super) struct Share {
    range: Range<usize>,
    element_size: usize,
    members: usize,
}

impl Share {
    pub fn of(seat: &Seat, whole: Range<usize>, element_size: usize) -> Self {
        // Whole cache lines, as far as the buffer is aligned, so that no two members write one.
        let grain = element_size * 64usize.div_ceil(element_size);
        let grains = whole.len().div_ceil(grain);
        let edge = |member: usize| whole.end.min(whole.start + grains * member / seat.members() * grain);
        Self { range: edge(seat.index())..edge(seat.index() + 1), element_size, members: seat.members() }
    }

    pub fn chunks(&self) -> impl Iterator<Item = Range<usize>> {
        let len = whole_elements(CHUNK_BYTES, self.element_size);
        self.range.clone().step_by(len).map(move |start| start..self.range.end.min(start + len))
    }

    /// Combines `chunk` of every member's source into `result`, in rank order.
    pub fn fold(
        &self,
        loans: &Loans<'_>,
        chunk: Range<usize>,
        result: Target<'_>,
        scratch: &mut Scratch,
        operator: &dyn Combine,
    ) {
        let operands = (0..self.members).map(|member| loans.source(member, 0).slice(chunk.clone()));
        // In place, the result would overwrite an operand that is still to come.
        if operands.clone().skip(2).any(|operand| operand.overlaps(result)) {
            let partial = scratch.take(chunk.len());
            partial.fold(operands, operator);
            result.copy_from(partial.source());
        } else {
            result.fold(operands, operator);
        }
    }
}
