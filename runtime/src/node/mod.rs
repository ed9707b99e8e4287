//! The shared-memory protocols between the images of one node.

mod board;
mod distance;
mod inbox;
mod loan;
mod log;
#[cfg(all(test, loom))]
mod loom_tests;
mod ring;
mod tree;

pub(crate) use board::{Board, Seat};
pub(crate) use distance::Distance;
pub(crate) use inbox::{BACKLOG_BYTES, Inbox, Popped, Pressure, Reader, Records, SLOT_BYTES};
pub(crate) use loan::{Lender, Loan, Loans};
pub(crate) use ring::INLINE_BYTES;
pub(crate) use tree::{Domains, FAN_IN};
