//! Symmetric arrays: memory that other images read and write while its owner does something else.
//!
//! This file has their collective side: allocating, changing phase, and freeing.

mod atomic;
mod reach;
mod room;
mod transfer;
mod window;

pub use atomic::{Atomic, Compare, Integer, Number};
pub use reach::At;
pub(super) use reach::Reach;
pub use room::available_memory;
pub use window::Window;

use super::image::Image;
use super::team::Team;
use crate::base::call::{Call, Kind, Site, forged_agreement};
use crate::base::element::{Element, mix};
use crate::base::line::SourceLine;
use crate::base::sync::Ordering::Relaxed;
use crate::base::wait::unwinding_cause;
use crate::engine::collective::{Min, NO_OPERATOR, Operation, even_share};
use crate::engine::{close_block, quiet, start_quiet};
use crate::transport::node::{Allocation, OwnPiece, measure_is_far};
use bytemuck::Pod;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

/// Smaller requests skip asking the system what it has left, which takes longer than they do.
const CHECKED_BYTES: usize = 16 << 20;

/// A node had no room for its part of an array. Every member gets the same error, and may go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the node of rank {rank} has no room for its part of the array")]
#[non_exhaustive]
pub struct OutOfMemory {
    /// The first member whose piece could not be had.
    pub rank: usize,
}

/// A symmetric array: one piece for each member of a team. It derefs to the [`Window`] on them all.
///
/// Dropping it is collective: all members drop their arrays in the same order. It waits for nobody, and
/// the memory goes once all have.
///
/// ```
/// # parweave::Config::default().threads_per_node(3).try_run(|image| {
/// let mut array = image.world().allocate::<u32>(3)?;
/// for owner in 0..3 {
///     array.put(&[image.rank() as u32], owner, image.rank());
/// }
/// array.local(|piece| assert_eq!(piece, [0, 1, 2]));
/// # Ok::<_, parweave::OutOfMemory>(()) }).unwrap();
/// ```
pub struct Shared<T: Pod> {
    window: Window<'static, T>,
    team: Team,
    /// The call that made it, with its number in the team as the count.
    birth: Call,
    piece: Box<OwnPiece<T>>,
}

/// An array whose pieces have yet to be made.
pub(crate) struct Announced {
    /// Its number in the team.
    number: usize,
    pub id: u64,
    lens: Vec<usize>,
    /// `None` if this node has no room for it.
    pub allocation: Option<Arc<Allocation>>,
}

/// Symmetric arrays.
impl Team {
    /// An array whose piece on this member has `len` zeroed elements. Members may differ in `len`.
    ///
    /// Collective. Each piece lies in its owner's NUMA domain.
    ///
    /// # Errors
    /// On every member, if any node lacks the memory.
    #[track_caller]
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Shared<T>, OutOfMemory> {
        self.allocate_aligned(len, 1)
    }

    /// An array of `total` elements, in consecutive blocks whose lengths differ by one at most. Collective.
    ///
    /// [`Window::locate`] finds an element's owner.
    ///
    /// # Errors
    /// As [`Self::allocate`].
    #[track_caller]
    pub fn allocate_blocks<T: Pod>(&self, total: usize) -> Result<Shared<T>, OutOfMemory> {
        self.allocate(even_share(total, self.rank(), self.size()).len())
    }

    /// As [`Self::allocate`], with this member's piece aligned to `alignment` bytes, a power of two.
    ///
    /// Collective.
    ///
    /// # Errors
    /// As [`Self::allocate`].
    #[track_caller]
    pub fn allocate_aligned<T: Pod>(&self, len: usize, alignment: usize) -> Result<Shared<T>, OutOfMemory> {
        let (team, runtime) = (self.plain(), &self.actor.runtime);
        let call = Call { element: Element::of::<T>(), ..Call::bare(Kind::Allocate) };
        let _observation = self.actor.observe_call(&call, || len.saturating_mul(size_of::<T>()));
        if !alignment.is_power_of_two() {
            self.actor.misuse(&call, format_args!("the alignment {alignment} is not a power of two"));
        }
        let Announced { number, id, lens, allocation } =
            team.announce(call, len, |lens| team.plan(lens, size_of::<T>()));
        let total = lens.iter().fold(0usize, |total, &len| total.saturating_add(len));
        if runtime.nodes() > 1 && total.saturating_mul(size_of::<T>()) >= CHECKED_BYTES {
            // Nor may another node of the host have touched any, which would count twice.
            Operation::of(&team, call).block(&team, NO_OPERATOR.as_ref());
        }
        let allocation = allocation.and_then(|allocation| {
            let agrees = allocation.starts.len() == self.size() + 1
                && allocation.starts[self.rank() + 1] - allocation.starts[self.rank()] == len;
            let Some(tenant) = agrees.then(|| allocation.phases.admit()).flatten() else {
                self.actor.waiters().fail(forged_agreement(&call))
            };
            let (own, piece) = OwnPiece::new(tenant, len, alignment)?;
            allocation.pieces[self.actor.image].set(Arc::new(piece)).ok()?;
            Some((allocation, Box::new(own)))
        });
        let mut first_failed = [if allocation.is_some() { usize::MAX } else { self.rank() }];
        team.reduce_all_in_place(&mut first_failed, Min);
        match allocation.filter(|_| first_failed == [usize::MAX]) {
            Some((allocation, piece)) => {
                let birth = Call { count: number, ..Call::bare(Kind::Free) };
                Ok(Shared {
                    window: Window::new(self.duplicate(), id, allocation, team.is_far(&call)),
                    team,
                    birth,
                    piece,
                })
            }
            None => {
                runtime.exposed.arrays.lock().remove(&id);
                Err(OutOfMemory { rank: first_failed[0] })
            }
        }
    }

    /// Starts making an array. The first member of a node has `plan` decide for it, given every
    /// member's `len`, before any has touched memory.
    #[track_caller]
    pub(crate) fn announce(
        &self,
        call: Call,
        len: usize,
        plan: impl FnOnce(&[usize]) -> Option<Allocation>,
    ) -> Announced {
        let number = self.own.arrays_made.replace(self.own.arrays_made.get() + 1);
        self.actor.runtime.exposed.is_used.store(true, Relaxed);
        Operation::of(self, call).block(self, NO_OPERATOR.as_ref());
        let mut lens = vec![0; self.size()];
        self.gather_all(&[len], &mut lens);
        let (id, arrays) = (mix(mix(0, self.roster.id), number as u64), &self.actor.runtime.exposed.arrays);
        let allocation = arrays.lock().entry(id).or_insert_with(|| plan(&lens).map(Arc::new)).clone();
        Announced { number, id, lens, allocation }
    }

    /// Whether this node's members share no cache. Collective, and part of `call`.
    fn is_far(&self, call: &Call) -> bool {
        let mut is_far = false;
        let measure = self.own.member.ticket().run(async |member| {
            let is_measurable = member.seat.members() > 1 && !self.actor.waiters().crowded;
            is_far = is_measurable && measure_is_far(&mut member.seat).await;
        });
        self.actor.block_on(call, || measure);
        is_far
    }

    /// This node's part of an array with these pieces, if the host has room for all of its own.
    fn plan(&self, lens: &[usize], element_size: usize) -> Option<Allocation> {
        let runtime = &self.actor.runtime;
        let (mut bytes_of_host, mut members) = (0usize, 0);
        for (rank, &len) in lens.iter().enumerate() {
            let node = self.roster.nodes[self.roster.group_of(rank)];
            members += usize::from(node == runtime.node);
            if runtime.nodes_of_host.binary_search(&node).is_ok() {
                bytes_of_host = bytes_of_host.checked_add(len.checked_mul(element_size)?)?;
            }
        }
        let fits =
            bytes_of_host < CHECKED_BYTES || available_memory().is_none_or(|left| bytes_of_host <= left);
        Allocation::new(lens, runtime.images(), members).filter(|_| fits)
    }
}

impl<T: Pod> Shared<T> {
    /// Lends every member its own piece as a plain slice. Collective.
    ///
    /// All earlier accesses to the array are complete before `body` starts, and no later one begins
    /// until every member's has ended. That costs two barriers. In `body` the piece may be the buffer
    /// of any collective or message.
    #[track_caller]
    pub fn local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> R {
        let call = Call { count: self.birth.count, ..Call::bare(Kind::Local) };
        self.window.check_open();
        // If we unwind from here on, others may still hold their slices, so the window stays shut.
        self.window.set_shut(true);
        let actor = self.team.actor.clone();
        let tripwire = actor.waiters().tripwire();
        self.cross(call);
        let result = self.piece.lend(body);
        let has_crossed = close_block(&actor, &result, || self.cross(call));
        self.window.set_shut(!has_crossed);
        tripwire.disarm();
        result
    }

    /// Frees the array as dropping it does, and waits until every member has. Collective.
    #[track_caller]
    pub fn free(mut self) {
        let (actor, call) = (self.team.actor.clone(), Call { site: SourceLine::caller(), ..self.birth });
        let _observation = actor.observe_call(&call, || 0);
        self.birth = call;
        let team = self.team.clone();
        drop(self);
        team.in_turn(&call, |_| ());
    }

    /// Goes into a local phase or out of it, with all other members.
    fn cross(&mut self, call: Call) {
        let (actor, team) = (&self.team.actor, &self.team);
        let _observation = actor.observe_call(&call, || 0);
        quiet(actor, &call);
        if !self.piece.cross(|| Operation::of(team, call).block(team, NO_OPERATOR.as_ref())) {
            actor.waiters().fail(forged_agreement(&call));
        }
    }
}

impl<T: Pod> Deref for Shared<T> {
    type Target = Window<'static, T>;

    #[inline(always)]
    fn deref(&self) -> &Window<'static, T> {
        &self.window
    }
}

impl<T: Pod> Drop for Shared<T> {
    fn drop(&mut self) {
        let actor = &self.team.actor;
        // An array in a thread-local outlives its job.
        if !self.team.own.memberships.has(self.team.roster.id) {
            return;
        }
        if std::thread::panicking() {
            return actor.waiters().spoil(unwinding_cause());
        }
        let _observation = actor.observe_call(&self.birth, || 0);
        let (exposed, id) = (actor.runtime.exposed.clone(), self.window.id);
        let withdraw = move || drop(exposed.arrays.lock().remove(&id));
        // Inside a node the windows keep the memory, so it need not wait for anyone to move the barrier along.
        if self.team.roster.nodes.len() == 1 {
            withdraw();
        }
        self.team.own.start_parting(self.birth, start_quiet(actor), withdraw);
    }
}

/// Ordering one-sided accesses.
impl Image {
    /// This image's earlier puts and atomics to any one image land before its later ones. Not collective.
    pub fn fence(&self) {
        // Between nodes they do so anyway.
        fence(Ordering::Release);
    }

    /// Returns once all of this image's puts, atomics and posts have landed, everywhere. Not collective.
    ///
    /// [`Team::barrier`] includes it.
    #[track_caller]
    pub fn quiet(&self) {
        let _observation = self.actor.observe("quiet", 0);
        fence(Ordering::SeqCst);
        quiet(&self.actor, &Site::of("quiet"));
    }
}
