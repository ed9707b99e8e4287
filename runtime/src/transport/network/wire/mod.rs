//! The few MPI calls that the network stands on. The `mpi` feature is switched here.

#[cfg_attr(test, path = "simulated.rs")]
#[cfg_attr(all(not(test), feature = "mpi"), path = "mpi.rs")]
#[cfg_attr(all(not(test), not(feature = "mpi")), path = "absent.rs")]
mod backend;
#[cfg(feature = "mpi")]
mod identity;
#[cfg(all(not(test), feature = "mpi"))]
mod variables;

pub use backend::mpi_library;
pub(crate) use backend::{Channel, Fabric, Listener, Transfer};

/// Tags up to this one work in every MPI.
pub(super) const MAX_TAG: u32 = 32767;
