//! A node's part of a team, which its members there share.

use super::roster::{Grouping, Roster};
use crate::base::sync::Mutex;
use crate::engine::runtime::Runtime;
use crate::transport::node::{Board, Domains};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock, Weak};

/// The teams that have members in this node.
pub(crate) struct Registry {
    /// Where each of the node's images runs.
    pub domains: Box<[Domains]>,
    local_teams: Mutex<FxHashMap<u64, Weak<LocalTeam>>>,
}

pub(crate) struct LocalTeam {
    pub roster: Arc<Roster>,
    /// By group, in order.
    boards: Vec<(usize, Arc<Board>)>,
    /// The same team in groups of consecutive ranks, once that has been needed.
    in_runs: OnceLock<Arc<LocalTeam>>,
    registry: Arc<Registry>,
}

impl Registry {
    pub fn new(domains: Box<[Domains]>) -> Arc<Self> {
        Arc::new(Self { domains, local_teams: Mutex::default() })
    }

    /// This node's part of the team `id`. The first member to ask lists the `world_ranks`, in order.
    pub fn local_team(
        self: &Arc<Self>,
        runtime: &Runtime,
        id: u64,
        grouping: Grouping,
        world_ranks: impl FnOnce() -> Box<[usize]>,
    ) -> Arc<LocalTeam> {
        let mut local_teams = self.local_teams.lock();
        local_teams.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let roster = Roster::new(id, world_ranks(), |rank| runtime.node_of(rank), grouping);
            let board = |group| {
                let image = |&rank: &usize| roster.world_rank(rank) - runtime.rank_of(0);
                let images = Box::from_iter(roster.ranks(group).iter().map(image));
                let domains = Vec::from_iter(images.iter().map(|&image| self.domains[image]));
                (group, Arc::new(Board::new(runtime.waiters.clone(), images, &domains)))
            };
            let here = (0..roster.nodes.len()).filter(|&group| roster.nodes[group] == runtime.node);
            let (boards, registry) = (here.map(board).collect(), self.clone());
            let local_team =
                Arc::new(LocalTeam { roster: roster.into(), boards, in_runs: OnceLock::new(), registry });
            local_teams.insert(id, Arc::downgrade(&local_team));
            local_team
        })
    }

    pub fn find(&self, id: u64) -> Option<Arc<LocalTeam>> {
        self.local_teams.lock().get(&id)?.upgrade()
    }

    pub fn local_teams(&self) -> Vec<Arc<LocalTeam>> {
        self.local_teams.lock().values().filter_map(Weak::upgrade).collect()
    }
}

impl LocalTeam {
    pub fn boards(&self) -> impl Iterator<Item = &Board> {
        self.boards.iter().map(|(_, board)| &**board)
    }

    pub(super) fn in_runs(&self, runtime: &Runtime) -> &Arc<Self> {
        let roster = &self.roster;
        let world_ranks = || (0..roster.size()).map(|rank| roster.world_rank(rank)).collect();
        self.in_runs.get_or_init(|| {
            self.registry.local_team(
                runtime,
                roster.id | crate::base::envelope::INTERNAL,
                Grouping::Runs,
                world_ranks,
            )
        })
    }

    /// The board of one of this node's groups.
    pub(super) fn board_of(&self, group: usize) -> &Arc<Board> {
        &self.boards[self.boards.partition_point(|(other, _)| *other < group)].1
    }
}

impl Drop for LocalTeam {
    fn drop(&mut self) {
        self.registry.local_teams.lock().remove(&self.roster.id);
    }
}
