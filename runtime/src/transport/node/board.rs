//! Where the members of a team that share a node post to one another.
//!
//! Members take the same numbered steps. At each, a member posts once in its own ring and then
//! reads what it needs. The last child of a subtree to post also posts for the subtree, so a member
//! learns that all have arrived by reading the top of the tree, and nobody waits to relay.
//!
//! # Ordering
//! - A subtree's counter is raised with `AcqRel`, so its last child sees all children's posts, and
//!   a post at the top happens after the posts of all members below it.
//! - A member uses the posts of a step only until its own next post: reading borrows the seat.
//! - Before reusing the memory of step `t`, a writer sees the whole top posted at a step after
//!   `t`. Every member has then posted after `t`, so has finished with it. The same wait covers
//!   the subtrees' rings and counters, which members write on their way up.
//! - Leaders take turns at the network. One that has met everyone comes after all earlier ones, who
//!   post only when they have finished. One that has not waits for the last to resign, with a `Release`.
#![allow(unsafe_code)]

use super::log::{KEPT, Log};
use super::ring::{DEPTH, Post, Ring, STEP_ZERO, Step, reuse_distance};
use super::tree::{Domains, Tree};
use crate::base::call::Call;
use crate::base::element::mix;
use crate::base::span::{Combine, Source, Target};
use crate::base::sync::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use crate::base::wait::Waiters;
use crossbeam_utils::CachePadded;
use std::future::poll_fn;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

pub(crate) struct Board {
    pub(super) waiters: Arc<Waiters>,
    /// Each member's index among the node's images.
    images: Box<[usize]>,
    /// Made by the member's own thread, and so in its NUMA domain.
    rings: Box<[OnceLock<Arc<Ring>>]>,
    logs: Box<[OnceLock<Arc<Log>>]>,
    /// Whether each member is touching lent buffers.
    pub(super) visiting: Box<[CachePadded<AtomicBool>]>,
    /// By topology, then regular. Reductions whose bits depend on the grouping take the second.
    combiners: [Combiner; 2],
    /// Where the leader, the member that speaks to other nodes, posts their answer.
    gate: Subtree,
    /// The latest step whose leader has resigned.
    resigned: CachePadded<AtomicU64>,
    /// All members are known to agree on the calls before this one.
    audited: AtomicU64,
}

/// A tree, with the shared state of each of its subtrees.
struct Combiner {
    tree: Tree,
    subtrees: Box<[Subtree]>,
}

struct Subtree {
    arrivals: CachePadded<[AtomicU32; DEPTH as usize]>,
    ring: OnceLock<Arc<Ring>>,
}

impl Subtree {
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
        let combiner =
            |tree: Tree| Combiner { subtrees: tree.children.iter().map(|_| Subtree::new()).collect(), tree };
        Self {
            waiters,
            rings: images.iter().map(|_| OnceLock::new()).collect(),
            logs: images.iter().map(|_| OnceLock::new()).collect(),
            visiting: images.iter().map(|_| AtomicBool::new(false).into()).collect(),
            combiners: [combiner(Tree::following(domains)), combiner(Tree::regular(images.len()))],
            gate: Subtree::new(),
            resigned: AtomicU64::new(STEP_ZERO).into(),
            audited: AtomicU64::new(0),
            images,
        }
    }

    /// Loom cannot see a `OnceLock` order the making of a ring before its use.
    #[cfg(all(test, loom))]
    pub(super) fn make_subtree_rings(&self) {
        let subtrees = self.combiners.iter().flat_map(|combiner| &combiner.subtrees).chain([&self.gate]);
        subtrees.for_each(|subtree| _ = subtree.ring.get_or_init(Ring::new));
    }

    /// The calls with this index, by the index in the node of the image that made each.
    pub fn calls(&self, index: u64) -> impl Iterator<Item = (usize, Call)> {
        self.images
            .iter()
            .zip(&self.logs)
            .filter_map(move |(&image, log)| Some((image, log.get()?.get(index)?)))
    }

    /// Whether every member has made the call with this index.
    pub fn all_made(&self, index: u64) -> bool {
        self.logs.iter().all(|log| log.get().is_some_and(|log| log.made() > index))
    }

    /// The index of the first call on which two members differ.
    pub fn first_disagreement(&self) -> Option<u64> {
        let made = Vec::from_iter(self.logs.iter().map(|log| log.get().map_or(0, |log| log.made())));
        let (least, most) = (*made.iter().min()?, *made.iter().max()?);
        let first = self.audited.load(Relaxed).max(most.saturating_sub(KEPT));
        let found = (first..most).find(|&index| {
            let mut signatures = self.calls(index).map(|(_, call)| call.signature());
            signatures.next().is_some_and(|first| signatures.any(|other| other != first))
        });
        self.audited.store(found.unwrap_or(least).min(least), Relaxed);
        found
    }

    #[inline(always)]
    fn ring<'a>(&'a self, combiner: &'a Combiner, vertex: usize) -> Option<&'a Ring> {
        let ring =
            self.rings.get(vertex).unwrap_or_else(|| &combiner.subtrees[vertex - self.rings.len()].ring);
        ring.get().map(|ring| &**ring)
    }

    #[inline(always)]
    fn all_posted(&self, combiner: &Combiner, vertices: &[usize], step: Step) -> bool {
        vertices.iter().all(|&vertex| self.ring(combiner, vertex).is_some_and(|ring| ring.has_reached(step)))
    }
}

/// One member's place at a board.
pub(crate) struct Seat {
    pub(super) board: Arc<Board>,
    pub(super) index: usize,
    /// The step of the latest post.
    step: Step,
    ring: Arc<Ring>,
    log: Arc<Log>,
    /// Whether the board is small enough to have no subtrees.
    is_flat: bool,
    /// A hash of all calls up to the current one, which its posts carry.
    history: u64,
    /// Which tree the current call takes.
    combiner: usize,
    /// The history and the tree of the latest posts.
    taken: [(u64, usize); DEPTH as usize],
    /// A step at which every member has posted.
    settled: u64,
    /// Whether this member made a post at the top in the current step, and has not stood for leader.
    at_top: bool,
    is_leader: bool,
    /// The latest step that had a leader, unless that is known to have finished.
    led: Option<u64>,
}

impl Seat {
    /// Panics if the seat is taken.
    pub fn take(board: Arc<Board>, index: usize) -> Self {
        let (ring, log) = (Ring::new(), Arc::new(Log::new()));
        assert!(board.rings[index].set(ring.clone()).is_ok(), "two members in one seat");
        board.logs[index].get_or_init(|| log.clone());
        Self {
            is_flat: board.combiners[0].subtrees.is_empty(),
            board,
            index,
            step: Step { number: STEP_ZERO, history: 0 },
            ring,
            log,
            history: 0,
            combiner: 0,
            taken: [(0, 0); DEPTH as usize],
            settled: STEP_ZERO,
            at_top: false,
            is_leader: false,
            led: None,
        }
    }

    #[inline(always)]
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many members the board has.
    pub fn members(&self) -> usize {
        self.board.images.len()
    }

    /// Starts a call, and returns its index. From here on, only members that made it too are seen.
    ///
    /// With `regular`, posts are combined in a tree that does not depend on the machine.
    #[inline(always)]
    pub fn begin(&mut self, call: &Call, signature: u64, regular: bool) -> u64 {
        (self.history, self.combiner) = (mix(self.history, signature), regular.into());
        self.log.push(call)
    }

    /// The call that was begun last.
    #[inline]
    pub(super) fn current_call(&self) -> Call {
        self.log.get(self.log.made() - 1).expect("only this seat writes its log")
    }

    /// Takes the next step, posting `bytes`.
    pub async fn post(&mut self, bytes: Source<'_>, operator: Option<&dyn Combine>) {
        poll_fn(|_| self.try_post(bytes.len(), operator, |post| post.copy_from(bytes))).await;
    }

    /// Takes the next step if there is room, posting `len` bytes that `fill` supplies.
    ///
    /// With an `operator`, subtrees post their children's combined bytes, for [`Self::fold`].
    #[inline(always)]
    pub fn try_post<C: Combine + ?Sized>(
        &mut self,
        len: usize,
        operator: Option<&C>,
        fill: impl FnOnce(Target<'_>),
    ) -> Poll<()> {
        self.try_write(len, false, operator, fill)
    }

    #[inline(always)]
    pub(super) fn try_write<C: Combine + ?Sized>(
        &mut self,
        len: usize,
        is_loan: bool,
        operator: Option<&C>,
        fill: impl FnOnce(Target<'_>),
    ) -> Poll<()> {
        let number = self.step.number.wrapping_add(1);
        let distance = reuse_distance(len);
        // Looking at a later step than need be spreads the cost of looking over several posts.
        if number.wrapping_sub(self.settled) >= distance && !self.settle(number.wrapping_sub(distance / 2)) {
            return Poll::Pending;
        }
        let step = Step { number, history: self.history };
        // SAFETY: the ring is this seat's, and all have posted after the step whose memory we reuse.
        unsafe { self.ring.write(step, len, is_loan, fill) };
        self.step = step;
        self.taken[(number % DEPTH) as usize] = (step.history, self.combiner);
        self.is_leader = false;
        self.at_top = self.is_flat || self.climb(operator.map(|operator| (operator, len)));
        if self.at_top {
            self.wake_members();
        }
        Poll::Ready(())
    }

    /// Posts for each subtree in which this member is last. Returns whether it reached the top.
    #[inline(never)]
    fn climb<C: Combine + ?Sized>(&self, reduction: Option<(&C, usize)>) -> bool {
        let (board, combiner) = (&*self.board, self.combiner());
        let mut vertex = self.index;
        while let Some(parent) = combiner.tree.parent[vertex] {
            let subtree = &combiner.subtrees[parent - self.members()];
            let children = &combiner.tree.children[parent - self.members()];
            // A child that made another call stops the step here, and the supervisor says why.
            if !subtree.arrive(self.step, children.len()) || !board.all_posted(combiner, children, self.step)
            {
                return false;
            }
            let len = reduction.map_or(0, |(_, len)| len);
            let fill = |slot: Target<'_>| {
                if let Some((operator, _)) = reduction {
                    self.fold_vertices(children, slot, operator);
                }
            };
            // SAFETY: one child is last, and its own post, no shorter, has waited for the readers.
            unsafe { subtree.ring.get_or_init(Ring::new).write(self.step, len, false, fill) };
            vertex = parent;
        }
        true
    }

    /// Wakes the members, for a post that they read before all have arrived.
    #[inline(always)]
    pub fn wake_members(&self) {
        self.board.waiters.bells.ring(&self.board.images);
    }

    #[inline(always)]
    fn combiner(&self) -> &Combiner {
        &self.board.combiners[self.combiner]
    }

    /// Whether every member has posted at the recent step `number`.
    #[inline(never)]
    fn settle(&mut self, number: u64) -> bool {
        let (history, combiner) = self.taken[(number % DEPTH) as usize];
        self.settle_at(Step { number, history }, combiner)
    }

    #[inline(always)]
    fn settle_at(&mut self, step: Step, combiner: usize) -> bool {
        let board = &*self.board;
        let settled = if self.is_flat {
            let has_posted =
                |ring: &OnceLock<Arc<Ring>>| ring.get().is_some_and(|ring| ring.has_reached(step));
            board.rings.iter().enumerate().all(|(member, ring)| member == self.index || has_posted(ring))
        } else {
            board.all_posted(&board.combiners[combiner], &board.combiners[combiner].tree.top, step)
        };
        if settled {
            self.settled = step.number;
        }
        settled
    }

    /// Ready once every member has posted at this step.
    #[inline(always)]
    pub fn try_meet(&mut self) -> Poll<()> {
        if self.settle_at(self.step, self.combiner) { Poll::Ready(()) } else { Poll::Pending }
    }

    pub async fn meet(&mut self) {
        poll_fn(|_| self.try_meet()).await;
    }

    #[inline(always)]
    pub(super) fn find(&self, vertex: usize) -> Option<Post<'_>> {
        // SAFETY: the result borrows the seat, so it ends before our next post, which writers await.
        unsafe { self.board.ring(self.combiner(), vertex)?.read(self.step) }
    }

    /// One member's post at this step, once it is there. The member must call [`Self::wake_members`].
    #[inline(always)]
    pub fn try_hear_from(&self, member: usize) -> Poll<Source<'_>> {
        self.find(member).map_or(Poll::Pending, |post| Poll::Ready(post.bytes))
    }

    /// Ready once the member at `sender` has posted, or without one, all. See [`Self::expect`] for `len`.
    #[inline(always)]
    pub fn try_hear(&mut self, sender: Option<usize>, len: usize) -> Poll<()> {
        let Some(sender) = sender else {
            self.expect(0..self.members(), len);
            return self.try_meet();
        };
        self.expect(sender..sender + 1, len);
        self.try_hear_from(sender).map(drop)
    }

    /// What a member has posted at this step. Panics unless that has been waited for.
    #[inline(always)]
    pub fn posted(&self, member: usize) -> Source<'_> {
        self.find(member).expect("a post is awaited before it is read").bytes
    }

    /// Whether [`Self::fold`] takes this member's operand from `own`, and not from a post.
    #[inline(always)]
    pub fn can_fold_own(&self, own: Source<'_>, result: Target<'_>) -> bool {
        self.is_flat && (self.index < 2 || !own.overlaps(result))
    }

    /// Combines all members' posts in rank order. Follows [`Self::meet`].
    ///
    /// `own` is what this member posted. A reader may have taken that line from our cache.
    #[inline(always)]
    pub fn fold(&self, result: Target<'_>, own: Option<Source<'_>>, operator: &(impl Combine + ?Sized)) {
        match own.filter(|&own| self.can_fold_own(own, result)) {
            Some(own) => {
                let operand = |member| if member == self.index { own } else { self.posted(member) };
                result.fold((0..self.members()).map(operand), operator);
            }
            None => self.fold_vertices(&self.combiner().tree.top, result, operator),
        }
    }

    /// The posts that together hold all members' operands, in rank order. Follows [`Self::meet`].
    pub fn operands(&self) -> impl Iterator<Item = Source<'_>> {
        self.combiner().tree.top.iter().map(|&vertex| self.posted(vertex))
    }

    /// As [`Self::operands`], for the members before this one: a few posts at each level of the tree.
    pub fn operands_before(&self) -> impl Iterator<Item = Source<'_>> {
        self.combiner().tree.before(self.index).map(|vertex| self.posted(vertex))
    }

    /// Says that the posts of these members, `len` bytes each, are about to be read.
    #[inline(always)]
    pub fn expect(&self, members: Range<usize>, len: usize) {
        if len > 0 && (self.is_flat || members.len() == 1) {
            let rings = members
                .filter(|&member| member != self.index)
                .filter_map(|member| self.board.rings[member].get());
            rings.for_each(|ring| ring.prefetch(self.step, len));
        }
    }

    fn fold_vertices(&self, vertices: &[usize], result: Target<'_>, operator: &(impl Combine + ?Sized)) {
        result.fold(vertices.iter().map(|&vertex| self.posted(vertex)), operator);
    }

    /// Whether this member is the leader of this step: the last to arrive. All members must ask.
    pub async fn elect(&mut self) -> bool {
        self.led = Some(self.step.number);
        if std::mem::take(&mut self.at_top)
            && self.board.gate.arrive(self.step, self.combiner().tree.top.len())
        {
            self.meet().await;
            self.is_leader = true;
        }
        self.is_leader
    }

    /// As [`Self::elect`], unless the call has a `root` here. That one leads, and gives no answer.
    pub async fn choose_leader(&mut self, root: Option<usize>) -> bool {
        let Some(root) = root else { return self.elect().await };
        self.led = Some(self.step.number);
        if self.index == root {
            self.meet().await;
        }
        self.index == root
    }

    /// Says that the leader of this step has finished. One that takes another step in its call need not.
    pub fn resign(&self) {
        self.board.resigned.store(self.step.number, Release);
        self.wake_members();
    }

    /// Waits for earlier leaders to finish, so that this member may lead before others have arrived.
    async fn follow_leaders(&mut self) {
        let (Some(led), latest) = (self.led, self.step.number) else { return };
        poll_fn(|_| {
            let have_finished =
                if led == latest { self.board.resigned.load(Acquire) == led } else { self.settle(latest) };
            if have_finished { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Takes a step whose `leader` waits for no other member. It runs `cross`, and then posts `len` bytes
    /// that `fill` supplies. All members get those.
    pub async fn relay(
        &mut self,
        leader: usize,
        cross: impl AsyncFnOnce(),
        len: usize,
        fill: impl Fn(Target<'_>),
    ) -> Source<'_> {
        if self.index == leader {
            self.follow_leaders().await;
            cross().await;
            poll_fn(|_| self.try_post(len, None::<&dyn Combine>, &fill)).await;
            self.wake_members();
        } else {
            self.post(Source::EMPTY, None).await;
            poll_fn(|_| self.try_hear(Some(leader), len)).await;
        }
        self.led = None;
        self.posted(leader)
    }

    /// Posts the leader's answer, once, and resigns.
    pub fn announce(&mut self, answer: Source<'_>) {
        assert!(std::mem::take(&mut self.is_leader), "only the leader answers");
        let ring = self.board.gate.ring.get_or_init(Ring::new);
        // SAFETY: a step has one leader, which has met everyone, so all earlier steps are over.
        unsafe { ring.write(self.step, answer.len(), false, |slot| slot.copy_from(answer)) };
        self.resign();
    }

    /// Waits for the leader's answer at this step, which also shows that every member has posted.
    pub async fn answer(&mut self) -> Source<'_> {
        poll_fn(|_| if self.find_answer().is_some() { Poll::Ready(()) } else { Poll::Pending }).await;
        (self.settled, self.led) = (self.step.number, None);
        self.answered()
    }

    /// The leader's answer. Panics unless that has been waited for.
    pub fn answered(&self) -> Source<'_> {
        self.find_answer().expect("an answer is awaited before it is read")
    }

    fn find_answer(&self) -> Option<Source<'_>> {
        // SAFETY: as in `find`.
        Some(unsafe { self.board.gate.ring.get()?.read(self.step) }?.bytes)
    }
}
