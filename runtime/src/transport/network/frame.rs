//! The MPI messages that nodes send unasked. A frame is a [`FrameHead`] and a run of records.

use super::record::{Head, record_len, write_record};
use crate::base::span::Source;
use bytemuck::{Pod, Zeroable};

/// The longest frame. With MPI's own header it stays under Open MPI's 64 KiB eager limit on TCP.
pub(super) const FRAME_BYTES: usize = 65_000;
/// The most that a frame of one record has besides the payload.
pub(super) const MOST_HEAD_BYTES: usize = 128;
/// The longest payload that is sure to fit a frame.
pub(crate) const MAX_PAYLOAD: usize = FRAME_BYTES - MOST_HEAD_BYTES;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FrameHead {
    /// The frame's number, which is even (see `order`), and one more if its records go on in the next frame.
    mark: u16,
    /// Of the records. Asking MPI would take longer.
    pub len: u16,
}

impl FrameHead {
    #[inline(always)]
    pub fn number(self) -> u16 {
        self.mark & !1
    }

    #[inline(always)]
    pub fn is_cut(self) -> bool {
        self.mark & 1 == 1
    }
}

/// A frame that is being written. Its memory is used again and again.
#[derive(Default)]
pub(super) struct Frame {
    /// At least as long as the frame.
    pub bytes: Vec<u8>,
    /// Of the records.
    len: usize,
}

impl Frame {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// With the head.
    #[inline(always)]
    pub fn len(&self) -> usize {
        size_of::<FrameHead>() + self.len
    }

    #[inline(always)]
    pub fn reusing(bytes: Vec<u8>) -> Self {
        Self { bytes, len: 0 }
    }

    /// Room for more records. Panics past the longest frame.
    #[inline(always)]
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        let (start, end) = (self.len(), self.len() + len);
        if end > self.bytes.len() {
            self.grow(end);
        }
        self.len += len;
        &mut self.bytes[start..end]
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        assert!(len <= FRAME_BYTES, "a record longer than a frame");
        self.bytes.resize(len.next_power_of_two().clamp(MOST_HEAD_BYTES, FRAME_BYTES), 0);
    }

    #[inline(always)]
    pub fn append<H: Head>(&mut self, head: &H, payload: &[Source<'_>]) {
        write_record(self.extend(record_len(head, payload)), head, payload);
    }

    /// Moves the second half of the records to a frame that reuses `bytes`.
    pub fn cut(&mut self, bytes: Vec<u8>) -> Self {
        let (end, moved, mut rest) = (self.len(), self.len / 2, Self::reusing(bytes));
        rest.extend(moved).copy_from_slice(&self.bytes[end - moved..end]);
        self.len -= moved;
        rest
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn stamp(&mut self, number: u16, is_cut: bool) {
        let head = FrameHead { mark: number | u16::from(is_cut), len: self.len as u16 };
        self.bytes[..size_of::<FrameHead>()].copy_from_slice(bytemuck::bytes_of(&head));
    }
}
