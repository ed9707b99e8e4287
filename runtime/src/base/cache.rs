//! Control over the processor's caches. Each function has a portable twin that does without.
#![allow(unsafe_code)]

/// Starts fetching the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    // SAFETY: a prefetch accesses nothing.
    #[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    _ = address;
}

/// As [`prefetch`], taking the line away from other cores.
#[inline(always)]
pub(crate) fn prefetch_to_write(address: *const u8) {
    // SAFETY: a prefetch accesses nothing. Processors without this one skip it.
    #[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    _ = address;
}

/// The most bytes that one `memcpy` of a copy between these addresses should move.
///
/// Above 2 KiB the C library uses `rep movsb`. On Zen 3 that ran at 2 GB/s, not 40, if the target
/// lay a few bytes after the source within their pages, as a large `Vec` does after an aligned buffer.
#[inline(always)]
pub(crate) fn longest_fast_copy(to: *const u8, from: *const u8) -> usize {
    if (1..32).contains(&(to.addr().wrapping_sub(from.addr()) % 4096)) { 2048 } else { usize::MAX }
}

/// Copies to main memory, past the caches. Later stores of this thread are seen after these.
///
/// A core that shares no cache with the writer reads such data twice as fast: memory serves many
/// lines at once, and another core's cache only a few.
#[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
pub(crate) fn stream(target: &mut [u8], source: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    let (head, middle, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(target);
    let (source_head, rest) = source.split_at(head.len());
    let (source_middle, source_tail) = rest.split_at(size_of_val(middle));
    head.copy_from_slice(source_head);
    tail.copy_from_slice(source_tail);
    // SAFETY: the stores are aligned and in bounds, and are fenced before anything else sees them.
    unsafe {
        for (to, from) in middle.iter_mut().zip(source_middle.as_chunks::<16>().0) {
            _mm_stream_si128(to, bytemuck::cast(*from));
        }
        _mm_sfence();
    }
}

#[cfg(not(all(target_arch = "x86_64", not(feature = "portable"))))]
pub(crate) fn stream(target: &mut [u8], source: &[u8]) {
    target.copy_from_slice(source);
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_length_is_copied_at_any_alignment() {
        let source = Vec::from_iter(1..=200u8);
        for (offset, len) in (0..20).flat_map(|offset| (0..150).map(move |len| (offset, len))) {
            let mut target = [0; 200];
            super::stream(&mut target[offset..][..len], &source[3..][..len]);
            assert_eq!(target[offset..][..len], source[3..][..len]);
            assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), len);
        }
    }
}
