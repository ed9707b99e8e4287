//! Who is in a team, and how its members fall into parties: those that share a board.

/// Which members form a party.
#[derive(Clone, Copy)]
pub(crate) enum Parties {
    /// All those of a node.
    Nodes,
    /// Those of a node whose ranks are consecutive.
    Runs,
    /// Each by itself.
    Images,
}

/// One copy for each node, shared by its members.
pub(crate) struct Roster {
    /// The same on every node, and different for every team.
    pub id: u64,
    /// Each party's node.
    pub nodes: Box<[usize]>,
    /// The most members that a party has.
    pub widest: usize,
    /// Whether some party's ranks are not consecutive.
    pub is_interleaved: bool,
    /// Team ranks, party by party.
    ranks: Box<[usize]>,
    /// Where each party starts in `ranks`, and then the team's size.
    starts: Box<[usize]>,
    /// Each rank's party.
    parties: Box<[u32]>,
    world_ranks: Box<[usize]>,
    /// Team ranks, in the order of their world ranks.
    by_world_rank: Box<[u32]>,
}

impl Roster {
    /// From the team in order.
    pub fn new(
        id: u64,
        world_ranks: Box<[usize]>,
        node_of: impl Fn(usize) -> usize,
        parties: Parties,
    ) -> Self {
        let mut party_of_node = rustc_hash::FxHashMap::default();
        let mut nodes = Vec::new();
        let party = |node| {
            let fresh = nodes.len();
            let party = match parties {
                Parties::Nodes => *party_of_node.entry(node).or_insert(fresh),
                Parties::Runs if nodes.last() == Some(&node) => fresh - 1,
                Parties::Runs | Parties::Images => fresh,
            };
            nodes.extend((party == fresh).then_some(node));
            party as u32
        };
        let parties: Box<[u32]> = world_ranks.iter().map(|&rank| node_of(rank)).map(party).collect();
        let mut ranks: Box<[usize]> = (0..parties.len()).collect();
        ranks.sort_by_key(|&rank| parties[rank]);
        let starts: Box<[usize]> = (0..=nodes.len())
            .map(|party| ranks.partition_point(|&rank| (parties[rank] as usize) < party))
            .collect();
        let widest = starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        let mut by_world_rank: Box<[u32]> = (0..ranks.len() as u32).collect();
        by_world_rank.sort_by_key(|&rank| world_ranks[rank as usize]);
        let is_interleaved = !parties.is_sorted();
        Self {
            id,
            nodes: nodes.into(),
            widest,
            is_interleaved,
            ranks,
            starts,
            parties,
            world_ranks,
            by_world_rank,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.ranks.len()
    }

    #[inline]
    pub fn world_rank(&self, rank: usize) -> usize {
        self.world_ranks[rank]
    }

    pub fn rank_of(&self, world_rank: usize) -> Option<usize> {
        let found =
            self.by_world_rank.binary_search_by_key(&world_rank, |&rank| self.world_rank(rank as usize));
        found.ok().map(|index| self.by_world_rank[index] as usize)
    }

    /// A party's ranks, in order. A member's place in them is its seat at the board.
    #[inline]
    pub fn ranks(&self, party: usize) -> &[usize] {
        &self.ranks[self.starts[party]..self.starts[party + 1]]
    }

    #[inline]
    pub fn party_of(&self, rank: usize) -> usize {
        self.parties[rank] as usize
    }

    /// The seat of `rank`, if it is in `party`.
    #[inline]
    pub fn seat_in(&self, party: usize, rank: usize) -> Option<usize> {
        self.ranks(party).binary_search(&rank).ok()
    }
}
