//! The handle that a program's function gets: one image.

use super::team::Team;
use crate::base::error::Error;
use crate::base::placement::{Place, Plan};
use crate::engine::{Actor, Scope, in_scope};
use std::fmt::Display;
use std::sync::Arc;

/// One rank of a job: a pinned thread. It belongs to that thread.
pub struct Image {
    pub(crate) actor: Actor,
    pub(crate) world: Team,
    pub(crate) node_team: Team,
    pub(crate) plan: Arc<Plan>,
}

impl Image {
    /// This image's place in the world, from 0. A node's images are consecutive. Not collective.
    #[inline]
    pub fn rank(&self) -> usize {
        self.world.rank()
    }

    /// How many images the job has. Not collective.
    #[inline]
    pub fn size(&self) -> usize {
        self.world.size()
    }

    /// Which node, from 0, hosts this image. Not collective.
    pub fn node(&self) -> usize {
        self.actor.runtime.node
    }

    /// How many nodes the job has. Not collective.
    pub fn nodes(&self) -> usize {
        self.actor.runtime.nodes()
    }

    /// The team of all images. Not collective.
    #[inline]
    pub fn world(&self) -> &Team {
        &self.world
    }

    /// The team of this node's images, whose collectives send nothing over the network. Not collective.
    #[inline]
    pub fn node_team(&self) -> &Team {
        &self.node_team
    }

    /// Where this image was placed. Not collective.
    pub fn place(&self) -> &Place {
        &self.plan.images[self.actor.image]
    }

    /// Runs `body` on any of the node's CPUs, and pins the image again. Not collective.
    ///
    /// A new thread inherits its parent's pin, so threads that should not share the image's one CPU
    /// are spawned in here. Rayon needs none of this: each image has a pool on its own cores.
    pub fn unpinned<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Repin<'a>(&'a Image);
        impl Drop for Repin<'_> {
            fn drop(&mut self) {
                _ = self.0.plan.pin_worker(self.0.actor.image, 0);
            }
        }
        // Where pinning fails, the job has said so when it started.
        _ = self.plan.unpin();
        let _repin = Repin(self);
        body()
    }

    /// How many MPI messages this image's node has sent since its images started. Not collective.
    pub fn network_messages(&self) -> u64 {
        self.actor.runtime.network.as_ref().map_or(0, |network| network.messages_sent())
    }

    /// Prints `message`, and ends every process of the job with the exit status `status`. Not collective.
    ///
    /// No destructor runs, and `run` does not return, unless the job has failed already.
    /// A status outside 0 to 255 becomes 255.
    pub fn abort(&self, status: i32, message: impl Display) -> ! {
        let message = format!("image {} aborted the job with status {status}: {message:#}", self.rank());
        let poison = &self.actor.waiters().poison;
        poison.record(Error::abort(status.try_into().unwrap_or(u8::MAX), message));
        // Another cause may have come first, for which `run` returns once the images have unwound.
        if poison.cause().is_some_and(|cause| cause.status.is_some()) {
            poison.stop();
        }
        poison.unwind()
    }

    /// Runs `body`, then waits for every non-blocking call that it started. Not collective.
    ///
    /// Such calls borrow their buffers for the whole scope, as threads do in [`std::thread::scope`].
    /// See [`Team::start`].
    #[track_caller]
    pub fn scope<'env, R>(&'env self, body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R) -> R {
        in_scope(&self.actor, body)
    }
}
