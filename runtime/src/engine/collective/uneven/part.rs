//! How the pieces of an uneven call lie in a post: as a bundle, with an empty one for what the sender keeps.

use super::bundle::{self, bundle_len};
use super::pieces::UnevenMove;
use crate::base::span::{Combine, Source, Span, Target};
use crate::engine::collective::blocks::Pattern;
use crate::engine::collective::posted::Part;
use crate::engine::membership::View;
use crate::transport::node::Seat;
use std::ops::Range;
use std::task::Poll;

/// The same part of every piece, as far as each reaches.
pub(super) struct Uneven<'a> {
    moving: &'a UnevenMove<'a>,
    part: Range<usize>,
    /// Known only in a stream, whose first step has told the lengths.
    places: Option<&'a [Target<'a>]>,
}

impl<'a> Uneven<'a> {
    /// Only for sending, since a receiver must read all lengths before it can make room.
    #[inline(always)]
    pub fn whole(moving: &'a UnevenMove<'a>) -> Self {
        Self { moving, part: 0..usize::MAX, places: None }
    }

    pub fn streamed(moving: &'a UnevenMove<'a>, part: Range<usize>, places: &'a [Target<'a>]) -> Self {
        Self { moving, part, places: Some(places) }
    }

    #[inline(always)]
    fn clip<'b, const WRITABLE: bool>(&self, span: Span<'b, WRITABLE>) -> Span<'b, WRITABLE> {
        span.slice(self.part.start.min(span.len())..self.part.end.min(span.len()))
    }

    #[inline(always)]
    fn outgoing(&self) -> impl Iterator<Item = Source<'a>> {
        self.moving.for_others().map(|piece| self.clip(piece))
    }
}

impl Part for Uneven<'_> {
    #[inline(always)]
    fn parties(&self) -> (&View, Pattern) {
        (self.moving.view, self.moving.pattern)
    }

    /// Others' posts are likely to be about as long as ours.
    #[inline(always)]
    fn post_len(&self) -> usize {
        bundle_len(self.moving.pieces.len(), self.outgoing().map(Source::len).sum())
    }

    #[inline(always)]
    fn try_post(&self, seat: &mut Seat) -> Poll<()> {
        seat.try_post(
            self.post_len(),
            None::<&dyn Combine>,
            #[inline(always)]
            |post| bundle::write(post, self.moving.pieces.len(), self.outgoing(), self.places.is_some()),
        )
    }

    #[inline(always)]
    fn own(&self) -> Option<(Source<'_>, Target<'_>)> {
        let (places, (sent, kept)) = (self.places?, self.moving.pattern.own_indices(self.moving.view.rank)?);
        let piece = self.clip(self.moving.pieces[sent]);
        (!piece.is_empty()).then(|| (piece, self.clip(places[kept])))
    }

    fn take(&self, post: Source<'_>, from: usize) {
        let places = self.places.expect("room is made before a part is taken");
        let part = self.moving.piece_in(post, self.moving.view.rank);
        // A sender with little has posted it all in the first step.
        if !part.is_empty() {
            self.clip(places[self.moving.pattern.index_from(from)]).copy_from(part);
        }
    }
}
