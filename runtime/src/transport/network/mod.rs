//! Traffic between nodes. The only place that names MPI.

mod access;
mod bulk;
mod channel;
mod collectives;
mod delivery;
mod doubling;
mod frame;
#[cfg(all(test, not(loom)))]
mod fuzz;
#[cfg(all(test, not(loom)))]
mod growth;
mod incoming;
mod injector;
mod lane;
mod ledger;
mod link;
mod long;
#[cfg(all(test, loom))]
mod loom_tests;
mod notice;
mod order;
mod outgoing;
mod packs;
mod polling;
mod record;
mod rendezvous;
mod routing;
mod scan;
mod value;
mod wire;

pub(crate) use access::{ACCESS_BYTES, READER, ReplyTo, TO_READER, no_such_semaphore};
pub(crate) use channel::{Network, REMOTE_ROOM, Remote};
pub(crate) use delivery::{Delivery, Spans, Traffic};
pub(crate) use frame::MAX_PAYLOAD;
pub(crate) use link::Link;
pub(crate) use long::credit_of;
pub(crate) use notice::{Census, Counts, Notice, Question, Rest, Testimony, Unread};
pub(crate) use packs::CreditUse;
pub(crate) use polling::Fresh;
pub(crate) use record::{CopyHead, Head, SignalHead, UpdateHead};
pub(crate) use value::{Spread, Value};
pub(crate) use wire::Fabric;
pub use wire::mpi_library;
