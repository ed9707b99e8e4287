//! Allocating, resizing and freeing blocks of the symmetric heap.

use crate::abi::TeamId;
use crate::heap::{Heap, LARGE};
use crate::locked;
use crate::pe::Pe;
use parweave::{Max, foreign};
use rustix::param::page_size;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

impl Pe {
    /// A barrier that also ends the job unless all PEs ask for the same. True if any of them `objects`.
    fn agree(&self, what: &str, request: [usize; 2], objects: bool) -> bool {
        let mut most = [request[0], !request[0], request[1], !request[1], objects.into()];
        self.delegate.quiet();
        self.on_team(TeamId::WORLD, |world| foreign::reduce_all(world, None, &mut most, Max));
        if most[0] != !most[1] || most[2] != !most[3] {
            self.refuse(format_args!("the PEs differ in {what}"));
        }
        most[4] != 0
    }

    /// Collective. Only after the PEs have agreed is it certain that they got the same block.
    fn take_block(&self, heap: &mut Heap, len: usize, alignment: usize) -> Option<Range<usize>> {
        let neighbours = self.delegate.images_of_host();
        let fits = len < LARGE || parweave::available_memory().is_none_or(|left| len <= left / neighbours);
        if self.agree("the size or the alignment that they ask for", [len, alignment], !fits) {
            return None;
        }
        let block = heap.take(len, alignment)?;
        heap.populate(&block);
        self.memory.heap.len.fetch_max(block.end.next_multiple_of(page_size()), Relaxed);
        Some(block)
    }

    /// Collective. No PE uses the block once this has returned.
    fn retire_block(&self, heap: &Heap, address: *mut u8) -> Range<usize> {
        let start = address.addr().wrapping_sub(self.memory.heap.start.addr());
        let Some(&end) = heap.blocks.get(&start) else {
            self.refuse(format_args!("{address:p} is not a block of the symmetric heap, or has been freed"))
        };
        self.agree("the block that they pass", [start, 0], false);
        start..end
    }

    fn address(&self, block: &Range<usize>) -> *mut u8 {
        self.memory.heap.start.wrapping_add(block.start)
    }

    pub fn allocate(&self, count: usize, size: usize, alignment: usize, is_zeroed: bool) -> *mut u8 {
        let len = count.saturating_mul(size);
        if len == 0 {
            return null_mut();
        }
        if !alignment.is_power_of_two() {
            self.refuse(format_args!("the alignment {alignment} is not a power of two"));
        }
        let Some(block) = self.take_block(&mut locked(&self.heap), len, alignment) else { return null_mut() };
        if is_zeroed {
            // SAFETY: the block is in the heap, and no other PE has it before the barrier.
            unsafe { self.address(&block).write_bytes(0, len) };
        }
        self.barrier(TeamId::WORLD);
        self.address(&block)
    }

    pub fn release(&self, block: *mut u8) {
        if !block.is_null() {
            let mut heap = locked(&self.heap);
            let block = self.retire_block(&heap, block);
            heap.give_back(block);
        }
    }

    pub fn reallocate(&self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() || size == 0 {
            self.release(block);
            return self.allocate(1, size, 1, false);
        }
        let mut heap = locked(&self.heap);
        let old = self.retire_block(&heap, block);
        if (old.len() / 2..=old.len()).contains(&size) {
            self.agree("the size that they ask for", [size, 1], false);
            return block;
        }
        let Some(new) = self.take_block(&mut heap, size, 1) else {
            return if size <= old.len() { block } else { null_mut() };
        };
        // SAFETY: two blocks of the heap, which no other PE uses before the barrier.
        unsafe { self.address(&new).copy_from_nonoverlapping(block, old.len().min(size)) };
        heap.give_back(old);
        self.barrier(TeamId::WORLD);
        self.address(&new)
    }
}
