//! Where the pieces of an uneven collective land.

use crate::base::span::resize_for_landing;
use bytemuck::Pod;
use std::fmt;
use std::ops::{Deref, DerefMut};

pub(super) mod sealed {
    pub trait Room<T> {
        /// Room for pieces with these numbers of elements. What cannot grow that far gives what it has.
        fn make_room(&mut self, counts: impl Iterator<Item = usize>) -> &mut [T];
    }
}

/// What an uneven collective can fill, with the pieces end to end.
///
/// [`Pieces`] keeps their boundaries, and a `Vec` takes their total length. Both reuse their memory.
/// A slice is filled from its start, and if it is too short, the job ends.
pub trait Destination<T>: sealed::Room<T> {}

impl<T, D: sealed::Room<T> + ?Sized> Destination<T> for D {}

impl<T> sealed::Room<T> for [T] {
    fn make_room(&mut self, _: impl Iterator<Item = usize>) -> &mut [T] {
        self
    }
}

impl<T: Pod> sealed::Room<T> for Vec<T> {
    #[inline(always)]
    fn make_room(&mut self, counts: impl Iterator<Item = usize>) -> &mut [T] {
        resize_for_landing(self, counts.sum());
        self
    }
}

impl<T: Pod> sealed::Room<T> for Pieces<T> {
    #[inline(always)]
    fn make_room(&mut self, counts: impl Iterator<Item = usize>) -> &mut [T] {
        self.ends.clear();
        let mut total = 0;
        for count in counts {
            total += count;
            self.ends.push(total);
        }
        if self.values.len() < total {
            resize_for_landing(&mut self.values, total);
        }
        &mut self.values
    }
}

/// Pieces of unequal length in one buffer, usually one from each member. It derefs to them all, end to end.
#[derive(Clone)]
pub struct Pieces<T> {
    /// May be longer than the pieces, so that a later call need not clear it again.
    values: Vec<T>,
    ends: Vec<usize>,
}

impl<T> Pieces<T> {
    /// How many pieces there are. Not collective.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The indices that the piece from `rank` takes up. Not collective.
    ///
    /// # Panics
    /// If there is no such piece.
    pub fn range_of(&self, rank: usize) -> std::ops::Range<usize> {
        self.start(rank)..self.ends[rank]
    }

    /// The piece from `rank`. Not collective.
    ///
    /// # Panics
    /// If there is no such piece.
    pub fn piece(&self, rank: usize) -> &[T] {
        &self.values[self.range_of(rank)]
    }

    /// Each piece in turn, as an uneven scatter or exchange takes them. Not collective.
    pub fn pieces(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        (0..self.count()).map(|rank| self.piece(rank))
    }

    /// All the elements, with no copy. Not collective.
    pub fn into_vec(mut self) -> Vec<T> {
        self.values.truncate(self.start(self.count()));
        self.values
    }

    fn start(&self, rank: usize) -> usize {
        rank.checked_sub(1).map_or(0, |before| self.ends[before])
    }
}

impl<T> Default for Pieces<T> {
    fn default() -> Self {
        Self { values: Vec::new(), ends: Vec::new() }
    }
}

impl<T> Deref for Pieces<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values[..self.start(self.count())]
    }
}

impl<T> DerefMut for Pieces<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let total = self.start(self.count());
        &mut self.values[..total]
    }
}

impl<T: fmt::Debug> fmt::Debug for Pieces<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.pieces()).finish()
    }
}

impl<T: PartialEq> PartialEq for Pieces<T> {
    fn eq(&self, other: &Self) -> bool {
        self.pieces().eq(other.pieces())
    }
}
