//! The primitives under every lock-free protocol, so that loom can model-check the shipped code.

#[cfg(all(test, loom))]
pub(crate) mod checking;
#[cfg_attr(not(loom), path = "real.rs")]
#[cfg_attr(loom, path = "model.rs")]
mod primitives;

pub(crate) use primitives::*;
