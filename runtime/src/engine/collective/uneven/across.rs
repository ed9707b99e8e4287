//! How uneven pieces cross between nodes.
//!
//! The leader trades a bundle with each group, and shows the members what came. Short pieces are in
//! it. For long ones the members make room and lend it, and a second round fills that.

use super::bundle::{self, Bundle, bundle_len};
use super::pieces::{List, Sink, UnevenMove};
use crate::base::span::{Source, Target, total_len};
use crate::base::thresholds::{BUNDLED_BYTES, ROUTED_BYTES};
use crate::engine::collective::crossing::{lent, pairs};
use crate::engine::collective::methods::Method;
use crate::transport::node::{RemoteBlocks, Seat};

impl UnevenMove<'_> {
    fn groups(&self) -> usize {
        self.view.roster.nodes.len()
    }

    /// The most data in a bundle between two groups.
    fn most_bundled(&self) -> usize {
        if self.groups() <= 3 { BUNDLED_BYTES } else { ROUTED_BYTES }
    }

    /// How many pieces come to this group from another.
    fn count_from(&self, group: usize) -> usize {
        let Self { view, pattern, .. } = *self;
        if group == view.group {
            0
        } else {
            pattern.senders(view, group).len() * pattern.landings(view, view.group).len()
        }
    }

    /// Returns how many bytes this member got.
    pub async fn across_nodes(&self, seat: &mut Seat, sink: &mut dyn Sink) -> usize {
        let Self { view, pattern, .. } = *self;
        view.actor.note_method(self.call, Method::Network.name());
        if seat.elect().await {
            let answer = self.trade_bundles(seat).await;
            seat.announce(Source::of(&answer));
        }
        seat.answer().await;
        let answer = Bundle::of(seat.answered(), self.groups() + 1);
        let (mut places, mut missing) = (List::new(), Vec::new());
        if pattern.receives(view.rank) {
            let loans = seat.lent_sources().await;
            let mut lens = List::from_elem(0, pattern.index_from(view.size - 1) + 1);
            self.local_pieces(seat, Some(&loans))
                .for_each(|(from, piece)| lens[pattern.index_from(from)] = piece.len());
            self.remote_pieces(seat, answer).for_each(|(index, bundle, at)| lens[index] = bundle.len_of(at));
            places = self.places(sink, &lens);
            self.local_pieces(seat, Some(&loans))
                .for_each(|(from, piece)| places[pattern.index_from(from)].copy_from(piece));
            for (index, bundle, at) in self.remote_pieces(seat, answer) {
                if bundle.has_data() {
                    places[index].copy_from(bundle.piece(at))
                } else {
                    missing.push(index)
                }
            }
        } else {
            self.places(sink, &[]);
        }
        if !answer.piece(self.groups()).is_empty() {
            let cross = async |remote: &RemoteBlocks<'_>| {
                view.link().deliver_long(&lent(view, pattern, remote), self.most_bundled()).await
            };
            seat.move_remote_pieces(view.own_group(), self.pieces, &places, &missing, cross).await;
        }
        total_len(&places)
    }

    /// Each piece from another group for this member: its index here, its bundle, and its index in that.
    fn remote_pieces<'b>(
        &'b self,
        seat: &Seat,
        answer: Bundle<'b>,
    ) -> impl Iterator<Item = (usize, Bundle<'b>, usize)> {
        let Self { view, pattern, .. } = *self;
        let (landings, place) = (pattern.landings(view, view.group).len(), pattern.index_for(seat.index()));
        (0..self.groups()).filter(move |&group| group != view.group).flat_map(move |group| {
            let (bundle, ranks) =
                (Bundle::of(answer.piece(group), self.count_from(group)), view.roster.ranks(group));
            let senders = pattern.senders(view, group).enumerate();
            senders
                .map(move |(nth, sender)| (pattern.index_from(ranks[sender]), bundle, nth * landings + place))
        })
    }

    /// The answer: a bundle of each group's bundle, and of a last piece that is empty unless long pieces come or go.
    async fn trade_bundles(&self, seat: &Seat) -> Vec<u8> {
        let Self { view, pattern, .. } = *self;
        let (loans, most, has_long) =
            (seat.lent_sources().await, self.most_bundled(), std::cell::Cell::new(false));
        let leave = |to, parcel: &mut Vec<u8>| {
            let piece =
                |(sender, receiver)| self.piece(seat, Some(&loans), sender, view.roster.ranks(to)[receiver]);
            let pieces = List::from_iter(pairs(view, pattern, view.group, to).map(piece));
            let total = total_len(&pieces);
            has_long.update(|has_long| has_long || total > most);
            parcel.resize(bundle_len(pieces.len(), if total > most { 0 } else { total }), 0);
            bundle::write(Target::of_mut(parcel), pieces.len(), pieces.into_iter(), false);
        };
        let mut parcels = vec![Vec::new(); self.groups() + 1];
        let land = |from: usize, parcel: &[u8]| {
            let bundle = Bundle::checked(Source::of(parcel), self.count_from(from), most)?;
            has_long.update(|has_long| has_long || !bundle.has_data());
            parcel.clone_into(&mut parcels[from]);
            Some(())
        };
        view.link().route(pattern.is_copied(), leave, land).await;
        if let Some(silent) =
            (0..self.groups()).find(|&group| parcels[group].is_empty() && self.count_from(group) != 0)
        {
            return view.link().reject(silent).await;
        }
        parcels[self.groups()].extend(has_long.get().then_some(0));
        let mut answer = vec![0; bundle_len(parcels.len(), parcels.iter().map(Vec::len).sum())];
        bundle::write(
            Target::of_mut(&mut answer),
            parcels.len(),
            parcels.iter().map(|parcel| Source::of(parcel)),
            false,
        );
        answer
    }
}
