//! How uneven pieces move inside a node.
//!
//! Lengths travel with the data. A sender with little posts a bundle, and one with much lends its
//! pieces. Loans take a second step to end. So does every call in which some member cannot tell
//! whether there are any: a gather, or one across nodes.
#![allow(unsafe_code)]

use super::bundle::{self, Bundle, bundle_len};
use crate::base::call::Call;
use crate::base::span::{Combine, Source, Target, total_len};
use crate::base::thresholds::STREAMED_ON_REQUEST_BYTES;
use crate::engine::collective::blocks::Pattern;
use crate::engine::collective::methods::{Method, posts_move, stream_part};
use crate::engine::membership::View;
use crate::transport::node::{Distance, Lender, Loans, Purpose, Seat};
use smallvec::SmallVec;
use std::future::poll_fn;
use std::ops::Range;
use std::task::{Poll, ready};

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

#[derive(Default)]
struct Outcome {
    bytes: usize,
    /// The same for all members.
    could_stream: bool,
}

impl<'a> UnevenMove<'a> {
    /// Returns how many bytes this member got.
    pub async fn run(&self, seat: &mut Seat, distance: &mut Distance, sink: &mut dyn Sink) -> usize {
        if self.is_short() {
            poll_fn(|_| self.try_send_short(seat)).await;
            if let Some(bytes) = poll_fn(|_| self.try_receive_short(seat, sink)).await {
                return bytes;
            }
        }
        self.run_long(seat, distance, sink).await
    }

    /// Whether this member posts its pieces.
    #[inline(always)]
    pub fn is_short(&self) -> bool {
        posts_move(self.view, self.for_others().map(Source::len).sum())
    }

    #[inline(always)]
    pub fn try_send_short(&self, seat: &mut Seat) -> Poll<()> {
        self.try_post(seat, self.for_others(), false)
    }

    /// Ends a call in which all senders have posted their pieces. `None` if it must go on in [`Self::run_long`].
    #[inline(always)]
    pub fn try_receive_short(&self, seat: &mut Seat, sink: &mut (impl Sink + ?Sized)) -> Poll<Option<usize>> {
        let Self { view, pattern, .. } = *self;
        if view.is_networked || pattern.to.is_some() {
            return Poll::Ready(None);
        }
        let senders = pattern.from.map_or(0..view.size, |root| root..root + 1);
        // Others' posts are likely to be about as long as ours.
        seat.expect(senders.clone(), bundle_len(self.pieces.len(), self.for_others().map(Source::len).sum()));
        ready!(self.try_hear(seat, &senders));
        if senders.clone().any(|sender| sender != view.rank && seat.is_lent(sender)) {
            return Poll::Ready(None);
        }
        let pieces = senders.map(
            #[inline(always)]
            |sender| match sender == view.rank {
                true => self.pieces[self.index_for(sender)],
                false => self.piece(seat, None, sender, view.rank),
            },
        );
        let (room, mut end) = (self.room(sink, pieces.clone().map(Source::len)), 0);
        for piece in pieces {
            end += piece.len();
            room.slice(end - piece.len()..end).copy_from(piece);
        }
        view.actor.note_method(self.call, Method::Posted.name());
        Poll::Ready(Some(end))
    }

    /// The rest of a call, after a short member's post or in place of a long one's.
    pub async fn run_long(&self, seat: &mut Seat, distance: &mut Distance, sink: &mut dyn Sink) -> usize {
        let mut outcome = Outcome::default();
        let mut receive = async |seat: &mut Seat| {
            outcome = match self.view.is_networked {
                true => Outcome { bytes: Box::pin(self.across_nodes(seat, sink)).await, could_stream: false },
                false => self.in_node(seat, sink, distance.was_far()).await,
            };
        };
        if self.is_short() {
            receive(seat).await;
            seat.post(Source::EMPTY, None).await;
        } else {
            let body = async |lender: &mut Lender<'_>| {
                self.wake_if_root(lender);
                receive(lender).await;
            };
            // SAFETY: the pieces are only read.
            unsafe { seat.lend(Purpose::Data, self.pieces, &[], body) }.await;
        }
        if outcome.could_stream {
            // For the next call: measuring takes steps, which would have ended this one's loans.
            distance
                .is_far(seat, self.for_others().max_by_key(|piece| piece.len()).unwrap_or(Source::EMPTY))
                .await;
        }
        outcome.bytes
    }

    #[inline(always)]
    fn wake_if_root(&self, seat: &Seat) {
        if self.pattern.from == Some(self.view.rank) {
            seat.wake_members();
        }
    }

    /// The index of a sender's piece for the rank `to`.
    #[inline(always)]
    pub fn index_for(&self, to: usize) -> usize {
        if self.pattern.split_source { to } else { 0 }
    }

    /// The index of a receiver's piece from the rank `from`.
    #[inline(always)]
    pub fn index_from(&self, from: usize) -> usize {
        if self.pattern.split_target { from } else { 0 }
    }

    /// This member's pieces, with an empty one for any that only it gets.
    #[inline(always)]
    fn for_others(&self) -> impl Iterator<Item = Source<'a>> + Clone {
        let keeps = self.pattern.split_source || self.pattern.to == Some(self.view.rank);
        let own = keeps.then(|| self.index_for(self.view.rank));
        self.pieces
            .iter()
            .enumerate()
            .map(move |(index, piece)| if own == Some(index) { Source::EMPTY } else { *piece })
    }

    #[inline(always)]
    fn try_post(
        &self,
        seat: &mut Seat,
        pieces: impl Iterator<Item = Source<'a>> + Clone,
        streams: bool,
    ) -> Poll<()> {
        let (count, data) = (self.pieces.len(), pieces.clone().map(Source::len).sum());
        ready!(seat.try_post(
            bundle_len(count, data),
            None::<&dyn Combine>,
            #[inline(always)]
            |post| bundle::write(post, count, pieces, streams)
        ));
        self.wake_if_root(seat);
        Poll::Ready(())
    }

    /// What the member at `sender` has posted or lent for the rank `to`. `loans` are open if anyone has lent.
    #[inline(always)]
    pub fn piece<'b>(
        &self,
        seat: &'b Seat,
        loans: Option<&'b Loans<'_>>,
        sender: usize,
        to: usize,
    ) -> Source<'b> {
        match loans.filter(|_| seat.is_lent(sender)) {
            Some(loans) => loans.source(sender, self.index_for(to)),
            None => Bundle::of(seat.posted(sender), self.index_for(self.view.size - 1) + 1)
                .piece(self.index_for(to)),
        }
    }

    /// The pieces that this member gets from its own group, and their senders' ranks.
    #[inline(always)]
    pub fn local_pieces<'b>(
        &'b self,
        seat: &'b Seat,
        loans: Option<&'b Loans<'_>>,
    ) -> impl Iterator<Item = (usize, Source<'b>)> {
        let (me, ranks) = (self.view.rank, self.view.neighbours());
        self.pattern.senders(self.view, self.view.group).map(move |sender| match sender == seat.index() {
            true => (me, self.pieces[self.index_for(me)]),
            false => (ranks[sender], self.piece(seat, loans, sender, me)),
        })
    }

    /// Room for pieces of these lengths. Ends the job if the destination is too short.
    #[inline(always)]
    fn room<'b>(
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

    /// Ready once the senders have posted.
    #[inline(always)]
    fn try_hear(&self, seat: &mut Seat, senders: &Range<usize>) -> Poll<()> {
        match self.pattern.from {
            Some(_) => seat.try_hear_from(senders.start).map(drop),
            None => seat.try_meet(),
        }
    }

    #[inline(always)]
    async fn in_node(&self, seat: &mut Seat, sink: &mut dyn Sink, is_far: bool) -> Outcome {
        let Self { view, pattern, .. } = *self;
        if !pattern.receives(view.rank) {
            self.places(sink, &[]);
            return Outcome::default();
        }
        let senders = pattern.senders(view, 0);
        poll_fn(|_| self.try_hear(seat, &senders)).await;
        let lenders = senders.clone().filter(|&sender| seat.is_lent(sender));
        let loans = if lenders.clone().next().is_some() { Some(seat.visit().await) } else { None };
        let pieces = List::from_iter(self.local_pieces(seat, loans.as_ref()).map(|(_, piece)| piece));
        let places = self.places(sink, &List::from_iter(pieces.iter().map(|piece| piece.len())));

        // The senders of a gather hear nothing, so could not know how many steps to take.
        let could_stream =
            loans.is_some() && pattern.to.is_none() && stream_part(view, pattern, 0, None).is_some();
        let outcome = Outcome { bytes: total_len(&places), could_stream };
        let lent = |sender| (0..view.size).filter(move |&to| to != sender).map(move |to| (sender, to));
        let lens =
            lenders.flat_map(lent).map(|(sender, to)| self.piece(seat, loans.as_ref(), sender, to).len());
        let longest = if could_stream && is_far { lens.max().unwrap_or(0) } else { 0 };
        let method = match loans {
            None => Method::Posted,
            Some(_) if longest >= STREAMED_ON_REQUEST_BYTES => Method::Streamed(0),
            Some(_) => Method::Lent,
        };
        view.actor.note_method(self.call, method.name());
        if !matches!(method, Method::Streamed(_)) {
            // Each starts with its own, so that members spread out.
            let first = seat.index().min(pieces.len() - 1);
            (first..pieces.len()).chain(0..first).for_each(|index| places[index].copy_from(pieces[index]));
            return outcome;
        }
        for (index, _) in senders.clone().enumerate().filter(|&(_, sender)| !seat.is_lent(sender)) {
            places[index].copy_from(pieces[index]);
        }
        let is_lender = seat.is_lent(seat.index());
        drop(pieces);
        drop(loans);
        Box::pin(self.stream(seat, &places, longest, is_lender)).await;
        outcome
    }

    /// The lenders post their pieces after all, part by part, through main memory.
    async fn stream(&self, seat: &mut Seat, places: &[Target<'_>], longest: usize, is_lender: bool) {
        let Self { view, pattern, .. } = *self;
        let part_len = stream_part(view, pattern, longest, None).expect("the caller has asked");
        let senders = pattern.senders(view, 0);
        let own =
            is_lender.then(|| (self.pieces[self.index_for(view.rank)], places[self.index_from(view.rank)]));
        let part = |len: usize, start: usize| start.min(len)..len.min(start + part_len);
        let mut start = 0;
        while start < longest {
            let parts = self
                .for_others()
                .map(|piece| if is_lender { piece.slice(part(piece.len(), start)) } else { Source::EMPTY });
            poll_fn(|_| self.try_post(seat, parts.clone(), true)).await;
            if let Some((piece, place)) = own {
                let end = if start + part_len < longest { part(piece.len(), start).end } else { piece.len() };
                place.slice(start.min(end)..end).copy_from(piece.slice(start.min(end)..end));
            }
            poll_fn(|_| self.try_hear(seat, &senders)).await;
            for sender in senders.clone().filter(|&sender| sender != view.rank) {
                let part = self.piece(seat, None, sender, view.rank);
                if !part.is_empty() {
                    places[self.index_from(sender)].slice(start..start + part.len()).copy_from(part);
                }
            }
            start += part_len;
        }
    }
}
