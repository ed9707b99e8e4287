//! The shared-memory protocols between the images of one node.

mod board;
mod counter;
mod distance;
mod exposed;
mod inbox;
mod loan;
mod log;
#[cfg(all(test, loom))]
mod loom_tests;
mod pattern;
mod phase;
mod piece;
mod ring;
mod tree;

pub(crate) use board::{Board, Seat};
pub(crate) use counter::Counter;
pub(crate) use distance::{Distance, is_far_away, measure_is_far};
pub use exposed::SemaphoreId;
pub(crate) use exposed::{Allocation, Exposed, NearPieces, Served};
pub(crate) use inbox::{BACKLOG_BYTES, Inbox, Popped, Pressure, Reader, Records, SLOT_BYTES};
pub(crate) use loan::{Contribution, LentSources, RemoteBlocks, SEGMENT_BYTES, whole_elements};
pub(crate) use pattern::{Group, Pattern};
pub(crate) use piece::{Arithmetic, OwnPiece, Piece, Update};
pub(crate) use ring::INLINE_BYTES;
pub(crate) use tree::{Domains, FAN_IN};
