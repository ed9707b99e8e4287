//! What a collective call has to work with, once it is its turn.

use super::roster::Roster;
use crate::call::Call;
use crate::network::Link;
use crate::node::Seat;
use crate::progress::Actor;
use crate::span::Scratch;
use std::sync::Arc;

/// One image's part in one team.
pub(crate) struct Member {
    pub who: Who,
    pub seat: Seat,
    pub scratch: [Scratch; 2],
}

/// The part of a [`Member`] that a call only reads.
pub(crate) struct Who {
    pub actor: Actor,
    pub roster: Arc<Roster>,
    pub rank: usize,
    pub party: usize,
    /// The index and the signature of the current call.
    call: (u64, u64),
}

impl Member {
    pub(super) fn new(actor: Actor, roster: Arc<Roster>, rank: usize, seat: Seat) -> Self {
        let who = Who { actor, party: roster.party_of(rank), roster, rank, call: (0, 0) };
        Self { who, seat, scratch: Default::default() }
    }

    /// See [`Seat::begin`].
    #[inline]
    pub fn begin(&mut self, call: &Call, regular: bool) {
        let signature = call.signature();
        self.who.call = (self.seat.begin(call, signature, regular), signature);
    }
}

impl Who {
    /// The ranks that share this member's board, by seat.
    #[inline]
    pub fn neighbours(&self) -> &[usize] {
        self.roster.ranks(self.party)
    }

    #[inline]
    pub fn seat_of(&self, rank: usize) -> Option<usize> {
        self.roster.seat_in(self.party, rank)
    }

    #[inline]
    pub fn is_networked(&self) -> bool {
        self.roster.nodes.len() > 1
    }

    /// The way to the team's other parties, for the current call.
    pub fn link(&self) -> Link<'_> {
        Link {
            network: self.actor.runtime.network.as_ref().expect("a team of several parties has a network"),
            team: self.roster.id,
            nodes: &self.roster.nodes,
            party: self.party,
            image: self.actor.image,
            call: self.call.0,
            signature: self.call.1,
        }
    }
}
