//! What a collective call has to work with, once it is its turn.

use super::local_team::LocalTeam;
use super::roster::Roster;
use crate::base::boxed::boxed;
use crate::base::call::Call;
use crate::base::span::{Scratch, Source};
use crate::engine::actor::Actor;
use crate::transport::network::{Link, Spread, Value};
use crate::transport::node::{Distance, Seat};
use std::sync::Arc;

/// One image's part in one team.
pub(crate) struct Member {
    pub view: View,
    pub seat: Seat,
    pub scratch: [Scratch; 2],
    pub distance: Distance,
    local_team: Arc<LocalTeam>,
    in_runs: Option<Box<Member>>,
}

/// A member's view of its team: the part of a [`Member`] that a call only reads.
pub(crate) struct View {
    pub actor: Actor,
    pub roster: Arc<Roster>,
    pub rank: usize,
    pub size: usize,
    pub group: usize,
    /// Whether the team has other groups.
    pub is_networked: bool,
    /// Whether it has, and this group has no other member.
    pub is_alone: bool,
    own_lane: usize,
    /// The index and the signature of the current call.
    call: (u64, u64),
}

impl Member {
    /// Takes the seat of `rank`. Each member does this once, on a thread that acts for it.
    pub fn new(actor: Actor, local_team: Arc<LocalTeam>, rank: usize) -> Self {
        let (roster, group) = (local_team.roster.clone(), local_team.roster.group_of(rank));
        let index = roster.seat_in(group, rank).expect("a rank is in its group");
        let seat = Seat::take(local_team.board_of(group).clone(), index);
        let (size, is_networked) = (roster.size(), roster.nodes.len() > 1);
        let own_lane = actor
            .runtime
            .network
            .as_ref()
            .map_or(0, |network| network.lane_into(roster.nodes[group], roster.id));
        let is_alone = is_networked && roster.ranks(group).len() == 1;
        let view = View { is_alone, own_lane, actor, size, is_networked, group, roster, rank, call: (0, 0) };
        Self {
            view,
            seat,
            scratch: Default::default(),
            distance: Distance::default(),
            local_team,
            in_runs: None,
        }
    }

    /// This member of the same team in groups of consecutive ranks, for operands that must keep their order.
    pub fn in_runs(&mut self) -> &mut Self {
        let View { actor, rank, .. } = &self.view;
        self.in_runs.get_or_insert_with(|| {
            Box::new(Self::new(actor.clone(), self.local_team.in_runs(&actor.runtime).clone(), *rank))
        })
    }

    /// See [`Seat::begin`].
    #[inline(always)]
    pub fn begin(&mut self, call: &Call, regular: bool) {
        let signature = call.signature();
        self.view.call = (self.seat.begin(call, signature, regular), signature);
    }
}

impl View {
    /// The ranks that share this member's board, by seat.
    #[inline(always)]
    pub fn neighbours(&self) -> &[usize] {
        self.roster.ranks(self.group)
    }

    #[inline(always)]
    pub fn seat_of(&self, rank: usize) -> Option<usize> {
        if self.is_networked { self.roster.seat_in(self.group, rank) } else { Some(rank) }
    }

    /// A step that ends once every member of the team has taken it.
    #[inline]
    pub async fn barrier(&self, seat: &mut Seat) {
        let cross = || boxed(|| Spread::new(self.link(), Value::NOTHING).run());
        if self.is_alone {
            return cross().await;
        }
        seat.post(Source::EMPTY, None).await;
        if !self.is_networked {
            return seat.meet().await;
        }
        if seat.elect().await {
            cross().await;
            seat.announce(Source::EMPTY);
        }
        seat.answer().await;
    }

    /// The way to the team's other groups, for the current call.
    #[inline(always)]
    pub fn link(&self) -> Link<'_> {
        Link {
            network: self.actor.runtime.network(),
            team: self.roster.id,
            nodes: &self.roster.nodes,
            group: self.group,
            image: self.actor.image,
            call: self.call.0,
            signature: self.call.1,
            is_lean: false,
            own_lane: self.own_lane,
        }
    }
}
