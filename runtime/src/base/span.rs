//! Views of users' buffers as bytes, which may overlap one another as `&[Cell<u8>]` may.
//!
//! A span is neither `Send` nor `Sync`, so its operations are safe: one thread at a time uses it.
//! The few places that let another thread or MPI at a span argue for that themselves, and make it [`Held`].
#![allow(unsafe_code)]

use crate::base::cache::longest_fast_copy;
use bytemuck::Pod;
use std::marker::PhantomData;
use std::ops::Range;

/// Bytes that stay valid for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a, const WRITABLE: bool> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a [u8]>,
}

/// Bytes that may be read.
pub(crate) type Source<'a> = Span<'a, false>;
/// Bytes that may be read and written.
pub(crate) type Target<'a> = Span<'a, true>;

/// What is done to the bytes of a span.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Read,
    Write,
    /// A write past the caches.
    Stream,
}

impl<'a, const WRITABLE: bool> Span<'a, WRITABLE> {
    pub const EMPTY: Self = Self { start: std::ptr::dangling_mut(), len: 0, borrow: PhantomData };

    /// # Safety
    /// The bytes are initialised and stay valid for `'a`. No reference to them is live, and no other
    /// thread's access conflicts, while they are used through this span.
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// # Safety
    /// For as long as the result is used, the bytes stay valid, and no other access to them conflicts.
    #[inline(always)]
    pub unsafe fn hold(self) -> Held<WRITABLE> {
        Held(Span { start: self.start, len: self.len, borrow: PhantomData })
    }

    #[inline(always)]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Panics if `range` is out of bounds.
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "access past the end of a buffer");
        Self { start: self.start.wrapping_add(range.start), len: range.end - range.start, ..self }
    }

    /// The `index`-th run of `len` bytes.
    #[inline(always)]
    pub fn block(self, index: usize, len: usize) -> Self {
        self.slice(index * len..(index + 1) * len)
    }

    #[inline(always)]
    pub fn source(self) -> Source<'a> {
        Span { start: self.start, len: self.len, borrow: PhantomData }
    }

    /// Shows an access to loom, which cannot see plain memory.
    #[inline(always)]
    fn note(self, _access: Access) {
        #[cfg(all(test, loom))]
        crate::base::sync::checking::note(_access, self.start, self.len);
    }

    /// The `index`-th `T`, at any alignment.
    #[inline(always)]
    pub fn element<T: Pod>(self, index: usize) -> T {
        let bytes = self.block(index, size_of::<T>());
        bytes.note(Access::Read);
        // SAFETY: in bounds, and any bytes are a `T`.
        unsafe { bytes.start.cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    pub fn word(self, index: usize) -> usize {
        self.element(index)
    }

    pub fn overlaps<const OTHER: bool>(self, other: Span<'_, OTHER>) -> bool {
        self.start.addr() < other.start.addr() + other.len
            && other.start.addr() < self.start.addr() + self.len
    }

    pub fn append_to(self, bytes: &mut Vec<u8>) {
        self.note(Access::Read);
        // SAFETY: the bytes are valid, and `bytes` is borrowed mutably, so no span views it.
        let own = unsafe { std::slice::from_raw_parts(self.start, self.len) };
        bytes.reserve(self.len);
        own.chunks(longest_fast_copy(bytes.as_ptr_range().end, self.start))
            .for_each(|part| bytes.extend_from_slice(part));
    }
}

/// A span that outlives the call that was given it, in a request or a transfer. Any thread may use it.
pub(crate) struct Held<const WRITABLE: bool>(Span<'static, WRITABLE>);

// SAFETY: it is the only way to its bytes, or they are only read. See `Span::hold`.
unsafe impl<const WRITABLE: bool> Send for Held<WRITABLE> {}

impl<const WRITABLE: bool> Default for Held<WRITABLE> {
    fn default() -> Self {
        Self(Span::EMPTY)
    }
}

impl<const WRITABLE: bool> Held<WRITABLE> {
    #[inline(always)]
    pub fn span(&self) -> Span<'_, WRITABLE> {
        self.0
    }

    /// Panics if it has fewer bytes.
    pub fn first(self, len: usize) -> Self {
        Self(self.0.slice(0..len))
    }
}

impl Held<true> {
    pub fn of<T: Pod + Send>(values: &'static mut [T]) -> Self {
        Self(Target::of_mut(values))
    }
}

impl<'a> Source<'a> {
    pub fn of<T: Pod>(values: &'a [T]) -> Self {
        Self { start: values.as_ptr().cast_mut().cast(), len: size_of_val(values), borrow: PhantomData }
    }
}

impl<'a> Target<'a> {
    pub fn of_mut<T: Pod>(values: &'a mut [T]) -> Self {
        Self { len: size_of_val(values), start: values.as_mut_ptr().cast(), borrow: PhantomData }
    }

    /// Overwrites all of this span. Panics if the lengths differ.
    #[inline(always)]
    pub fn copy_from(self, source: Source<'_>) {
        assert_eq!(self.len, source.len, "copy between buffers of different lengths");
        source.note(Access::Read);
        self.note(Access::Write);
        // SAFETY: both are valid for this length, and all is read before anything is written.
        unsafe {
            match self.len {
                0 => {}
                // Short copies are most copies, and a call would cost more than they do.
                8..=16 => {
                    let last = self.len - 8;
                    let words = [0, last].map(|at| source.start.add(at).cast::<u64>().read_unaligned());
                    if self.start != source.start {
                        self.start.cast::<u64>().write_unaligned(words[0]);
                        self.start.add(last).cast::<u64>().write_unaligned(words[1]);
                    }
                }
                _ if self.start == source.start => {}
                // A model must repeat itself exactly, wherever its buffers lie.
                len if cfg!(loom) => std::ptr::copy(source.start, self.start, len),
                len if len > longest_fast_copy(self.start, source.start) && !self.overlaps(source) => {
                    self.copy_in_parts(source)
                }
                len => std::ptr::copy(source.start, self.start, len),
            }
        }
    }

    #[inline(never)]
    fn copy_in_parts(self, source: Source<'_>) {
        let most = longest_fast_copy(self.start, source.start);
        for part in (0..self.len).step_by(most).map(|start| start..self.len.min(start + most)) {
            self.slice(part.clone()).copy_from(source.slice(part));
        }
    }

    /// Overwrites this span with `pieces`, end to end, in main memory rather than in a cache.
    pub fn stream_from<'b>(self, pieces: impl Iterator<Item = Source<'b>>) {
        let mut at = 0;
        for piece in pieces {
            let target = self.slice(at..at + piece.len);
            assert!(!target.overlaps(piece));
            piece.note(Access::Read);
            target.note(Access::Stream);
            // SAFETY: both are valid, apart from each other, and have no other reference.
            unsafe {
                let bytes = std::slice::from_raw_parts(piece.start, piece.len);
                crate::base::cache::stream(std::slice::from_raw_parts_mut(target.start, target.len), bytes);
            }
            at += piece.len;
        }
    }

    /// Sets this span to the combination of `operands`, from the left. It may be the same bytes as
    /// one of the first two.
    #[inline(always)]
    pub fn fold<'b>(
        self,
        mut operands: impl Iterator<Item = Source<'b>>,
        operator: &(impl Combine + ?Sized),
    ) {
        let first = operands.next().expect("a reduction has an operand");
        let Some(second) = operands.next() else { return self.copy_from(first) };
        self.combine(first, second, operator);
        operands.for_each(|next| self.combine(self.source(), next, operator));
    }

    /// Sets this span to `left ∘ right`. It may be the same bytes as one of them.
    #[inline(always)]
    pub fn combine(self, left: Source<'_>, right: Source<'_>, operator: &(impl Combine + ?Sized)) {
        use std::slice::{from_raw_parts, from_raw_parts_mut};
        assert!(self.len == left.len && self.len == right.len, "reduction of different lengths");
        if self.is_empty() {
            return;
        }
        self.note(Access::Write);
        let operand = |operand: Source<'_>| {
            operand.note(Access::Read);
            (operand.start != self.start).then(|| {
                assert!(!self.overlaps(operand), "reduction of partly overlapping buffers");
                // SAFETY: valid, and apart from the one span that is written.
                unsafe { from_raw_parts(operand.start.cast_const(), operand.len) }
            })
        };
        let operands = match (operand(left), operand(right)) {
            (Some(left), Some(right)) => Operands::Both(left, right),
            (Some(left), None) => Operands::Left(left),
            (None, Some(right)) => Operands::Right(right),
            (None, None) => panic!("reduction of a buffer with itself"),
        };
        // SAFETY: valid, and the only reference to these bytes. The operator holds no span.
        operator.combine(unsafe { from_raw_parts_mut(self.start, self.len) }, operands);
    }
}

/// Spreads `bytes` over `targets`, end to end. Panics unless the lengths add up.
#[inline(always)]
pub(crate) fn unpack(mut bytes: &[u8], targets: &[Target<'_>]) {
    for target in targets {
        let (piece, rest) = bytes.split_at(target.len);
        target.copy_from(Source::of(piece));
        bytes = rest;
    }
    assert!(bytes.is_empty(), "more bytes than their buffers hold");
}

/// Makes `values` this long, to be overwritten. Growing copies nothing, and touches no fresh page.
///
/// Returns false, having changed nothing, for want of memory.
pub(crate) fn resize_for_landing<T: Pod>(values: &mut Vec<T>, count: usize) -> bool {
    if count > values.capacity() {
        let Ok(fresh) = bytemuck::try_zeroed_vec(count) else { return false };
        *values = fresh;
    }
    values.resize(count, T::zeroed());
    true
}

pub(crate) fn total_len<const WRITABLE: bool>(spans: &[Span<'_, WRITABLE>]) -> usize {
    spans.iter().map(|span| span.len).sum()
}

/// The operands that are not already in the result's buffer.
pub(crate) enum Operands<'a> {
    Both(&'a [u8], &'a [u8]),
    Left(&'a [u8]),
    Right(&'a [u8]),
}

/// A reduction operator with its element type erased.
pub(crate) trait Combine {
    /// Combines element by element. The buffers have one length, and any alignment.
    fn combine(&self, result: &mut [u8], operands: Operands<'_>);

    /// The result of no operands, for an exclusive scan.
    fn identity(&self) -> Source<'_> {
        Source::EMPTY
    }
}

#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// A reusable buffer that starts on a cache line.
#[derive(Default)]
pub(crate) struct Scratch(Vec<CacheLine>);

impl Scratch {
    /// The first `len` bytes, growing if need be. Their contents are arbitrary.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Target<'_> {
        let lines = len.div_ceil(size_of::<CacheLine>());
        if self.0.len() < lines {
            self.0 = vec![CacheLine([0; 64]); lines];
        }
        Target::of_mut(&mut self.0).slice(0..len)
    }

    #[inline(always)]
    pub fn view(&self, len: usize) -> Source<'_> {
        Source::of(&self.0).slice(0..len)
    }
}
