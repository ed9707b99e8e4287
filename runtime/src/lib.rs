//! A runtime for parallel programs whose ranks are pinned threads.

mod error;

pub use error::{Error, ErrorKind};
