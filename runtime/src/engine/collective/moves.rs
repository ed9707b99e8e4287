//! Broadcast, scatter, gather, gather_all and exchange by lending, and across nodes.
//!
//! Members move the blocks that stay in their node. A leader moves all the others.

use super::blocks::Blocks;
use super::crossing::{Crossing, lent};
use super::even::Even;
use super::methods::posts_move;
use super::posted::Posted;
use crate::base::span::{Combine, Scratch, Source, Target};
use crate::transport::network::{Link, Traffic};
use crate::transport::node::{RemoteBlocks, Seat};
use std::future::poll_fn;

impl Blocks<'_> {
    /// Every move but broadcast.
    pub async fn move_across_nodes(&self, seat: &mut Seat, scratch: &mut Scratch) {
        if self.crosses_alone() {
            self.cross(self.crossing(|_, to| self.block_for(self.source, to), |_| self.target)).await;
            return self.copy_own_block();
        }
        let Self { view, pattern, len, .. } = *self;
        // The most blocks that a member reads or posts. Each group chooses for itself.
        let blocks = if pattern.from.is_some() { seat.members() } else { view.size };
        match pattern.from {
            _ if !posts_move(view, len * blocks) => self.move_by_lending(seat).await,
            Some(root) => self.scatter_across(seat, view.seat_of(root), scratch).await,
            None => self.post_across(seat).await,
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

    /// The root sends at once, and elsewhere the first member receives.
    async fn scatter_across(&self, seat: &mut Seat, root: Option<usize>, scratch: &mut Scratch) {
        let (Self { view, len, source, target, .. }, me, leader) = (*self, seat.index(), root.unwrap_or(0));
        let arrived = scratch.take(if me == leader && root.is_none() { len * seat.members() } else { 0 });
        let cross = async || {
            self.cross(self.crossing(|_, to| self.block_for(source, to), |member| arrived.block(member, len)))
                .await
        };
        let fill = |post: Target<'_>| match root {
            Some(_) => (0..)
                .zip(view.neighbours())
                .for_each(|(member, &to)| post.block(member, len).copy_from(self.block_for(source, to))),
            None => post.copy_from(arrived.source()),
        };
        let relayed = seat.relay(leader, cross, len * seat.members(), fill).await;
        // In place this writes nothing, as a source from C may be read-only.
        target.copy_from(if root == Some(me) {
            self.block_for(source, view.rank)
        } else {
            relayed.block(me, len)
        });
    }

    /// The root of a gather leads its group, and fills its own target. Without a root, the leader answers
    /// with an image of the group's targets, in which it fills the remote blocks.
    async fn post_across(&self, seat: &mut Seat) {
        let Self { view, pattern, len, target, .. } = *self;
        let (target_len, root) = (len * view.size, pattern.to.and_then(|root| view.seat_of(root)));
        let step @ Posted(part) = &Posted::<Even<dyn Combine>>::whole(*self, None);
        poll_fn(|_| step.try_send(seat)).await;
        if seat.choose_leader(root).await {
            // Not kept, since it grows with the square of the group, and any member may come to lead.
            let mut answer = Scratch::default();
            let targets = if pattern.to.is_some() {
                target
            } else {
                answer.take(target_len * (pattern.index_for(seat.members() - 1) + 1))
            };
            self.cross(self.crossing(
                |member, to| part.part_of(seat.posted(member), view.neighbours()[member], to),
                |member| targets.block(pattern.index_for(member), target_len),
            ))
            .await;
            if pattern.to.is_some() { seat.resign() } else { seat.announce(targets.source()) }
        }
        poll_fn(|_| step.try_receive(seat)).await;
        if pattern.to.is_none() {
            let place = pattern.index_for(seat.index());
            let filled = seat.answer().await.block(place, target_len);
            for gap in view.own_group().gaps() {
                let gap = gap.start * len..gap.end * len;
                target.slice(gap.clone()).copy_from(filled.slice(gap));
            }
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
        let link = self.view.link();
        link.rooted(self.pattern.root().is_some(), self.most_bytes(), link.nodes.len() == 2)
    }

    /// The most that two groups trade.
    #[inline(always)]
    pub(super) fn most_bytes(&self) -> usize {
        let blocks = |split| if split { self.view.roster.widest } else { 1 };
        self.len * blocks(self.pattern.split_source) * blocks(self.pattern.split_target)
    }
}
