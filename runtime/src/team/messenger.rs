//! The part of a team that needs no turn, and so can be shared with other threads.

use super::roster::Roster;
use crate::call::Site;
use crate::progress::{Actor, Subscription, Uncounted};
use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

/// An image's place in a team, and its tagged messages to and from the other members.
///
/// A [`Team`](crate::Team) derefs to it on the image's thread, and a [`Handle`](crate::Handle) on any.
pub struct Messenger {
    pub(crate) actor: Actor,
    pub(crate) roster: Arc<Roster>,
    pub(crate) world_rank: usize,
    /// Keeps these messages apart from those of other teams.
    pub(crate) context: u64,
    rank: usize,
    size: usize,
    subscription: Arc<Subscription>,
    uncounted: Uncounted,
}

impl Messenger {
    pub(super) fn new(actor: Actor, roster: Arc<Roster>, rank: usize) -> Self {
        Self {
            world_rank: actor.rank(),
            subscription: actor.subscribe(roster.id),
            actor,
            context: roster.id,
            size: roster.size(),
            roster,
            rank,
            uncounted: PhantomData,
        }
    }

    pub(crate) fn duplicate(&self) -> Self {
        let (actor, roster, subscription) =
            (self.actor.clone(), self.roster.clone(), self.subscription.clone());
        Self { actor, roster, subscription, ..*self }
    }

    /// This image's place in the team, from 0. Not collective.
    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many images the team has. Not collective.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The rank in `other` of this team's member `rank`, if it is in both. Not collective.
    ///
    /// Ends the job if `rank` is not in this team.
    #[track_caller]
    pub fn translate(&self, rank: usize, other: &Self) -> Option<usize> {
        self.check_rank(&Site::of("translate"), rank);
        other.roster.rank_of(self.roster.world_rank(rank))
    }

    /// Ends the job unless `rank` is in the team.
    #[inline(always)]
    pub(crate) fn check_rank(&self, call: &dyn Display, rank: usize) {
        if rank >= self.size {
            self.actor.misuse(call, format_args!("rank {rank} is not in a team of {}", self.size));
        }
    }
}

impl AsRef<Self> for Messenger {
    fn as_ref(&self) -> &Self {
        self
    }
}
