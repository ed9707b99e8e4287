//! Letters: how the parties of a team, usually one for each node, talk during a collective call.
//!
//! In a call without a root, a party trades a letter with each of its neighbours on the [`Cube`], so
//! parties that disagree read each other's signatures. One with a root mostly sends only where data goes.
//! A disagreement then shows as a letter of another call, or else as a wait, which the supervisors compare.

use super::channel::Network;
use super::cube::Cube;
use super::frame::{Address, LetterHead, MAX_PAYLOAD, Taking};
use super::lane::{Bulk, LAST_SENDER_TAG, Lane, STREAM_BYTES};
use super::letters::{Awaited, Letter};
use super::notice::Notice;
use crate::base::span::{Source, Target, total_len, unpack};
use crate::base::wait::awaiting_network;
use std::future::{pending, poll_fn};
use std::task::Poll;

/// One call in so many trades every letter, root or not. That bounds how far a sender runs ahead.
const CALLS_PER_TRADE: u64 = 16;

/// One party's connection to the others, for one call.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub network: &'a Network,
    pub team: u64,
    /// Each party's node.
    pub nodes: &'a [usize],
    pub party: usize,
    /// The image that the call runs for, by its index in the node.
    pub image: usize,
    /// The call's index.
    pub call: u64,
    pub signature: u64,
    /// Whether letters without data are left out.
    pub is_lean: bool,
}

impl Link<'_> {
    /// For a call in which, with a root, data flows only from it or to it, `most_bytes` at a time.
    ///
    /// Long letters keep the empty ones: two parties that each awaited the end of a send would compare nothing.
    #[must_use]
    pub fn rooted(self, has_root: bool, most_bytes: usize) -> Self {
        Self {
            is_lean: has_root && most_bytes <= MAX_PAYLOAD && !self.call.is_multiple_of(CALLS_PER_TRADE),
            ..self
        }
    }

    pub(super) fn cube(&self) -> Cube {
        Cube::new(self.nodes.len())
    }

    /// The lane on which a party gets this team's letters.
    fn lane_into(&self, party: usize) -> usize {
        self.network.lane_into(self.nodes[party], self.team)
    }

    fn lane(&self, party: usize) -> &Lane {
        &self.network.lanes[self.lane_into(party)].lane
    }

    /// Polls the network until `look` finds something.
    async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        poll_fn(|_| {
            loop {
                if let Some(found) = look() {
                    return Poll::Ready(found);
                }
                if !self.network.poll_lane(self.lane_into(self.party)) {
                    awaiting_network();
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    /// Sends a letter. A long one is still leaving, and must be passed to [`Self::finish`].
    pub(super) async fn send<'a>(&self, to: usize, spans: &[Source<'a>]) -> Option<Bulk<'a>> {
        let address = Address { team: self.team, to: to as u32, from: self.party as u32 };
        let head =
            LetterHead { address, call: self.call, signature: self.signature, bulk_len: 0, bulk_tag: 0 };
        let (node, len) = (self.nodes[to], total_len(spans));
        if len == 0 && self.is_lean {
            return None;
        }
        if len <= MAX_PAYLOAD {
            self.lane(to).send(node, &head, spans);
            return None;
        }
        let tag = self.until(|| self.lane(to).reserve_tag()).await;
        self.lane(to).send(node, &LetterHead { bulk_len: len as u64, bulk_tag: tag.into(), ..head }, &[]);
        Some(self.lane(to).send_bulk(self.image, node, tag, spans))
    }

    /// Reads a party's next letter. A long one is still arriving, and must be passed to [`Self::finish`].
    pub(super) async fn receive<'a>(&self, from: usize, spans: &[Target<'a>]) -> Option<Bulk<'a>> {
        if self.is_lean && total_len(spans) == 0 {
            return None;
        }
        self.open(from, self.next_letter(from).await, spans).await
    }

    /// Reads a party's next letter, of any length.
    pub(super) async fn receive_any(&self, from: usize) -> Vec<u8> {
        let letter = self.next_letter(from).await;
        if letter.head.bulk_len == 0 {
            return letter.payload.into_vec();
        }
        let Ok(mut bytes) = bytemuck::try_zeroed_vec(letter.head.bulk_len as usize) else {
            return self.reject(from).await;
        };
        self.finish(self.open(from, letter, &[Target::of_mut(&mut bytes)]).await).await;
        bytes
    }

    pub(super) async fn finish<'a>(&self, bulks: impl IntoIterator<Item = Bulk<'a>>) {
        for bulk in bulks {
            self.until(|| bulk.is_finished().then_some(())).await;
        }
    }

    /// Sends one letter to a party and reads one from it.
    pub(super) async fn trade(&self, with: usize, outgoing: Source<'_>, incoming: Target<'_>) {
        let sending = self.send(with, &[outgoing]).await;
        let receiving = self.receive(with, &[incoming]).await;
        self.finish(receiving.into_iter().chain(sending)).await;
    }

    /// Never finishes if the sender is in another call; the supervisors then end the job.
    async fn next_letter(&self, from: usize) -> Letter {
        let address = Address { team: self.team, to: self.party as u32, from: from as u32 };
        let letters = &self.network.lanes[self.lane_into(self.party)].letters;
        let awaited = Awaited { node: self.nodes[from], call: self.call, signature: self.signature };
        let letter = self.until(|| letters.take(address, (self.image, awaited))).await;
        if (letter.head.call, letter.head.signature) != (self.call, self.signature) {
            self.network
                .notify(0, Notice::Disagreement { team: self.team, call: self.call.min(letter.head.call) });
            return pending().await;
        }
        letter
    }

    async fn open<'a>(&self, from: usize, letter: Letter, spans: &[Target<'a>]) -> Option<Bulk<'a>> {
        let LetterHead { bulk_len, bulk_tag, .. } = letter.head;
        let len = total_len(spans);
        if bulk_len == 0 && letter.payload.len() == len {
            unpack(&letter.payload, spans);
            None
        } else if bulk_len == len as u64 && (1..=LAST_SENDER_TAG.into()).contains(&bulk_tag) {
            let (node, tag) = (self.nodes[from], bulk_tag as u32);
            if len >= STREAM_BYTES {
                self.lane(from).send(node, &Taking { lane: self.lane_into(self.party) as u32, tag }, &[]);
            }
            Some(self.lane(self.party).receive_bulk(self.image, node, tag, spans))
        } else {
            self.reject(from).await
        }
    }

    /// Fails the job for a letter that does not fit its call. Never finishes.
    pub async fn reject<T>(&self, from: usize) -> T {
        self.network.reject(self.nodes[from], "a letter of the wrong length");
        pending().await
    }
}
