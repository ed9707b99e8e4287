//! Scans, on a team whose groups have consecutive ranks.
//!
//! The leader finds what the groups before this one come to, and the members carry that on.

use super::methods::posts_reduction;
use super::operation::Operation;
use crate::base::call::Kind;
use crate::base::span::{Combine, Scratch, Target};
use crate::engine::membership::View;
use crate::transport::node::Seat;

/// Leaves the first member's target of an exclusive scan as it is.
pub(super) async fn run(
    operation: &Operation<'_>,
    view: &View,
    seat: &mut Seat,
    scratch: &mut [Scratch; 2],
    operator: &dyn Combine,
) {
    let Operation { source, target, .. } = *operation;
    let cross = async |total: Target<'_>, prefix: Target<'_>, room: Target<'_>| {
        view.link().scan(total, prefix, room, operator).await
    };
    if !posts_reduction(view, source.len()) {
        return Box::pin(operation.contribution(view).scan(seat, scratch, operator, cross)).await;
    }
    seat.post(source, Some(operator)).await;
    if !view.is_networked {
        seat.meet().await;
    } else {
        if seat.elect().await {
            let room = scratch[0].take(3 * source.len());
            let [total, prefix, room] = [0, 1, 2].map(|index| room.block(index, source.len()));
            seat.fold(total, None, operator);
            Box::pin(cross(total, prefix, room)).await;
            seat.announce(prefix.source());
        }
        seat.answer().await;
    }
    let is_inclusive = operation.call.shape.kind == Kind::Scan;
    if is_inclusive || view.rank > 0 {
        let earlier_groups = (view.group > 0).then(|| seat.answered());
        let own = is_inclusive.then(|| seat.posted(seat.index()));
        target.fold(earlier_groups.into_iter().chain(seat.operands_before()).chain(own), operator);
    }
}
