//! One image's part of a symmetric array: memory that other threads write at any time.
//!
//! It is never lent as a reference, outside a change of phase. Every access is an atomic of the
//! piece's one width, or a copy in assembly, which the compiler must treat as a run of those.
//! A piece of another language's memory has no one width: there, the program answers for races.
#![allow(unsafe_code)]

use super::phase::Tenant;
use crate::base::span::{Source, Target};
use crate::base::thresholds::STREAMED_BYTES;
use bytemuck::{CheckedBitPattern, NoUninit, Pod};
use memmap2::{Advice, MmapOptions, MmapRaw};
use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::*};

#[derive(Clone, Copy, PartialEq, Debug, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub(crate) enum Update {
    Load,
    Swap,
    CompareSwap,
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// How the bits of an element compare and add. Public only because a public trait names it.
#[derive(Clone, Copy, PartialEq, Debug, NoUninit, CheckedBitPattern)]
#[repr(u8)]
pub enum Arithmetic {
    Unsigned,
    Signed,
    Float,
}

const ANY_WIDTH: usize = 1 | 2 | 4 | 8;

/// A clone is the same memory.
#[derive(Clone)]
pub(crate) struct Piece {
    /// Fresh pages: an allocator's may have been touched elsewhere, and it may not give them back.
    _pages: Option<Arc<MmapRaw>>,
    start: *mut u8,
    len: usize,
    /// The bytes in one atomic access.
    width: usize,
    /// Each width that one access may have, as a bit. Several, if each access chooses its own.
    widths: usize,
}

// SAFETY: the memory lasts as long as any clone, and every shared access is atomic.
unsafe impl Send for Piece {}
// SAFETY: likewise.
unsafe impl Sync for Piece {}

/// Evaluates `$body` with `$word` and `$atomic` as the types of a width.
macro_rules! with_width {
    ($width:expr, $word:ident, $atomic:ident, $body:expr) => {
        with_width!(@match $width, $word, $atomic, $body, 8 u64 AtomicU64, 4 u32 AtomicU32, 2 u16 AtomicU16, 1 u8 AtomicU8)
    };
    (@match $width:expr, $word:ident, $atomic:ident, $body:expr, $($bytes:literal $w:ident $a:ident),*) => {
        // Tests of one bit each, the likeliest first. A `match` would jump through a table.
        $(if $width & $bytes != 0 {
            type $word = $w;
            type $atomic = $a;
            $body
        } else)* {
            unreachable!("a width is 1, 2, 4 or 8")
        }
    };
}

impl Piece {
    pub const EMPTY: Self =
        Self { _pages: None, start: std::ptr::dangling_mut::<u64>().cast(), len: 0, width: 1, widths: 1 };

    /// Zeroed by the calling thread, which places it in that thread's NUMA domain.
    pub fn new(len: usize, element_size: usize, alignment: usize) -> Option<Self> {
        let mut pages = MmapOptions::new().len(len.checked_add(alignment)?).map_anon().ok()?;
        // Only a hint, which spares random accesses most misses in the TLB.
        _ = pages.advise(Advice::HugePage);
        let skipped = pages.as_ptr().align_offset(alignment);
        pages[skipped..][..len].fill(0);
        let pages = MmapRaw::from(pages);
        let (start, width) =
            (pages.as_mut_ptr().wrapping_add(skipped), 1 << element_size.trailing_zeros().min(3));
        Some(Self { _pages: Some(Arc::new(pages)), start, len, width, widths: width })
    }

    /// A piece of bytes over memory that exists, with words of any width in it.
    ///
    /// # Safety
    /// See [`Segment::expose`](crate::foreign::Segment::expose).
    pub unsafe fn mixed(start: *mut u8, len: usize) -> Self {
        Self { _pages: None, start, len, width: 1, widths: ANY_WIDTH }
    }

    /// The words that a short copy moves whole.
    #[inline(always)]
    fn copy_width(&self, address: *mut u8, len: usize) -> usize {
        if self.widths == ANY_WIDTH { 1 << (address.addr() | len | 8).trailing_zeros() } else { self.width }
    }

    /// The address of `len` bytes at `offset`, if they are one word of the piece.
    #[inline(always)]
    fn word_at(&self, offset: usize, len: usize) -> Option<*mut u8> {
        let word = self.start.wrapping_add(offset);
        let is_word = len & self.widths != 0 && (word.addr() | len) & (len - 1) == 0;
        (is_word && offset.checked_add(len)? <= self.len).then_some(word)
    }

    /// The address of `len` bytes at `offset`, if they are in the piece and are whole words.
    #[inline(always)]
    fn at(&self, offset: usize, len: usize) -> Option<*mut u8> {
        (offset.checked_add(len)? <= self.len && (offset | len) & (self.width - 1) == 0)
            .then(|| self.start.wrapping_add(offset))
    }

    /// `None`, and nothing is written, if the bytes do not fit.
    #[inline(always)]
    pub fn write(&self, offset: usize, data: Source<'_>) -> Option<()> {
        self.write_asking(offset, data, || false)
    }

    /// The same. A long write asks whether it `streams` past the caches, which is faster if its reader shares none with us.
    #[inline(always)]
    pub fn write_asking(
        &self,
        offset: usize,
        data: Source<'_>,
        streams: impl FnOnce() -> bool,
    ) -> Option<()> {
        if let Some(word) = self.word_at(offset, data.len()) {
            // SAFETY: it is a word of the piece, and `data` is valid.
            unsafe { store_word(word, data.start(), data.len()) };
            return Some(());
        }
        if data.len() >= STREAMED_BYTES && streams() {
            return self.stream(offset, data);
        }
        let (to, from) = (self.at(offset, data.len())?, data.start());
        let width = self.copy_width(to, data.len());
        // SAFETY: in bounds and aligned on our side, and `data` is valid.
        unsafe {
            if !opaque_copy(to, from, data.len(), width) {
                copy_words(to, from, data.len(), width, store_word);
            }
        }
        Some(())
    }

    #[inline(never)]
    fn stream(&self, offset: usize, data: Source<'_>) -> Option<()> {
        let start = self.at(offset, data.len())?;
        let head = start.align_offset(64);
        let tail = head + (data.len() - head) / 64 * 64;
        // SAFETY: whole lines, at least one, inside both the piece and `data`.
        let is_streamed = unsafe { opaque_stream(start.add(head), data.start().add(head), tail - head) };
        let tail = if is_streamed { tail } else { head };
        self.write(offset, data.slice(0..head))?;
        self.write(offset + tail, data.slice(tail..data.len()))
    }

    /// Starts fetching the line at `offset`, for an update.
    #[inline(always)]
    pub fn prefetch(&self, offset: usize) {
        crate::base::cache::prefetch_to_write(self.start.wrapping_add(offset));
    }

    /// `None` if the bytes are not in the piece.
    #[inline(always)]
    pub fn read(&self, offset: usize, buffer: Target<'_>) -> Option<()> {
        if let Some(word) = self.word_at(offset, buffer.len()) {
            // SAFETY: as in `write`.
            unsafe { load_word(buffer.start(), word, buffer.len()) };
            return Some(());
        }
        let (to, from) = (buffer.start(), self.at(offset, buffer.len())?);
        let width = self.copy_width(from, buffer.len());
        // SAFETY: as in `write`.
        unsafe {
            if !opaque_copy(to, from, buffer.len(), width) {
                copy_words(to, from, buffer.len(), width, load_word);
            }
        }
        Some(())
    }

    /// Updates the word of `width` bytes at `offset`, and returns what it held. `None` if there is none.
    #[inline(always)]
    pub fn update(
        &self,
        offset: usize,
        width: usize,
        update: Update,
        arithmetic: Arithmetic,
        [operand, expected]: [u64; 2],
    ) -> Option<u64> {
        let word = self.word_at(offset, width)?;
        macro_rules! update {
            ($atomic:ty, $unsigned:ty, $signed:ty, $float:ty) => {{
                // SAFETY: in bounds, aligned, and of the piece's width.
                let word = unsafe { <$atomic>::from_ptr(word.cast()) };
                let operand = operand as $unsigned;
                let apply = |change: &dyn Fn($unsigned) -> $unsigned| word.update(SeqCst, SeqCst, change);
                let old = match (update, arithmetic) {
                    (Update::Load, _) => word.load(SeqCst),
                    (Update::Swap, _) => word.swap(operand, SeqCst),
                    (Update::CompareSwap, _) => word
                        .compare_exchange(expected as $unsigned, operand, SeqCst, SeqCst)
                        .unwrap_or_else(|old| old),
                    (Update::Add, Arithmetic::Float) => {
                        apply(&|old| (<$float>::from_bits(old) + <$float>::from_bits(operand)).to_bits())
                    }
                    (Update::Add, _) => word.fetch_add(operand, SeqCst),
                    (Update::Min, Arithmetic::Signed) => {
                        apply(&|old| (old as $signed).min(operand as $signed) as $unsigned)
                    }
                    (Update::Max, Arithmetic::Signed) => {
                        apply(&|old| (old as $signed).max(operand as $signed) as $unsigned)
                    }
                    (Update::Min, _) => word.fetch_min(operand, SeqCst),
                    (Update::Max, _) => word.fetch_max(operand, SeqCst),
                    (Update::And, _) => word.fetch_and(operand, SeqCst),
                    (Update::Or, _) => word.fetch_or(operand, SeqCst),
                    (Update::Xor, _) => word.fetch_xor(operand, SeqCst),
                };
                Some(u64::from(old))
            }};
        }
        match width {
            8 => update!(AtomicU64, u64, i64, f64),
            4 => update!(AtomicU32, u32, i32, f32),
            _ => None,
        }
    }

    /// The piece as atomics of 32 and of 64 bits. Those that are not of its width are empty.
    pub fn words(&self) -> (&[AtomicU32], &[AtomicU64]) {
        let count = |width| if self.width == width { self.len / width } else { 0 };
        // SAFETY: in bounds, aligned to a page, and of the piece's width.
        unsafe { (from_raw_parts(self.start.cast(), count(4)), from_raw_parts(self.start.cast(), count(8))) }
    }

    #[inline(always)]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }
}

/// A piece as its owner holds it: the one way to have it as a slice.
pub(crate) struct OwnPiece<T> {
    piece: Piece,
    len: usize,
    tenant: Tenant,
    element: PhantomData<fn(T) -> T>,
}

impl<T: Pod> OwnPiece<T> {
    /// As [`Piece::new`], for `len` elements. Also gives the piece for others, who may use it only
    /// through a window that is open, or while the phases of `tenant` let them serve.
    pub fn new(tenant: Tenant, len: usize, alignment: usize) -> Option<(Self, Piece)> {
        let piece =
            Piece::new(len.checked_mul(size_of::<T>())?, size_of::<T>(), alignment.max(align_of::<T>()))?;
        Some((Self { piece: piece.clone(), len, tenant, element: PhantomData }, piece))
    }

    /// See [`Tenant::cross`].
    pub fn cross(&mut self, meet: impl FnOnce()) -> bool {
        self.tenant.cross(meet)
    }

    /// Panics unless all members have crossed into a local phase.
    pub fn lend<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> R {
        // SAFETY: the piece holds so many aligned elements, which nobody else reaches while it is vacated.
        self.tenant.vacate(|| body(unsafe { from_raw_parts_mut(self.piece.start.cast(), self.len) }))
    }
}

/// # Safety
/// `to` is an aligned word of a piece, and `from` is valid for `width` bytes.
#[inline(always)]
unsafe fn store_word(to: *mut u8, from: *const u8, width: usize) {
    // SAFETY: passed on to the caller.
    unsafe {
        with_width!(
            width,
            Word,
            Atomic,
            Atomic::from_ptr(to.cast()).store(from.cast::<Word>().read_unaligned(), Relaxed)
        )
    }
}

/// # Safety
/// As for [`store_word`], the other way round.
#[inline(always)]
unsafe fn load_word(to: *mut u8, from: *const u8, width: usize) {
    // SAFETY: passed on to the caller.
    unsafe {
        with_width!(
            width,
            Word,
            Atomic,
            to.cast::<Word>().write_unaligned(Atomic::from_ptr(from.cast_mut().cast()).load(Relaxed))
        )
    }
}

/// # Safety
/// `copy` may be called on every word of both.
#[inline(always)]
unsafe fn copy_words(
    to: *mut u8,
    from: *const u8,
    len: usize,
    width: usize,
    copy: unsafe fn(*mut u8, *const u8, usize),
) {
    let mut at = 0;
    while at < len {
        // SAFETY: passed on to the caller.
        unsafe { copy(to.add(at), from.add(at), width) };
        at += width;
    }
}

/// Copies with the C library's assembly, out of the compiler's sight. Returns false, having done
/// nothing, for a few words, which must not tear, and on processors for which this is not written.
///
/// # Safety
/// Both are valid for `len` bytes, and apart.
#[inline(always)]
unsafe fn opaque_copy(to: *mut u8, from: *const u8, len: usize, width: usize) -> bool {
    #[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
    if len > 4 * width {
        unsafe extern "C" {
            fn memcpy(
                to: *mut std::ffi::c_void,
                from: *const std::ffi::c_void,
                len: usize,
            ) -> *mut std::ffi::c_void;
        }
        let most = crate::base::cache::longest_fast_copy(to, from);
        let mut at = 0;
        // `step_by` would divide.
        while at < len {
            let (to, from, len) = (to.wrapping_add(at), from.wrapping_add(at), most.min(len - at));
            at += len;
            // SAFETY: a call by the C convention, with arguments that the caller answers for.
            unsafe {
                std::arch::asm!("call {}", in(reg) memcpy as *const (), in("rdi") to, in("rsi") from, in("rdx") len, clobber_abi("C"));
            }
        }
        return true;
    }
    _ = (to, from, len, width);
    false
}

/// As [`opaque_copy`], with stores that go past the caches, and a fence that orders them as usual.
///
/// # Safety
/// As there. `to` starts a cache line, and `len` is one or more whole lines.
unsafe fn opaque_stream(to: *mut u8, from: *const u8, len: usize) -> bool {
    // SAFETY: the loop touches exactly `len` bytes on each side, with aligned stores.
    #[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
    unsafe {
        std::arch::asm!(
            "2:",
            "movdqu {first}, [{from} + {at}]",
            "movdqu {second}, [{from} + {at} + 16]",
            "movntdq [{to} + {at}], {first}",
            "movntdq [{to} + {at} + 16], {second}",
            "add {at}, 32",
            "cmp {at}, {len}",
            "jb 2b",
            "sfence",
            to = in(reg) to, from = in(reg) from, len = in(reg) len, at = inout(reg) 0usize => _,
            first = out(xmm_reg) _, second = out(xmm_reg) _,
            options(nostack),
        );
    }
    _ = (to, from, len);
    cfg!(all(target_arch = "x86_64", not(feature = "portable")))
}
