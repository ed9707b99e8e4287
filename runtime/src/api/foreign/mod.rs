//! For interfaces to other languages: what they need beyond the public API.

mod delegate;
mod erased;
mod segment;

pub use crate::base::line::{set_caller, set_namer};
pub use delegate::Delegate;
pub use erased::reduce_all;
pub use segment::{Change, Segment};
