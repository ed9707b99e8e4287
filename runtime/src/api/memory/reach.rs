//! The elements that a put or a get reaches, as runs inside a node and as records between nodes.

use crate::transport::network::{ACCESS_BYTES, CopyHead};
use std::ops::Range;

/// Which elements of a piece a put or a get reaches: one for each element of its buffer.
///
/// A `usize` converts to an offset, and a slice of `usize` to indices.
#[derive(Clone, Copy, Debug)]
pub enum At<'a> {
    /// Consecutive elements, from this index.
    Offset(usize),
    /// Every `stride`-th element, from the index `start`.
    Strided {
        /// The first index.
        start: usize,
        /// How far each index is from the one before.
        stride: usize,
    },
    /// These elements, in this order.
    Indices(&'a [usize]),
}

impl From<usize> for At<'_> {
    fn from(offset: usize) -> Self {
        Self::Offset(offset)
    }
}

impl<'a, I: AsRef<[usize]> + ?Sized> From<&'a I> for At<'a> {
    fn from(indices: &'a I) -> Self {
        Self::Indices(indices.as_ref())
    }
}

/// An [`At`] in which each strided index starts an item of `item_len` consecutive elements.
#[derive(Clone, Copy)]
pub(crate) struct Reach<'a> {
    pub at: At<'a>,
    pub item_len: usize,
}

impl<'a> Reach<'a> {
    #[inline(always)]
    pub fn of(at: impl Into<At<'a>>) -> Self {
        Self { at: at.into(), item_len: 1 }
    }

    #[inline(always)]
    fn index(self, nth: usize) -> usize {
        match self.at {
            At::Offset(start) => start + nth,
            At::Strided { start, stride } => start + nth * stride,
            At::Indices(indices) => indices[nth],
        }
    }

    /// One past the highest of `count` indices, unless that overflows, or there are not so many.
    #[inline(always)]
    pub(super) fn end(self, count: usize) -> Option<usize> {
        match self.at {
            At::Offset(start) => start.checked_add(count),
            At::Indices(indices) if indices.len() != count => None,
            _ if count == 0 => Some(0),
            At::Strided { start, stride } => {
                start.checked_add(stride.checked_mul(count / self.item_len - 1)?)?.checked_add(self.item_len)
            }
            At::Indices(indices) => indices.iter().max()?.checked_add(1),
        }
    }

    /// Calls `copy` with each run: its offset in the piece, and its bytes in the buffer.
    #[inline(always)]
    pub(super) fn for_each_run(self, count: usize, size: usize, mut copy: impl FnMut(usize, Range<usize>)) {
        let item = size * self.item_len;
        match self.at {
            At::Offset(start) => copy(start * size, 0..count * size),
            _ => (0..count / self.item_len)
                .for_each(|nth| copy(self.index(nth) * size, nth * item..(nth + 1) * item)),
        }
    }

    /// Calls `send` with each record's head, its indices, and its bytes in the buffer.
    pub(super) fn for_each_record(
        self,
        count: usize,
        size: usize,
        blank: CopyHead,
        mut send: impl FnMut(CopyHead, &'a [usize], Range<usize>),
    ) {
        let (item, item_count) = (size * self.item_len, count / self.item_len);
        let per_record = ACCESS_BYTES / (item + size_of::<usize>());
        if matches!(self.at, At::Offset(_)) || per_record == 0 {
            return self.for_each_run(count, size, |offset, run| {
                for first in run.clone().step_by(ACCESS_BYTES) {
                    let bytes = first..run.end.min(first + ACCESS_BYTES);
                    let start = (offset + first - run.start) as u64;
                    send(CopyHead { start, item: bytes.len() as u32, count: 1, ..blank }, &[], bytes);
                }
            });
        }
        for first in (0..item_count).step_by(per_record) {
            let items = first..item_count.min(first + per_record);
            let head = CopyHead { item: item as u32, count: items.len() as u32, ..blank };
            let bytes = items.start * item..items.end * item;
            match self.at {
                At::Strided { stride, .. } => {
                    let (start, stride) =
                        ((self.index(first) * size) as u64, stride.wrapping_mul(size) as u64);
                    send(CopyHead { start, stride, ..head }, &[], bytes);
                }
                At::Indices(indices) => send(CopyHead { is_indexed: 1, ..head }, &indices[items], bytes),
                At::Offset(_) => unreachable!("sent as runs"),
            }
        }
    }
}
