//! The part of a team that needs no turn, and so can be shared with other threads.

use super::roster::Roster;
use crate::progress::{Actor, Uncounted};
use std::marker::PhantomData;
use std::sync::Arc;

/// An image's place in a team, and its tagged messages to and from the other members.
///
/// A [`Team`](crate::Team) derefs to it on the image's thread, and a [`Handle`](crate::Handle) on any.
pub struct Messenger {
    pub(crate) actor: Actor,
    pub(crate) roster: Arc<Roster>,
    pub(crate) world_rank: usize,
    rank: usize,
    size: usize,
    uncounted: Uncounted,
}

impl Messenger {
    pub(super) fn new(actor: Actor, roster: Arc<Roster>, rank: usize) -> Self {
        Self { world_rank: actor.rank(), actor, size: roster.size(), roster, rank, uncounted: PhantomData }
    }

    pub(crate) fn duplicate(&self) -> Self {
        Self::new(self.actor.clone(), self.roster.clone(), self.rank)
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
}

impl AsRef<Self> for Messenger {
    fn as_ref(&self) -> &Self {
        self
    }
}
