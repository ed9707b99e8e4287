//! The symmetric heap: one run of address space, in which every PE hands out the same offsets.

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use parweave::{Image, Min, foreign};
use range_alloc::RangeAllocator;
use rustix::param::page_size;
use std::collections::BTreeMap;
use std::ops::Range;

/// Blocks start and end on cache lines, so that no two share one.
const GRAIN: usize = 64;
/// The heap starts on a multiple of this.
const LARGEST_ALIGNMENT: usize = 1 << 30;
/// The address space that all heaps of a node may take unasked.
const NODE_SPACE: usize = 1 << 45;
/// From this size, a block is checked against the memory that is left, and is given back when freed.
pub(crate) const LARGE: usize = 16 << 20;

pub(crate) struct Heap {
    pages: MmapRaw,
    /// Where offset 0 is in the pages.
    skipped: usize,
    offsets: RangeAllocator<usize>,
    /// The end of each block, by its start.
    pub blocks: BTreeMap<usize, usize>,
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

    pub fn take(&mut self, len: usize, alignment: usize) -> Option<Range<usize>> {
        (len <= self.offsets.initial_range().end && alignment <= LARGEST_ALIGNMENT).then_some(())?;
        let block =
            self.offsets.allocate_range_aligned(len.next_multiple_of(GRAIN), alignment.max(GRAIN)).ok()?;
        self.blocks.insert(block.start, block.end);
        Some(block)
    }

    /// Has the calling thread take the block's pages, which places them in its NUMA domain.
    pub fn populate(&self, block: &Range<usize>) {
        // An old kernel refuses, and then the first access takes them.
        _ = self.pages.advise_range(Advice::PopulateWrite, self.skipped + block.start, block.len());
    }

    pub fn give_back(&mut self, block: Range<usize>) {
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
