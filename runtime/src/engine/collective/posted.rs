//! Any call inside a node, by posting: senders copy data to the board, and receivers copy it out.
//!
//! Short calls are most calls, and a future would double their cost. So a step is two plain
//! attempts, which a blocking call repeats itself and a parked one awaits.

use super::blocks::Blocks;
use crate::base::span::{Combine, Source, Target};
use crate::transport::node::Seat;
use std::future::poll_fn;
use std::ops::Range;
use std::task::{Poll, ready};

/// One step, which carries the same part of every block.
pub(crate) struct Posted<'a, C: ?Sized> {
    blocks: Blocks<'a>,
    operator: Option<&'a C>,
    part: Range<usize>,
    /// Whether to write past the caches.
    streams: bool,
}

impl<'a, C: Combine + ?Sized> Posted<'a, C> {
    #[inline(always)]
    pub fn whole(blocks: Blocks<'a>, operator: Option<&'a C>) -> Self {
        Self { blocks, operator, part: 0..blocks.len, streams: false }
    }

    /// Runs a long call as a stream of steps through main memory. For cores that share no cache.
    pub async fn stream(blocks: Blocks<'a>, operator: Option<&'a C>, part_len: usize, seat: &mut Seat) {
        for start in (0..blocks.len).step_by(part_len) {
            Self { blocks, operator, part: start..blocks.len.min(start + part_len), streams: true }
                .run(seat)
                .await;
        }
    }

    pub async fn run(&self, seat: &mut Seat) {
        poll_fn(|_| self.try_send(seat)).await;
        poll_fn(|_| self.try_receive(seat)).await;
    }

    #[inline(always)]
    fn post_len(&self) -> usize {
        self.part.len() * self.blocks.pattern.blocks_out(self.blocks.view.size)
    }

    /// Posts all but the block that this member keeps. A root posts its operand only if it must read that back.
    #[inline(always)]
    pub fn try_send(&self, seat: &mut Seat) -> Poll<()> {
        let Blocks { view, pattern, .. } = self.blocks;
        let is_read_back =
            || self.operator.is_some() && !seat.can_fold_own(self.blocks.source, self.blocks.target);
        let posts = pattern.sends(view.rank) && (pattern.to != Some(view.rank) || is_read_back());
        let len = if posts { self.post_len() } else { 0 };
        ready!(seat.try_post(
            len,
            self.operator,
            #[inline(always)]
            |post| self.fill(post)
        ));
        if pattern.from == Some(view.rank) {
            seat.wake_members();
        }
        if let Some((source, target)) = self.blocks.own_block().filter(|_| self.operator.is_none()) {
            target.slice(self.part.clone()).copy_from(source.slice(self.part.clone()));
        }
        Poll::Ready(())
    }

    #[inline(always)]
    fn fill(&self, post: Target<'_>) {
        let Blocks { view, pattern, len, source, .. } = self.blocks;
        if post.is_empty() {
        } else if self.streams {
            let receivers = (0..view.size).filter(|&to| to != view.rank).take(pattern.blocks_out(view.size));
            post.stream_from(receivers.map(|to| self.blocks.block_for(source, to).slice(self.part.clone())));
        } else if pattern.split_source {
            let own = view.rank * len;
            post.slice(0..own).copy_from(source.slice(0..own));
            post.slice(own..post.len()).copy_from(source.slice(own + len..source.len()));
        } else {
            post.copy_from(source);
        }
    }

    /// What the post of the rank `from` holds for the rank `to`.
    #[inline(always)]
    pub fn part_of<'b>(&self, post: Source<'b>, from: usize, to: usize) -> Source<'b> {
        let index = if self.blocks.pattern.split_source { to - usize::from(to > from) } else { 0 };
        post.block(index, self.part.len())
    }

    /// Takes what this member receives from the others in its node.
    #[inline(always)]
    pub fn try_receive(&self, seat: &mut Seat) -> Poll<()> {
        let Blocks { view, pattern, source, target, .. } = self.blocks;
        let place = |from| self.blocks.block_from(target, from).slice(self.part.clone());
        let copy = |post, from| place(from).copy_from(self.part_of(post, from, view.rank));
        if let Some(root) = pattern.from {
            if let Some(sender) = view.seat_of(root).filter(|_| root != view.rank) {
                seat.expect(sender..sender + 1, self.post_len());
                copy(ready!(seat.try_hear_from(sender)), root);
            }
        } else if pattern.receives(view.rank) {
            seat.expect(0..seat.members(), self.post_len());
            ready!(seat.try_meet());
            match self.operator {
                _ if self.part.is_empty() => {}
                Some(operator) => seat.fold(place(0), Some(source.slice(self.part.clone())), operator),
                None => self
                    .blocks
                    .others(seat.index())
                    .for_each(|(sender, from)| copy(seat.posted(sender), from)),
            }
        }
        Poll::Ready(())
    }
}
