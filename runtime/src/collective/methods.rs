//! Which method suits which size.
//!
//! Posting copies data through the board: two copies, but one step, and a sender need not wait.
//! Lending lets members copy between each other's buffers: one copy, but two steps.

use crate::node::INLINE_BYTES;
use crate::team::Who;

/// Bytes that are reduced, or cross the network, before the next stage starts on them.
pub(super) const SEGMENT_BYTES: usize = 1 << 20;
/// Bytes that stay in the first-level cache while all operands are folded into them.
pub(super) const CHUNK_BYTES: usize = 16 << 10;

/// Whether a move in which a member has up to `len` bytes is posted.
#[inline]
pub(super) fn posts_move(who: &Who, len: usize) -> bool {
    len <= INLINE_BYTES
        || (who.neighbours().len() > 1 && len <= if who.actor.waiters().crowded { 32 << 10 } else { 4 << 10 })
}

/// Whether a reduction of `len` bytes is posted.
///
/// The two methods group operands differently, so the choice depends on the layout alone.
#[inline]
pub(super) fn posts_reduction(who: &Who, len: usize) -> bool {
    len <= INLINE_BYTES || (who.neighbours().len() > 1 && len <= 4 << 10)
}
