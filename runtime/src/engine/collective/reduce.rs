//! Reductions in a node that [`Posted`](super::Posted) does not carry out.

use super::methods::posts_reduction;
use super::operation::Operation;
use crate::base::span::{Combine, Scratch};
use crate::engine::membership::View;
use crate::transport::node::{Contribution, Seat};

impl Operation<'_> {
    #[inline(always)]
    pub(super) fn contribution<'a>(&'a self, view: &'a View) -> Contribution<'a> {
        Contribution::new(&self.call, view.own_group(), self.source, self.target, self.offset)
    }
}

/// A reduce_scatter: each member folds the part that it gets.
pub(super) async fn scatter(
    operation: &Operation<'_>,
    view: &View,
    seat: &mut Seat,
    scratch: &mut Scratch,
    operator: &dyn Combine,
) {
    if !posts_reduction(view, operation.source.len()) {
        return operation.contribution(view).fold_window(seat, scratch, operator).await;
    }
    seat.post(operation.source, Some(operator)).await;
    seat.meet().await;
    operation.target.fold(seat.operands().map(|operand| operand.slice(operation.window())), operator);
}
