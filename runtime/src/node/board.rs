//! Where the members of a team that share a node post to one another.
//!
//! Members take the same numbered steps. At each, a member posts once in its own ring and then
//! reads what it needs. The last child of a group to post also posts for the group, so a member
//! learns that all have arrived by reading the top of the tree, and nobody waits to relay.
//!
//! # Ordering
//! - A group's counter is raised with `AcqRel`, so its last child sees all children's posts, and
//!   a post at the top happens after the posts of all members below it.
//! - A member uses the posts of a step only until its own next post: reading borrows the seat.
//! - Before reusing the memory of step `t`, a writer sees the whole top posted at a step after
//!   `t`. Every member has then posted after `t`, so has finished with it. The same wait covers
//!   the groups' rings and counters, which members write on their way up.
#![allow(unsafe_code)]

use super::log::{KEPT, Log};
use super::ring::{DEPTH, Post, Ring, STEP_ZERO, Step, reuse_distance};
use super::tree::{Domains, Tree};
use crate::call::{Call, mix};
use crate::span::{Combine, Source, Target, total_len};
use crate::sync::{AtomicBool, AtomicU32, Ordering::*};
use crate::wait::Waiters;
use crossbeam_utils::CachePadded;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

pub(crate) struct Board {
    pub(super) waiters: Arc<Waiters>,
    /// Each member's index among the node's images.
    images: Box<[usize]>,
    /// Made by the member's own thread, and so in its NUMA domain.
    rings: Box<[OnceLock<Box<Ring>>]>,
    logs: Box<[OnceLock<Box<Log>>]>,
    /// Whether each member is touching lent buffers.
    pub(super) visiting: Box<[CachePadded<AtomicBool>]>,
    /// By topology, then regular. Reductions whose bits depend on the grouping take the second.
    routes: [Route; 2],
    /// Where the agent, the member that speaks to other nodes, posts their answer.
    gate: Group,
}

struct Route {
    tree: Tree,
    groups: Box<[Group]>,
}

struct Group {
    arrivals: CachePadded<[AtomicU32; DEPTH as usize]>,
    ring: OnceLock<Box<Ring>>,
}

impl Group {
    fn new() -> Self {
        Self { arrivals: std::array::from_fn(|_| AtomicU32::new(0)).into(), ring: OnceLock::new() }
    }

    /// Whether the caller is the last of `expected` to arrive at `step`.
    fn arrive(&self, step: Step, expected: usize) -> bool {
        let arrivals = &self.arrivals[(step.number % DEPTH) as usize];
        let last = arrivals.fetch_add(1, AcqRel) as usize + 1 == expected;
        if last {
            arrivals.store(0, Relaxed);
        }
        last
    }
}

impl Board {
    pub fn new(waiters: Arc<Waiters>, images: Box<[usize]>, domains: &[Domains]) -> Self {
        let route = |tree: Tree| Route { groups: tree.children.iter().map(|_| Group::new()).collect(), tree };
        Self {
            waiters,
            rings: images.iter().map(|_| OnceLock::new()).collect(),
            logs: images.iter().map(|_| OnceLock::new()).collect(),
            visiting: images.iter().map(|_| AtomicBool::new(false).into()).collect(),
            routes: [route(Tree::following(domains)), route(Tree::regular(images.len()))],
            gate: Group::new(),
            images,
        }
    }

    /// Loom cannot see a `OnceLock` order the making of a ring before its use.
    #[cfg(all(test, loom))]
    pub(super) fn make_group_rings(&self) {
        let groups = self.routes.iter().flat_map(|route| &route.groups).chain([&self.gate]);
        groups.for_each(|group| _ = group.ring.get_or_init(Ring::new));
    }

    /// The calls with this index, by the index in the node of the image that made each.
    pub fn calls(&self, index: u64) -> impl Iterator<Item = (usize, Call)> {
        self.images
            .iter()
            .zip(&self.logs)
            .filter_map(move |(&image, log)| Some((image, log.get()?.get(index)?)))
    }

    /// The index of the first call on which two members differ.
    pub fn first_disagreement(&self) -> Option<u64> {
        let made = self.logs.iter().filter_map(|log| Some(log.get()?.made())).max()?;
        (made.saturating_sub(KEPT)..made).find(|&index| {
            let mut signatures = self.calls(index).map(|(_, call)| call.signature());
            signatures.next().is_some_and(|first| signatures.any(|other| other != first))
        })
    }

    #[inline]
    fn ring<'a>(&'a self, route: &'a Route, vertex: usize) -> Option<&'a Ring> {
        let ring = self.rings.get(vertex).unwrap_or_else(|| &route.groups[vertex - self.rings.len()].ring);
        ring.get().map(|ring| &**ring)
    }

    #[inline]
    fn all_posted(&self, route: &Route, vertices: &[usize], step: Step) -> bool {
        vertices.iter().all(|&vertex| self.ring(route, vertex).is_some_and(|ring| ring.has_reached(step)))
    }
}

/// One member's place at a board.
pub(crate) struct Seat {
    pub(super) board: Arc<Board>,
    pub(super) index: usize,
    /// The step of the latest post.
    step: Step,
    /// The history and the route of the current call, which the next post takes.
    next: (u64, usize),
    /// Those of the latest posts.
    taken: [(u64, usize); DEPTH as usize],
    /// A step at which every member has posted.
    settled: u64,
    /// Whether this member made a post at the top in the current step, and has not stood for agent.
    at_top: bool,
    is_agent: bool,
}

impl Seat {
    /// Panics if the seat is taken.
    pub fn take(board: Arc<Board>, index: usize) -> Self {
        assert!(board.rings[index].set(Ring::new()).is_ok(), "two members in one seat");
        board.logs[index].get_or_init(|| Box::new(Log::new()));
        let step = Step { number: STEP_ZERO, history: 0 };
        let taken = [(0, 0); DEPTH as usize];
        Self { board, index, step, next: (0, 0), taken, settled: STEP_ZERO, at_top: false, is_agent: false }
    }

    pub fn index(&self) -> usize {
        self.index
    }

    /// How many members the board has.
    pub fn members(&self) -> usize {
        self.board.images.len()
    }

    /// Starts a call, and returns its index. From here on, only members that made it too are seen.
    ///
    /// With `regular`, posts are combined in groups that do not depend on the machine.
    #[inline]
    pub fn begin(&mut self, call: &Call, signature: u64, regular: bool) -> u64 {
        self.next = (mix(self.next.0, signature), regular.into());
        self.board.logs[self.index].get().expect("made with the seat").push(call)
    }

    /// Takes the next step, posting `pieces` end to end.
    ///
    /// With an `operator`, groups post their children's combined bytes, for [`Self::fold`].
    #[inline]
    pub async fn post(&mut self, pieces: &[Source<'_>], operator: Option<&dyn Combine>) {
        poll_fn(|_| self.try_post(pieces, false, operator)).await;
    }

    #[inline]
    pub(super) fn try_post(
        &mut self,
        pieces: &[Source<'_>],
        loan: bool,
        operator: Option<&dyn Combine>,
    ) -> Poll<()> {
        let len = total_len(pieces);
        let number = self.step.number.wrapping_add(1);
        let distance = reuse_distance(len);
        // Looking at a later step than need be spreads the cost of looking over several posts.
        if number.wrapping_sub(self.settled) >= distance && !self.settle(number.wrapping_sub(distance / 2)) {
            return Poll::Pending;
        }
        self.step = Step { number, history: self.next.0 };
        self.taken[(number % DEPTH) as usize] = self.next;
        self.is_agent = false;
        let ring = self.board.rings[self.index].get().expect("made with the seat");
        // SAFETY: the ring is this seat's, and all have posted after the step whose memory we reuse.
        unsafe { ring.write(self.step, len, loan, |slot| slot.fill_from(pieces)) };
        self.at_top = self.route().groups.is_empty() || self.climb(operator.map(|operator| (operator, len)));
        if self.at_top {
            self.wake_members();
        }
        Poll::Ready(())
    }

    /// Posts for each group in which this member is last. Returns whether it reached the top.
    fn climb(&self, reduction: Option<(&dyn Combine, usize)>) -> bool {
        let (board, route) = (&*self.board, self.route());
        let mut vertex = self.index;
        while let Some(parent) = route.tree.parent[vertex] {
            let group = &route.groups[parent - self.members()];
            let children = &route.tree.children[parent - self.members()];
            // A child that made another call stops the step here, and the supervisor says why.
            if !group.arrive(self.step, children.len()) || !board.all_posted(route, children, self.step) {
                return false;
            }
            let len = reduction.map_or(0, |(_, len)| len);
            let fill = |slot: Target<'_>| {
                if let Some((operator, _)) = reduction {
                    self.fold_vertices(children, slot, operator);
                }
            };
            // SAFETY: one child is last, and its own post, no shorter, has waited for the readers.
            unsafe { group.ring.get_or_init(Ring::new).write(self.step, len, false, fill) };
            vertex = parent;
        }
        true
    }

    /// Wakes the members, for a post that they read before all have arrived.
    #[inline]
    pub fn wake_members(&self) {
        self.board.waiters.bells.ring(&self.board.images);
    }

    #[inline]
    fn route(&self) -> &Route {
        &self.board.routes[self.taken[(self.step.number % DEPTH) as usize].1]
    }

    /// Whether every member has posted at the recent step `number`.
    #[inline]
    fn settle(&mut self, number: u64) -> bool {
        let (history, route) = self.taken[(number % DEPTH) as usize];
        let route = &self.board.routes[route];
        let settled = self.board.all_posted(route, &route.tree.top, Step { number, history });
        if settled {
            self.settled = number;
        }
        settled
    }

    /// Waits until every member has posted at this step.
    #[inline]
    pub async fn meet(&mut self) {
        let number = self.step.number;
        poll_fn(|_| if self.settle(number) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    #[inline]
    pub(super) fn find(&self, vertex: usize) -> Option<Post<'_>> {
        // SAFETY: the result borrows the seat, so it ends before our next post, which writers await.
        unsafe { self.board.ring(self.route(), vertex)?.read(self.step) }
    }

    /// Waits until one member has posted at this step. It must call [`Self::wake_members`].
    #[inline]
    pub async fn hear_from(&self, member: usize) {
        poll_fn(|_| if self.find(member).is_some() { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// What a member has posted at this step. Panics unless that has been waited for.
    #[inline]
    pub fn posted(&self, member: usize) -> Source<'_> {
        self.find(member).expect("a post is awaited before it is read").bytes
    }

    /// Combines all members' posts in rank order. Follows [`Self::meet`].
    #[inline]
    pub fn fold(&self, result: Target<'_>, operator: &dyn Combine) {
        self.fold_vertices(&self.route().tree.top, result, operator);
    }

    #[inline]
    fn fold_vertices(&self, vertices: &[usize], result: Target<'_>, operator: &dyn Combine) {
        result.fold(vertices.iter().map(|&vertex| self.posted(vertex)), operator);
    }

    /// Whether this member is the agent of this step: the last to arrive. All members must ask.
    pub async fn elect(&mut self) -> bool {
        if std::mem::take(&mut self.at_top) && self.board.gate.arrive(self.step, self.route().tree.top.len())
        {
            self.meet().await;
            self.is_agent = true;
        }
        self.is_agent
    }

    /// Posts the agent's answer, once.
    pub fn announce(&mut self, answer: Source<'_>) {
        assert!(std::mem::take(&mut self.is_agent), "only the agent answers");
        let ring = self.board.gate.ring.get_or_init(Ring::new);
        // SAFETY: a step has one agent, which has met everyone, so all earlier steps are over.
        unsafe { ring.write(self.step, answer.len(), false, |slot| slot.copy_from(answer)) };
        self.wake_members();
    }

    /// Waits for the agent's answer at this step, which also shows that every member has posted.
    pub async fn answer(&mut self) -> Source<'_> {
        let (gate, step) = (&self.board.gate, self.step);
        // SAFETY: as in `find`.
        let read = move || Some(unsafe { gate.ring.get()?.read(step) }?.bytes);
        let answer = poll_fn(|_| read().map_or(Poll::Pending, Poll::Ready)).await;
        self.settled = step.number;
        answer
    }
}
