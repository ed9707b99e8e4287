//! The tree along which a node's images combine their arrivals.

use smallvec::SmallVec;
use std::ops::Range;

/// The most posts that one thread reads to learn that everyone has arrived.
pub(crate) const FAN_IN: usize = if cfg!(loom) { 2 } else { 8 };

/// An image's cache, NUMA domain and package, nearest first.
pub(crate) type Domains = [usize; 3];

/// Vertices `0..members` are the members, and the rest are subtrees of consecutive vertices.
#[derive(PartialEq, Debug)]
pub(super) struct Tree {
    pub parent: Vec<Option<usize>>,
    /// The children of each subtree, in rank order.
    pub children: Vec<Vec<usize>>,
    /// The vertices without a parent, in rank order. Everyone reads these.
    pub top: Vec<usize>,
}

impl Tree {
    /// A tree whose shape depends on the number of members alone.
    pub fn regular(members: usize) -> Self {
        Self::following(&vec![Domains::default(); members])
    }

    /// A tree that combines inside each cache, then each NUMA domain, then each package.
    pub fn following(domains: &[Domains]) -> Self {
        let mut tree = Self { parent: vec![None; domains.len()], children: Vec::new(), top: Vec::new() };
        let mut level: Vec<(usize, Domains)> = domains.iter().copied().enumerate().collect();
        let mut distance = 0;
        while level.len() > FAN_IN {
            let runs: Vec<_> = level.chunk_by(|a, b| a.1[distance..] == b.1[distance..]).collect();
            // A level that does not halve the vertices costs a crossing and saves little.
            if runs.len() * 2 > level.len() {
                distance += 1;
                continue;
            }
            let subtrees = runs.iter().flat_map(|run| even_parts(run.len()).map(|part| &run[part]));
            level = subtrees
                .map(|subtree| (tree.join(subtree.iter().map(|vertex| vertex.0)), subtree[0].1))
                .collect();
        }
        tree.top = level.into_iter().map(|vertex| vertex.0).collect();
        tree
    }

    /// The fewest vertices that stand for all members before `member`, in rank order.
    pub fn before(&self, member: usize) -> impl Iterator<Item = usize> {
        let members = self.parent.len() - self.children.len();
        let path =
            SmallVec::<[_; 8]>::from_iter(std::iter::successors(Some(member), |&vertex| self.parent[vertex]));
        path.into_iter().rev().flat_map(move |vertex| {
            let siblings = self.parent[vertex].map_or(&self.top, |subtree| &self.children[subtree - members]);
            siblings.iter().copied().take_while(move |&sibling| sibling != vertex)
        })
    }

    fn join(&mut self, children: impl Iterator<Item = usize>) -> usize {
        let children: Vec<_> = children.collect();
        if let [only] = children[..] {
            return only;
        }
        let subtree = self.parent.len();
        self.parent.push(None);
        children.iter().for_each(|&child| self.parent[child] = Some(subtree));
        self.children.push(children);
        subtree
    }
}

/// Splits `len` into as few parts of at most [`FAN_IN`] as possible, of nearly equal length.
fn even_parts(len: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = len.div_ceil(FAN_IN);
    (0..parts).map(move |part| part * len / parts..(part + 1) * len / parts)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn members_under(tree: &Tree, vertex: usize, members: usize) -> Vec<usize> {
        match vertex.checked_sub(members) {
            None => vec![vertex],
            Some(subtree) => {
                tree.children[subtree].iter().flat_map(|&c| members_under(tree, c, members)).collect()
            }
        }
    }

    fn depth(tree: &Tree, vertex: usize) -> u32 {
        std::iter::successors(tree.parent[vertex], |&subtree| tree.parent[subtree]).count() as u32
    }

    #[test]
    fn every_tree_is_shallow_narrow_and_in_rank_order() {
        for members in (1..300).chain([1024, 4096]) {
            for cache in [1, 3, 6, 8, 16, 1000] {
                let domains: Vec<_> =
                    (0..members).map(|i| [i / cache, i / cache / 4, i / cache / 16]).collect();
                let tree = Tree::following(&domains);
                let leaves: Vec<_> =
                    tree.top.iter().flat_map(|&v| members_under(&tree, v, members)).collect();
                assert_eq!(leaves, Vec::from_iter(0..members));
                assert!(tree.children.iter().chain([&tree.top]).all(|subtree| subtree.len() <= FAN_IN));
                assert!((0..members).all(|member| depth(&tree, member) <= members.ilog2() / 2));
            }
        }
    }

    /// The most cache lines that cross, one after the other, from a member's post to its seeing all.
    ///
    /// Each write takes one. In each subtree, all children raise the counter and the last reads the others'
    /// posts. No read is taken to overlap another, and a short operand shares its post's line.
    fn serial_crossings(tree: &Tree, members: usize) -> usize {
        let subtrees =
            |member: usize| std::iter::successors(tree.parent[member], |&subtree| tree.parent[subtree]);
        let climb = |member| {
            subtrees(member).map(|subtree| 2 * tree.children[subtree - members].len()).sum::<usize>()
        };
        1 + (0..members).map(climb).max().unwrap() + tree.top.len() - 1
    }

    #[test]
    fn crossings_grow_with_the_logarithm_of_the_images() {
        for members in [8, 64, 256, 1024, 4096] {
            // Caches of 8 cores, NUMA domains of 32 and packages of 128.
            let barrier = Tree::following(&Vec::from_iter((0..members).map(|i| [i / 8, i / 32, i / 128])));
            let counts = [barrier, Tree::regular(members)].map(|tree| serial_crossings(&tree, members));
            println!("{members} images: crossings of a barrier and of a reduce_all of floats {counts:?}");
            assert!(counts.iter().all(|&count| count <= 5 * members.ilog2() as usize));
        }
    }

    #[test]
    fn first_subtrees_stay_inside_a_cache() {
        let domains: Vec<_> = (0..96).map(|i| [i / 6, i / 24, i / 48]).collect();
        let tree = Tree::following(&domains);
        assert_eq!(tree.children[1], Vec::from_iter(6..12));
        let numa_domains: Vec<_> = tree.top.iter().map(|&v| members_under(&tree, v, 96).len()).collect();
        assert_eq!(numa_domains, [24; 4]);
    }
}
