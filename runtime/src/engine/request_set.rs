//! Taking many requests as they finish.

use super::actor::Actor;
use super::request::Request;
use super::watcher::Finished;
use slab::Slab;
use std::fmt;
use std::task::Poll;

/// Requests of one image, which are taken out as they finish. A send or a receive costs the same,
/// however many there are. Collectives are found by polling their teams in turn.
///
/// Requests that are left in it are dropped with it, and their scope waits for them.
///
/// ```
/// use parweave::RequestSet;
///
/// # parweave::Config::default().threads_per_node(3).run(|image| {
/// let world = image.world();
/// let mut buffers = vec![[0]; world.size()];
/// image.scope(|scope| {
///     let mut receives = RequestSet::new();
///     for (from, buffer) in buffers.iter_mut().enumerate() {
///         receives.insert(world.start(scope).receive(buffer, from, 0));
///     }
///     (0..world.size()).for_each(|to| world.send(&[world.rank()], to, 0));
///     while let Some((from, (outcome, buffer))) = receives.wait_any() {
///         assert!(outcome.is_ok() && buffer == [from]);
///     }
/// });
/// # }).unwrap();
/// ```
pub struct RequestSet<'scope, B> {
    /// Known from the first request on.
    actor: Option<&'scope Actor>,
    requests: Slab<Request<'scope, B>>,
    finished: Finished,
}

impl<'scope, B> RequestSet<'scope, B> {
    /// An empty set. Not collective.
    pub fn new() -> Self {
        Self { actor: None, requests: Slab::new(), finished: Finished::default() }
    }

    /// Adds a request, and returns its index. Not collective.
    ///
    /// Indices count from 0. One whose request has been taken out is given again, the latest first.
    ///
    /// # Panics
    /// If the request is another image's than the first.
    #[track_caller]
    pub fn insert(&mut self, request: Request<'scope, B>) -> usize {
        assert!(*self.actor.get_or_insert(request.actor()) == request.actor(), "requests of several images");
        request.watch(self.finished.watcher(self.requests.vacant_key()));
        self.requests.insert(request)
    }

    /// How many requests have yet to be taken out. Not collective.
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    /// Whether all requests have been taken out. Not collective.
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// Takes out one request that has finished, if any has, and returns its index too. Not collective.
    #[must_use = "a receive's error is in what it hands back"]
    #[track_caller]
    pub fn test_any(&mut self) -> Option<(usize, B)> {
        let actor = self.actor.filter(|_| !self.is_empty())?;
        actor.flush();
        let index = self.next_finished(actor).or_else(|| {
            actor.idle();
            self.finished.pop()
        })?;
        Some((index, self.requests.remove(index).wait()))
    }

    /// As [`Self::test_any`], but waits for one. `None` if the set is empty. Not collective.
    #[must_use = "a receive's error is in what it hands back"]
    #[track_caller]
    pub fn wait_any(&mut self) -> Option<(usize, B)> {
        let actor = self.actor.filter(|_| !self.is_empty())?;
        let _observation = actor.observe("wait", 0);
        let what = fmt::from_fn(|f| {
            self.requests.iter().take(1).try_for_each(|(_, first)| first.describe_as_first(f))
        });
        let index = actor.wait(&what, || self.next_finished(actor).map_or(Poll::Pending, Poll::Ready));
        Some((index, self.requests.remove(index).0.wait()))
    }

    fn next_finished(&self, actor: &Actor) -> Option<usize> {
        self.finished.pop().or_else(|| actor.poll_messages().then(|| self.finished.pop())?)
    }
}

impl<B> Default for RequestSet<'_, B> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'scope, B> Extend<Request<'scope, B>> for RequestSet<'scope, B> {
    fn extend<I: IntoIterator<Item = Request<'scope, B>>>(&mut self, requests: I) {
        requests.into_iter().for_each(|request| _ = self.insert(request));
    }
}

/// Each request's index is its position.
impl<'scope, B> FromIterator<Request<'scope, B>> for RequestSet<'scope, B> {
    fn from_iter<I: IntoIterator<Item = Request<'scope, B>>>(requests: I) -> Self {
        let mut set = Self::new();
        set.extend(requests);
        set
    }
}
