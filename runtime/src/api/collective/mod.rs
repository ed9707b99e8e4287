//! Collective calls: their checks, and their blocking and non-blocking forms.

mod arguments;
mod block;
mod blocking;
mod destination;
mod nonblocking;
mod phase;
mod plan;
mod total;
mod uneven;

pub(crate) use arguments::Buffers;
pub use destination::{Destination, Pieces};
pub use phase::{BarrierId, Mismatch, Phase};
