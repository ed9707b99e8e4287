//! Puts, gets, atomics and signals.
#![expect(clippy::too_many_arguments, reason = "the specification's")]

use crate::abi::*;
use crate::pe::Pe;
use crate::symmetric::{DESTINATION, Place, SOURCE, Use};
use parweave::foreign::{Change, Delegate};
use parweave::{At, Integer};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::{Ordering, fence};

/// `count` elements of `size` bytes, whose starts are `stride` elements apart.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub first: *mut u8,
    pub stride: isize,
    pub count: usize,
    pub size: usize,
}

impl Spread {
    fn element(self, index: usize) -> *mut u8 {
        self.first.wrapping_offset(self.stride.wrapping_mul((index * self.size) as isize))
    }

    fn reversed(self) -> Self {
        Self { first: self.element(self.count - 1), stride: self.stride.wrapping_neg(), ..self }
    }

    /// The elements, end to end.
    ///
    /// # Safety
    /// They are valid.
    pub unsafe fn pack(self) -> Vec<u8> {
        let mut packed = vec![0; self.count * self.size];
        for (index, element) in packed.chunks_exact_mut(self.size).enumerate() {
            // SAFETY: passed on to the caller.
            unsafe { self.element(index).copy_to_nonoverlapping(element.as_mut_ptr(), self.size) };
        }
        packed
    }

    /// # Safety
    /// The elements are valid, and writable.
    pub unsafe fn unpack(self, packed: &[u8]) {
        for (index, element) in packed.chunks_exact(self.size).enumerate() {
            // SAFETY: passed on to the caller.
            unsafe { self.element(index).copy_from_nonoverlapping(element.as_ptr(), self.size) };
        }
    }
}

impl Pe {
    #[inline(always)]
    fn later(&self, finish: Finish) -> Option<&Delegate> {
        (finish == Finish::ByQuiet).then_some(&self.delegate)
    }

    #[inline(always)]
    pub unsafe fn put(
        &self,
        context: ContextId,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        size: usize,
        target: c_int,
    ) {
        let (rank, len) = (self.target(context, target), self.bytes(count, size));
        if len != 0 {
            let place = self.place(DESTINATION, dest, len);
            self.check_given("source", source);
            // SAFETY: the program answers for it.
            place.segment.put(unsafe { from_raw_parts(source, len) }, rank, place.offset);
        }
    }

    #[inline(always)]
    pub unsafe fn get(
        &self,
        context: ContextId,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        size: usize,
        target: c_int,
        finish: Finish,
    ) {
        let (rank, len) = (self.target(context, target), self.bytes(count, size));
        if len != 0 {
            let Place { segment, offset, .. } = self.place(SOURCE, source, len);
            self.check_given("destination", dest);
            // SAFETY: the program answers for the buffer, until its quiet if the get does not block.
            unsafe { segment.get(from_raw_parts_mut(dest, len), rank, offset, self.later(finish)) };
        }
    }

    /// The place of the lowest element. Ends the job unless all, one at least, are symmetric.
    pub fn spread_place(&self, usage: Use, spread: Spread) -> Place<'_> {
        let elements = spread.stride.unsigned_abs().saturating_mul(spread.count - 1).saturating_add(1);
        let lowest = if spread.stride < 0 { spread.reversed().first } else { spread.first };
        self.place(usage, lowest, elements.saturating_mul(spread.size))
    }

    /// Where a strided access goes, in rising order, and its local elements in the same order.
    fn pair_up(&self, usage: Use, remote: Spread, local: Spread) -> (Place<'_>, At<'static>, Spread) {
        self.check_given("local buffer", local.first);
        let place = self.spread_place(usage, remote);
        let at = match remote.stride.unsigned_abs() {
            1 => At::Offset(place.offset),
            stride => At::Strided { start: place.offset, stride: stride.wrapping_mul(remote.size) },
        };
        (place, at, if remote.stride < 0 { local.reversed() } else { local })
    }

    pub unsafe fn put_strided(
        &self,
        context: ContextId,
        dest: *mut u8,
        source: *const u8,
        dest_stride: isize,
        source_stride: isize,
        count: usize,
        size: usize,
        target: c_int,
    ) {
        let (rank, len) = (self.target(context, target), self.bytes(count, size));
        if len == 0 {
            return;
        }
        let remote = Spread { first: dest, stride: dest_stride, count, size };
        let (place, at, local) = self.pair_up(
            DESTINATION,
            remote,
            Spread { first: source.cast_mut(), stride: source_stride, ..remote },
        );
        // SAFETY: the program answers for the source.
        let data =
            unsafe { if local.stride == 1 { from_raw_parts(local.first, len) } else { &local.pack() } };
        place.segment.put_at(data, rank, at, size);
    }

    pub unsafe fn get_strided(
        &self,
        context: ContextId,
        dest: *mut u8,
        source: *const u8,
        dest_stride: isize,
        source_stride: isize,
        count: usize,
        size: usize,
        target: c_int,
    ) {
        let (rank, len) = (self.target(context, target), self.bytes(count, size));
        if len == 0 {
            return;
        }
        let local = Spread { first: dest, stride: dest_stride, count, size };
        let (place, at, local) =
            self.pair_up(SOURCE, Spread { first: source.cast_mut(), stride: source_stride, ..local }, local);
        // SAFETY: the gets block, and the program answers for the destination.
        unsafe {
            if local.stride == 1 {
                return place.segment.get_at(from_raw_parts_mut(local.first, len), rank, at, size, None);
            }
            let mut packed = vec![0; len];
            place.segment.get_at(&mut packed, rank, at, size, None);
            local.unpack(&packed);
        }
    }

    pub unsafe fn put_signal(
        &self,
        context: ContextId,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        size: usize,
        signal: *mut u8,
        value: u64,
        operation: c_int,
        target: c_int,
    ) {
        let change = match operation {
            SHMEM_SIGNAL_SET => Change::Swap(value),
            SHMEM_SIGNAL_ADD => Change::Add(value),
            _ => self.refuse(format_args!("{operation} is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD")),
        };
        let signal = self.words(Use::Writes("signal"), signal, 1, size_of::<u64>());
        // SAFETY: the program answers for the source. An atomic lands after the puts before it.
        unsafe {
            self.put(context, dest, source, count, size, target);
            signal.segment.update(self.target(context, target), signal.offset, change, null_mut(), None);
        }
    }

    #[inline(always)]
    unsafe fn update<T: Integer>(
        &self,
        context: ContextId,
        word: *const u8,
        target: c_int,
        update: Update,
        [value, expected]: [T; 2],
        old: *mut T,
        finish: Finish,
    ) {
        let change = match update {
            Update::Fetch => Change::Load,
            Update::Swap => Change::Swap(value),
            Update::CompareSwap => Change::CompareSwap(expected, value),
            Update::Add => Change::Add(value),
            Update::And => Change::And(value),
            Update::Or => Change::Or(value),
            Update::Xor => Change::Xor(value),
        };
        if finish == Finish::ByQuiet {
            self.check_given("place for the fetched value", old);
        }
        let rank = self.target(context, target);
        let place =
            self.words(if update == Update::Fetch { SOURCE } else { DESTINATION }, word, 1, size_of::<T>());
        // SAFETY: the program answers for `old`, until its quiet if the call does not block.
        unsafe { place.segment.update(rank, place.offset, change, old, self.later(finish)) };
    }

    #[inline(always)]
    pub unsafe fn update32(
        &self,
        context: ContextId,
        word: *const u8,
        target: c_int,
        update: Update,
        value: u32,
        expected: u32,
        old: *mut u32,
        finish: Finish,
    ) {
        // SAFETY: passed on to the caller.
        unsafe { self.update(context, word, target, update, [value, expected], old, finish) }
    }

    #[inline(always)]
    pub unsafe fn update64(
        &self,
        context: ContextId,
        word: *const u8,
        target: c_int,
        update: Update,
        value: u64,
        expected: u64,
        old: *mut u64,
        finish: Finish,
    ) {
        // SAFETY: passed on to the caller.
        unsafe { self.update(context, word, target, update, [value, expected], old, finish) }
    }

    /// Ordering calls on `SHMEM_CTX_INVALID` are allowed, and need do nothing.
    #[inline(always)]
    fn check_ordered(&self, context: ContextId) {
        if !matches!(context, ContextId::DEFAULT | ContextId::INVALID) {
            self.team_of(context);
        }
    }

    #[inline(always)]
    pub fn fence(&self, context: ContextId) {
        self.check_ordered(context);
        // As `Image::fence`, which belongs to the image's thread.
        fence(Ordering::Release);
    }

    #[inline(always)]
    pub fn quiet(&self, context: ContextId) {
        self.check_ordered(context);
        self.delegate.quiet();
    }
}
