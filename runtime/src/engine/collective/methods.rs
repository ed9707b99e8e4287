//! Which method suits which call.
//!
//! Posting copies data through the board: two copies, but one step, and a sender need not wait.
//! Lending lets members copy between each other's buffers: one copy, but two steps.
//! Streaming posts a long call in parts, written past the caches.

use super::blocks::{Blocks, Pattern};
use crate::base::thresholds::{
    CROWDED_POSTED_BYTES, CROWDED_POSTED_REDUCTION_BYTES, POSTED_BYTES, STREAM_PART_BYTES,
};
use crate::engine::membership::View;
pub(super) use crate::transport::node::SEGMENT_BYTES;
use crate::transport::node::{FAN_IN, INLINE_BYTES, whole_elements};

#[derive(Clone, Copy)]
pub(crate) enum Method {
    Posted,
    Lent,
    /// In parts of this length.
    Streamed(usize),
    /// Posted or lent to a leader, which crosses the network.
    Network,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Posted => "posted",
            Self::Lent => "lent",
            Self::Streamed(_) => "streamed",
            Self::Network => "by a leader",
        }
    }
}

/// Whether a move in which a member has up to `len` bytes is posted.
#[inline(always)]
pub(super) fn posts_move(view: &View, len: usize) -> bool {
    let most = || if view.actor.waiters().crowded { CROWDED_POSTED_BYTES } else { POSTED_BYTES };
    len <= INLINE_BYTES || (view.neighbours().len() > 1 && len <= most())
}

/// Whether a reduction of `len` bytes is posted.
///
/// On a board with subtrees the two methods group operands differently, so there the choice must
/// depend on the layout alone.
#[inline(always)]
pub(super) fn posts_reduction(view: &View, len: usize) -> bool {
    len <= INLINE_BYTES
        || match view.neighbours().len() {
            1 => false,
            2..=FAN_IN if view.actor.waiters().crowded => len <= CROWDED_POSTED_REDUCTION_BYTES,
            _ => len <= POSTED_BYTES,
        }
}

/// Whether a broadcast, or with `reduces` a reduction, is posted between nodes. There only a leader folds.
pub(super) fn posts_value(view: &View, len: usize, reduces: bool) -> bool {
    if reduces && view.neighbours().len() > FAN_IN {
        posts_reduction(view, len)
    } else {
        posts_move(view, len)
    }
}

/// Whether a call that stays in a node is posted.
#[inline(always)]
pub(crate) fn posts(blocks: &Blocks<'_>, reduces: bool) -> bool {
    match reduces {
        true => posts_reduction(blocks.view, blocks.len),
        false => posts_move(blocks.view, blocks.len * blocks.pattern.blocks_out(blocks.view.size)),
    }
}

/// The part of each block that a step would carry, if streaming suits this call between far cores.
pub(super) fn stream_part(
    view: &View,
    pattern: Pattern,
    len: usize,
    element_size: Option<usize>,
) -> Option<usize> {
    // Every receiver of a stream folds all operands, which only for a pair is no extra work.
    if view.size == 1 || view.actor.waiters().crowded || (element_size.is_some() && view.size > 2) {
        return None;
    }
    let (least, most) = (*STREAM_PART_BYTES.start(), STREAM_PART_BYTES.end() / pattern.blocks_out(view.size));
    // With a root, senders and receivers are different members, and can work at the same time.
    let part = if pattern.root().is_some() { len / 2 } else { len };
    (most >= least)
        .then(|| whole_elements(part.clamp(least, most).next_multiple_of(64), element_size.unwrap_or(1)))
}
