//! Broadcast and reductions across nodes: calls in which a node has one value.
//!
//! The members combine theirs, the last to arrive spreads it over the network, and all copy it back.

use super::methods::posts_reduction;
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
    if !posts_reduction(view, len) {
        let spread = async |input: Source<'_>, output: Target<'_>, room: &mut Scratch| {
            operation.spread(view, operator, (input, output), room).run().await
        };
        return operation.contribution(view).pipeline(seat, scratch, operator, spread).await;
    }
    seat.post(operation.source, operator).await;
    if seat.elect().await {
        let [value, room] = scratch;
        let value = value.take(len);
        match (operator, pattern.from.and_then(|root| view.seat_of(root))) {
            (Some(operator), _) => seat.fold(value, None, operator),
            (None, Some(root)) => value.copy_from(seat.posted(root)),
            (None, None) => {}
        }
        operation.spread(view, operator, (value.source(), value), room).run().await;
        seat.announce(value.source());
    }
    if pattern.from == Some(view.rank) {
        // In place this writes nothing, as a source from C may be read-only.
        operation.target.copy_from(operation.source);
    } else if pattern.receives(view.rank) {
        operation.target.copy_from(seat.answer().await.slice(operation.window()));
    }
}
