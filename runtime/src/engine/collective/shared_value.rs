//! Broadcast and reductions across nodes: calls in which a node has one value.
//!
//! The members combine theirs, the last to arrive spreads it over the network, and all copy it back.
#![allow(unsafe_code)]

use super::methods::{SEGMENT_BYTES, posts_reduction, whole_elements};
use super::operation::Operation;
use super::reduce::Share;
use crate::base::call::Kind;
use crate::base::span::{Combine, Scratch, Source, Target};
use crate::engine::membership::View;
use crate::transport::network::Spread;
use crate::transport::node::{Lender, Loan, Purpose, Seat};
use std::ops::Range;

/// A broadcast, or with an `operator`, a reduction.
pub(super) async fn across_nodes(
    operation: &Operation<'_>,
    view: &View,
    seat: &mut Seat,
    scratch: &mut [Scratch; 2],
    operator: Option<&dyn Combine>,
) {
    let call = SharedValue::of(operation, view, operator);
    if posts_reduction(view, call.len) {
        call.posted(seat, scratch).await
    } else {
        call.lent(seat, scratch).await
    }
}

#[derive(Clone, Copy)]
struct SharedValue<'a> {
    operation: &'a Operation<'a>,
    view: &'a View,
    operator: Option<&'a dyn Combine>,
    len: usize,
}

impl<'a> SharedValue<'a> {
    #[inline(always)]
    fn of(operation: &'a Operation<'a>, view: &'a View, operator: Option<&'a dyn Combine>) -> Self {
        Self { operation, view, operator, len: operation.call.block_bytes() }
    }

    /// The root's seat, if there is a root and it is in this group.
    fn root(&self) -> Option<usize> {
        self.view.seat_of(self.operation.pattern().root()?)
    }

    #[inline(always)]
    fn spread(self, input: Source<'a>, output: Target<'a>, room: &'a mut Scratch) -> Spread<'a> {
        self.operation.spread(self.view, self.operator, (input, output), room)
    }

    async fn posted(&self, seat: &mut Seat, [value, room]: &mut [Scratch; 2]) {
        seat.post(self.operation.source, self.operator).await;
        if seat.elect().await {
            let value = value.take(self.len);
            match (self.operator, self.root()) {
                (Some(operator), _) => seat.fold(value, None, operator),
                (None, Some(root)) => value.copy_from(seat.posted(root)),
                (None, None) => {}
            }
            self.spread(value.source(), value, room).run().await;
            seat.announce(value.source());
        }
        if self.operation.pattern().from == Some(self.view.rank) {
            // In place this writes nothing, as a source from C may be read-only.
            self.operation.target.copy_from(self.operation.source);
        } else if self.operation.pattern().receives(self.view.rank) {
            self.operation.target.copy_from(seat.answer().await.slice(self.operation.window()));
        }
    }

    /// A pipeline of segments. In each step the members reduce one into the holder's target, the
    /// leader spreads the one before, and the members copy out the one before that.
    async fn lent(&self, seat: &mut Seat, [spare, room]: &mut [Scratch; 2]) {
        let (operation, pattern) = (self.operation, self.operation.pattern());
        let segment_len = whole_elements(SEGMENT_BYTES, operation.call.element.size);
        let segments = self.len.div_ceil(segment_len);
        let segment = |index: usize| index * segment_len..self.len.min((index + 1) * segment_len);

        // A group in which nobody gets the whole result takes turns with a segment for each stage.
        let scatters = operation.call.shape.kind == Kind::ReduceScatter;
        let holder = self.root().unwrap_or(0);
        let has_target = !scatters && (pattern.to.is_none() || self.root().is_some());
        let held = |range: Range<usize>| {
            let start = if has_target { range.start } else { range.start % (3 * segment_len) };
            start..start + range.len()
        };
        let spares = !has_target && seat.index() == holder;
        let lent = if spares { spare.take(self.len.min(3 * segment_len)) } else { operation.target };

        let folds = self.operator.filter(|_| seat.members() > 1);
        let copies_out = scatters || (pattern.to.is_none() && seat.members() > 1);
        let lead = usize::from(folds.is_some());
        let stage = |step: usize, delay: usize| {
            step.checked_sub(delay).filter(|&index| index < segments).map(segment)
        };
        let pipeline = async |lender: &mut Lender<'_>| {
            for step in 0..lead + segments + usize::from(copies_out) {
                if step > 0 {
                    lender.renew().await;
                }
                if let Some(range) = stage(step, lead)
                    && lender.elect().await
                {
                    let loans = lender.visit().await;
                    let Loan { source, target } = loans.of(holder);
                    let output = target.slice(held(range.clone()));
                    let input = if folds.is_some() || source.is_empty() {
                        output.source()
                    } else {
                        source.slice(range)
                    };
                    self.spread(input, output, room).run().await;
                }
                lender.meet().await;
                let loans = lender.visit().await;
                let value = loans.of(holder).target;
                if let Some((range, operator)) = stage(step, 0).zip(folds) {
                    let share = Share::of(lender, range, operation.call.element.size);
                    for chunk in share.chunks() {
                        share.fold(&loans, chunk.clone(), value.slice(held(chunk)), room, operator);
                    }
                }
                if let Some(range) = stage(step, lead + 1).filter(|_| copies_out) {
                    let (wanted, part) = operation.overlap(range.clone());
                    part.copy_from(value.slice(held(range)).slice(wanted).source());
                }
            }
        };
        // SAFETY: the three stages of a step work on different segments. Members fold their own
        // shares, one leader spreads, and copying out writes only each member's own target.
        unsafe { seat.lend(Purpose::Data, &[operation.source], &[lent], pipeline).await };
    }
}
