//! A PE's symmetric memory, and where an address lies in it.

use parweave::Image;
use parweave::foreign::Segment;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) struct Memory {
    pub heap: Region,
    /// The program's global and static variables.
    pub variables: Region,
    /// Those that are `const`, along with its code.
    pub constants: Region,
}

/// An object has the same offset in the same region of every PE.
pub(crate) struct Region {
    pub start: *mut u8,
    /// The bytes that calls may reach. For the heap, those of the pages that blocks have ever had.
    pub len: AtomicUsize,
    pub segment: Segment,
}

// SAFETY: the pointer is only an address here.
unsafe impl Sync for Region {}

impl Region {
    /// Collective.
    ///
    /// # Safety
    /// As for [`Segment::expose`].
    pub unsafe fn expose(image: &Image, bytes: Range<*mut u8>) -> Self {
        let len = bytes.end.addr() - bytes.start.addr();
        // SAFETY: passed on to the caller.
        let segment = unsafe { Segment::expose(image, bytes.start, len) };
        Self { start: bytes.start, len: len.into(), segment }
    }

    #[inline(always)]
    pub fn find(&self, address: *const u8) -> Option<Place<'_>> {
        let (offset, len) = (address.addr().wrapping_sub(self.start.addr()), self.len.load(Relaxed));
        (offset < len).then(|| Place { segment: &self.segment, offset, room: len - offset })
    }
}

/// A symmetric address.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub segment: &'a Segment,
    pub offset: usize,
    /// The bytes from here to the end of the region.
    pub room: usize,
}

/// What a call does with an address, which also names it in messages.
#[derive(Clone, Copy)]
pub(crate) enum Use {
    Reads(&'static str),
    Writes(&'static str),
}

pub(crate) const SOURCE: Use = Use::Reads("source");
pub(crate) const DESTINATION: Use = Use::Writes("destination");
