//! Memory that another language owns, exposed as a symmetric array of bytes.
#![allow(unsafe_code)]

use super::transfer::Reach;
use super::window::Owner;
use super::{At, Delegate, Integer, Window};
use crate::call::{Call, Kind, Site};
use crate::node::{Allocation, Piece, Update};
use crate::progress::BLOCKING;
use crate::span::Target;
use crate::team::Team;
use std::sync::{Arc, OnceLock};

/// One run of memory on each member of a team, with words of any width in it. Places count bytes.
///
/// It stays exposed until the job ends. Any thread may use it, under the rules of its [`Delegate`].
pub struct Segment(Window<'static, u8>);

// SAFETY: only the marker that makes Rust's threads take a handle keeps a window from being `Sync`.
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
    /// Exposes `len` bytes of each member, from a `start` that is a multiple of 8. Collective.
    ///
    /// # Safety
    /// The bytes stay mapped until the job ends, and are writable where they are written. Accesses
    /// that race, here or in the other language, are atomics of one width.
    #[track_caller]
    pub unsafe fn expose(team: &Team, start: *mut u8, len: usize) -> Self {
        let (actor, (_, id, lens)) = (&team.actor, team.announce(Call::bare(Kind::Allocate), len));
        let plan = || {
            let ends = lens.iter().scan(0, |end, len| {
                *end += len;
                Some(*end)
            });
            let pieces = (0..actor.runtime.images()).map(|_| OnceLock::new()).collect();
            Some(Arc::new(Allocation { starts: [0].into_iter().chain(ends).collect(), pieces }))
        };
        let allocation = actor.runtime.exposed.arrays.lock().entry(id).or_insert_with(plan).clone();
        let allocation = allocation.expect("a segment needs no room");
        // SAFETY: passed on to the caller.
        allocation.pieces[actor.image].get_or_init(|| Arc::new(unsafe { Piece::mixed(start, len) }));
        team.barrier();
        // It outlives any measurement of the distance between cores, so its puts never stream.
        Self(Window::new(team.duplicate(), id, allocation, false))
    }

    /// Where the bytes of `rank` start, if it is in this node. Not collective.
    #[track_caller]
    pub fn start_of(&self, rank: usize) -> Option<*mut u8> {
        match self.0.owner(&Site::of("start_of"), rank, Some(0)) {
            Owner::Local(piece, _) => Some(piece.start()),
            Owner::Remote(_) => None,
        }
    }

    /// As [`Window::put`]. A strided index starts `item` bytes. Not collective.
    #[track_caller]
    #[inline(always)]
    pub fn put(&self, data: &[u8], rank: usize, at: At<'_>, item: usize) {
        self.0.write(&Site::of("put"), data, rank, reach(at, item, data.len()), None);
    }

    /// As [`Window::get`], with `item` as in [`Self::put`]. Not collective.
    ///
    /// If it is left to a delegate for `later`, it has finished by that one's next quiet.
    ///
    /// # Safety
    /// Nothing else uses `buffer` until the get has finished.
    #[track_caller]
    #[inline(always)]
    pub unsafe fn get(
        &self,
        buffer: &mut [u8],
        rank: usize,
        at: At<'_>,
        item: usize,
        later: Option<&Delegate>,
    ) {
        let reach = reach(at, item, buffer.len());
        // SAFETY: passed on to the caller.
        if let Some(pending) = unsafe { self.0.read(buffer, rank, reach, BLOCKING) } {
            Delegate::settle(&self.0.messenger.actor, pending, later);
        }
    }

    /// Changes the word at `offset`, which must be aligned, and writes what it held to `old`. Not collective.
    ///
    /// `later` is as in [`Self::get`].
    ///
    /// # Safety
    /// `old` is null, or is valid and used by nothing else until the operation has finished.
    #[track_caller]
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
        let word = self.0.word::<T>(rank, offset);
        // SAFETY: passed on to the caller.
        let pending = unsafe {
            word.start(
                update,
                operands,
                (!old.is_null()).then(|| Target::from_raw(old.cast(), size_of::<T>())),
            )
        };
        if let Some(pending) = pending {
            Delegate::settle(&self.0.messenger.actor, pending, later);
        }
    }
}

#[inline(always)]
fn reach(at: At<'_>, item: usize, len: usize) -> Reach<'_> {
    let is_strided = matches!(at, At::Strided { .. });
    assert!(!is_strided || len.is_multiple_of(item), "a buffer holds whole items");
    Reach { at, group: if is_strided { item } else { 1 } }
}
