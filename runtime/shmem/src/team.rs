//! Teams, active sets and contexts.
//!
//! A context is only a name for a team's numbering. All of a PE's accesses travel together, in order.

use crate::abi::*;
use crate::slots::Slots;
use parweave::{Image, Team};
use rustc_hash::FxHashMap;
use std::sync::Mutex;

pub(crate) struct Teams {
    /// At hand, since most calls are on it.
    pub world: Member,
    pub members: Slots<Member>,
    pub contexts: Slots<TeamId>,
    /// By start, stride and size. Making a team takes messages, so each is kept.
    pub active_sets: Mutex<FxHashMap<[usize; 3], TeamId>>,
}

pub(crate) struct Member {
    pub team: Team,
    /// Held for a collective call, if the PE has threads.
    pub turn: Mutex<()>,
    pub config: TeamConfig,
    /// Those that are destroyed with the team.
    pub contexts: Mutex<Vec<ContextId>>,
}

// SAFETY: what ties a `Team` to a thread is its reference count and its counts of calls, which only
// collective calls touch. Those take `turn`. What different teams of an image share is behind locks.
unsafe impl Send for Member {}
// SAFETY: likewise.
unsafe impl Sync for Member {}

impl Member {
    pub fn of(team: Team, config: TeamConfig) -> Self {
        Self { team, turn: Mutex::new(()), config, contexts: Mutex::default() }
    }
}

impl Teams {
    pub fn new(image: &Image) -> Self {
        let (world, members, contexts) =
            (Member::of(image.world().clone(), TeamConfig::default()), Slots::new(), Slots::new());
        // The world's slot only keeps its handle from being given out.
        let predefined = [image.world(), image.node_team()]
            .map(|team| TeamId(members.insert(Member::of(team.clone(), TeamConfig::default()))));
        let default = ContextId(contexts.insert(TeamId::WORLD));
        assert!(predefined == [TeamId::WORLD, TeamId::SHARED] && default == ContextId::DEFAULT);
        Self { world, members, contexts, active_sets: Mutex::default() }
    }

    pub fn add(&self, team: Team, config: TeamConfig) -> TeamId {
        TeamId(self.members.insert(Member::of(team, config)))
    }
}
