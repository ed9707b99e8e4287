//! Broadcast, scatter, gather, gather_all and exchange: one block for each sender and receiver.
//!
//! Members move the blocks that stay in their node. The last to arrive moves all the others.
#![allow(unsafe_code)]

use super::methods::posts_move;
use super::operation::{Operation, Pattern};
use crate::network::{Spans, Traffic};
use crate::node::{Lender, Loan, Seat};
use crate::span::{Source, Target};
use crate::team::Who;

/// One member's view of a move.
#[derive(Clone, Copy)]
struct Move<'a> {
    who: &'a Who,
    pattern: Pattern,
    /// Bytes in a block.
    block: usize,
    source: Source<'a>,
    target: Target<'a>,
}

pub(super) async fn in_node(operation: &Operation<'_>, who: &Who, seat: &mut Seat) {
    let moving = Move::new(operation, who);
    if posts_move(who, moving.posted_len()) {
        moving.post(seat).await;
        moving.copy_posts(seat).await;
    } else {
        moving.lend(seat).await;
    }
}

/// Every move but broadcast.
pub(super) async fn across_nodes(operation: &Operation<'_>, who: &Who, seat: &mut Seat) {
    let moving = Move::new(operation, who);
    if posts_move(who, moving.block * who.roster.size()) {
        moving.post_across(seat).await;
    } else {
        moving.lend(seat).await;
    }
}

impl<'a> Move<'a> {
    #[inline]
    fn new(operation: &Operation<'a>, who: &'a Who) -> Self {
        let Operation { source, target, .. } = *operation;
        Self { who, pattern: operation.pattern(), block: operation.call.block_bytes(), source, target }
    }

    /// Whether every rank gets the same blocks.
    fn is_copied(&self) -> bool {
        self.pattern.to.is_none() && !self.pattern.split_source
    }

    /// The block of a source that goes to the rank `to`.
    #[inline]
    fn block_for<'b>(&self, source: Source<'b>, to: usize) -> Source<'b> {
        source.block(if self.pattern.split_source { to } else { 0 }, self.block)
    }

    /// The block of a target that comes from the rank `from`.
    #[inline]
    fn block_from<'b>(&self, target: Target<'b>, from: usize) -> Target<'b> {
        target.block(if self.pattern.split_target { from } else { 0 }, self.block)
    }

    /// The other seats and their ranks, starting after ours so that members spread out.
    #[inline]
    fn others(&self, seat: usize) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let ranks = self.who.neighbours();
        (seat + 1..ranks.len()).chain(0..seat).map(|other| (other, ranks[other]))
    }

    #[inline]
    fn keep_own_block(&self) {
        let me = self.who.rank;
        if self.pattern.sends(me) && self.pattern.receives(me) {
            self.block_from(self.target, me).copy_from(self.block_for(self.source, me));
        }
    }

    /// A sender posts all of its source but the block that it keeps.
    #[inline]
    fn posted_len(&self) -> usize {
        self.block * if self.pattern.split_source { self.who.roster.size() - 1 } else { 1 }
    }

    #[inline]
    fn posted_block<'b>(&self, post: Source<'b>, from: usize, to: usize) -> Source<'b> {
        self.block_for(post, to - usize::from(to > from))
    }

    #[inline]
    async fn post(&self, seat: &mut Seat) {
        let (me, len) = (self.who.rank, self.source.len());
        let pieces = match self.pattern {
            pattern if pattern.to == Some(me) || !pattern.sends(me) => [Source::EMPTY; 2],
            Pattern { split_source: false, .. } => [self.source, Source::EMPTY],
            _ => [self.source.slice(0..me * self.block), self.source.slice((me + 1) * self.block..len)],
        };
        seat.post(&pieces, None).await;
        if self.pattern.from == Some(me) {
            seat.wake_members();
        }
        self.keep_own_block();
    }

    /// Copies what this member receives from the others in its node.
    #[inline]
    async fn copy_posts(&self, seat: &mut Seat) {
        let me = self.who.rank;
        let copy =
            |post, from| self.block_from(self.target, from).copy_from(self.posted_block(post, from, me));
        if let Some(root) = self.pattern.from {
            if let Some(sender) = self.who.seat_of(root).filter(|_| root != me) {
                seat.hear_from(sender).await;
                copy(seat.posted(sender), root);
            }
        } else if self.pattern.receives(me) {
            seat.meet().await;
            self.others(seat.index()).for_each(|(sender, from)| copy(seat.posted(sender), from));
        }
    }

    /// The agent answers with an image of the party's targets, in which it fills the remote blocks.
    async fn post_across(&self, seat: &mut Seat) {
        let target_len = self.block * if self.pattern.split_target { self.who.roster.size() } else { 1 };
        let place = |member| if self.pattern.split_source { member } else { 0 };
        self.post(seat).await;
        if seat.elect().await {
            let mut answer = vec![0; target_len * (place(seat.members() - 1) + 1)];
            let targets = Target::of_mut::<u8>(&mut answer);
            let crossing = Crossing {
                moving: self,
                block: |member, to| self.posted_block(seat.posted(member), self.who.neighbours()[member], to),
                target: |member| targets.block(place(member), target_len),
            };
            self.who.link().deliver(&crossing).await;
            seat.announce(targets.source());
        }
        self.copy_posts(seat).await;
        if self.pattern.receives(self.who.rank) {
            let place = place(seat.index());
            self.copy_remote_blocks(seat.answer().await.block(place, target_len));
        }
    }

    /// Copies the blocks from other nodes out of `filled`, which is laid out as our target is.
    fn copy_remote_blocks(&self, filled: Source<'_>) {
        if let Some(root) = self.pattern.from {
            if self.who.seat_of(root).is_none() {
                self.target.copy_from(filled);
            }
            return;
        }
        let mut start = 0;
        for local in self.who.neighbours().iter().copied().chain([self.who.roster.size()]) {
            let gap = start * self.block..local * self.block;
            self.target.slice(gap.clone()).copy_from(filled.slice(gap));
            start = local + 1;
        }
    }

    async fn lend(&self, seat: &mut Seat) {
        // In an exchange in place, others would read blocks that we are overwriting.
        let mut copy = Vec::new();
        let mut moving = *self;
        if self.pattern.split_source && self.pattern.split_target && self.source.overlaps(self.target) {
            self.source.append_to(&mut copy);
            moving.source = Source::of(&copy);
        }
        // Only what others will touch is lent, so that a member with nothing out need not wait.
        let (pushes, networked) = (self.pattern.to.is_some(), self.who.is_networked());
        let loan = Loan {
            source: if networked || !pushes { moving.source } else { Source::EMPTY },
            target: if networked || pushes { moving.target } else { Target::EMPTY },
        };
        let body = async |lender: &mut Lender<'_>| {
            if self.pattern.from.or(self.pattern.to) == Some(self.who.rank) {
                lender.wake_members();
            }
            if networked && lender.elect().await {
                Box::pin(moving.cross_lent(lender)).await;
            }
            moving.keep_own_block();
            moving.copy_loans(lender).await;
            // The blocks of a gather_all have crossed once, into the first member's target.
            if networked && self.is_copied() && lender.members() > 1 {
                lender.renew().await;
                lender.meet().await;
                moving.copy_remote_blocks(lender.visit().await.of(0).target.source());
            }
        };
        // SAFETY: sources are only read. Each block of a target has one writer, and is read by
        // others only in a later step, or in place where it is the owner's and is never written.
        unsafe { seat.lend(loan, body) }.await;
    }

    /// Moves this member's blocks inside its node: to the root, from the root, or from everyone.
    async fn copy_loans(&self, lender: &mut Lender<'_>) {
        let me = self.who.rank;
        let Some(root) = self.pattern.from.or(self.pattern.to) else {
            lender.meet().await;
            let loans = lender.visit().await;
            for (sender, from) in self.others(lender.index()) {
                self.block_from(self.target, from).copy_from(self.block_for(loans.of(sender).source, me));
            }
            return;
        };
        let Some(seat) = self.who.seat_of(root).filter(|_| root != me) else { return };
        lender.hear_from(seat).await;
        let loans = lender.visit().await;
        match self.pattern.from {
            Some(_) => self.target.copy_from(self.block_for(loans.of(seat).source, me)),
            None => self.block_from(loans.of(seat).target, me).copy_from(self.source),
        }
    }

    /// The agent moves remote blocks straight from and into the members' buffers.
    async fn cross_lent(&self, lender: &Lender<'_>) {
        let loans = lender.visit().await;
        let crossing = Crossing {
            moving: self,
            block: |member, to| self.block_for(loans.of(member).source, to),
            target: |member| loans.of(member).target,
        };
        self.who.link().deliver(&crossing).await;
    }
}

/// The blocks that a party trades with the others, sender by sender and then receiver by receiver.
struct Crossing<'a, B, T> {
    moving: &'a Move<'a>,
    /// The block that a seat sends to a rank.
    block: B,
    /// Where a seat's blocks land.
    target: T,
}

impl<'a, B, T> Crossing<'a, B, T> {
    /// The seats and ranks in `party` of `only`, or of everyone.
    fn among(
        &self,
        party: usize,
        only: Option<usize>,
    ) -> impl Iterator<Item = (usize, usize)> + use<'a, B, T> {
        let roster = &self.moving.who.roster;
        let ranks = roster.ranks(party);
        let seats = only
            .map_or(0..ranks.len(), |rank| roster.seat_in(party, rank).map_or(0..0, |seat| seat..seat + 1));
        seats.map(|seat| (seat, ranks[seat]))
    }

    /// A block for all crosses to a party once.
    fn receivers(&self, party: usize) -> impl Iterator<Item = (usize, usize)> + use<'a, B, T> {
        let pattern = self.moving.pattern;
        self.among(party, pattern.to).take(if pattern.split_source { usize::MAX } else { 1 })
    }
}

impl<'a, B: Fn(usize, usize) -> Source<'a>, T: Fn(usize) -> Target<'a>> Traffic for Crossing<'a, B, T> {
    fn outgoing(&self, to: usize) -> Spans<'_, false> {
        let senders = self.among(self.moving.who.party, self.moving.pattern.from);
        senders
            .flat_map(|(seat, _)| self.receivers(to).map(move |(_, rank)| (self.block)(seat, rank)))
            .collect()
    }

    fn incoming(&self, from: usize) -> Spans<'_, true> {
        let blocks_from = |(_, rank)| {
            self.receivers(self.moving.who.party)
                .map(move |(seat, _)| self.moving.block_from((self.target)(seat), rank))
        };
        self.among(from, self.moving.pattern.from).flat_map(blocks_from).collect()
    }

    fn is_copied(&self) -> bool {
        self.moving.is_copied()
    }

    fn most_bytes(&self) -> usize {
        let Move { who, pattern, block, .. } = *self.moving;
        let blocks = |split| if split { who.roster.widest } else { 1 };
        block * blocks(pattern.split_source) * blocks(pattern.split_target)
    }
}
