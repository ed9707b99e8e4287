//! The waiting that one-sided accesses to other nodes need.

use super::{Actor, Address};
use crate::network::{Head, PostHead, Remote, no_such_semaphore};
use crate::node::SemaphoreId;
use crate::span::Source;
use std::fmt::Display;
use std::future::poll_fn;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::task::Poll;

impl Actor {
    /// Sends an access, first waiting for earlier ones if many are on their way. See `Network::access`.
    #[inline]
    pub fn access(
        &self,
        what: &dyn Display,
        to: Remote,
        record: (&impl Head, &[Source<'_>]),
        signal: Option<PostHead>,
        reply_len: usize,
    ) {
        let (network, route, may_wait) = (self.runtime.network(), (self.rank(), to), self.may_wait());
        self.wait(what, || {
            if network.access(route, record, signal, reply_len, may_wait) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
    }

    /// Returns once every access that this image has made has been carried out.
    #[track_caller]
    #[inline(always)]
    pub fn quiet(&self, what: &dyn Display) {
        if self.runtime.network.as_ref().is_some_and(|network| network.has_unconfirmed()) {
            self.await_confirmation(what);
        }
    }

    #[track_caller]
    #[inline(never)]
    fn await_confirmation(&self, what: &dyn Display) {
        let _observation = self.observe("quiet", 0);
        self.block_on(what, self.start_quiet());
    }

    /// As [`Self::quiet`], for the accesses so far.
    pub fn start_quiet(&self) -> impl Future<Output = ()> + Send + use<> {
        let runtime = self.runtime.clone();
        let mut marks =
            Vec::from_iter(runtime.network.iter().flat_map(|network| network.ask_confirmation(self.rank())));
        poll_fn(move |_| {
            while marks.pop_if(|mark| runtime.network().is_confirmed(mark)).is_some() {}
            if !marks.is_empty() {
                return Poll::Pending;
            }
            fence(SeqCst);
            Poll::Ready(())
        })
    }

    /// A post by this image. Ends the job unless the semaphore could take it.
    #[inline(always)]
    pub fn signal(&self, what: &dyn Display, id: SemaphoreId, count: u32) -> PostHead {
        if id.is_boolean != 0 && count > 1 {
            self.misuse(what, format_args!("a boolean semaphore cannot take a post of {count}"));
        }
        if id.owner as usize >= self.runtime.size() {
            self.no_such_semaphore(what, id);
        }
        PostHead { id, count, from: self.rank() as u32 }
    }

    /// `data` is the address and the length of what has just been put for it, if that is in this node.
    #[inline(always)]
    pub fn post_signal(&self, what: &dyn Display, signal: PostHead, data: (usize, usize)) {
        let PostHead { id, count, .. } = signal;
        match self.runtime.address_of(id.owner as usize) {
            Address::Remote(to) => self.access(what, to, (&signal, &[]), None, 0),
            Address::Local(image) => {
                let Some(counter) = self.runtime.exposed.counters[image].find(id) else {
                    self.no_such_semaphore(what, id)
                };
                counter.point_at(data.0, data.1);
                counter.post(count, id.is_boolean != 0);
                self.waiters().bells.ring(&[image]);
            }
        }
    }

    #[cold]
    fn no_such_semaphore(&self, what: &dyn Display, id: SemaphoreId) -> ! {
        self.waiters().fail(no_such_semaphore(id, &format_args!("image {}: {what}", self.rank())))
    }
}
