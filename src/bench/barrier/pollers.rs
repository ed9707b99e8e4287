//! Threads that poll for an image while its own thread goes through barriers.

use anyhow::Result;
use parweave::bytemuck::{Pod, Zeroable};
use parweave::{Context, Handlers};

use crate::bench::harness::{Harness, join_all, spawn_unpinned};

#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "parweave::bytemuck")]
#[repr(C)]
struct Stop;

/// Runs `work` while `count` threads block until the image sends itself [`Stop`]. Collective.
pub fn beside(
    harness: &mut Harness,
    count: u32,
    work: impl FnOnce(&mut Harness) -> Result<()>,
) -> Result<()> {
    let image = harness.image;
    let handlers = Handlers::new().on(|stopped: &mut bool, _: &Context, _: Stop| *stopped = true);
    image.serve(&mut false, handlers, |active| {
        let handle = &active.handle();
        std::thread::scope(|scope| {
            let jobs = (0..count).map(|_| move || handle.block_until(|stopped| *stopped));
            let pollers = harness.agree(spawn_unpinned(image, scope, jobs));
            let outcome = pollers.and_then(|pollers| work(harness).map(|()| pollers));
            // Also after a failure, since the scope waits for whichever threads were started.
            active.send(image.rank(), Stop);
            outcome.map(join_all)
        })
    })
}
