//! The part of a team that needs no turn, and so can be shared with other threads.

use crate::base::call::Site;
use crate::engine::collective::even_share;
use crate::engine::membership::Roster;
use crate::engine::{Actor, Subscription, Uncounted, shareable};
use std::fmt::Display;
use std::marker::PhantomData;
use std::ops::Range;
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

shareable!([] Messenger { actor, roster, world_rank, context, rank, size, subscription } but uncounted);

impl Messenger {
    pub(super) fn new(actor: Actor, roster: Arc<Roster>, rank: usize) -> Self {
        Self {
            world_rank: actor.rank(),
            subscription: Subscription::new(&actor, roster.id),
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

    /// This member's block of `0..total`. Not collective.
    ///
    /// Blocks lie in rank order, and the first `total % size` are one longer than the rest, as in
    /// [`Team::allocate_blocks`](crate::Team::allocate_blocks) and
    /// [`Team::reduce_scatter`](crate::Team::reduce_scatter).
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(3).run(|image| {
    /// assert_eq!(image.world().share(7), [0..3, 3..5, 5..7][image.rank()]);
    /// assert_eq!(image.world().share(1), [0..1, 1..1, 1..1][image.rank()]);
    /// # }).unwrap();
    /// ```
    pub fn share(&self, total: usize) -> Range<usize> {
        even_share(total, self.rank(), self.size())
    }
}

impl AsRef<Self> for Messenger {
    fn as_ref(&self) -> &Self {
        self
    }
}
