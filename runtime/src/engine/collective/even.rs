//! How the blocks of an even call lie in a post: end to end, without the one that the sender keeps.

use super::blocks::{Blocks, Pattern};
use super::posted::{Part, Posted, stream};
use crate::base::span::{Combine, Source, Target};
use crate::engine::membership::View;
use crate::transport::node::Seat;
use std::ops::Range;
use std::task::Poll;

/// The same part of every block.
pub(crate) struct Even<'a, C: ?Sized> {
    blocks: Blocks<'a>,
    operator: Option<&'a C>,
    part: Range<usize>,
    /// Whether to write past the caches.
    streams: bool,
}

impl<'a, C: Combine + ?Sized> Posted<Even<'a, C>> {
    #[inline(always)]
    pub fn whole(blocks: Blocks<'a>, operator: Option<&'a C>) -> Self {
        Self(Even { blocks, operator, part: 0..blocks.len, streams: false })
    }

    pub async fn stream(blocks: Blocks<'a>, operator: Option<&'a C>, part_len: usize, seat: &mut Seat) {
        let part = |part: Range<usize>| Even {
            blocks,
            operator,
            part: part.start..part.end.min(blocks.len),
            streams: true,
        };
        stream(seat, blocks.len, part_len, part).await;
    }
}

impl<C: Combine + ?Sized> Even<'_, C> {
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

    #[inline(always)]
    fn place(&self, from: usize) -> Target<'_> {
        self.blocks.block_from(self.blocks.target, from).slice(self.part.clone())
    }
}

impl<C: Combine + ?Sized> Part for Even<'_, C> {
    #[inline(always)]
    fn parties(&self) -> (&View, Pattern) {
        (self.blocks.view, self.blocks.pattern)
    }

    #[inline(always)]
    fn post_len(&self) -> usize {
        self.part.len() * self.blocks.pattern.blocks_out(self.blocks.view.size)
    }

    /// A root posts its operand only if it must read that back.
    #[inline(always)]
    fn try_post(&self, seat: &mut Seat) -> Poll<()> {
        let Blocks { view, pattern, .. } = self.blocks;
        let is_read_back =
            || self.operator.is_some() && !seat.can_fold_own(self.blocks.source, self.blocks.target);
        let posts = pattern.sends(view.rank) && (pattern.to != Some(view.rank) || is_read_back());
        let len = if posts { self.post_len() } else { 0 };
        seat.try_post(
            len,
            self.operator,
            #[inline(always)]
            |post| self.fill(post),
        )
    }

    #[inline(always)]
    fn own(&self) -> Option<(Source<'_>, Target<'_>)> {
        let (source, target) = self.blocks.own_block().filter(|_| self.operator.is_none())?;
        Some((source.slice(self.part.clone()), target.slice(self.part.clone())))
    }

    #[inline(always)]
    fn take(&self, post: Source<'_>, from: usize) {
        self.place(from).copy_from(self.part_of(post, from, self.blocks.view.rank));
    }

    #[inline(always)]
    fn take_all(&self, seat: &Seat) {
        match self.operator {
            _ if self.part.is_empty() => {}
            Some(operator) => {
                seat.fold(self.place(0), Some(self.blocks.source.slice(self.part.clone())), operator)
            }
            None => self.take_each(seat),
        }
    }
}
