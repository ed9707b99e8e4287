//! Checking that an address is symmetric, and finding its place.

use crate::abi::TeamId;
use crate::pe::Pe;
use crate::symmetric::{Memory, Place, SOURCE, Use};
use std::ffi::c_int;

impl Pe {
    #[inline(always)]
    fn find(&self, usage: Use, address: *const u8) -> Option<Place<'_>> {
        let Memory { heap, variables, constants } = &self.memory;
        let constant = || constants.find(address).filter(|_| matches!(usage, Use::Reads(_)));
        heap.find(address).or_else(|| variables.find(address)).or_else(constant)
    }

    /// Ends the job unless `len` bytes at `address`, one at least, are symmetric.
    #[inline(always)]
    pub fn place(&self, usage: Use, address: *const u8, len: usize) -> Place<'_> {
        match self.find(usage, address) {
            Some(place) if len <= place.room => place,
            _ => self.refuse_address(usage, address, len),
        }
    }

    /// As [`Self::place`], for `count` aligned words of `size` bytes.
    #[inline(always)]
    pub fn words(&self, usage: Use, address: *const u8, count: usize, size: usize) -> Place<'_> {
        let place = self.place(usage, address, self.bytes(count, size));
        if address.addr() & (size - 1) != 0 {
            self.refuse_alignment(address, size);
        }
        place
    }

    #[cold]
    fn refuse_alignment(&self, address: *const u8, size: usize) -> ! {
        self.refuse(format_args!("the address {address:p} is not aligned to {size} bytes"))
    }

    #[cold]
    fn refuse_address(&self, usage: Use, address: *const u8, len: usize) -> ! {
        let (Use::Reads(name) | Use::Writes(name)) = usage;
        let problem = match (self.find(usage, address), self.find(SOURCE, address)) {
            (Some(Place { room, .. }), _) => {
                &format!("needs {len} bytes, but symmetric memory ends after {room}")
            }
            (None, Some(_)) => "is constant",
            (None, None) => {
                "is not symmetric: it is neither in the symmetric heap nor a global or static variable"
            }
        };
        self.refuse(format_args!("the {name} {address:p} {problem}"))
    }

    /// The bytes in `count` elements. Ends the job if no object can have so many.
    #[inline(always)]
    pub fn bytes(&self, count: usize, size: usize) -> usize {
        match count.checked_mul(size) {
            Some(bytes) if bytes <= isize::MAX as usize => bytes,
            _ => self.refuse_count(count),
        }
    }

    #[cold]
    fn refuse_count(&self, count: usize) -> ! {
        self.refuse(format_args!("the number of elements, {}, is out of range", count as isize))
    }

    pub fn addr_accessible(&self, address: *const u8, target: c_int) -> bool {
        self.pe_accessible(target) && self.find(SOURCE, address).is_some()
    }

    pub fn pointer(&self, team: TeamId, address: *const u8, target: c_int) -> *mut u8 {
        if team == TeamId::INVALID {
            return std::ptr::null_mut();
        }
        let (rank, place) = (self.world_rank(team, target), self.place(Use::Reads("address"), address, 1));
        place.segment.start_of(rank).map_or(std::ptr::null_mut(), |start| {
            if rank != self.rank {
                self.expect_plain_stores();
            }
            start.wrapping_add(place.offset)
        })
    }
}
