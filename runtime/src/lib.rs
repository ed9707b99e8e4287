//! A runtime for parallel programs whose ranks are pinned threads.
//!
//! A program runs as many **images**, each a pinned thread. A **node** is a process that hosts
//! several. Images of a node share memory, and nodes talk through MPI. A [`Team`] is an ordered set
//! of images.
//!
//! ```
//! use parweave::Sum;
//!
//! fn main() -> Result<(), parweave::Error> {
//!     parweave::run(|image| {
//!         let mine = [image.rank() as f64];
//!         let mut total = [0.0];
//!         image.world().reduce_all(&mine, &mut total, Sum);
//!         println!("{} of {}: {}", image.rank(), image.size(), total[0]);
//!     })?;
//!     Ok(())
//! }
//! ```
//!
//! A function that can fail goes to [`try_run`]. The same binary runs by itself, under
//! `parweave run`, or under `mpirun` or `srun`.

// The layers, from the top. Each imports only from those below it.
mod job;

mod api;

mod engine;

mod transport;

mod base;

pub use api::active::{Active, Batch, Context, Handlers, MAX_ACTIVE_BYTES};
pub use api::collective::{BarrierId, Destination, Mismatch, Phase, Pieces};
#[doc(hidden)]
pub use api::foreign;
pub use api::grid::Grid;
pub use api::image::Image;
pub use api::memory::{At, Atomic, Compare, Integer, Number, OutOfMemory, Shared, Window, available_memory};
pub use api::semaphore::{Semaphore, SemaphoreKind, SemaphoreOptions};
pub use api::team::{Messenger, Nonblocking, Team};
pub use base::call::{Entry, Exit};
pub use base::config::{Config, Pin};
pub use base::error::{Error, ErrorKind};
pub use base::launch::{is_launched, launched_nodes};
pub use base::placement::{Core, Place, Topology, preview_placement};
pub use bytemuck::{self, Pod};
pub use engine::collective::{
    BitAnd, BitOr, BitXor, ExactSum, Located, Max, Min, Operator, Product, Sum, Term,
};
pub use engine::{Handle, ReceiveError, Request, RequestSet, Scope, Status};
pub use job::{run, try_run};
#[cfg(feature = "mpi")]
pub use mpi;
pub use rayon;
pub use transport::network::mpi_library;
pub use transport::node::SemaphoreId;
