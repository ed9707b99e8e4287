//! Scans, on a team whose groups have consecutive ranks.
//!
//! The leader finds what the groups before this one come to, and the members carry that on.
#![allow(unsafe_code)]

use super::methods::{SEGMENT_BYTES, posts_reduction, whole_elements};
use super::operation::Operation;
use super::reduce::Share;
use crate::base::call::Kind;
use crate::base::span::{Combine, Scratch, Source, Target};
use crate::engine::membership::View;
use crate::transport::node::{Lender, Loans, Purpose, Seat};
use std::ops::Range;

/// Leaves the first member's target of an exclusive scan as it is.
pub(super) async fn run(
    operation: &Operation<'_>,
    view: &View,
    seat: &mut Seat,
    scratch: &mut [Scratch; 2],
    operator: &dyn Combine,
) {
    let scan = Scan { operation, view, operator, is_inclusive: operation.call.shape.kind == Kind::Scan };
    if posts_reduction(view, operation.source.len()) {
        scan.posted(seat, &mut scratch[0]).await;
    } else {
        Box::pin(scan.lent(seat, scratch)).await;
    }
}

struct Scan<'a> {
    operation: &'a Operation<'a>,
    view: &'a View,
    operator: &'a dyn Combine,
    is_inclusive: bool,
}

impl Scan<'_> {
    async fn posted(&self, seat: &mut Seat, scratch: &mut Scratch) {
        let Self { operation: &Operation { source, target, .. }, view, operator, is_inclusive } = *self;
        seat.post(source, Some(operator)).await;
        if !view.is_networked {
            seat.meet().await;
        } else {
            if seat.elect().await {
                let room = scratch.take(3 * source.len());
                let [total, prefix, room] = [0, 1, 2].map(|index| room.block(index, source.len()));
                seat.fold(total, None, operator);
                Box::pin(view.link().scan(total, prefix, room, operator)).await;
                seat.announce(prefix.source());
            }
            seat.answer().await;
        }
        if is_inclusive || view.rank > 0 {
            let earlier_groups = (view.group > 0).then(|| seat.answered());
            let own = is_inclusive.then(|| seat.posted(seat.index()));
            target.fold(earlier_groups.into_iter().chain(seat.operands_before()).chain(own), operator);
        }
    }

    /// Segment by segment: the group's total, its prefix, and then each member's share of all results.
    async fn lent(&self, seat: &mut Seat, [spare, room]: &mut [Scratch; 2]) {
        let Self { operation, view, operator, .. } = *self;
        let (len, element_size) = (operation.source.len(), operation.call.element.size);
        let segment_len =
            if view.is_networked { whole_elements(SEGMENT_BYTES, element_size).min(len) } else { len };
        // The first member lends room for the total and the prefix.
        let spare = spare.take(if view.is_networked && seat.index() == 0 { 2 * segment_len } else { 0 });
        let targets = [operation.target, spare.block(0, spare.len() / 2), spare.block(1, spare.len() / 2)];
        let (total, prefix) = (1, 2);
        let body = async |lender: &mut Lender<'_>| {
            for start in (0..len).step_by(segment_len) {
                let end = len.min(start + segment_len);
                let held = |range: &Range<usize>| range.start - start..range.end - start;
                let share = Share::of(lender, start..end, element_size);
                lender.meet().await;
                if view.is_networked {
                    let loans = lender.visit().await;
                    for chunk in share.chunks() {
                        let result = loans.target(0, total).slice(held(&chunk));
                        share.fold(&loans, chunk, result, room, operator);
                    }
                    drop(loans);
                    lender.renew().await;
                    if lender.elect().await {
                        let loans = lender.visit().await;
                        let [total, prefix] =
                            [total, prefix].map(|index| loans.target(0, index).slice(0..end - start));
                        view.link().scan(total, prefix, room.take(end - start), operator).await;
                    }
                    lender.renew().await;
                    lender.meet().await;
                }
                let loans = lender.visit().await;
                for chunk in share.chunks() {
                    let before =
                        (view.group > 0).then(|| loans.target(0, prefix).slice(held(&chunk)).source());
                    self.carry(&loans, chunk.clone(), before, room.take(2 * chunk.len()));
                }
            }
        };
        // SAFETY: members use only their own shares, and the leader works in a step by itself. A
        // segment's results are written in the same step as the next one's total, but from the
        // prefix, which is another buffer.
        unsafe { seat.lend(Purpose::Data, &[operation.source], &targets, body).await };
    }

    /// Writes `chunk` of every member's result, given what comes `before` the first.
    fn carry<'a>(
        &self,
        loans: &'a Loans<'_>,
        chunk: Range<usize>,
        mut before: Option<Source<'a>>,
        room: Target<'a>,
    ) {
        for member in 0..self.view.neighbours().len() {
            let loan = loans.of(member);
            let (operand, result) = (loan.source.slice(chunk.clone()), loan.target.slice(chunk.clone()));
            // An exclusive result may overwrite its operand, so that is combined elsewhere first.
            let through = if self.is_inclusive { result } else { room.block(member % 2, chunk.len()) };
            through.fold(before.into_iter().chain([operand]), self.operator);
            if let Some(before) = before.filter(|_| !self.is_inclusive) {
                result.copy_from(before);
            }
            before = Some(through.source());
        }
    }
}
