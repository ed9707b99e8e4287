//! Making teams out of the members of another.

use super::collective::Buffers;
use super::grid::Grid;
use super::team::Team;
use crate::base::call::{Call, Kind, Site};
use crate::base::envelope::INTERNAL;
use crate::base::error::{Error, ErrorKind};
use crate::base::line::SourceLine;
use crate::engine::Subscription;
use crate::engine::collective::{Max, NO_OPERATOR, Operation};
use bytemuck::{Pod, Zeroable};
use std::fmt;

/// What a member tells the others in a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Ballot {
    colour: usize,
    key: usize,
    /// The id of its team, should it come first there. Zero if it joins none.
    id: u64,
}

/// The ranks `start`, `start + stride` and so on.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Progression {
    start: usize,
    stride: isize,
    size: usize,
}

impl Progression {
    fn nth(self, index: usize) -> Option<usize> {
        self.start.checked_add_signed(self.stride.checked_mul(index.try_into().ok()?)?)
    }

    fn position(self, rank: usize) -> Option<usize> {
        let index = rank.abs_diff(self.start) / self.stride.unsigned_abs().max(1);
        (index < self.size && self.nth(index) == Some(rank)).then_some(index)
    }
}

impl fmt::Display for Progression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "strided(start {}, stride {}, size {})", self.start, self.stride, self.size)
    }
}

/// Making teams. A new team has the default sync modes, and may outlive this one.
impl Team {
    /// The team of the members that give the same `colour`, ordered by `key` and then by rank. Collective.
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(5).run(|image| {
    /// let team = image.world().split(image.rank() % 2, 0);
    /// assert_eq!((team.rank(), team.size()), (image.rank() / 2, 3 - image.rank() % 2));
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn split(&self, colour: usize, key: usize) -> Self {
        self.split_some(Some(colour), key).expect("a member with a colour has a team")
    }

    /// The team of the members that give `true`, in order. The others get `None`. Collective.
    #[track_caller]
    pub fn filter(&self, joins: bool) -> Option<Self> {
        self.split_some(joins.then_some(0), 0)
    }

    /// The members that share this image's node, in order. Collective.
    #[track_caller]
    pub fn split_by_node(&self) -> Self {
        self.split(self.actor.runtime.node, 0)
    }

    /// The members that share this image's node and its NUMA domain, in order. Collective.
    #[track_caller]
    pub fn split_by_numa(&self) -> Self {
        let [_, numa, _] = self.own.memberships.registry.domains[self.actor.image];
        self.split(numa * self.actor.runtime.nodes() + self.actor.runtime.node, 0)
    }

    /// The team of each node's first member. The others get `None`. Collective.
    #[track_caller]
    pub fn one_per_node(&self) -> Option<Self> {
        let here = self.actor.runtime.own_ranks().filter_map(|world_rank| self.roster.rank_of(world_rank));
        self.filter(here.min() == Some(self.rank()))
    }

    /// The team of the `size` ranks `start`, `start + stride` and so on, in that order.
    ///
    /// Collective over those ranks alone. Others need not call it, and get `None` at once. Ends the
    /// job unless the ranks are distinct, and all in this team.
    #[track_caller]
    pub fn strided(&self, start: usize, stride: isize, size: usize) -> Option<Self> {
        let _observation = self.actor.observe("strided", 0);
        let (ranks, site) = (Progression { start, stride, size }, SourceLine::caller());
        let call = format_args!("{ranks} at {site}");
        let last = ranks.nth(size.checked_sub(1)?).filter(|&last| last.max(start) < self.size());
        if last.is_none() || (stride == 0 && size > 1) {
            self.actor
                .misuse(&call, format_args!("these are not distinct ranks of a team of {}", self.size()));
        }
        let (rank, nth) =
            (ranks.position(self.rank())?, |index| ranks.nth(index).expect("it has been checked"));

        // The first member names the team, and the name goes down a binary tree.
        let mut messenger = self.duplicate();
        messenger.context |= INTERNAL;
        let mut news = [[self.own.memberships.fresh_id(), 0, 0, 0]];
        news[0][1..].copy_from_slice(bytemuck::cast_slice(&[ranks]));
        if let Some(parent) = rank.checked_sub(1).map(|before| nth(before / 2)) {
            messenger.receive(&mut news, parent, 0).expect("only this call sends here");
            let theirs: Progression = bytemuck::cast_slice(&news[0][1..])[0];
            if theirs != ranks {
                let (me, other) = (self.world_rank, self.roster.world_rank(parent));
                let message =
                    format!("images disagree on a team\n  image {me}: {call}\n  image {other}: {theirs}");
                self.actor.waiters().fail(Error::new(ErrorKind::Disagreement, message));
            }
        }
        for child in (2 * rank + 1..size).take(2) {
            messenger.send(&news, nth(child), 0);
        }
        let team = self.join(news[0][0], rank, (0..size).map(nth));
        // Otherwise the first member could make any number of teams before the others had one.
        Operation::bare(&team, Kind::Strided).block(&team, NO_OPERATOR.as_ref());
        Some(team)
    }

    #[track_caller]
    fn split_some(&self, colour: Option<usize>, key: usize) -> Option<Self> {
        Subscription::expect_team(&self.actor);
        let team = self.vote_and_join(colour, key);
        Subscription::has_made_team(&self.actor);
        team
    }

    #[track_caller]
    fn vote_and_join(&self, colour: Option<usize>, key: usize) -> Option<Self> {
        let id = colour.map_or(0, |_| self.own.memberships.fresh_id());
        let (mine, mut ballots) =
            (Ballot { colour: colour.unwrap_or(0), key, id }, bytemuck::zeroed_vec(self.size()));
        let plain = self.plain();
        Operation::new(&plain, Kind::Split, Buffers::Apart(&[mine], &mut ballots), 0)
            .block(&plain, NO_OPERATOR.as_ref());

        let colour = colour?;
        let alike = |rank: &usize| ballots[*rank].id != 0 && ballots[*rank].colour == colour;
        let places = (0..self.size()).filter(alike).map(|rank| (ballots[rank].key, rank));
        let (_, first) = places.clone().min()?;
        let rank = places.clone().filter(|place| *place < (key, self.rank())).count();
        // Only one member of each node has to sort.
        let in_order = std::iter::once_with(|| {
            let mut places = Vec::from_iter(places);
            places.sort_unstable();
            places
        });
        Some(self.join(ballots[first].id, rank, in_order.flatten().map(|(_, rank)| rank)))
    }

    /// Joins the team `id` of these `members` of this one.
    #[track_caller]
    fn join(&self, id: u64, rank: usize, members: impl Iterator<Item = usize>) -> Self {
        let memberships = &self.own.memberships;
        let world_ranks = || members.map(|rank| self.roster.world_rank(rank)).collect();
        Team::new(memberships.join((id, memberships.grouping), rank, Call::bare(Kind::Leave), world_ranks))
    }

    /// Lays the members out in `rows` and `columns`. Collective.
    ///
    /// A `None` is worked out from the team's size. With two, the grid is as square as it can be, and no
    /// wider than it is tall. Ends the job unless the members fill the grid, and agree on its shape.
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(6).run(|image| {
    /// let grid = image.world().grid(None, None);
    /// assert_eq!(grid.shape(), (3, 2));
    /// assert_eq!(grid.neighbour(-1, 0), image.rank().checked_sub(2));
    /// grid.row().barrier();
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn grid(&self, rows: impl Into<Option<usize>>, columns: impl Into<Option<usize>>) -> Grid {
        let _observation = self.actor.observe("grid", 0);
        let (size, rows, call) = (self.size(), rows.into(), Site::of("grid"));
        let squarest = || (1..=size.isqrt()).rfind(|columns| size.is_multiple_of(*columns));
        let columns =
            columns.into().or_else(|| rows.map_or_else(squarest, |rows| size.checked_div(rows))).unwrap_or(0);
        let rows = rows.or(size.checked_div(columns)).unwrap_or(0);
        if rows.checked_mul(columns) != Some(size) {
            self.actor.misuse(&call, format_args!("a team of {size} does not fill {rows} rows of {columns}"));
        }
        let mut extremes = [columns, !columns];
        self.plain().reduce_all_in_place(&mut extremes, Max);
        let (most, least) = (extremes[0], !extremes[1]);
        if most != least {
            self.actor
                .misuse(&call, format_args!("some images ask for {least} columns, and some for {most}"));
        }
        Grid { row: self.split(self.rank() / columns, 0), column: self.split(self.rank() % columns, 0) }
    }
}
