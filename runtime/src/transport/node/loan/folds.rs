//! Reductions, scans and broadcasts of one long value, between lent buffers.
//!
//! Members divide the value by position, and the same positions are a member's in all buffers. That keeps
//! them apart even in place, because a target can overlap its source only position for position.
#![allow(unsafe_code)]

use super::lender::{Lender, Purpose};
use super::share::{Share, whole_elements};
use crate::base::call::{Call, Kind};
use crate::base::span::{Combine, Scratch, Source, Target};
use crate::transport::node::board::Seat;
use crate::transport::node::pattern::{Group, Pattern};
use std::ops::Range;

/// Bytes that are reduced, or cross the network, before the next stage starts on them.
pub(crate) const SEGMENT_BYTES: usize = 1 << 20;

/// One member's side of a call.
#[derive(Clone, Copy)]
pub(crate) struct Contribution<'a> {
    call: &'a Call,
    group: Group<'a>,
    source: Source<'a>,
    target: Target<'a>,
    /// Where the target lies in the result.
    offset: usize,
}

impl<'a> Contribution<'a> {
    /// Panics if the target overlaps the source anywhere but at `offset`.
    #[inline]
    pub fn new(
        call: &'a Call,
        group: Group<'a>,
        source: Source<'a>,
        target: Target<'a>,
        offset: usize,
    ) -> Self {
        let is_in_place = target.start() == source.start().wrapping_add(offset);
        let is_apart = target.is_empty() || !source.overlaps(target);
        assert!(is_in_place || is_apart, "reduction of partly overlapping buffers");
        Self { call, group, source, target, offset }
    }

    fn pattern(&self) -> Pattern {
        Pattern::of_call(self.call)
    }

    /// The root's seat, if there is a root and it is in this group.
    fn root(&self) -> Option<usize> {
        self.group.seat_of(self.pattern().root()?)
    }

    /// A reduce or reduce_all in one node: each member folds its share, into every target.
    pub async fn fold_shares(self, seat: &mut Seat, scratch: &mut Scratch, operator: &dyn Combine) {
        assert!(self.offset == 0);
        let (share, root) =
            (Share::of(seat, 0..self.call.block_bytes(), self.call.element.size), self.root());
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
        unsafe { seat.lend(Purpose::Shares, self.call, &[self.source], &[self.target], fold).await };
    }

    /// A reduce_scatter in one node: each member folds the part that it gets.
    ///
    /// Panics if that is a part which another member overwrites in place.
    pub async fn fold_window(self, seat: &mut Seat, scratch: &mut Scratch, operator: &dyn Combine) {
        let Self { call, source, target, offset, .. } = self;
        let range = offset..offset + target.len();
        let share = Share { range: range.clone(), element_size: call.element.size, members: seat.members() };
        let fold = async |lender: &mut Lender<'_>| {
            lender.meet().await;
            let loans = lender.visit().await;
            for (other, _) in self.group.others(lender.index()) {
                let (read, written) = (loans.source(other, 0).slice(range.clone()), loans.target(other, 0));
                assert!(read.is_empty() || written.is_empty() || !read.overlaps(written), "windows overlap");
            }
            for chunk in share.chunks() {
                let result = target.slice(chunk.start - offset..chunk.end - offset);
                share.fold(&loans, chunk, result, scratch, operator);
            }
        };
        // SAFETY: a member writes only its own target, and the others check that they read none of it.
        unsafe { seat.lend(Purpose::Windows, call, &[source], &[target], fold).await };
    }

    /// Segment by segment: the group's total, its prefix, and then each member's share of all results.
    ///
    /// The group's ranks are consecutive. If there are others, its leader calls `cross` with the total,
    /// the place for what the earlier groups come to, and room as long as each.
    pub async fn scan(
        self,
        seat: &mut Seat,
        [spare, room]: &mut [Scratch; 2],
        operator: &dyn Combine,
        cross: impl AsyncFn(Target<'_>, Target<'_>, Target<'_>),
    ) {
        assert!(self.offset == 0);
        let (len, element_size) = (self.call.block_bytes(), self.call.element.size);
        let (is_networked, has_prefix) = (self.group.is_networked(), self.group.ranks[0] > 0);
        let is_exclusive = self.call.shape.kind == Kind::ExclusiveScan;
        let segment_len =
            if is_networked { whole_elements(SEGMENT_BYTES, element_size).min(len) } else { len };
        // The first member lends room for the total and the prefix.
        let spare = spare.take(if is_networked && seat.index() == 0 { 2 * segment_len } else { 0 });
        let targets = [self.target, spare.block(0, spare.len() / 2), spare.block(1, spare.len() / 2)];
        let (total, prefix) = (1, 2);
        let body = async |lender: &mut Lender<'_>| {
            for start in (0..len).step_by(segment_len) {
                let end = len.min(start + segment_len);
                let held = |range: &Range<usize>| range.start - start..range.end - start;
                let share = Share::of(lender, start..end, element_size);
                lender.meet().await;
                if is_networked {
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
                        cross(total, prefix, room.take(end - start)).await;
                    }
                    lender.renew().await;
                    lender.meet().await;
                }
                let loans = lender.visit().await;
                for chunk in share.chunks() {
                    let before = has_prefix.then(|| loans.target(0, prefix).slice(held(&chunk)).source());
                    let room = is_exclusive.then(|| room.take(2 * chunk.len()));
                    share.carry(&loans, chunk, before, room, operator);
                }
            }
        };
        // SAFETY: members use only their own shares, and the leader works in a step by itself. A
        // segment's results are written in the same step as the next one's total, but from the
        // prefix, which is another buffer.
        unsafe { seat.lend(Purpose::Scan, self.call, &[self.source], &targets, body).await };
    }

    /// A broadcast across nodes, or with an `operator`, a reduction, as a pipeline of segments.
    ///
    /// In each step the members reduce one into the holder's target, the leader spreads the one before,
    /// and the members copy out the one before that. `spread` gets a segment's input and its output.
    pub async fn pipeline(
        self,
        seat: &mut Seat,
        [spare, room]: &mut [Scratch; 2],
        operator: Option<&dyn Combine>,
        spread: impl AsyncFn(Source<'_>, Target<'_>, &mut Scratch),
    ) {
        let Self { call, source, target, offset, .. } = self;
        let (len, pattern, root) = (call.block_bytes(), self.pattern(), self.root());
        let scatters = call.shape.kind == Kind::ReduceScatter;
        assert!(operator.is_none() == (call.shape.kind == Kind::Broadcast) && (scatters || offset == 0));
        let segment_len = whole_elements(SEGMENT_BYTES, call.element.size);
        let segments = len.div_ceil(segment_len);
        let segment = |index: usize| index * segment_len..len.min((index + 1) * segment_len);

        // A group in which nobody gets the whole result takes turns with a segment for each stage.
        let holder = root.unwrap_or(0);
        let has_target = !scatters && (pattern.to.is_none() || root.is_some());
        let held = |range: Range<usize>| {
            let start = if has_target { range.start } else { range.start % (3 * segment_len) };
            start..start + range.len()
        };
        let spares = !has_target && seat.index() == holder;
        let lent = if spares { spare.take(len.min(3 * segment_len)) } else { target };

        let folds = operator.filter(|_| seat.members() > 1);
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
                    let (source, output) =
                        (loans.source(holder, 0), loans.target(holder, 0).slice(held(range.clone())));
                    let input = if folds.is_some() || source.is_empty() {
                        output.source()
                    } else {
                        source.slice(range)
                    };
                    spread(input, output, room).await;
                }
                lender.meet().await;
                let loans = lender.visit().await;
                let value = loans.target(holder, 0);
                if let Some((range, operator)) = stage(step, 0).zip(folds) {
                    let share = Share::of(lender, range, call.element.size);
                    for chunk in share.chunks() {
                        share.fold(&loans, chunk.clone(), value.slice(held(chunk)), room, operator);
                    }
                }
                if let Some(range) = stage(step, lead + 1).filter(|_| copies_out) {
                    let wanted = range.start.max(offset)..range.end.min(offset + target.len());
                    if !wanted.is_empty() {
                        let part = target.slice(wanted.start - offset..wanted.end - offset);
                        part.copy_from(value.slice(held(wanted)).source());
                    }
                }
            }
        };
        // SAFETY: the three stages of a step work on different segments. Members fold their own
        // shares, one leader spreads, and copying out writes only each member's own target.
        unsafe { seat.lend(Purpose::Pipeline, call, &[source], &[lent], pipeline).await };
    }
}
