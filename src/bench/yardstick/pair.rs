//! Who talks to whom in the cases that send messages.

use parweave::Team;

/// An image's side of a pair: each image of the job's first half has a peer in the second.
#[derive(Clone, Copy)]
pub struct Pair {
    pub peer: usize,
    /// Whether this image is the one that sends first.
    pub leads: bool,
}

impl Pair {
    /// `None` for the last of an odd number of images, which sits out.
    pub fn of(world: &Team) -> Option<Self> {
        let (rank, half) = (world.rank(), world.size() / 2);
        (rank < 2 * half).then(|| Self { peer: (rank + half) % (2 * half), leads: rank < half })
    }

    /// Whether this image sends in a step of ping-pong, whose direction alternates.
    pub fn sends_in(self, step: usize) -> bool {
        self.leads == step.is_multiple_of(2)
    }
}
