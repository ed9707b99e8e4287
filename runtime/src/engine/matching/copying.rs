//! Copying a long message inside a node. The receiver does it, with help from a sender that is only waiting.
#![allow(unsafe_code)]

use super::Clerk;
use crate::base::envelope::{Answer, Content, Offer, Push};
use crate::base::span::{Source, Target};
use crate::base::sync::Ordering::Relaxed;
use crate::base::thresholds::{SHARED_COPY_BYTES, STREAMED_BYTES, STREAMED_ON_REQUEST_BYTES};
use crate::engine::mailbox::Stage;
use crate::transport::node::is_far_away;
use std::ptr::with_exposed_provenance_mut;

impl Clerk<'_> {
    /// The data of an offer from this node that has not been answered.
    pub(super) fn offered(&self, offer: &Offer) -> Source<'_> {
        // SAFETY: its sender keeps it until our answer, or until it has passed through the lock that
        // we hold. The network passes on no message that claims to be from this node.
        unsafe { Source::from_raw(with_exposed_provenance_mut(offer.place as usize), offer.len as usize) }
    }

    /// Moves an offer from the node's image `sender` into the receive `key`.
    pub(super) fn copy_offer(&mut self, key: usize, sender: usize, offer: Offer) {
        let (room, data, rank) =
            (self.state.requests.entries[key].room(), self.offered(&offer), self.runtime.rank_of(sender));
        let can_help = || {
            sender != self.image
                && !self.runtime.waiters.crowded
                && self.runtime.mailboxes[sender].awaits_answer.load(Relaxed)
        };
        let least = if self.state.posted.is_empty() { STREAMED_ON_REQUEST_BYTES } else { STREAMED_BYTES };
        let kept = match data.len() {
            len if len < least || !can_help() => len,
            // Data that has not changed since we last read it is as near as can be.
            len if is_far_away(data.slice(len / 2..len)) => 0,
            len if len < SHARED_COPY_BYTES => len,
            len => (len / 2).next_multiple_of(64),
        };
        let is_helped = kept < data.len();
        if is_helped {
            let (place, kept) = (room.start().expose_provenance() as u64, kept as u64);
            self.tell(
                rank,
                Content::Push,
                Push { request: offer.request as u32, receive: key as u32, place, kept },
            );
        }
        room.slice(0..kept).copy_from(data.slice(0..kept));
        self.tell(rank, Content::Answer, Answer { request: offer.request, bulk_tag: 0 });
        if is_helped { self.state.requests.entries[key].stage = Stage::Filling } else { self.finish(key) }
    }

    /// Copies the rest of a send for its `receiver`. The answer that ends the send comes after this.
    #[inline(never)]
    pub(super) fn push(&mut self, receiver: u32, Push { request, receive, place, kept }: Push) {
        let data = self.state.requests.entries[request as usize].source;
        // SAFETY: the receive fits the data, and leaves these bytes alone until our answer, or until
        // its thread has passed through the lock that we hold. No push comes from the network.
        let room = unsafe { Target::from_raw(with_exposed_provenance_mut(place as usize), data.len()) };
        match kept as usize {
            0 => room.stream_from([data].into_iter()),
            kept => room.slice(kept..data.len()).copy_from(data.slice(kept..data.len())),
        }
        self.tell(receiver as usize, Content::Answer, Answer { request: receive.into(), bulk_tag: 0 });
    }
}
