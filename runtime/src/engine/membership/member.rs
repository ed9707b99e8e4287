//! What a collective call has to work with, once it is its turn.

use super::charter::Charter;
use super::roster::Roster;
use crate::base::call::Call;
use crate::base::span::{Scratch, Source, Target};
use crate::engine::actor::Actor;
use crate::transport::network::{Link, Sweep};
use crate::transport::node::{Distance, Seat};
use std::sync::Arc;

/// One image's part in one team.
pub(crate) struct Member {
    pub who: Who,
    pub seat: Seat,
    pub scratch: [Scratch; 2],
    pub distance: Distance,
    charter: Arc<Charter>,
    in_runs: Option<Box<Member>>,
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
    /// Takes the seat of `rank`. Each member does this once, on a thread that acts for it.
    pub fn new(actor: Actor, charter: Arc<Charter>, rank: usize) -> Self {
        let (roster, party) = (charter.roster.clone(), charter.roster.party_of(rank));
        let index = roster.seat_in(party, rank).expect("a rank is in its party");
        let seat = Seat::take(charter.board_of(party).clone(), index);
        let (size, is_networked) = (roster.size(), roster.nodes.len() > 1);
        let who = Who { actor, size, is_networked, party, roster, rank, call: (0, 0) };
        Self { who, seat, scratch: Default::default(), distance: Distance::default(), charter, in_runs: None }
    }

    /// This member of the same team in parties of consecutive ranks, for operands that must keep their order.
    pub fn in_runs(&mut self) -> &mut Self {
        let Who { actor, rank, .. } = &self.who;
        self.in_runs.get_or_insert_with(|| {
            Box::new(Self::new(actor.clone(), self.charter.in_runs(&actor.runtime).clone(), *rank))
        })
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

    /// A step that ends once every member of the team has taken it.
    #[inline]
    pub async fn barrier(&self, seat: &mut Seat) {
        seat.post(Source::EMPTY, None).await;
        if !self.is_networked {
            return seat.meet().await;
        }
        if seat.elect().await {
            let nothing = Sweep {
                from: None,
                to: None,
                input: Source::EMPTY,
                output: Target::EMPTY,
                reduction: None,
                element_size: 1,
            };
            Box::pin(self.link().sweep(nothing)).await;
            seat.announce(Source::EMPTY);
        }
        seat.answer().await;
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
            is_lean: false,
        }
    }
}
