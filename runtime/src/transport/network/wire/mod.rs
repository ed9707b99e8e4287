//! The few MPI calls that the network stands on. The `mpi` feature is switched here.

#[cfg_attr(test, path = "simulated.rs")]
#[cfg_attr(all(not(test), feature = "mpi"), path = "mpi/mod.rs")]
#[cfg_attr(all(not(test), not(feature = "mpi")), path = "absent.rs")]
mod backend;
#[cfg(feature = "mpi")]
mod identity;

pub use backend::mpi_library;
pub(crate) use backend::{Channel, Fabric, Leaving, Listener, Transfers};

/// How MPI takes a node's threads.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(any(test, not(feature = "mpi")), allow(dead_code))]
pub(crate) enum Threading {
    /// One at a time, which its caller must see to.
    Serialized,
    /// One at a time, behind a lock of its own.
    OneLock,
    /// Together, if each has a communicator.
    Parallel,
}

/// A communicator, the node at the other end, and a tag. That of frames is 0.
pub(crate) type Endpoint<'a> = (&'a Channel, usize, u32);
