//! What other images may reach in this node with no help from its owner: arrays and semaphores.

use super::counter::Counter;
use super::phase::Phases;
use super::piece::Piece;
use crate::base::sync::{AtomicBool, Mutex, Ordering::*};
use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

/// A node's part of one symmetric array.
pub(crate) struct Allocation {
    /// The global index of each member's first element, and then the array's length.
    pub starts: Box<[usize]>,
    /// By the owner's index in the node. Each is made by its owner's thread.
    pub pieces: Box<[OnceLock<Arc<Piece>>]>,
    pub phases: Arc<Phases>,
    /// Made by the first window.
    pub near: OnceLock<NearPieces>,
}

/// The pieces of a node by their ranks in the array's team, so that an access finds one in a step.
#[derive(Clone, Default)]
pub(crate) struct NearPieces {
    first_rank: usize,
    pieces: Arc<[Near]>,
}

/// A piece, and its owner's index in the node.
#[repr(align(64))]
struct Near(Piece, usize);

impl NearPieces {
    /// `images` tells, rank by rank, which members are in this node.
    ///
    /// Where ranks of other nodes lie between, their pieces are empty. An access that fits one moves nothing,
    /// and at worst wakes the first image in vain.
    pub fn new(allocation: &Allocation, images: impl Iterator<Item = Option<usize>>) -> Self {
        let near = |image: usize| Some(Near(Piece::clone(allocation.pieces[image].get()?), image));
        let mut pieces = Vec::from_iter(images.map(|image| near(image?)));
        while pieces.pop_if(|last| last.is_none()).is_some() {}
        let first_rank = pieces.iter().take_while(|piece| piece.is_none()).count();
        let pieces = pieces.drain(first_rank..).map(|near| near.unwrap_or(Near(Piece::EMPTY, 0))).collect();
        Self { first_rank, pieces }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, rank: usize) -> Option<(&Piece, usize)> {
        let Near(piece, image) = self.pieces.get(rank.wrapping_sub(self.first_rank))?;
        Some((piece, *image))
    }
}

impl Allocation {
    /// For pieces of these `lens`, of which so many `members` are among the node's `images`.
    ///
    /// `None` if the total overflows.
    pub fn new(lens: &[usize], images: usize, members: usize) -> Option<Self> {
        let mut starts = vec![0usize];
        for (rank, &len) in lens.iter().enumerate() {
            starts.push(starts[rank].checked_add(len)?);
        }
        let pieces = (0..images).map(|_| OnceLock::new()).collect();
        Some(Self {
            starts: starts.into(),
            pieces,
            phases: Arc::new(Phases::new(members)),
            near: OnceLock::new(),
        })
    }
}

/// An array on which a poller may carry out other nodes' accesses. No piece is lent while this lives.
pub(crate) struct Served(Arc<Allocation>);

impl Served {
    pub fn of(allocation: Arc<Allocation>) -> Option<Self> {
        allocation.phases.start_serving().then(|| Self(allocation))
    }

    #[inline(always)]
    pub fn piece(&self, image: usize) -> Option<&Piece> {
        self.0.pieces[image].get().map(|piece| &**piece)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.0.phases.end_serving();
    }
}

/// Names a semaphore to those who post to it. It is plain data, so it can be sent to other images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct SemaphoreId {
    /// A world rank.
    pub(crate) owner: u32,
    pub(crate) slot: u32,
    /// Odd while the semaphore lives, so that zeroes name none.
    pub(crate) generation: u32,
    pub(crate) is_boolean: u32,
}

#[derive(Default)]
pub(crate) struct Counters {
    slots: boxcar::Vec<Arc<Counter>>,
    vacant: Mutex<Vec<u32>>,
}

impl Counters {
    pub fn open(&self, owner: usize, is_boolean: bool) -> (SemaphoreId, Arc<Counter>) {
        let slot = self.vacant.lock().pop().unwrap_or_else(|| self.slots.push(Arc::default()) as u32);
        let counter = self.slots[slot as usize].clone();
        counter.reset(is_boolean);
        let generation = counter.generation.fetch_add(1, Relaxed).wrapping_add(1);
        (SemaphoreId { owner: owner as u32, slot, generation, is_boolean: is_boolean.into() }, counter)
    }

    pub fn close(&self, id: SemaphoreId) {
        self.slots[id.slot as usize].generation.fetch_add(1, Relaxed);
        self.vacant.lock().push(id.slot);
    }

    /// `None` unless the semaphore lives.
    #[inline(always)]
    pub fn find(&self, id: SemaphoreId) -> Option<&Counter> {
        let counter = &**self.slots.get(id.slot as usize)?;
        (id.generation % 2 == 1 && counter.generation.load(Relaxed) == id.generation).then_some(counter)
    }
}

pub(crate) struct Exposed {
    /// `None` for an array that is too large for this node.
    pub arrays: Mutex<FxHashMap<u64, Option<Arc<Allocation>>>>,
    /// By the owner's index in the node.
    pub counters: Box<[Counters]>,
    /// Whether there has ever been anything here, so that waiting images should poll for accesses.
    pub is_used: AtomicBool,
}

impl Exposed {
    pub fn new(images: usize) -> Self {
        let counters = (0..images).map(|_| Counters::default()).collect();
        Self { arrays: Mutex::default(), counters, is_used: AtomicBool::new(false) }
    }
}
