//! The symmetric heap: one run of address space, in which every PE hands out the same offsets.

use crate::abi::TeamId;
use crate::locked;
use crate::pe::Pe;
use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use parweave::{Image, Max, Min, foreign};
use range_alloc::RangeAllocator;
use rustix::param::page_size;
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

/// Blocks start and end on cache lines, so that no two share one.
const GRAIN: usize = 64;
/// The heap starts on a multiple of this.
const LARGEST_ALIGNMENT: usize = 1 << 30;
/// The address space that all heaps of a node may take unasked.
const NODE_SPACE: usize = 1 << 45;
/// From this size, a block is checked against the memory that is left, and is given back when freed.
const LARGE: usize = 16 << 20;

pub(crate) struct Heap {
    pages: MmapRaw,
    /// Where offset 0 is in the pages.
    skipped: usize,
    offsets: RangeAllocator<usize>,
    /// The end of each block, by its start.
    blocks: BTreeMap<usize, usize>,
}

impl Heap {
    /// Reserves `asked` bytes, or else as many as the host has. Pages are taken as blocks are. Collective.
    pub fn reserve(image: &Image, asked: Option<usize>) -> Result<Self, String> {
        // SAFETY: it only reads a number.
        let host = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as usize * page_size();
        let map = |len: usize| {
            let pages =
                MmapOptions::new().len(len.checked_add(LARGEST_ALIGNMENT)?).no_reserve_swap().map_anon();
            pages.ok().map(|pages| (len, MmapRaw::from(pages)))
        };
        // Under a limit on address space, the heaps leave half of it to the rest of the program.
        let space = rustix::process::getrlimit(rustix::process::Resource::As).current;
        let share =
            space.map_or(NODE_SPACE, |limit| NODE_SPACE.min(limit as usize / 2)) / image.node_team().size();
        let wanted =
            asked.map_or(host.min(share), |asked| asked.saturating_add(asked / 8).saturating_add(LARGE));
        let mut lens =
            std::iter::successors(Some(wanted), |len| (asked.is_none() && *len > LARGE).then_some(len / 2));
        let (len, pages) = lens
            .find_map(map)
            .ok_or_else(|| format!("there is no address space for a symmetric heap of {wanted} bytes"))?;
        // Only a hint, which spares random accesses most misses in the TLB.
        _ = pages.advise(Advice::HugePage);
        let mut least = [len / page_size() * page_size()];
        foreign::reduce_all(image.world(), None, &mut least, Min);
        let skipped = pages.as_ptr().align_offset(LARGEST_ALIGNMENT);
        Ok(Self { pages, skipped, offsets: RangeAllocator::new(0..least[0]), blocks: BTreeMap::new() })
    }

    pub fn bytes(&self) -> Range<*mut u8> {
        let start = self.pages.as_mut_ptr().wrapping_add(self.skipped);
        start..start.wrapping_add(self.offsets.initial_range().end)
    }

    fn take(&mut self, len: usize, alignment: usize) -> Option<Range<usize>> {
        (len <= self.offsets.initial_range().end && alignment <= LARGEST_ALIGNMENT).then_some(())?;
        let block =
            self.offsets.allocate_range_aligned(len.next_multiple_of(GRAIN), alignment.max(GRAIN)).ok()?;
        self.blocks.insert(block.start, block.end);
        Some(block)
    }

    /// Has the calling thread take the block's pages, which places them in its NUMA domain.
    fn populate(&self, block: &Range<usize>) {
        // An old kernel refuses, and then the first access takes them.
        _ = self.pages.advise_range(Advice::PopulateWrite, self.skipped + block.start, block.len());
    }

    fn give_back(&mut self, block: Range<usize>) {
        if block.len() >= LARGE {
            let page = page_size();
            let (start, end) = (block.start.next_multiple_of(page), block.end / page * page);
            // SAFETY: these pages lie wholly inside a block that nobody uses any more.
            _ = unsafe {
                self.pages.unchecked_advise_range(
                    UncheckedAdvice::DontNeed,
                    self.skipped + start,
                    end - start,
                )
            };
        }
        self.blocks.remove(&block.start);
        self.offsets.free_range(block);
    }
}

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
