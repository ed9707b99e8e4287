//! Buffers that start on a page, so that timings do not depend on where the allocator put them.

use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result};
use parweave::{Pod, Shared, Team};

use super::units::format_bytes;

const PAGE_BYTES: usize = 4096;

/// A symmetric array whose pieces each start on a page. Collective.
pub fn allocate_pages<T: Pod + Send + Sync>(team: &Team, len: usize) -> Result<Shared<T>> {
    Ok(team.allocate_aligned(len, PAGE_BYTES)?)
}

pub struct PageAligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Pod> PageAligned<T> {
    /// Writes every page, which places it near the calling image and keeps page faults out of timings.
    pub fn zeroed(len: usize) -> Result<Self> {
        let mut storage = Vec::<T>::new();
        storage
            .try_reserve_exact(len.saturating_add(PAGE_BYTES / size_of::<T>()))
            .with_context(|| format!("cannot allocate a buffer of {}", format_bytes(len * size_of::<T>())))?;
        let start = storage.as_ptr().align_offset(PAGE_BYTES);
        // Hidden from the optimiser, which would otherwise ask for untouched zero pages.
        storage.resize(start + len, std::hint::black_box(T::zeroed()));
        Ok(Self { storage, start })
    }
}

impl<T> Deref for PageAligned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for PageAligned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_starts_on_a_page_and_has_the_length_asked_for() {
        for len in [0, 1, 513, 100_000] {
            let buffer = PageAligned::<f64>::zeroed(len).unwrap();
            assert_eq!((buffer.as_ptr().addr() % PAGE_BYTES, buffer.len()), (0, len));
        }
    }

    #[test]
    fn a_buffer_that_cannot_exist_is_an_error() {
        assert!(PageAligned::<f64>::zeroed(usize::MAX / 8).is_err());
    }
}
