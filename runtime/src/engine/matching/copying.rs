//! Copying a long message inside a node. The receiver does it, with help from a sender that is only waiting.
#![allow(unsafe_code)]

use super::Matcher;
use crate::base::envelope::{Content, Push, RequestToSend};
use crate::base::span::{Source, Target};
use crate::base::sync::Ordering::Relaxed;
use crate::base::thresholds::{SHARED_COPY_BYTES, STREAMED_BYTES, STREAMED_ON_REQUEST_BYTES};
use crate::engine::mailbox::Stage;
use crate::transport::node::is_far_away;
use std::ptr::with_exposed_provenance_mut;

impl Matcher<'_> {
    /// The data of a rendezvous in this node whose sender has not been released.
    pub(super) fn data_of(&self, rts: &RequestToSend) -> Source<'_> {
        // SAFETY: its sender keeps it until we release it, or until it has passed through the lock that
        // we hold. The network passes on no message that claims to be from this node.
        unsafe { Source::from_raw(with_exposed_provenance_mut(rts.place as usize), rts.len as usize) }
    }

    /// Moves the data of a rendezvous from the node's image `sender` into the receive `key`.
    pub(super) fn copy_rendezvous(&mut self, key: usize, sender: usize, rts: RequestToSend) {
        let (room, data, rank) =
            (self.state.requests.entries[key].room(), self.data_of(&rts), self.runtime.rank_of(sender));
        let can_help = || {
            sender != self.image
                && !self.runtime.waiters.crowded
                && self.runtime.mailboxes[sender].awaits_receiver.load(Relaxed)
        };
        let least = if self.state.expected.is_empty() { STREAMED_ON_REQUEST_BYTES } else { STREAMED_BYTES };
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
                Push { request: rts.request as u32, receive: key as u32, place, kept },
            );
        }
        room.slice(0..kept).copy_from(data.slice(0..kept));
        self.tell(rank, Content::Finished, rts.request);
        if is_helped { self.state.requests.entries[key].stage = Stage::Filling } else { self.finish(key) }
    }

    /// Copies the rest of a send for its `receiver`. The word that ends the send comes after this.
    #[inline(never)]
    pub(super) fn push(&mut self, receiver: u32, Push { request, receive, place, kept }: Push) {
        let data = self.state.requests.entries[request as usize].source.span();
        // SAFETY: the receive fits the data, and leaves these bytes alone until we say so, or until
        // its thread has passed through the lock that we hold. No push comes from the network.
        let room = unsafe { Target::from_raw(with_exposed_provenance_mut(place as usize), data.len()) };
        match kept as usize {
            0 => room.stream_from([data].into_iter()),
            kept => room.slice(kept..data.len()).copy_from(data.slice(kept..data.len())),
        }
        self.tell(receiver as usize, Content::Finished, u64::from(receive));
    }
}
