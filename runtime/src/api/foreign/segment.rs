//! Memory that another language owns, exposed as a symmetric array of bytes.
#![allow(unsafe_code)]

use super::delegate::Delegate;
use crate::api::image::Image;
use crate::api::memory::{At, Integer, Owner, Reach, Window};
use crate::base::call::{Call, Kind, Site};
use crate::base::span::{Source, Target};
use crate::engine::{Actor, BLOCKING};
use crate::transport::node::{Allocation, Piece, Update};
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

/// One run of memory on each image, with words of any width in it. Places count bytes.
///
/// It stays exposed until the job ends. Any thread may use it, under the rules of its [`Delegate`].
pub struct Segment {
    window: Window<'static, u8>,
    /// The pieces of this node, at hand because a foreign call cannot hoist the search out of a loop.
    /// Empty while calls are profiled.
    near: Box<[Piece]>,
    first_rank: usize,
}

// SAFETY: only the marker that makes Rust's threads take a handle keeps a window from being `Send`.
unsafe impl Send for Segment {}
// SAFETY: likewise.
unsafe impl Sync for Segment {}

/// What an atomic operation does to a word.
#[derive(Clone, Copy, Debug)]
pub enum Change<T> {
    /// Nothing.
    Load,
    /// Sets it.
    Swap(T),
    /// Sets it to the second value if it holds the first.
    CompareSwap(T, T),
    /// Adds to it, wrapping.
    Add(T),
    /// Ands into it.
    And(T),
    /// Ors into it.
    Or(T),
    /// Xors into it.
    Xor(T),
}

impl Segment {
    /// Exposes `len` bytes of each image, from a `start` that is a multiple of 8. Collective.
    ///
    /// # Safety
    /// The bytes stay mapped until the job has ended and every image has dropped its segment, and are
    /// writable where they are written. Accesses that race, here or in the other language, are atomics of one width.
    pub unsafe fn expose(image: &Image, start: *mut u8, len: usize) -> Self {
        let team = image.world();
        let (actor, (_, id, lens)) = (&team.actor, team.announce(Call::bare(Kind::Allocate), len));
        let images = actor.runtime.images();
        let plan = || Allocation::new(&lens, images, images).map(Arc::new);
        let allocation = actor.runtime.exposed.arrays.lock().entry(id).or_insert_with(plan).clone();
        let allocation = allocation.expect("a segment needs no room");
        // SAFETY: passed on to the caller.
        allocation.pieces[actor.image].get_or_init(|| Arc::new(unsafe { Piece::mixed(start, len) }));
        team.barrier();
        let first_rank = actor.runtime.rank_of(0);
        let near =
            allocation.pieces.iter().zip(&lens[first_rank..]).filter(|_| actor.runtime.observer.is_none());
        // SAFETY: each owner has promised the same.
        let near = near
            .map(|(piece, &len)| unsafe { Piece::mixed(piece.get().expect("all have met").start(), len) })
            .collect();
        // It outlives any measurement of the distance between cores, so its puts never stream.
        Self { window: Window::new(team.duplicate(), id, allocation, false), near, first_rank }
    }

    /// A piece of this node, and its owner's index here.
    #[inline(always)]
    fn near(&self, rank: usize) -> Option<(&Piece, usize)> {
        let image = rank.wrapping_sub(self.first_rank);
        Some((self.near.get(image)?, image))
    }

    #[inline(always)]
    fn actor(&self) -> &Actor {
        &self.window.messenger.actor
    }

    /// Where the bytes of `rank` start, if it is in this node. Not collective.
    pub fn start_of(&self, rank: usize) -> Option<*mut u8> {
        match self.window.owner(&Site::of("start_of"), rank, Some(0)) {
            Owner::Local(piece, _) => Some(piece.start()),
            Owner::Remote(_) => None,
        }
    }

    /// As [`Window::put`]. Not collective.
    #[inline(always)]
    pub fn put(&self, data: &[u8], rank: usize, offset: usize) {
        if let Some((piece, image)) = self.near(rank)
            && piece.write(offset, Source::of(data), false).is_some()
        {
            return self.actor().waiters().bells.ring(&[image]);
        }
        self.put_at(data, rank, At::Offset(offset), 1);
    }

    /// The same, to a place whose strided indices each start `item` bytes. Not collective.
    #[inline(never)]
    pub fn put_at(&self, data: &[u8], rank: usize, at: At<'_>, item: usize) {
        let _observation = self.actor().observe("put", data.len());
        self.window.write(&Site::of("put"), data, rank, reach(at, item, data.len()), None);
    }

    /// As [`Window::get`]. If it is left to a delegate for `later`, it ends by that one's next quiet.
    ///
    /// Not collective.
    ///
    /// # Safety
    /// Nothing else uses `buffer` until the get has finished.
    #[inline(always)]
    pub unsafe fn get(&self, buffer: &mut [u8], rank: usize, offset: usize, later: Option<&Delegate>) {
        if let Some((piece, _)) = self.near(rank)
            && piece.read(offset, Target::of_mut(buffer)).is_some()
        {
            // C programs poll a flag with a get, and count on later gets to follow it.
            return fence(Acquire);
        }
        // SAFETY: passed on to the caller.
        unsafe { self.get_at(buffer, rank, At::Offset(offset), 1, later) }
    }

    /// The same, from a place as in [`Self::put_at`]. Not collective.
    ///
    /// # Safety
    /// As for [`Self::get`].
    #[inline(never)]
    pub unsafe fn get_at(
        &self,
        buffer: &mut [u8],
        rank: usize,
        at: At<'_>,
        item: usize,
        later: Option<&Delegate>,
    ) {
        let (_observation, reach) =
            (self.actor().observe("get", buffer.len()), reach(at, item, buffer.len()));
        // SAFETY: passed on to the caller.
        if let Some(pending) = unsafe { self.window.read(buffer, rank, reach, BLOCKING) } {
            Delegate::settle(self.actor(), pending, later);
        }
        fence(Acquire);
    }

    /// Changes the word at `offset`, which must be aligned, and writes what it held to `old`. Not collective.
    ///
    /// `later` is as in [`Self::get`].
    ///
    /// # Safety
    /// `old` is null, or is valid and used by nothing else until the operation has finished.
    #[inline(always)]
    pub unsafe fn update<T: Integer>(
        &self,
        rank: usize,
        offset: usize,
        change: Change<T>,
        old: *mut T,
        later: Option<&Delegate>,
    ) {
        let (update, operands) = match change {
            Change::Load => (Update::Load, [T::zeroed(); 2]),
            Change::Swap(value) => (Update::Swap, [value; 2]),
            Change::CompareSwap(expected, value) => (Update::CompareSwap, [value, expected]),
            Change::Add(value) => (Update::Add, [value; 2]),
            Change::And(value) => (Update::And, [value; 2]),
            Change::Or(value) => (Update::Or, [value; 2]),
            Change::Xor(value) => (Update::Xor, [value; 2]),
        };
        let words = operands.map(T::to_word);
        if let Some((piece, image)) = self.near(rank)
            && let Some(held) = piece.update(offset, size_of::<T>(), update, T::ARITHMETIC, words)
        {
            if !old.is_null() {
                // SAFETY: the caller answers for it.
                unsafe { old.write_unaligned(T::from_word(held)) };
            }
            if update != Update::Load {
                self.actor().waiters().bells.ring(&[image]);
            }
            return;
        }
        // SAFETY: passed on to the caller.
        unsafe { self.update_anywhere(rank, offset, update, operands, old, later) }
    }

    /// # Safety
    /// As for [`Self::update`].
    #[inline(never)]
    unsafe fn update_anywhere<T: Integer>(
        &self,
        rank: usize,
        offset: usize,
        update: Update,
        operands: [T; 2],
        old: *mut T,
        later: Option<&Delegate>,
    ) {
        let (_observation, word) =
            (self.actor().observe("atomic", size_of::<T>()), self.window.word::<T>(rank, offset));
        // SAFETY: passed on to the caller.
        let pending = unsafe {
            word.start(
                update,
                operands,
                (!old.is_null()).then(|| Target::from_raw(old.cast(), size_of::<T>())),
            )
        };
        if let Some(pending) = pending {
            Delegate::settle(self.actor(), pending, later);
        }
    }
}

#[inline(always)]
fn reach(at: At<'_>, item: usize, len: usize) -> Reach<'_> {
    let is_strided = matches!(at, At::Strided { .. });
    assert!(!is_strided || len.is_multiple_of(item), "a buffer holds whole items");
    Reach { at, item_len: if is_strided { item } else { 1 } }
}
