//! A node's part of a team, which its members there share.

use super::roster::{Parties, Roster};
use crate::base::sync::Mutex;
use crate::engine::runtime::Runtime;
use crate::transport::node::{Board, Domains};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock, Weak};

/// The teams that have members in this node.
pub(crate) struct Registry {
    /// Where each of the node's images runs.
    pub domains: Box<[Domains]>,
    charters: Mutex<FxHashMap<u64, Weak<Charter>>>,
}

pub(crate) struct Charter {
    pub roster: Arc<Roster>,
    /// By party, in order.
    boards: Vec<(usize, Arc<Board>)>,
    /// The same team in parties of consecutive ranks, once that has been needed.
    in_runs: OnceLock<Arc<Charter>>,
    registry: Arc<Registry>,
}

impl Registry {
    pub fn new(domains: Box<[Domains]>) -> Arc<Self> {
        Arc::new(Self { domains, charters: Mutex::default() })
    }

    /// The charter of the team `id`. The first member to ask lists the `world_ranks`, in order.
    pub fn charter(
        self: &Arc<Self>,
        runtime: &Runtime,
        id: u64,
        parties: Parties,
        world_ranks: impl FnOnce() -> Box<[usize]>,
    ) -> Arc<Charter> {
        let mut charters = self.charters.lock();
        charters.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let roster = Roster::new(id, world_ranks(), |rank| runtime.node_of(rank), parties);
            let board = |party| {
                let image = |&rank: &usize| roster.world_rank(rank) - runtime.rank_of(0);
                let images = Box::from_iter(roster.ranks(party).iter().map(image));
                let domains = Vec::from_iter(images.iter().map(|&image| self.domains[image]));
                (party, Arc::new(Board::new(runtime.waiters.clone(), images, &domains)))
            };
            let here = (0..roster.nodes.len()).filter(|&party| roster.nodes[party] == runtime.node);
            let (boards, registry) = (here.map(board).collect(), self.clone());
            let charter =
                Arc::new(Charter { roster: roster.into(), boards, in_runs: OnceLock::new(), registry });
            charters.insert(id, Arc::downgrade(&charter));
            charter
        })
    }

    pub fn find(&self, id: u64) -> Option<Arc<Charter>> {
        self.charters.lock().get(&id)?.upgrade()
    }

    pub fn charters(&self) -> Vec<Arc<Charter>> {
        self.charters.lock().values().filter_map(Weak::upgrade).collect()
    }
}

impl Charter {
    pub fn boards(&self) -> impl Iterator<Item = &Board> {
        self.boards.iter().map(|(_, board)| &**board)
    }

    pub(super) fn in_runs(&self, runtime: &Runtime) -> &Arc<Self> {
        let roster = &self.roster;
        let world_ranks = || (0..roster.size()).map(|rank| roster.world_rank(rank)).collect();
        self.in_runs.get_or_init(|| {
            self.registry.charter(
                runtime,
                roster.id | crate::base::envelope::INTERNAL,
                Parties::Runs,
                world_ranks,
            )
        })
    }

    /// The board of one of this node's parties.
    pub(super) fn board_of(&self, party: usize) -> &Arc<Board> {
        &self.boards[self.boards.partition_point(|(other, _)| *other < party)].1
    }
}

impl Drop for Charter {
    fn drop(&mut self) {
        self.registry.charters.lock().remove(&self.roster.id);
    }
}
