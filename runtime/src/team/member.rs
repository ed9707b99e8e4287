//! What a collective call has to work with, once it is its turn.

use super::roster::Roster;
use crate::call::Call;
use crate::network::Link;
use crate::node::{Distance, Seat};
use crate::progress::Actor;
use crate::span::Scratch;
use std::sync::Arc;

/// One image's part in one team.
pub(crate) struct Member {
    pub who: Who,
    pub seat: Seat,
    pub scratch: [Scratch; 2],
    pub distance: Distance,
}

/// The part of a [`Member`] that a call only reads.
pub(crate) struct Who {
    pub actor: Actor,
    pub roster: Arc<Roster>,
    pub rank: usize,
    pub size: usize,
    pub party: usize,
    /// Whether the team has other parties.
    pub is_networked: bool,
    /// The index and the signature of the current call.
    call: (u64, u64),
}

impl Member {
    pub(super) fn new(actor: Actor, roster: Arc<Roster>, rank: usize, seat: Seat) -> Self {
        let (size, is_networked) = (roster.size(), roster.nodes.len() > 1);
        let who = Who { actor, size, is_networked, party: roster.party_of(rank), roster, rank, call: (0, 0) };
        Self { who, seat, scratch: Default::default(), distance: Distance::default() }
    }

    /// See [`Seat::begin`].
    #[inline(always)]
    pub fn begin(&mut self, call: &Call, regular: bool) {
        let signature = call.signature();
        self.who.call = (self.seat.begin(call, signature, regular), signature);
    }
}

impl Who {
    /// The ranks that share this member's board, by seat.
    #[inline(always)]
    pub fn neighbours(&self) -> &[usize] {
        self.roster.ranks(self.party)
    }

    #[inline(always)]
    pub fn seat_of(&self, rank: usize) -> Option<usize> {
        if self.is_networked { self.roster.seat_in(self.party, rank) } else { Some(rank) }
    }

    /// The way to the team's other parties, for the current call.
    pub fn link(&self) -> Link<'_> {
        Link {
            network: self.actor.runtime.network(),
            team: self.roster.id,
            nodes: &self.roster.nodes,
            party: self.party,
            image: self.actor.image,
            call: self.call.0,
            signature: self.call.1,
        }
    }
}
