//! Where the pieces of an uneven call are found, and where they go.

use super::bundle::Bundle;
use crate::base::call::Call;
use crate::base::span::{Source, Target};
use crate::engine::collective::blocks::Pattern;
use crate::engine::membership::View;
use crate::transport::node::{LentSources, Seat};
use smallvec::SmallVec;

pub(crate) type List<T> = SmallVec<[T; 8]>;

/// A destination with its types erased.
pub(crate) trait Sink {
    /// Room for pieces of these lengths, or as much as there is.
    fn make_room(&mut self, lens: &mut dyn Iterator<Item = usize>) -> Target<'_>;
}

/// One member's side of a call.
pub(crate) struct UnevenMove<'a> {
    pub call: &'a Call,
    pub view: &'a View,
    pub pattern: Pattern,
    /// One for all receivers, or one for each. None if the member does not send.
    pub pieces: &'a [Source<'a>],
}

impl<'a> UnevenMove<'a> {
    /// This member's pieces, with an empty one for any that only it gets.
    #[inline(always)]
    pub fn for_others(&self) -> impl Iterator<Item = Source<'a>> + Clone {
        let keeps = self.pattern.split_source || self.pattern.to == Some(self.view.rank);
        let own = keeps.then(|| self.pattern.index_for(self.view.rank));
        self.pieces
            .iter()
            .enumerate()
            .map(move |(index, piece)| if own == Some(index) { Source::EMPTY } else { *piece })
    }

    /// What a member's post holds for the rank `to`.
    #[inline(always)]
    pub fn piece_in<'b>(&self, post: Source<'b>, to: usize) -> Source<'b> {
        Bundle::of(post, self.pattern.index_for(self.view.size - 1) + 1).piece(self.pattern.index_for(to))
    }

    /// What the member at `sender` has posted or lent for the rank `to`. `loans` are open if anyone has lent.
    #[inline(always)]
    pub fn piece<'b>(
        &self,
        seat: &'b Seat,
        loans: Option<&'b LentSources<'_>>,
        sender: usize,
        to: usize,
    ) -> Source<'b> {
        match loans.filter(|_| seat.is_lent(sender)) {
            Some(loans) => loans.of(sender, self.pattern.index_for(to)),
            None => self.piece_in(seat.posted(sender), to),
        }
    }

    /// The pieces that this member gets from its own group, and their senders' ranks.
    #[inline(always)]
    pub fn local_pieces<'b>(
        &'b self,
        seat: &'b Seat,
        loans: Option<&'b LentSources<'_>>,
    ) -> impl Iterator<Item = (usize, Source<'b>)> {
        let (me, ranks) = (self.view.rank, self.view.neighbours());
        self.pattern.senders(self.view, self.view.group).map(move |sender| match sender == seat.index() {
            true => (me, self.pieces[self.pattern.index_for(me)]),
            false => (ranks[sender], self.piece(seat, loans, sender, me)),
        })
    }

    /// Room for pieces of these lengths. Ends the job if the destination is too short.
    #[inline(always)]
    pub fn room<'b>(
        &self,
        sink: &'b mut (impl Sink + ?Sized),
        mut lens: impl Iterator<Item = usize> + Clone,
    ) -> Target<'b> {
        let (total, room) = (lens.clone().sum::<usize>(), sink.make_room(&mut lens));
        if room.len() < total {
            let [room, total] = [room.len(), total].map(|bytes| bytes / self.call.element.size);
            self.view.actor.misuse(
                self.call,
                format_args!("the destination holds {room} elements, but {total} have come"),
            );
        }
        room
    }

    /// Where each piece of these lengths goes.
    pub fn places<'b>(&self, sink: &'b mut dyn Sink, lens: &[usize]) -> List<Target<'b>> {
        let (room, mut end) = (self.room(sink, lens.iter().copied()), 0);
        let place = |len: &usize| {
            end += len;
            room.slice(end - len..end)
        };
        lens.iter().map(place).collect()
    }
}
