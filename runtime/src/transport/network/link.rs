//! Messages between leaders: how the groups of a team, usually one for each node, talk during a collective call.
//!
//! In a call without a root, a group trades a message with each of its partners in recursive doubling, so
//! groups that disagree read each other's signatures. One with a root mostly sends only where data goes.
//! A disagreement then shows as a message of another call, or else as a wait, which the supervisors compare.

use super::channel::Network;
use super::collectives::Awaited;
use super::doubling::Doubling;
use super::frame::{CollectiveHead, GroupPair, MAX_PAYLOAD, Taking};
use super::lane::{Bulk, LAST_SENDER_TAG, Lane, STREAM_BYTES};
use super::notice::Notice;
use crate::base::span::{Source, Target, total_len, unpack};
use crate::base::wait::awaiting_network;
use std::future::{pending, poll_fn};
use std::task::{Poll, ready};

/// One call in so many trades every message, root or not. That bounds how far a sender runs ahead.
const CALLS_PER_TRADE: u64 = 16;

/// A reader that has polled so often says what it awaits, even if nobody sleeps, so that the supervisor can ask why.
const SILENT_POLLS: u32 = 1000;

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

/// How far the wait for one message has got.
pub(super) struct Reading {
    /// Those left before the reader says what it awaits.
    silent_polls: u32,
    /// Whether the message did not fit the call, which then waits for the job to fail.
    is_stuck: bool,
}

impl Default for Reading {
    fn default() -> Self {
        Self { silent_polls: SILENT_POLLS, is_stuck: false }
    }
}

impl Link<'_> {
    /// For a call in which, with a root, data flows only from it or to it, `most_bytes` at a time.
    ///
    /// A call with long data still sends its empty messages. Without them, two groups that each waited for
    /// their own send to end would never compare calls.
    #[must_use]
    #[inline(always)]
    pub fn rooted(self, has_root: bool, most_bytes: usize) -> Self {
        Self {
            is_lean: has_root && most_bytes <= MAX_PAYLOAD && !self.call.is_multiple_of(CALLS_PER_TRADE),
            ..self
        }
    }

    #[inline(always)]
    pub(super) fn doubling(&self) -> Doubling {
        Doubling::new(self.nodes.len())
    }

    /// The lane on which a group gets this team's messages.
    #[inline(always)]
    fn lane_into(&self, group: usize) -> usize {
        self.network.lane_into(self.nodes[group], self.team)
    }

    #[inline(always)]
    fn lane(&self, group: usize) -> &Lane {
        &self.network.lanes[self.lane_into(group)].lane
    }

    /// Polls the network until `look` finds something, or nothing moves.
    fn try_until<T>(&self, mut look: impl FnMut() -> Option<T>) -> Poll<T> {
        loop {
            if let Some(found) = look() {
                return Poll::Ready(found);
            }
            if !self.network.poll_lane(self.lane_into(self.group), &mut |_| ()) {
                awaiting_network();
                return Poll::Pending;
            }
        }
    }

    /// Sends a message. A long one is still leaving, and must be passed to [`Self::finish`].
    pub(super) async fn send<'a>(&self, to: usize, spans: &[Source<'a>]) -> Option<Bulk<'a>> {
        poll_fn(|_| self.try_send(to, spans)).await
    }

    #[inline(always)]
    pub(super) fn try_send<'a>(&self, to: usize, spans: &[Source<'a>]) -> Poll<Option<Bulk<'a>>> {
        let pair = GroupPair { team: self.team, to: to as u32, from: self.group as u32 };
        let head =
            CollectiveHead { pair, call: self.call, signature: self.signature, bulk_len: 0, bulk_tag: 0 };
        match total_len(spans) {
            0 if self.is_lean => {}
            0..=MAX_PAYLOAD => self.lane(to).send(self.nodes[to], &head, spans),
            len => {
                return self
                    .try_send_long(to, CollectiveHead { bulk_len: len as u64, ..head }, spans)
                    .map(Some);
            }
        }
        Poll::Ready(None)
    }

    fn try_send_long<'a>(&self, to: usize, head: CollectiveHead, spans: &[Source<'a>]) -> Poll<Bulk<'a>> {
        let (lane, node) = (self.lane(to), self.nodes[to]);
        let tag = ready!(self.try_until(|| lane.reserve_tag()));
        lane.send(node, &CollectiveHead { bulk_tag: tag.into(), ..head }, &[]);
        Poll::Ready(lane.send_bulk(self.image, node, tag, spans))
    }

    /// Reads a group's next message. A long one is still arriving, and must be passed to [`Self::finish`].
    pub(super) async fn receive<'a>(&self, from: usize, spans: &[Target<'a>]) -> Option<Bulk<'a>> {
        let mut reading = Reading::default();
        poll_fn(|_| self.try_receive(from, spans, &mut reading)).await
    }

    #[inline(always)]
    pub(super) fn try_receive<'a>(
        &self,
        from: usize,
        spans: &[Target<'a>],
        reading: &mut Reading,
    ) -> Poll<Option<Bulk<'a>>> {
        let len = total_len(spans);
        if self.is_lean && len == 0 {
            return Poll::Ready(None);
        }
        let mut long = None;
        ready!(self.try_read(from, reading, |head, payload| match head.bulk_len {
            0 if payload.len() == len => unpack(payload, spans),
            _ => long = Some(*head),
        }));
        let Some(head) = &long else { return Poll::Ready(None) };
        let bulk = self.receive_long(from, head, spans);
        reading.is_stuck = bulk.is_none();
        if reading.is_stuck { Poll::Pending } else { Poll::Ready(bulk) }
    }

    /// Reads a group's next message, of any length.
    pub(super) async fn receive_any(&self, from: usize) -> Vec<u8> {
        let (mut reading, mut bytes, mut long) = (Reading::default(), Vec::new(), None);
        let mut read = |head: &CollectiveHead, payload: &[u8]| match head.bulk_len {
            0 => bytes.extend_from_slice(payload),
            _ => long = Some(*head),
        };
        poll_fn(|_| self.try_read(from, &mut reading, &mut read)).await;
        if let Some(head) = long {
            bytes = bytemuck::try_zeroed_vec(head.bulk_len as usize).unwrap_or_default();
            let Some(bulk) = self.receive_long(from, &head, &[Target::of_mut(&mut bytes)]) else {
                return pending().await;
            };
            self.finish([bulk]).await;
        }
        bytes
    }

    pub(super) async fn finish<'a>(&self, bulks: impl IntoIterator<Item = Bulk<'a>>) {
        for bulk in bulks {
            poll_fn(|_| self.try_finish(&bulk)).await;
        }
    }

    pub(super) fn try_finish(&self, bulk: &Bulk<'_>) -> Poll<()> {
        self.try_until(|| bulk.is_finished().then_some(()))
    }

    /// Sends one message to a group and reads one from it.
    pub(super) async fn trade(&self, with: usize, outgoing: Source<'_>, incoming: Target<'_>) {
        let sending = self.send(with, &[outgoing]).await;
        let receiving = self.receive(with, &[incoming]).await;
        self.finish(receiving.into_iter().chain(sending)).await;
    }

    /// Hands `read` a group's next message. One that this call polls for itself is still in its frame.
    ///
    /// Never ready if the sender is in another call; the supervisors then end the job.
    #[inline(always)]
    fn try_read(
        &self,
        from: usize,
        reading: &mut Reading,
        mut read: impl FnMut(&CollectiveHead, &[u8]),
    ) -> Poll<()> {
        let pair = GroupPair { team: self.team, to: self.group as u32, from: from as u32 };
        let (network, lane) = (self.network, self.lane_into(self.group));
        let queues = &network.lanes[lane].collectives;
        // The index of the message's call, and whether that agrees with ours.
        let mut open = |head: &CollectiveHead, payload: &[u8]| {
            let agrees = (head.call, head.signature) == (self.call, self.signature);
            agrees.then(|| read(head, payload));
            (head.call, agrees)
        };
        while !reading.is_stuck {
            // A thread looks once more after it has got ready to sleep, and so leaves word then.
            let is_silent =
                reading.silent_polls > 0 && !queues.keeps_any() && !network.waiters.bells.anyone_asleep();
            reading.silent_polls = if is_silent { reading.silent_polls - 1 } else { 0 };
            let mut found = None;
            if !is_silent {
                let awaited = Awaited { node: self.nodes[from], call: self.call, signature: self.signature };
                found = queues.take(pair, (self.image, awaited)).map(|kept| open(&kept.head, &kept.payload));
            }
            let has_moved = found.is_some()
                || network.poll_lane(lane, &mut |mut fresh| {
                    if is_silent && found.is_none() && !queues.keeps_any() {
                        found = fresh
                            .take_if(|head: &CollectiveHead, _| head.pair == pair)
                            .map(|(head, payload)| open(&head, payload));
                    }
                });
            match found {
                Some((_, true)) => return Poll::Ready(()),
                Some((call, false)) => {
                    network.notify(0, Notice::Disagreement { team: self.team, call: self.call.min(call) });
                    reading.is_stuck = true;
                }
                None if has_moved => {}
                None => {
                    awaiting_network();
                    break;
                }
            }
        }
        Poll::Pending
    }

    /// Starts receiving the data that follows `head`. Fails the job if that would not fill `spans`.
    fn receive_long<'a>(&self, from: usize, head: &CollectiveHead, spans: &[Target<'a>]) -> Option<Bulk<'a>> {
        let (len, node, tag) = (total_len(spans), self.nodes[from], head.bulk_tag as u32);
        if head.bulk_len != len as u64 || !(1..=LAST_SENDER_TAG.into()).contains(&head.bulk_tag) {
            self.refuse(from);
            return None;
        }
        if len >= STREAM_BYTES {
            self.lane(from).send(node, &Taking { lane: self.lane_into(self.group) as u32, tag }, &[]);
        }
        Some(self.lane(self.group).receive_bulk(self.image, node, tag, spans))
    }

    /// Fails the job for a message that does not fit its call. Never finishes.
    pub async fn reject<T>(&self, from: usize) -> T {
        self.refuse(from);
        pending().await
    }

    fn refuse(&self, from: usize) {
        self.network.reject(self.nodes[from], "a collective's message of the wrong length");
    }
}
