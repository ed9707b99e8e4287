//! A runtime for parallel programs whose ranks are pinned threads.

mod config;
mod error;
mod launch;
mod placement;

pub use config::{Config, Pin};
pub use error::{Error, ErrorKind};
pub use launch::{is_launched, launched_nodes};
pub use placement::{Core, Place, Topology, preview_placement};
