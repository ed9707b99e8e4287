//! Calls across nodes by the only member of a group, which needs no board.

use super::blocks::Blocks;
use super::methods::SEGMENT_BYTES;
use super::operation::Operation;
use crate::base::call::Kind;
use crate::base::span::{Combine, Scratch, Source, Target};
use crate::base::wait::Wait;
use crate::engine::membership::View;
use crate::transport::network::{Delivery, Spread};

/// A barrier, a broadcast or a reduction.
pub(crate) struct Alone<'a> {
    spread: Spread<'a>,
    /// The member's part of the result, and its target, if the result goes elsewhere first.
    window: Option<(Source<'a>, Target<'a>)>,
}

impl<'a> Alone<'a> {
    #[inline(always)]
    pub fn suits(operation: &Operation<'_>, view: &View, reduces: bool) -> bool {
        let kind = operation.call.shape.kind;
        view.is_alone
            && operation.call.block_bytes() <= SEGMENT_BYTES
            && if reduces { !kind.is_scan() } else { kind.is_barrier() || kind == Kind::Broadcast }
    }

    /// Whether [`Self::block`] can carry out a barrier, a broadcast or a reduction.
    #[inline(always)]
    pub fn may_block(operation: &Operation<'_>, view: &View) -> bool {
        view.is_alone
            && !view.roster.is_interleaved
            && Spread::may_block(&view.link(), operation.call.block_bytes())
    }

    #[inline(always)]
    pub fn new(
        operation: &Operation<'a>,
        view: &'a View,
        [spare, room]: &'a mut [Scratch; 2],
        operator: Option<&'a dyn Combine>,
    ) -> Self {
        let (len, Operation { source, target, .. }) = (operation.call.block_bytes(), *operation);
        // Groups of several send nothing in a barrier.
        debug_assert!(len == 0 || !operation.call.shape.kind.is_barrier());
        let gets_all = target.len() == len;
        let output = if gets_all { target } else { spare.take(len) };
        let window =
            (!gets_all && !target.is_empty()).then(|| (output.slice(operation.window()).source(), target));
        Self {
            spread: operation.spread(
                view,
                operator,
                (if source.is_empty() { output.source() } else { source }, output),
                room,
            ),
            window,
        }
    }

    pub async fn run(self) {
        self.spread.run().await;
        self.window.into_iter().for_each(|(part, target)| target.copy_from(part));
    }

    /// As [`Self::run`], for a caller that will `wait` in place.
    #[inline(always)]
    pub fn block(self, wait: &impl Wait) {
        self.spread.block(wait);
        self.window.into_iter().for_each(|(part, target)| target.copy_from(part));
    }
}

impl Blocks<'_> {
    /// Whether [`Self::deliver_alone`] can carry out this move.
    #[inline(always)]
    pub fn delivers_alone(&self) -> bool {
        let (link, most) = (self.view.link(), self.most_bytes());
        self.crosses_alone() && link.is_eager(most) && !link.routes(most)
    }

    /// As [`Self::move_across_nodes`], for a caller that will `wait` in place.
    #[inline(always)]
    pub fn deliver_alone(&self, wait: &impl Wait) {
        let crossing = self.crossing(|_, to| self.block_for(self.source, to), |_| self.target);
        Delivery::of_all(self.link(), &crossing).block(wait, || self.copy_own_block());
    }
}
