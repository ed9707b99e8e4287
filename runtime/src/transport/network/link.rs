//! Messages between leaders: how the groups of a team, usually one for each node, talk during a collective call.
//!
//! In a call without a root, a group trades a message with each of its partners in recursive doubling, so
//! groups that disagree read each other's signatures. One with a root mostly sends only where data goes.
//! A disagreement then shows as a message of another call, or else as a wait, which the supervisors compare.

use super::channel::Network;
use super::collectives::{Awaited, CollectiveMessage};
use super::doubling::Doubling;
use super::frame::{CollectiveHead, GroupPair, MAX_PAYLOAD, Taking};
use super::lane::{Bulk, LAST_SENDER_TAG, Lane, STREAM_BYTES};
use super::notice::Notice;
use crate::base::span::{Source, Target, total_len, unpack};
use crate::base::wait::awaiting_network;
use std::future::{pending, poll_fn};
use std::task::Poll;

/// One call in so many trades every message, root or not. That bounds how far a sender runs ahead.
const CALLS_PER_TRADE: u64 = 16;

/// One group's connection to the others, for one call.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub network: &'a Network,
    pub team: u64,
    /// Each group's node.
    pub nodes: &'a [usize],
    pub group: usize,
    /// The image that the call runs for, by its index in the node.
    pub image: usize,
    /// The call's index.
    pub call: u64,
    pub signature: u64,
    /// Whether messages without data are left out.
    pub is_lean: bool,
}

impl Link<'_> {
    /// For a call in which, with a root, data flows only from it or to it, `most_bytes` at a time.
    ///
    /// A call with long data still sends its empty messages. Without them, two groups that each waited for
    /// their own send to end would never compare calls.
    #[must_use]
    pub fn rooted(self, has_root: bool, most_bytes: usize) -> Self {
        Self {
            is_lean: has_root && most_bytes <= MAX_PAYLOAD && !self.call.is_multiple_of(CALLS_PER_TRADE),
            ..self
        }
    }

    pub(super) fn doubling(&self) -> Doubling {
        Doubling::new(self.nodes.len())
    }

    /// The lane on which a group gets this team's messages.
    fn lane_into(&self, group: usize) -> usize {
        self.network.lane_into(self.nodes[group], self.team)
    }

    fn lane(&self, group: usize) -> &Lane {
        &self.network.lanes[self.lane_into(group)].lane
    }

    /// Polls the network until `look` finds something.
    async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        poll_fn(|_| {
            loop {
                if let Some(found) = look() {
                    return Poll::Ready(found);
                }
                if !self.network.poll_lane(self.lane_into(self.group)) {
                    awaiting_network();
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    /// Sends a message. A long one is still leaving, and must be passed to [`Self::finish`].
    pub(super) async fn send<'a>(&self, to: usize, spans: &[Source<'a>]) -> Option<Bulk<'a>> {
        let pair = GroupPair { team: self.team, to: to as u32, from: self.group as u32 };
        let head =
            CollectiveHead { pair, call: self.call, signature: self.signature, bulk_len: 0, bulk_tag: 0 };
        let (node, len) = (self.nodes[to], total_len(spans));
        if len == 0 && self.is_lean {
            return None;
        }
        if len <= MAX_PAYLOAD {
            self.lane(to).send(node, &head, spans);
            return None;
        }
        let tag = self.until(|| self.lane(to).reserve_tag()).await;
        self.lane(to).send(node, &CollectiveHead { bulk_len: len as u64, bulk_tag: tag.into(), ..head }, &[]);
        Some(self.lane(to).send_bulk(self.image, node, tag, spans))
    }

    /// Reads a group's next message. A long one is still arriving, and must be passed to [`Self::finish`].
    pub(super) async fn receive<'a>(&self, from: usize, spans: &[Target<'a>]) -> Option<Bulk<'a>> {
        if self.is_lean && total_len(spans) == 0 {
            return None;
        }
        self.open(from, self.next_message(from).await, spans).await
    }

    /// Reads a group's next message, of any length.
    pub(super) async fn receive_any(&self, from: usize) -> Vec<u8> {
        let message = self.next_message(from).await;
        if message.head.bulk_len == 0 {
            return message.payload.into_vec();
        }
        let Ok(mut bytes) = bytemuck::try_zeroed_vec(message.head.bulk_len as usize) else {
            return self.reject(from).await;
        };
        self.finish(self.open(from, message, &[Target::of_mut(&mut bytes)]).await).await;
        bytes
    }

    pub(super) async fn finish<'a>(&self, bulks: impl IntoIterator<Item = Bulk<'a>>) {
        for bulk in bulks {
            self.until(|| bulk.is_finished().then_some(())).await;
        }
    }

    /// Sends one message to a group and reads one from it.
    pub(super) async fn trade(&self, with: usize, outgoing: Source<'_>, incoming: Target<'_>) {
        let sending = self.send(with, &[outgoing]).await;
        let receiving = self.receive(with, &[incoming]).await;
        self.finish(receiving.into_iter().chain(sending)).await;
    }

    /// Never finishes if the sender is in another call; the supervisors then end the job.
    async fn next_message(&self, from: usize) -> CollectiveMessage {
        let pair = GroupPair { team: self.team, to: self.group as u32, from: from as u32 };
        let queues = &self.network.lanes[self.lane_into(self.group)].collectives;
        let awaited = Awaited { node: self.nodes[from], call: self.call, signature: self.signature };
        let message = self.until(|| queues.take(pair, (self.image, awaited))).await;
        if (message.head.call, message.head.signature) != (self.call, self.signature) {
            self.network
                .notify(0, Notice::Disagreement { team: self.team, call: self.call.min(message.head.call) });
            return pending().await;
        }
        message
    }

    async fn open<'a>(
        &self,
        from: usize,
        message: CollectiveMessage,
        spans: &[Target<'a>],
    ) -> Option<Bulk<'a>> {
        let CollectiveHead { bulk_len, bulk_tag, .. } = message.head;
        let len = total_len(spans);
        if bulk_len == 0 && message.payload.len() == len {
            unpack(&message.payload, spans);
            None
        } else if bulk_len == len as u64 && (1..=LAST_SENDER_TAG.into()).contains(&bulk_tag) {
            let (node, tag) = (self.nodes[from], bulk_tag as u32);
            if len >= STREAM_BYTES {
                self.lane(from).send(node, &Taking { lane: self.lane_into(self.group) as u32, tag }, &[]);
            }
            Some(self.lane(self.group).receive_bulk(self.image, node, tag, spans))
        } else {
            self.reject(from).await
        }
    }

    /// Fails the job for a message that does not fit its call. Never finishes.
    pub async fn reject<T>(&self, from: usize) -> T {
        self.network.reject(self.nodes[from], "a collective's message of the wrong length");
        pending().await
    }
}
