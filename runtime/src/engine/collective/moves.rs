//! Broadcast, scatter, gather, gather_all and exchange by lending, and across nodes.
//!
//! Members move the blocks that stay in their node. The last to arrive moves all the others.
#![allow(unsafe_code)]

use super::blocks::Blocks;
use super::crossing::Crossing;
use super::methods::posts_move;
use super::posted::Posted;
use crate::base::span::{Combine, Source, Target};
use crate::transport::network::{Link, Traffic};
use crate::transport::node::{Lender, Purpose, Seat};
use std::future::poll_fn;

impl Blocks<'_> {
    /// Every move but broadcast.
    pub async fn move_across_nodes(&self, seat: &mut Seat) {
        if self.crosses_alone() {
            self.cross(|_, to| self.block_for(self.source, to), |_| self.target).await;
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
        self.view.neighbours().len() == 1 && !self.source.overlaps(self.target)
    }

    #[inline(always)]
    pub(super) fn copy_own_block(&self) {
        self.own_block().into_iter().for_each(|(source, target)| target.copy_from(source));
    }

    /// The leader answers with an image of the group's targets, in which it fills the remote blocks.
    async fn post_across(&self, seat: &mut Seat) {
        let target_len = self.len * if self.pattern.split_target { self.view.size } else { 1 };
        let place = |member| if self.pattern.split_source { member } else { 0 };
        let step = Posted::<dyn Combine>::whole(*self, None);
        poll_fn(|_| step.try_send(seat)).await;
        if seat.elect().await {
            let mut answer = vec![0; target_len * (place(seat.members() - 1) + 1)];
            let targets = Target::of_mut::<u8>(&mut answer);
            self.cross(
                |member, to| step.part_of(seat.posted(member), self.view.neighbours()[member], to),
                |member| targets.block(place(member), target_len),
            )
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
        let mut start = 0;
        for local in self.view.neighbours().iter().copied().chain([self.view.size]) {
            let gap = start * self.len..local * self.len;
            self.target.slice(gap.clone()).copy_from(filled.slice(gap));
            start = local + 1;
        }
    }

    pub async fn move_by_lending(&self, seat: &mut Seat) {
        // In an exchange in place, others would read blocks that we are overwriting.
        let mut copy = Vec::new();
        let mut blocks = *self;
        if self.pattern.split_source && self.pattern.split_target && self.source.overlaps(self.target) {
            self.source.append_to(&mut copy);
            blocks.source = Source::of(&copy);
        }
        // Only what others will touch is lent, so that a member with nothing out need not wait.
        let (pushes, networked) = (self.pattern.to.is_some(), self.view.is_networked);
        let sources = [if networked || !pushes { blocks.source } else { Source::EMPTY }];
        let targets = [if networked || pushes { blocks.target } else { Target::EMPTY }];
        let body = async |lender: &mut Lender<'_>| {
            if self.pattern.root() == Some(self.view.rank) {
                lender.wake_members();
            }
            // The root of a gather has nothing to send, and would only wait.
            let copy_own = || blocks.copy_own_block();
            pushes.then(copy_own);
            if networked && lender.elect().await {
                Box::pin(blocks.cross_lent(lender)).await;
            }
            (!pushes).then(copy_own);
            blocks.copy_loans(lender).await;
            // The blocks of a gather_all have crossed once, into the first member's target.
            if networked && self.pattern.is_copied() && lender.members() > 1 {
                lender.renew().await;
                lender.meet().await;
                blocks.copy_remote_blocks(lender.visit().await.of(0).target.source());
            }
        };
        // SAFETY: sources are only read. Each block of a target has one writer, and is read by
        // others only in a later step, or in place where it is the owner's and is never written.
        unsafe { seat.lend(Purpose::Data, &sources, &targets, body) }.await;
    }

    /// Moves this member's blocks inside its node: to the root, from the root, or from everyone.
    async fn copy_loans(&self, lender: &mut Lender<'_>) {
        let me = self.view.rank;
        let Some(root) = self.pattern.root() else {
            lender.meet().await;
            let loans = lender.visit().await;
            for (sender, from) in self.others(lender.index()) {
                self.block_from(self.target, from).copy_from(self.block_for(loans.of(sender).source, me));
            }
            return;
        };
        let Some(seat) = self.view.seat_of(root).filter(|_| root != me) else { return };
        lender.hear_from(seat).await;
        let loans = lender.visit().await;
        match self.pattern.from {
            Some(_) => self.target.copy_from(self.block_for(loans.of(seat).source, me)),
            None => self.block_from(loans.of(seat).target, me).copy_from(self.source),
        }
    }

    /// The leader moves remote blocks straight from and into the members' buffers.
    async fn cross_lent(&self, lender: &Lender<'_>) {
        let loans = lender.visit().await;
        self.cross(
            |member, to| self.block_for(loans.of(member).source, to),
            |member| loans.of(member).target,
        )
        .await;
    }

    /// Given the block that a seat sends to a rank, and where a seat's blocks land.
    async fn cross<'a>(
        &'a self,
        source: impl Fn(usize, usize) -> Source<'a>,
        target: impl Fn(usize) -> Target<'a>,
    ) {
        self.link()
            .deliver(&self.crossing(source, target), self.pattern.is_copied(), self.most_bytes())
            .await;
    }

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
