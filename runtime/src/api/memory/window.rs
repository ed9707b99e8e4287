//! An image's view of all the pieces of a symmetric array: their lengths, and where they are.

use crate::api::team::Messenger;
use crate::base::call::Site;
use crate::engine::{Address, Handle, shareable};
use crate::transport::network::Remote;
use crate::transport::node::{Allocation, NearPieces, Piece};
use bytemuck::Pod;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

/// One-sided access to a symmetric array. None of its calls is collective, or needs the target's help.
///
/// A `rank` is in the array's team, and an index counts from the start of that rank's piece. One out of
/// range ends the job, before anything is written. Accesses that race are no undefined behaviour,
/// but only an atomic that races with atomics is sure to see a whole value.
pub struct Window<'a, T> {
    pub(crate) messenger: Messenger,
    pub(super) id: u64,
    pub(super) allocation: Arc<Allocation>,
    /// This member's piece, at hand because loops read it an element at a time.
    pub(super) own: Arc<Piece>,
    /// Empty while the window is shut, so that an access which finds its piece need not ask.
    near: NearPieces,
    /// Changes places with `near` as the window is shut or opened.
    aside: NearPieces,
    /// Whether the node's images shared no cache when the array was made.
    pub(super) is_far: bool,
    array: PhantomData<&'a fn(T) -> T>,
}

shareable!([T] Window<'_, T> { id, allocation, own, near, aside, is_far, array } but messenger);

impl<T: Pod> Window<'_, T> {
    /// Every member must have made its piece.
    pub(crate) fn new(messenger: Messenger, id: u64, allocation: Arc<Allocation>, is_far: bool) -> Self {
        let image = |rank| match messenger.actor.runtime.address_of(messenger.roster.world_rank(rank)) {
            Address::Local(image) => Some(image),
            Address::Remote(_) => None,
        };
        let near = allocation
            .near
            .get_or_init(|| NearPieces::new(&allocation, (0..messenger.size()).map(image)))
            .clone();
        let own =
            allocation.pieces[messenger.actor.image].get().expect("this member has made its piece").clone();
        Self {
            messenger,
            id,
            allocation,
            own,
            near,
            aside: NearPieces::default(),
            is_far,
            array: PhantomData,
        }
    }

    /// A handle through which any thread can access the array for this image. Not collective.
    pub fn handle(&self) -> Handle<Window<'_, T>> {
        let twin = Window {
            near: self.near.clone(),
            ..Window::new(self.messenger.duplicate(), self.id, self.allocation.clone(), self.is_far)
        };
        Handle::new(&self.messenger.actor, twin)
    }

    /// How many elements all the pieces hold together. Not collective.
    pub fn total_len(&self) -> usize {
        self.allocation.starts[self.messenger.size()]
    }

    /// The global indices of a member's piece: the array is all the pieces in rank order. Not collective.
    #[track_caller]
    #[inline]
    pub fn range_of(&self, rank: usize) -> Range<usize> {
        self.piece_range(&Site::of("range_of"), rank)
    }

    /// The rank that owns a global index, and the index in its piece. Not collective.
    #[track_caller]
    pub fn locate(&self, global_index: usize) -> (usize, usize) {
        let (starts, total) = (&self.allocation.starts, self.total_len());
        if global_index >= total {
            let problem = format_args!("global index {global_index} is not in an array of {total}");
            self.messenger.actor.misuse(&Site::of("locate"), problem);
        }
        let rank = starts.partition_point(|&start| start <= global_index) - 1;
        (rank, global_index - starts[rank])
    }

    #[inline(always)]
    fn piece_range(&self, what: &Site, rank: usize) -> Range<usize> {
        self.messenger.check_rank(what, rank);
        self.allocation.starts[rank]..self.allocation.starts[rank + 1]
    }

    /// While a window is shut, pieces may be lent out as slices.
    pub(super) fn set_shut(&mut self, is_shut: bool) {
        if self.near.is_empty() != is_shut {
            std::mem::swap(&mut self.near, &mut self.aside);
        }
    }

    /// A window is found shut only after a panic in a local phase, which has failed the job.
    #[inline(always)]
    pub(super) fn check_open(&self) {
        if self.near.is_empty() {
            self.messenger.actor.waiters().poison.unwind();
        }
    }

    /// A piece of this node that has `end` elements, and its owner's index here.
    ///
    /// An `end` of `None` stands for too many to count. What this does not find is for [`Self::remote`].
    #[inline(always)]
    pub(crate) fn near(&self, rank: usize, end: Option<usize>) -> Option<(&Piece, usize)> {
        let (Some((piece, image)), Some(end)) = (self.near.get(rank), end) else {
            std::hint::cold_path();
            return None;
        };
        let starts = &self.allocation.starts;
        let len = piece.len().checked_div(size_of::<T>()).unwrap_or_else(|| starts[rank + 1] - starts[rank]);
        if end > len {
            std::hint::cold_path();
            return None;
        }
        Some((piece, image))
    }

    /// The owner of a piece that is not [near](Self::near). Ends the job unless it has `end` elements.
    #[inline(always)]
    pub(crate) fn remote(&self, what: &Site, rank: usize, end: Option<usize>) -> Remote {
        self.check_open();
        let (actor, len) = (&self.messenger.actor, self.piece_range(what, rank).len());
        if end.is_none_or(|end| end > len) {
            let last = end.map_or(usize::MAX, |end| end - 1);
            actor.misuse(
                what,
                format_args!("index {last} is not in the piece of rank {rank}, which has {len} elements"),
            );
        }
        match actor.runtime.address_of(self.messenger.roster.world_rank(rank)) {
            Address::Local(_) => unreachable!("every member has made its piece"),
            Address::Remote(remote) => remote,
        }
    }
}
