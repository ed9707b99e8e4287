//! What another language's threads do for an image, besides using its teams and segments.

use crate::api::image::Image;
use crate::base::call::Site;
use crate::base::error::Error;
use crate::base::line::SourceLine;
use crate::base::span::Source;
use crate::base::sync::{AtomicBool, Mutex, Ordering::*, fence};
use crate::base::wait::unwinding_cause;
use crate::engine::{Actor, Pending, quiet, send_access};
use crate::transport::network::{ACCESS_BYTES, CopyHead, Fabric, READER, Remote, TO_READER};
use std::fmt;
use std::task::Poll;

/// Fetches that may be unfinished, which bounds the memory of a program that never calls a quiet.
const MOST_FETCHES: usize = 4096;

/// Acts for an image from any thread. None of its calls is collective.
///
/// The runtime does not count it. Unless a [`Handle`](crate::Handle) lives while other threads than
/// the image's can act, a wait for one of them may be taken for a deadlock.
pub struct Delegate {
    actor: Actor,
    /// Gets and atomics that the next quiet finishes. Locked until they have, for another thread's quiet.
    fetches: Mutex<Vec<Pending>>,
    has_fetches: AtomicBool,
}

impl Delegate {
    /// Also gives the image's thread all of the image's cores, for the threads that it starts to inherit.
    pub fn new(image: &Image) -> Self {
        // Where pinning fails, the job has said so when it started.
        _ = image.plan.pin_image(image.actor.image);
        Self { actor: image.actor.clone(), fetches: Mutex::default(), has_fetches: AtomicBool::new(false) }
    }

    /// Finishes a fetch now, or leaves it for `later`.
    #[inline(never)]
    pub(super) fn settle(actor: &Actor, fetch: Pending, later: Option<&Self>) {
        let Some(delegate) = later else {
            _ = fetch.finish(actor, 0);
            return;
        };
        assert!(delegate.actor == *actor, "a fetch was left to another image's delegate");
        let mut fetches = delegate.fetches.lock();
        fetches.push(fetch);
        delegate.has_fetches.store(true, Relaxed);
        if fetches.len() >= MOST_FETCHES {
            fetches.drain(..MOST_FETCHES / 2).for_each(|fetch| _ = fetch.finish(actor, 0));
        }
    }

    /// Returns once the gets and atomics that were left for later have finished.
    #[inline(always)]
    pub fn finish_fetches(&self) {
        if self.has_fetches.load(Acquire) {
            let mut fetches = self.fetches.lock();
            fetches.drain(..).for_each(|fetch| _ = fetch.finish(&self.actor, 0));
            self.has_fetches.store(false, Release);
        }
    }

    /// As [`Image::quiet`], and [`Self::finish_fetches`].
    #[track_caller]
    #[inline(always)]
    pub fn quiet(&self) {
        let _observation = self.actor.observe("quiet", 0);
        fence(SeqCst);
        quiet(&self.actor, &Site::of("quiet"));
        self.finish_fetches();
    }

    /// Repeats `look` until it finds something. A long wait sleeps until an access reaches the image.
    #[track_caller]
    #[inline(always)]
    pub fn wait<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        let _observation = self.actor.observe("wait_until", 0);
        self.actor.wait(&Site::of("wait"), || look().map_or(Poll::Pending, Poll::Ready))
    }

    /// As [`Self::wait`], for what a plain store may bring about. A long wait wakes now and then to look.
    #[track_caller]
    pub fn watch<T>(&self, look: &mut dyn FnMut() -> Option<T>) -> T {
        let _observation = self.actor.observe("wait_until", 0);
        self.actor.watch(&Site::of("wait"), || look().map_or(Poll::Pending, Poll::Ready))
    }

    /// Moves work along, after a test has found nothing.
    pub fn idle(&self) {
        self.actor.idle();
    }

    /// Sends at once what this thread has left packed for other nodes.
    pub fn flush(&self) {
        self.actor.flush();
    }

    /// Sets, once for the process, what takes the bytes that other nodes [`tell`](Self::tell) this one.
    ///
    /// It runs on whichever thread polls the network, and must not communicate.
    pub fn set_reader(reader: fn(u64, &[u8])) {
        READER.get_or_init(|| reader);
    }

    /// Sends bytes to the reader of another node, as a put: in order, perhaps in parts, and by the next quiet.
    #[track_caller]
    pub fn tell(&self, node: usize, subject: u64, bytes: &[u8]) {
        let (what, to) = (Site::of("tell"), Remote { rank: self.actor.runtime.first_ranks[node], node });
        let head = CopyHead { array: TO_READER, start: subject, ..bytemuck::Zeroable::zeroed() };
        for part in bytes.chunks(ACCESS_BYTES) {
            send_access(&self.actor, &what, to, (&head, &[Source::of(part)]), None, 0);
        }
        self.flush();
    }

    /// How many images share the memory of this one's host.
    pub fn images_of_host(&self) -> usize {
        let runtime = &self.actor.runtime;
        runtime
            .nodes_of_host
            .iter()
            .map(|&node| runtime.first_ranks[node + 1] - runtime.first_ranks[node])
            .sum()
    }

    /// The nodes that the image is not in.
    pub fn other_nodes(&self) -> impl Iterator<Item = usize> {
        (0..self.actor.runtime.nodes()).filter(|&node| node != self.actor.runtime.node)
    }

    /// Makes every wait of the node look again.
    pub fn wake_node(&self) {
        self.actor.waiters().bells.ring_all();
    }

    /// Ends the job for a bad call, which the message names.
    #[track_caller]
    #[cold]
    pub fn refuse(&self, problem: fmt::Arguments<'_>) -> ! {
        self.actor.misuse(&SourceLine::caller(), problem)
    }

    /// Why a call has unwound.
    pub fn failure(&self) -> Error {
        self.actor.waiters().poison.cause().unwrap_or_else(unwinding_cause)
    }

    /// Has any profile printed and any trace written, for a job that is about to be ended.
    pub fn publish_observations(&self) {
        self.actor.runtime.publish_observations();
    }

    /// Ends every node with this status, if the job has a network. Otherwise returns.
    pub fn abort_nodes(&self, status: i32) {
        if self.actor.runtime.network.is_some() {
            Fabric::abort(status);
        }
    }
}
