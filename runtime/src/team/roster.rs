//! Who is in a team, and how its members fall into parties: those that share a board.

/// One copy for each node, shared by its members.
pub(crate) struct Roster {
    /// The same on every node, and different for every team.
    pub id: u64,
    /// Each party's node.
    pub nodes: Box<[usize]>,
    /// The most members that a party has.
    pub widest: usize,
    /// Team ranks, party by party.
    ranks: Box<[usize]>,
    /// Where each party starts in `ranks`, and then the team's size.
    starts: Box<[usize]>,
    /// Each rank's party.
    parties: Box<[u32]>,
    world_ranks: Box<[usize]>,
}

impl Roster {
    /// From the team in order. The ranks of a node form one party, or with `flat`, one each.
    pub fn new(id: u64, world_ranks: &[usize], node_of: impl Fn(usize) -> usize, flat: bool) -> Self {
        let mut party_of_node = rustc_hash::FxHashMap::default();
        let mut nodes = Vec::new();
        let mut new_party = |node| {
            nodes.push(node);
            nodes.len() as u32 - 1
        };
        let party = |node| {
            if flat { new_party(node) } else { *party_of_node.entry(node).or_insert_with(|| new_party(node)) }
        };
        let parties: Box<[u32]> = world_ranks.iter().map(|&rank| node_of(rank)).map(party).collect();
        let mut ranks: Box<[usize]> = (0..parties.len()).collect();
        ranks.sort_by_key(|&rank| parties[rank]);
        let starts: Box<[usize]> = (0..=nodes.len())
            .map(|party| ranks.partition_point(|&rank| (parties[rank] as usize) < party))
            .collect();
        let widest = starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        Self { id, nodes: nodes.into(), widest, ranks, starts, parties, world_ranks: world_ranks.into() }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.ranks.len()
    }

    #[inline]
    pub fn world_rank(&self, rank: usize) -> usize {
        self.world_ranks[rank]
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
