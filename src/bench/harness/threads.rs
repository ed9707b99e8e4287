//! Extra threads that act for an image.

use std::panic::resume_unwind;
use std::thread::{self, Scope, ScopedJoinHandle};

use anyhow::{Context, Result};
use parweave::Image;

use super::{ThreadBarrier, slowest_seconds};

/// The most threads that an option may ask of an image.
pub const MOST_THREADS: u32 = 1024;

/// Starts a thread for each job, free to use all of the node's CPUs.
pub fn spawn_unpinned<'scope>(
    image: &Image,
    scope: &'scope Scope<'scope, '_>,
    jobs: impl Iterator<Item = impl FnOnce() + Send + 'scope>,
) -> Result<Vec<ScopedJoinHandle<'scope, ()>>> {
    let spawn = |job| thread::Builder::new().spawn_scoped(scope, job).context("cannot start a thread");
    image.unpinned(|| jobs.map(spawn).collect())
}

/// Passes a thread's panic on as it is, so that the runtime can tell a failed job from a new failure.
pub fn join_all(threads: Vec<ScopedJoinHandle<'_, ()>>) {
    for thread in threads {
        thread.join().unwrap_or_else(|panic| resume_unwind(panic));
    }
}

/// Like [`slowest_seconds`], for `jobs` on a thread each and `own_work` on the image's. Collective.
///
/// The threads exist before the clock starts.
pub fn slowest_seconds_with_threads(
    image: &Image,
    jobs: impl ExactSizeIterator<Item = impl FnOnce() + Send>,
    own_work: impl FnOnce(),
) -> f64 {
    let gate = &ThreadBarrier::new(jobs.len() + 1);
    thread::scope(|scope| {
        let _guard = gate.break_on_panic();
        let gated = jobs.map(|job| {
            move || {
                gate.wait(); // ready
                gate.wait(); // go
                job();
            }
        });
        let threads = spawn_unpinned(image, scope, gated).unwrap_or_else(|error| panic!("{error:#}"));
        gate.wait();
        slowest_seconds(image.world(), || {
            gate.wait();
            own_work();
            join_all(threads);
        })
    })
}
