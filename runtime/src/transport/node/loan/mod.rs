//! Lending buffers to the other members for the length of a step, so that data moves only once.
//!
//! `lender` makes loans, and is private. The ways to use one are in `moves` and `folds`, which divide the
//! bytes between the members themselves. What only a leader does across the network is a callback.
//! A callback gets the spans that it may use, and must bring no span of its own to a buffer that is lent.

mod folds;
mod lender;
mod moves;
mod share;

pub(crate) use folds::{Contribution, SEGMENT_BYTES};
pub(crate) use moves::{LentSources, RemoteBlocks};
pub(crate) use share::whole_elements;
