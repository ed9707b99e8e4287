//! Collectives whose pieces differ in length.

mod across;
mod bundle;
mod in_node;
mod part;
mod pieces;

pub(crate) use pieces::{List, Sink, UnevenMove};
