//! Requests that gather the replies to gets and fetching atomics.

use super::Matcher;
use crate::base::envelope::Envelope;
use crate::base::span::Source;
use crate::engine::mailbox::Stage;

impl Matcher<'_> {
    #[inline(never)]
    pub(super) fn take_reply(&mut self, envelope: &Envelope, data: &[u8]) {
        let (key, offset) = (envelope.context as usize, envelope.element as usize);
        let entry = self.state.requests.entries.get_mut(key).filter(|entry| {
            // Replies to one request come in order.
            entry.stage == Stage::Fetching
                && entry.status.bytes == offset
                && data.len() <= entry.target.span().len() - offset
        });
        let Some(entry) = entry else {
            return self
                .runtime
                .reject(self.runtime.address_of(envelope.origin as usize), "a reply to no request");
        };
        entry.status.bytes += data.len();
        entry.target.span().slice(offset..entry.status.bytes).copy_from(Source::of(data));
        if entry.status.bytes == entry.target.span().len() {
            self.finish(key);
        }
    }
}
