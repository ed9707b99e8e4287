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
//! A function that can fail goes to [`try_run`]. The same binary runs by itself, under `parweave run`, or under `mpirun` or `srun`.

mod active;
mod barrier;
mod cache;
mod call;
mod collective;
mod config;
mod element;
mod envelope;
mod erased;
mod error;
mod grid;
mod image;
mod job;
mod launch;
mod line;
mod memory;
mod message;
mod network;
mod node;
mod observe;
mod placement;
mod progress;
mod semaphore;
mod share;
mod span;
mod split;
mod sync;
mod team;
mod thresholds;
mod values;
mod wait;

pub use active::{Active, Batch, Context, Handlers, MAX_ACTIVE_BYTES};
pub use barrier::{BarrierId, Mismatch, Phase};
pub use bytemuck::{self, Pod};
pub use call::{Entry, Exit};
pub use collective::{
    BitAnd, BitOr, BitXor, Destination, ExactSum, Located, Max, Min, Operator, Pieces, Product, Sum, Term,
};
pub use config::{Config, Pin};
pub use error::{Error, ErrorKind};
pub use grid::Grid;
pub use image::Image;
pub use job::{run, try_run};
pub use launch::{is_launched, launched_nodes};
pub use memory::{At, Atomic, Compare, Integer, Number, OutOfMemory, Shared, Window, available_memory};
#[cfg(feature = "mpi")]
pub use mpi;
pub use network::mpi_library;
pub use node::SemaphoreId;
pub use placement::{Core, Place, Topology, preview_placement};
pub use progress::{Handle, ReceiveError, Request, Scope, Status};
pub use rayon;
pub use semaphore::{Semaphore, SemaphoreKind, SemaphoreOptions};
pub use team::{Messenger, Nonblocking, Team};

/// For interfaces to other languages: names their calls in errors and profiles.
#[doc(hidden)]
pub mod foreign {
    pub use crate::erased::reduce_all;
    pub use crate::line::{set_caller, set_namer};
    pub use crate::memory::{Change, Delegate, Segment};
}
