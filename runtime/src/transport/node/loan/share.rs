//! The part of a reduction that one member folds.

use super::lender::Loans;
use crate::base::span::{Combine, Scratch, Source, Target};
use crate::transport::node::board::Seat;
use std::ops::Range;

/// Bytes that stay in the first-level cache while all operands are folded into them.
const CHUNK_BYTES: usize = 16 << 10;

/// The length nearest `bytes` that holds one or more whole elements.
pub(crate) fn whole_elements(bytes: usize, element_size: usize) -> usize {
    (bytes / element_size).max(1) * element_size
}

/// The bytes of a reduction that one member works on.
pub(super) struct Share {
    pub range: Range<usize>,
    pub element_size: usize,
    pub members: usize,
}

impl Share {
    /// No two seats' shares of `whole` overlap.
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

    /// Writes `chunk` of every member's result of a scan, given what comes `before` the first.
    ///
    /// An exclusive scan gives `room` for two chunks.
    pub fn carry<'a>(
        &self,
        loans: &'a Loans<'_>,
        chunk: Range<usize>,
        mut before: Option<Source<'a>>,
        room: Option<Target<'a>>,
        operator: &dyn Combine,
    ) {
        for member in 0..self.members {
            let operand = loans.source(member, 0).slice(chunk.clone());
            let result = loans.target(member, 0).slice(chunk.clone());
            // An exclusive result may overwrite its operand, so that is combined elsewhere first.
            let through = room.map_or(result, |room| room.block(member % 2, chunk.len()));
            through.fold(before.into_iter().chain([operand]), operator);
            if let Some(before) = before.filter(|_| room.is_some()) {
                result.copy_from(before);
            }
            before = Some(through.source());
        }
    }
}
