//! What users call. It checks arguments, and leaves the work to the engine.

pub(crate) mod active;
pub(crate) mod collective;
pub mod foreign;
pub(crate) mod grid;
pub(crate) mod image;
pub(crate) mod memory;
pub(crate) mod message;
pub(crate) mod semaphore;
pub(crate) mod split;
pub(crate) mod team;
