//! The OpenSHMEM 1.5 C interface of parweave. The `parweave` command compiles and hosts programs with it.
//!
//! A program is linked with the [`kit`] into a shared object that can also be executed. [`run`] loads one
//! copy of it for each image, so each PE has its own variables. The C functions in a copy are one line
//! each. They pass that copy's PE to a table of services, so any thread that calls one acts for that PE.
#![allow(unsafe_code)]

mod abi;
mod getopt;
mod heap;
mod host;
pub mod kit;
mod loader;
mod names;
mod output;
mod pe;
mod program;
mod services;
mod settings;
mod sharing;
mod slots;
mod symmetric;
mod team;

pub use host::run;
pub use program::{Program, finish_link};

/// Why a program cannot be linked or started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its file cannot be read or written.
    #[error(transparent)]
    File(#[from] std::io::Error),
    /// Its file is damaged.
    #[error("it is not a whole ELF file: {0}")]
    Format(#[from] object::Error),
    /// `parweave cc` did not link it.
    #[error("it was not linked by `parweave cc`")]
    Foreign,
    /// It holds another kit than this build's.
    #[error("it was linked by another version of parweave; link it again")]
    Stale,
    /// A path is longer than the room for it in the program.
    #[error("the path {} is too long", .0.display())]
    LongPath(std::path::PathBuf),
    /// A `SHMEM_*` variable is malformed.
    #[error("{0}")]
    Setting(String),
    /// The job could not start, or broke.
    #[error(transparent)]
    Job(#[from] parweave::Error),
}

/// A mutex guards plain data here, and a panic ends the job anyway.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
