//! The semaphores through which two images signal to each other.

use parweave::bytemuck::Zeroable;
use parweave::{Image, Semaphore, SemaphoreId, SemaphoreKind, SemaphoreOptions};

pub const ONE_TO_ONE: SemaphoreOptions =
    SemaphoreOptions { kind: SemaphoreKind::Counting, single_producer: true, single_consumer: true };

pub struct Signals {
    pub own: Semaphore,
    pub peers: SemaphoreId,
}

impl Signals {
    /// Gives every image a semaphore, and learns that of `peer`. Collective.
    pub fn new(image: &Image, options: SemaphoreOptions, peer: usize) -> Self {
        let own = image.semaphore(options);
        let mut ids = vec![SemaphoreId::zeroed(); image.size()];
        image.world().gather_all(&[own.id()], &mut ids);
        Self { own, peers: ids[peer] }
    }
}
