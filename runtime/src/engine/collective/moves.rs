//! Broadcast, scatter, gather, gather_all and exchange by lending, and across nodes.
//!
//! Members move the blocks that stay in their node. The last to arrive moves all the others.

use super::blocks::Blocks;
use super::crossing::{Crossing, lent};
use super::even::Even;
use super::methods::posts_move;
use super::posted::Posted;
use crate::base::span::{Combine, Source, Target};
use crate::transport::network::{Link, Traffic};
use crate::transport::node::{RemoteBlocks, Seat};
use std::future::poll_fn;

impl Blocks<'_> {
    /// Every move but broadcast.
    pub async fn move_across_nodes(&self, seat: &mut Seat) {
        if self.crosses_alone() {
            self.cross(self.crossing(|_, to| self.block_for(self.source, to), |_| self.target)).await;
            return self.copy_own_block();
        }
        match posts_move(self.view, self.len * self.view.size) {
            true => self.post_across(seat).await,
            false => self.move_by_lending(seat).await,
        }
    }

    /// Whether this is a group of one, which needs no board.
    #[inline(always)]
    pub(super) fn crosses_alone(&self) -> bool {
        self.view.is_alone && !self.source.overlaps(self.target)
    }

    #[inline(always)]
    pub(super) fn copy_own_block(&self) {
        self.own_block().into_iter().for_each(|(source, target)| target.copy_from(source));
    }

    /// The leader answers with an image of the group's targets, in which it fills the remote blocks.
    async fn post_across(&self, seat: &mut Seat) {
        let target_len = self.len * if self.pattern.split_target { self.view.size } else { 1 };
        let place = |member| if self.pattern.split_source { member } else { 0 };
        let step @ Posted(part) = &Posted::<Even<dyn Combine>>::whole(*self, None);
        poll_fn(|_| step.try_send(seat)).await;
        if seat.elect().await {
            let mut answer = vec![0; target_len * (place(seat.members() - 1) + 1)];
            let targets = Target::of_mut::<u8>(&mut answer);
            self.cross(self.crossing(
                |member, to| part.part_of(seat.posted(member), self.view.neighbours()[member], to),
                |member| targets.block(place(member), target_len),
            ))
            .await;
            seat.announce(targets.source());
        }
        poll_fn(|_| step.try_receive(seat)).await;
        if self.pattern.receives(self.view.rank) {
            let place = place(seat.index());
            self.copy_remote_blocks(seat.answer().await.block(place, target_len));
        }
    }

    /// Copies the blocks from other nodes out of `filled`, which is laid out as our target is.
    fn copy_remote_blocks(&self, filled: Source<'_>) {
        if let Some(root) = self.pattern.from {
            if self.view.seat_of(root).is_none() {
                self.target.copy_from(filled);
            }
            return;
        }
        for gap in self.view.own_group().gaps() {
            let gap = gap.start * self.len..gap.end * self.len;
            self.target.slice(gap.clone()).copy_from(filled.slice(gap));
        }
    }

    pub async fn move_by_lending(&self, seat: &mut Seat) {
        // Boxed, so that the futures of calls that stay inside a node are small.
        let cross = async |remote: &RemoteBlocks<'_>| {
            Box::pin(self.cross(lent(self.view, self.pattern, remote))).await
        };
        seat.move_blocks(self.view.own_group(), self.source, self.target, cross).await;
    }

    async fn cross(&self, traffic: impl Traffic) {
        self.link().deliver(&traffic, self.pattern.is_copied(), self.most_bytes()).await;
    }

    /// Given the block that a seat sends to a rank, and where a seat's blocks land.
    #[inline(always)]
    pub(super) fn crossing<'a>(
        &'a self,
        source: impl Fn(usize, usize) -> Source<'a>,
        target: impl Fn(usize) -> Target<'a>,
    ) -> impl Traffic {
        let Self { view, pattern, .. } = *self;
        Crossing { view, pattern, source, target: move |seat, from| self.block_from(target(seat), from) }
    }

    #[inline(always)]
    pub(super) fn link(&self) -> Link<'_> {
        self.view.link().rooted(self.pattern.root().is_some(), self.most_bytes())
    }

    /// The most that two groups trade.
    #[inline(always)]
    pub(super) fn most_bytes(&self) -> usize {
        let blocks = |split| if split { self.view.roster.widest } else { 1 };
        self.len * blocks(self.pattern.split_source) * blocks(self.pattern.split_target)
    }
}
