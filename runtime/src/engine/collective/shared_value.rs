//! Broadcast and reductions across nodes: calls in which a node has one value.
//!
//! The members combine theirs, a leader spreads it over the network, and all copy it back.

use super::methods::posts_value;
use super::operation::Operation;
use crate::base::span::{Combine, Scratch, Source, Target};
use crate::engine::membership::View;
use crate::transport::node::Seat;

/// A broadcast, or with an `operator`, a reduction.
pub(super) async fn across_nodes(
    operation: &Operation<'_>,
    view: &View,
    seat: &mut Seat,
    scratch: &mut [Scratch; 2],
    operator: Option<&dyn Combine>,
) {
    let (len, pattern) = (operation.call.block_bytes(), operation.pattern());
    if !posts_value(view, len, operator.is_some()) {
        let spread = async |input: Source<'_>, output: Target<'_>, room: &mut Scratch| {
            operation.spread(view, operator, (input, output), room).run().await
        };
        return operation.contribution(view).pipeline(seat, scratch, operator, spread).await;
    }
    let (Operation { source, target, .. }, [value, room]) = (*operation, scratch);
    let root = pattern.root().and_then(|root| view.seat_of(root));
    let Some(operator) = operator else {
        // The root sends at once, and elsewhere the first member receives.
        let (leader, value) = (root.unwrap_or(0), if root.is_some() { source } else { target.source() });
        let cross = async || operation.spread(view, None, (value, target), room).run().await;
        let is_leader = seat.index() == leader;
        let relayed = seat.relay(leader, cross, len, |post| post.copy_from(value)).await;
        return target.copy_from(if is_leader { target.source() } else { relayed });
    };
    seat.post(source, Some(operator)).await;
    if seat.choose_leader(root).await {
        let value = if root.is_some() { target } else { value.take(len) };
        seat.fold(value, None, operator);
        operation.spread(view, Some(operator), (value.source(), value), room).run().await;
        if pattern.to.is_none() { seat.announce(value.source()) } else { seat.resign() }
    }
    if pattern.to.is_none() {
        target.copy_from(seat.answer().await.slice(operation.window()));
    }
}
