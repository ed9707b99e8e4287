//! An image's view of all the pieces of a symmetric array: their lengths, and where they are.
#![allow(unsafe_code)]

use crate::api::team::Messenger;
use crate::base::call::Site;
use crate::engine::{Address, Handle};
use crate::transport::network::Remote;
use crate::transport::node::{Allocation, Piece};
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
    /// This member's piece and its length, at hand because loops read it an element at a time.
    pub(super) own: (Arc<Piece>, usize),
    /// Whether pieces may be lent out as slices.
    pub(super) is_shut: bool,
    /// Whether the node's images shared no cache when the array was made.
    pub(super) is_far: bool,
    array: PhantomData<&'a fn(T) -> T>,
}

/// Where a piece is.
pub(crate) enum Owner<'a> {
    /// With its owner's index in the node.
    Local(&'a Piece, usize),
    Remote(Remote),
}

impl<T: Pod> Window<'_, T> {
    pub(crate) fn new(messenger: Messenger, id: u64, allocation: Arc<Allocation>, is_far: bool) -> Self {
        let piece =
            allocation.pieces[messenger.actor.image].get().expect("this member has made its piece").clone();
        let own = (piece, allocation.starts[messenger.rank() + 1] - allocation.starts[messenger.rank()]);
        Self { messenger, id, allocation, own, is_shut: false, is_far, array: PhantomData }
    }

    /// A handle through which any thread can access the array for this image. Not collective.
    pub fn handle(&self) -> Handle<Window<'_, T>> {
        let twin = Window {
            is_shut: self.is_shut,
            ..Window::new(self.messenger.duplicate(), self.id, self.allocation.clone(), self.is_far)
        };
        // SAFETY: the rest of a window is `Send` and `Sync`.
        unsafe { Handle::new(&self.messenger.actor, twin) }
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

    /// A window is found shut only after a panic in a local phase, which has failed the job.
    #[inline(always)]
    pub(super) fn check_open(&self) {
        if self.is_shut {
            self.messenger.actor.waiters().poison.unwind();
        }
    }

    /// Finds a piece. Ends the job unless it has `end` elements; `None` stands for too many to count.
    #[inline(always)]
    pub(crate) fn owner(&self, what: &Site, rank: usize, end: Option<usize>) -> Owner<'_> {
        self.check_open();
        if rank == self.messenger.rank() && end.is_some_and(|end| end <= self.own.1) {
            return Owner::Local(&self.own.0, self.messenger.actor.image);
        }
        let (actor, len) = (&self.messenger.actor, self.piece_range(what, rank).len());
        if end.is_none_or(|end| end > len) {
            let last = end.map_or(usize::MAX, |end| end - 1);
            actor.misuse(
                what,
                format_args!("index {last} is not in the piece of rank {rank}, which has {len} elements"),
            );
        }
        match actor.runtime.address_of(self.messenger.roster.world_rank(rank)) {
            Address::Local(image) => Owner::Local(self.piece(image), image),
            Address::Remote(remote) => Owner::Remote(remote),
        }
    }

    #[inline(always)]
    fn piece(&self, image: usize) -> &Piece {
        self.allocation.pieces[image].get().expect("every member has made its piece")
    }

    pub(super) fn own_piece(&self) -> (*mut T, usize) {
        (self.own.0.start().cast(), self.own.1)
    }
}
