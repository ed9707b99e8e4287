//! How uneven pieces move inside a node.
//!
//! Lengths travel with the data. A sender with little posts a bundle, and one with much lends its
//! pieces. Loans take a second step to end. So does every call in which some member cannot tell
//! whether there are any: a gather, or one across nodes.

use super::part::Uneven;
use super::pieces::{List, Sink, UnevenMove};
use crate::base::span::{Source, total_len};
use crate::base::thresholds::STREAMED_ON_REQUEST_BYTES;
use crate::engine::collective::methods::{Method, posts_move, stream_part};
use crate::engine::collective::posted::{Part, Posted, stream};
use crate::transport::node::{Distance, Seat};
use std::future::poll_fn;
use std::task::{Poll, ready};

#[derive(Default)]
struct Outcome {
    bytes: usize,
    /// The same for all members.
    could_stream: bool,
}

impl UnevenMove<'_> {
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
        Posted(Uneven::whole(self)).try_send(seat)
    }

    /// Ends a call in which all senders have posted their pieces. `None` if it must go on in [`Self::run_long`].
    #[inline(always)]
    pub fn try_receive_short(&self, seat: &mut Seat, sink: &mut (impl Sink + ?Sized)) -> Poll<Option<usize>> {
        let Self { view, pattern, .. } = *self;
        if view.is_networked || pattern.to.is_some() {
            return Poll::Ready(None);
        }
        let senders = pattern.from.map_or(0..view.size, |root| root..root + 1);
        ready!(seat.try_hear(pattern.from, Uneven::whole(self).post_len()));
        // Not `any`, which stays a call here.
        for sender in senders.clone() {
            if sender != view.rank && seat.is_lent(sender) {
                return Poll::Ready(None);
            }
        }
        let own = pattern.index_for(view.rank);
        let pieces = senders.map(
            #[inline(always)]
            |sender| match sender == view.rank {
                true => self.pieces[own],
                false => self.piece_in(seat.posted(sender), view.rank),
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
            let body = async |seat: &mut Seat| {
                if self.pattern.from == Some(self.view.rank) {
                    seat.wake_members();
                }
                receive(seat).await;
            };
            seat.lend_to_read(self.pieces, body).await;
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
    async fn in_node(&self, seat: &mut Seat, sink: &mut dyn Sink, is_far: bool) -> Outcome {
        let Self { view, pattern, .. } = *self;
        if !pattern.receives(view.rank) {
            self.places(sink, &[]);
            return Outcome::default();
        }
        let senders = pattern.senders(view, 0);
        poll_fn(|_| seat.try_hear(pattern.from, 0)).await;
        let lenders = senders.clone().filter(|&sender| seat.is_lent(sender));
        let loans = if lenders.clone().next().is_some() { Some(seat.lent_sources().await) } else { None };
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
        // The lenders post their pieces after all, part by part, and the others have nothing left.
        let is_lender = seat.is_lent(seat.index());
        let left =
            List::from_iter(self.pieces.iter().map(|&piece| if is_lender { piece } else { Source::EMPTY }));
        let left = UnevenMove { pieces: &left, ..*self };
        let part_len = stream_part(view, pattern, longest, None).expect("it could stream");
        drop(pieces);
        drop(loans);
        Box::pin(stream(seat, longest, part_len, |part| Uneven::streamed(&left, part, &places))).await;
        outcome
    }
}
