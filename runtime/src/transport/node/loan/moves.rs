//! Copying between lent buffers, for even and uneven calls alike.
//!
//! Each block of a target has one writer: the leader if it comes from another group, and otherwise its
//! receiver, or in a gather its sender. Other members read it only in a later step.
#![allow(unsafe_code)]

use super::lender::{Lender, Loans, Purpose};
use crate::base::call::Call;
use crate::base::span::{Source, Span, Target};
use crate::transport::node::board::Seat;
use crate::transport::node::pattern::{Group, Pattern};
use std::ops::Range;

/// The sources that members have lent at one step, with [`Seat::lend_to_read`].
pub(crate) struct LentSources<'a>(Loans<'a>);

impl LentSources<'_> {
    /// One of a member's sources. Panics unless its loan has been waited for.
    #[inline]
    pub fn of(&self, member: usize, index: usize) -> Source<'_> {
        self.0.source(member, index)
    }
}

/// The blocks that a group trades with the others, which are its leader's to move.
pub(crate) struct RemoteBlocks<'a> {
    layout: Layout<'a>,
    loans: Loans<'a>,
}

impl RemoteBlocks<'_> {
    /// The block that a seat sends to the rank `to`.
    #[inline]
    pub fn source(&self, seat: usize, to: usize) -> Source<'_> {
        self.layout.block_for(&self.loans, seat, to)
    }

    /// Where a seat keeps the block from the rank `from`. Panics unless that is a sender in another group.
    #[inline]
    pub fn target(&self, seat: usize, from: usize) -> Target<'_> {
        let Layout { pattern, group, .. } = self.layout;
        assert!(pattern.sends(from) && group.seat_of(from).is_none(), "members move their group's blocks");
        self.layout.block_from(&self.loans, seat, from)
    }
}

impl Seat {
    /// Takes a step that lends `sources`, runs `body`, and takes a step to get them back.
    #[inline]
    pub async fn lend_to_read(&mut self, sources: &[Source<'_>], body: impl AsyncFnOnce(&mut Seat)) {
        let call = self.current_call();
        // SAFETY: such a loan has no targets, and `LentSources` gives no way to write.
        unsafe { self.lend(Purpose::Reading, &call, sources, &[], async |lender| body(lender).await).await };
    }

    /// Opens what members have lent at this step. Never finishes if the job has failed.
    ///
    /// Without a network the result must be dropped before the next wait, since a lender may be waiting.
    #[inline]
    pub async fn lent_sources(&self) -> LentSources<'_> {
        LentSources(self.visit_to_read().await)
    }

    /// Carries out the current call, an even move. If the team has other groups, the leader calls `cross`.
    ///
    /// Panics if the buffers overlap, unless the block that the member sends to itself is in its place.
    pub async fn move_blocks(
        &mut self,
        group: Group<'_>,
        source: Source<'_>,
        target: Target<'_>,
        cross: impl AsyncFnOnce(&RemoteBlocks<'_>),
    ) {
        let call = self.current_call();
        let (len, me, is_networked) = (call.block_bytes(), group.ranks[self.index()], group.is_networked());
        let layout = Layout::of(&call, group, Some(len));
        let pattern = &layout.pattern;
        // In an exchange in place, others would read blocks that we are overwriting.
        let (mut copy, mut source) = (Vec::new(), source);
        if pattern.split_source && pattern.split_target && source.overlaps(target) {
            source.append_to(&mut copy);
            source = Source::of(&copy);
        }
        let own =
            pattern.own_indices(me).map(|(sent, kept)| (source.block(sent, len), target.block(kept, len)));
        let is_in_place = own.is_some_and(|(sent, kept)| sent.start() == kept.start());
        assert!(is_in_place || !source.overlaps(target), "move between partly overlapping buffers");
        // Only what others will touch is lent, so that a member with nothing out need not wait.
        let pushes = pattern.to.is_some();
        let sources = [if is_networked || !pushes { source } else { Source::EMPTY }];
        let targets = [if is_networked || pushes { target } else { Target::EMPTY }];
        let body = async |lender: &mut Lender<'_>| {
            if pattern.root() == Some(me) {
                lender.wake_members();
            }
            // The root of a gather has nothing to send, and would only wait.
            if let Some((sent, kept)) = own.filter(|_| pushes) {
                kept.copy_from(sent);
            }
            if is_networked {
                layout.lead(lender, cross).await;
            }
            if let Some((sent, kept)) = own.filter(|_| !pushes) {
                kept.copy_from(sent);
            }
            // With a root, only the other members of its group copy.
            let root = pattern.root().filter(|&root| root != me).and_then(|root| layout.group.seat_of(root));
            if root.is_some() || pattern.root().is_none() {
                lender.hear(root).await;
                layout.copy_in_group(&lender.visit().await, lender.index(), root, source, target);
            }
            if is_networked {
                layout.copy_from_first(lender, &targets, layout.group.gaps()).await;
            }
        };
        // SAFETY: sources are only read, and each block of a target has one writer. In place, all that
        // a source shares with its target is the member's own block, which is never written.
        unsafe { self.lend(Purpose::Blocks, &call, &sources, &targets, body) }.await;
    }

    /// Lends the buffers of the current call, an uneven move, to the leader, which calls `cross`.
    ///
    /// `missing` are the indices of the `places` that it fills.
    pub async fn move_remote_pieces(
        &mut self,
        group: Group<'_>,
        pieces: &[Source<'_>],
        places: &[Target<'_>],
        missing: &[usize],
        cross: impl AsyncFnOnce(&RemoteBlocks<'_>),
    ) {
        let call = self.current_call();
        let layout = Layout::of(&call, group, None);
        let body = async |lender: &mut Lender<'_>| {
            layout.lead(lender, cross).await;
            layout.copy_from_first(lender, places, missing.iter().map(|&index| index..index + 1)).await;
        };
        // SAFETY: the leader alone works in the first step. In the second each member writes its own
        // places, from the first member's, which stay as they are.
        unsafe { self.lend(Purpose::Pieces, &call, pieces, places, body) }.await;
    }
}

/// Where the blocks of a call lie in what the members lend.
#[derive(Clone, Copy)]
struct Layout<'a> {
    pattern: Pattern,
    group: Group<'a>,
    /// The length of a block, where one span holds them all. `None` where each is a span.
    even_len: Option<usize>,
}

impl<'a> Layout<'a> {
    #[inline]
    fn of(call: &Call, group: Group<'a>, even_len: Option<usize>) -> Self {
        Self { pattern: Pattern::of_call(call), group, even_len }
    }

    /// A run of a member's blocks, given its spans by index. An uneven run is one block.
    #[inline(always)]
    fn run<'b, const WRITABLE: bool>(
        &self,
        indices: Range<usize>,
        span: impl FnOnce(usize) -> Span<'b, WRITABLE>,
    ) -> Span<'b, WRITABLE> {
        let span = span(if self.even_len.is_some() { 0 } else { indices.start });
        self.even_len.map_or(span, |len| span.slice(indices.start * len..indices.end * len))
    }

    #[inline(always)]
    fn block_for<'b>(&self, loans: &'b Loans<'_>, seat: usize, to: usize) -> Source<'b> {
        let index = self.pattern.index_for(to);
        self.run(index..index + 1, |span| loans.source(seat, span))
    }

    #[inline(always)]
    fn block_from<'b>(&self, loans: &'b Loans<'_>, seat: usize, from: usize) -> Target<'b> {
        let index = self.pattern.index_from(from);
        self.run(index..index + 1, |span| loans.target(seat, span))
    }

    /// The leader moves remote blocks straight from and into the members' buffers.
    async fn lead(&self, lender: &mut Lender<'_>, cross: impl AsyncFnOnce(&RemoteBlocks<'_>)) {
        if lender.elect().await {
            cross(&RemoteBlocks { layout: *self, loans: lender.visit().await }).await;
        }
    }

    /// Moves the even blocks of `seat` inside its group: to the seat of the `root`, from there, or from everyone.
    #[inline(always)]
    fn copy_in_group(
        &self,
        loans: &Loans<'_>,
        seat: usize,
        root: Option<usize>,
        source: Source<'_>,
        target: Target<'_>,
    ) {
        let me = self.group.ranks[seat];
        match (root, self.pattern.to) {
            (Some(root), Some(_)) => self.block_from(loans, root, me).copy_from(source),
            (Some(root), None) => target.copy_from(self.block_for(loans, root, me)),
            (None, _) => {
                for (sender, from) in self.group.others(seat) {
                    self.run(from..from + 1, |_| target).copy_from(self.block_for(loans, sender, me));
                }
            }
        }
    }

    /// Blocks for all have crossed once, to the first member. The others copy these `runs` in another step.
    async fn copy_from_first(
        &self,
        lender: &mut Lender<'_>,
        targets: &[Target<'_>],
        runs: impl Iterator<Item = Range<usize>>,
    ) {
        if !self.pattern.is_copied() || lender.members() == 1 {
            return;
        }
        lender.renew().await;
        lender.meet().await;
        if lender.index() > 0 {
            let loans = lender.visit().await;
            for run in runs {
                let filled = self.run(run.clone(), |span| loans.target(0, span));
                self.run(run, |span| targets[span]).copy_from(filled.source());
            }
        }
    }
}
