//! Collectives whose pieces differ in length.

mod across;
mod bundle;
mod transfer;

pub(crate) use transfer::{List, Sink, Transfer};
