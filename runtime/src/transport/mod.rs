//! How bytes move: through the memory of one node, and over the network between nodes.

pub(crate) mod network;
pub(crate) mod node;
