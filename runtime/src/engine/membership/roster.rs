//! Who is in a team, and how its members fall into groups: those that share a board.

/// Which members form a group.
#[derive(Clone, Copy)]
pub(crate) enum Grouping {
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
    /// Each group's node.
    pub nodes: Box<[usize]>,
    /// The most members that a group has.
    pub widest: usize,
    /// Whether some group's ranks are not consecutive.
    pub is_interleaved: bool,
    /// Team ranks, group by group.
    ranks: Box<[usize]>,
    /// Where each group starts in `ranks`, and then the team's size.
    starts: Box<[usize]>,
    /// Each rank's group.
    groups: Box<[u32]>,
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
        grouping: Grouping,
    ) -> Self {
        let mut group_of_node = rustc_hash::FxHashMap::default();
        let mut nodes = Vec::new();
        let group = |node| {
            let fresh = nodes.len();
            let group = match grouping {
                Grouping::Nodes => *group_of_node.entry(node).or_insert(fresh),
                Grouping::Runs if nodes.last() == Some(&node) => fresh - 1,
                Grouping::Runs | Grouping::Images => fresh,
            };
            nodes.extend((group == fresh).then_some(node));
            group as u32
        };
        let groups: Box<[u32]> = world_ranks.iter().map(|&rank| node_of(rank)).map(group).collect();
        let mut ranks: Box<[usize]> = (0..groups.len()).collect();
        ranks.sort_by_key(|&rank| groups[rank]);
        let starts: Box<[usize]> = (0..=nodes.len())
            .map(|group| ranks.partition_point(|&rank| (groups[rank] as usize) < group))
            .collect();
        let widest = starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        let mut by_world_rank: Box<[u32]> = (0..ranks.len() as u32).collect();
        by_world_rank.sort_by_key(|&rank| world_ranks[rank as usize]);
        let is_interleaved = !groups.is_sorted();
        Self {
            id,
            nodes: nodes.into(),
            widest,
            is_interleaved,
            ranks,
            starts,
            groups,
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

    /// A group's ranks, in order. A member's place in them is its seat at the board.
    #[inline]
    pub fn ranks(&self, group: usize) -> &[usize] {
        &self.ranks[self.starts[group]..self.starts[group + 1]]
    }

    #[inline]
    pub fn group_of(&self, rank: usize) -> usize {
        self.groups[rank] as usize
    }

    /// The seat of `rank`, if it is in `group`.
    #[inline]
    pub fn seat_in(&self, group: usize, rank: usize) -> Option<usize> {
        self.ranks(group).binary_search(&rank).ok()
    }
}
