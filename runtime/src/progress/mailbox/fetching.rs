//! Requests that gather the replies to gets and fetching atomics.
#![allow(unsafe_code)]

use super::Clerk;
use super::requests::Pending;
use super::table::{Query, Stage};
use crate::envelope::Envelope;
use crate::progress::Actor;
use crate::span::{Source, Target};

impl Actor {
    /// Starts a request that finishes once replies have filled `buffer`, which is not empty.
    /// Returns the number that they must quote too.
    ///
    /// # Safety
    /// Nothing else uses the buffer until the request has finished. Only a job with a network has
    /// such requests, and that never unwinds.
    pub unsafe fn start_fetch(&self, query: &Query, buffer: Target<'_>, scope: usize) -> (Pending, u64) {
        self.with_clerk(|clerk, _| {
            let (key, entry) = clerk.state.requests.open(Stage::Fetching, query, scope);
            // SAFETY: only the lifetime changes, and the caller answers for that.
            entry.target = unsafe { Target::from_raw(buffer.start(), buffer.len()) };
            entry.status.bytes = 0;
            (Pending::new(key), key as u64)
        })
    }
}

impl Clerk<'_> {
    #[inline(never)]
    pub(super) fn take_reply(&mut self, envelope: &Envelope, data: &[u8]) {
        let (key, offset) = (envelope.context as usize, envelope.element as usize);
        let entry = self.state.requests.entries.get_mut(key).filter(|entry| {
            // Replies to one request come in order.
            entry.stage == Stage::Fetching
                && entry.status.bytes == offset
                && data.len() <= entry.target.len() - offset
        });
        let Some(entry) = entry else {
            return self
                .runtime
                .reject(self.runtime.address_of(envelope.origin as usize), "a reply to no request");
        };
        entry.status.bytes += data.len();
        entry.target.slice(offset..entry.status.bytes).copy_from(Source::of(data));
        if entry.status.bytes == entry.target.len() {
            self.finish(key);
        }
    }
}
