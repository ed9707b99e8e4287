//! Memory that another language owns, exposed as a symmetric array of bytes.
#![allow(unsafe_code)]

use super::delegate::Delegate;
use crate::api::image::Image;
use crate::api::memory::{Announced, At, Atomic, Integer, Reach, Window};
use crate::base::call::{Call, Kind, Site};
use crate::engine::{Actor, Keeper, Unconfined};
use crate::transport::node::{Allocation, Piece, Update};
use std::slice::from_raw_parts_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

/// One run of memory on each image, with words of any width in it. Places count bytes.
///
/// It stays exposed until the job ends. Any thread may use it, under the rules of its [`Delegate`].
pub struct Segment {
    window: Unconfined<Window<'static, u8>>,
}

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
        let (team, images) = (image.world(), image.actor.runtime.images());
        let Announced { id, allocation, .. } =
            team.announce(Call::bare(Kind::Allocate), len, |lens| Allocation::new(lens, images, images));
        let allocation = allocation.expect("a segment needs no room");
        // SAFETY: passed on to the caller.
        allocation.pieces[team.actor.image].get_or_init(|| Arc::new(unsafe { Piece::mixed(start, len) }));
        team.barrier();
        // It outlives any measurement of the distance between cores, so its puts never stream.
        Self { window: Unconfined::new(Window::new(team.duplicate(), id, allocation, false)) }
    }

    #[inline(always)]
    fn actor(&self) -> &Actor {
        &self.window.messenger.actor
    }

    /// Where the bytes of `rank` start, if it is in this node. Not collective.
    pub fn start_of(&self, rank: usize) -> Option<*mut u8> {
        let near = self.window.near(rank, Some(0));
        if near.is_none() {
            self.window.remote(&Site::of("start_of"), rank, Some(0));
        }
        near.map(|(piece, _)| piece.start())
    }

    /// As [`Window::put`]. Not collective.
    #[inline(always)]
    pub fn put(&self, data: &[u8], rank: usize, offset: usize) {
        self.window.write("put", data, rank, Reach::of(offset), None);
    }

    /// The same, to a place whose strided indices each start `item` bytes. Not collective.
    #[inline(never)]
    pub fn put_at(&self, data: &[u8], rank: usize, at: At<'_>, item: usize) {
        self.window.write("put", data, rank, reach(at, item, data.len()), None);
    }

    /// As [`Window::get`]. If it is left to a delegate for `later`, it ends by that one's next quiet.
    ///
    /// Not collective.
    ///
    /// # Safety
    /// Nothing else uses `buffer` until the get has finished.
    #[inline(always)]
    pub unsafe fn get(&self, buffer: &mut [u8], rank: usize, offset: usize, later: Option<&Delegate>) {
        // SAFETY: passed on to the caller.
        unsafe { self.read(buffer, rank, Reach::of(offset), later) }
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
        // SAFETY: passed on to the caller.
        unsafe { self.read(buffer, rank, reach(at, item, buffer.len()), later) }
    }

    /// # Safety
    /// As for [`Self::get`].
    #[inline(always)]
    unsafe fn read(&self, buffer: &mut [u8], rank: usize, at: Reach<'_>, later: Option<&Delegate>) {
        let _observation = self.actor().observe("get", buffer.len());
        if !self.window.read_near(buffer, rank, at) {
            // SAFETY: passed on to the caller.
            unsafe { self.read_remote(buffer, rank, &{ at }, later) };
        }
        // C programs poll a flag with a get, and count on later gets to follow it.
        fence(Acquire);
    }

    /// # Safety
    /// As for [`Self::get`].
    #[inline(never)]
    unsafe fn read_remote(&self, buffer: &mut [u8], rank: usize, &at: &Reach<'_>, later: Option<&Delegate>) {
        let (actor, what) = (self.actor(), Site::of("get"));
        // SAFETY: the caller keeps the buffer until the get has been settled.
        let get = unsafe {
            Keeper::leave(actor, |keeper| self.window.read_remote(keeper, &what, buffer, rank, at))
        };
        get.into_iter().for_each(|get| Delegate::settle(actor, get, later));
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
        let (operands, _observation) =
            (operands.map(T::to_word), self.actor().observe("atomic", size_of::<T>()));
        let word = self.window.word::<T>(rank, offset);
        // SAFETY: the caller answers for `old`.
        unsafe {
            match word.apply_near(update, operands) {
                Some(held) if !old.is_null() => old.write_unaligned(held),
                Some(_) => {}
                None => self.update_remote(&{ word }, update, &{ operands }, old, later),
            }
        }
    }

    /// # Safety
    /// As for [`Self::update`].
    #[inline(never)]
    unsafe fn update_remote<T: Integer>(
        &self,
        word: &Atomic<'_, T>,
        update: Update,
        &operands: &[u64; 2],
        old: *mut T,
        later: Option<&Delegate>,
    ) {
        let (actor, what) = (self.actor(), Site::of("atomic"));
        // SAFETY: the caller answers for it, and it is not the word, which is in another node.
        let old = (!old.is_null()).then(|| unsafe { from_raw_parts_mut(old.cast::<u8>(), size_of::<T>()) });
        // SAFETY: the caller keeps `old` until the fetch has been settled.
        let fetch = unsafe { Keeper::leave(actor, |keeper| word.send(keeper, &what, update, operands, old)) };
        fetch.into_iter().for_each(|fetch| Delegate::settle(actor, fetch, later));
    }
}

#[inline(always)]
fn reach(at: At<'_>, item: usize, len: usize) -> Reach<'_> {
    let is_strided = matches!(at, At::Strided { .. });
    assert!(!is_strided || len.is_multiple_of(item), "a buffer holds whole items");
    Reach { at, item_len: if is_strided { item } else { 1 } }
}
