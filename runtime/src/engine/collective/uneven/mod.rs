//! Collectives whose pieces differ in length.

mod across;
mod bundle;
mod in_node;

pub(crate) use in_node::{List, Sink, UnevenMove};
