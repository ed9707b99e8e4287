//! Messages between leaders: how the groups of a team, usually one for each node, talk during a collective call.
//!
//! In a call without a root, a group trades a message with each of its partners in recursive doubling, so
//! groups that disagree read each other's signatures. One with a root mostly sends only where data goes.
//! A disagreement then shows as a message of another call, or else as a wait, which the supervisors compare.

use super::bulk::Bulk;
use super::channel::Network;
use super::collectives::{Awaited, CollectiveMessage};
use super::doubling::Doubling;
use super::notice::Notice;
use super::record::{CollectiveHead, GroupPair};
use crate::base::envelope::RequestToSend;
use crate::base::span::{Source, Target, total_len, unpack};
use crate::base::wait::awaiting_network;
use std::future::{pending, poll_fn};
use std::task::{Poll, ready};

/// One call in so many trades every message, root or not. That bounds how far a sender runs ahead of its
/// partners, and so the memory that its messages take. A trade costs as much as two calls.
const CALLS_PER_TRADE: u64 = 16;
/// The same for short calls whose trade holds back all groups. Otherwise a group that is several partners
/// away could run so far ahead that its log no longer shows a call on which they disagree.
const SHORT_CALLS_PER_TRADE: u64 = 64;
const SHORT_BYTES: usize = 16 << 10;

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
    /// The lane on which this group gets the team's messages.
    pub own_lane: usize,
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
    /// their own send to end would never compare calls. A trade `holds_all` if no group ends it before every
    /// other has begun.
    #[must_use]
    #[inline(always)]
    pub fn rooted(self, has_root: bool, most_bytes: usize, holds_all: bool) -> Self {
        let trades = self.call.is_multiple_of(CALLS_PER_TRADE)
            && (most_bytes > SHORT_BYTES || !holds_all || self.call.is_multiple_of(SHORT_CALLS_PER_TRADE));
        Self { is_lean: has_root && self.is_eager(most_bytes) && !trades, ..self }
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
    fn head(&self, from: usize, to: usize) -> CollectiveHead {
        let pair = GroupPair { team: self.team, to: to as u32, from: from as u32 };
        CollectiveHead::new(pair, self.call, self.signature)
    }

    /// Whether a message of `len` bytes travels in a frame.
    #[inline(always)]
    pub fn is_eager(&self, len: usize) -> bool {
        len <= self.network.most_eager
    }

    /// Sends a message. A long one is still leaving, and must be passed to [`Self::finish`].
    pub(super) fn send<'a>(&self, to: usize, spans: &[Source<'a>]) -> Option<Bulk<'a>> {
        if self.is_eager(total_len(spans)) {
            self.send_eager(to, spans);
            return None;
        }
        let (sender, receiver) = ((self.image, self.own_lane), (self.nodes[to], self.lane_into(to)));
        Some(self.network.send_bulk(sender, receiver, self.head(self.group, to), spans))
    }

    #[inline(always)]
    pub(super) fn send_eager(&self, to: usize, spans: &[Source<'_>]) {
        match spans {
            _ if self.is_lean && total_len(spans) == 0 => {}
            // The commonest kind has code of its own.
            [span] => self.send_one(to, *span),
            _ => self.send_several(to, spans),
        }
    }

    #[inline(never)]
    fn send_one(&self, to: usize, span: Source<'_>) {
        self.network.send_record(self.lane_into(to), self.nodes[to], &self.head(self.group, to), &[span]);
    }

    #[inline(never)]
    fn send_several(&self, to: usize, spans: &[Source<'_>]) {
        self.network.send_record(self.lane_into(to), self.nodes[to], &self.head(self.group, to), spans);
    }

    /// Reads a group's next message. A long one is still arriving, and must be passed to [`Self::finish`].
    pub(super) async fn receive<'a>(&self, from: usize, spans: &[Target<'a>]) -> Option<Bulk<'a>> {
        let (len, mut reading) = (total_len(spans), Reading::default());
        if self.is_eager(len) {
            let read = |payload: &[u8]| unpack(payload, spans);
            poll_fn(|_| self.try_receive_eager(from, len, &mut reading, read)).await;
            return None;
        }
        match poll_fn(|_| self.try_read(from, &mut reading, &mut |_| ())).await {
            Some(rts) if rts.len == len as u64 => Some(self.receive_long(from, rts, spans)),
            _ => self.reject(from).await,
        }
    }

    /// Hands `read` a group's next message, which has `len` bytes. That must not wait.
    #[inline(always)]
    pub(super) fn try_receive_eager(
        &self,
        from: usize,
        len: usize,
        reading: &mut Reading,
        read: impl Fn(&[u8]),
    ) -> Poll<()> {
        let mut fits = self.is_lean && len == 0;
        if !fits {
            ready!(self.try_read(from, reading, &mut |payload| {
                fits = payload.len() == len;
                fits.then(|| read(payload));
            }));
        }
        if !fits {
            self.refuse(from);
            *reading = Reading { silent_polls: 0, is_stuck: true };
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// Reads a group's next message, of any length.
    pub(super) async fn receive_any(&self, from: usize) -> Vec<u8> {
        let (mut reading, mut bytes) = (Reading::default(), Vec::new());
        let rts =
            poll_fn(|_| self.try_read(from, &mut reading, &mut |payload| bytes.extend_from_slice(payload)))
                .await;
        if let Some(rts) = rts {
            let Ok(room) = bytemuck::try_zeroed_vec(rts.len as usize) else { return self.reject(from).await };
            bytes = room;
            self.finish([self.receive_long(from, rts, &[Target::of_mut(&mut bytes)])]).await;
        }
        bytes
    }

    pub(super) async fn finish<'a>(&self, bulks: impl IntoIterator<Item = Bulk<'a>>) {
        for bulk in bulks {
            poll_fn(|_| self.try_finish(&bulk)).await;
        }
    }

    /// Members that share the leader's core may have blocks to copy meanwhile, so this wait yields.
    fn try_finish(&self, bulk: &Bulk<'_>) -> Poll<()> {
        while !bulk.is_finished() {
            if !self.network.poll_lane(self.own_lane, |_| ()) {
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    /// Sends one message to a group and reads one from it.
    pub(super) async fn trade(&self, with: usize, outgoing: Source<'_>, incoming: Target<'_>) {
        let sending = self.send(with, &[outgoing]);
        let receiving = self.receive(with, &[incoming]).await;
        self.finish(receiving.into_iter().chain(sending)).await;
    }

    /// Hands `read` a group's next message, or gives the request to send a long one. A message that this
    /// call polls for itself is still in its frame.
    ///
    /// Never ready if the sender is in another call; the supervisors then end the job.
    #[inline(never)]
    fn try_read(
        &self,
        from: usize,
        reading: &mut Reading,
        read: &mut dyn FnMut(&[u8]),
    ) -> Poll<Option<RequestToSend>> {
        let (network, lane, due) = (self.network, self.own_lane, self.head(from, self.group));
        let queues = &network.lanes[lane].collectives;
        loop {
            // A thread looks once more after it has got ready to sleep, and so leaves word then.
            let is_silent =
                reading.silent_polls > 0 && !queues.keeps_any() && !network.waiters.bells.anyone_asleep();
            if !is_silent {
                std::hint::cold_path();
                let kept = ready!(self.try_take_kept(from, reading));
                kept.rts.is_none().then(|| read(&kept.payload));
                return Poll::Ready(kept.rts);
            }
            reading.silent_polls -= 1;
            let mut has_read = false;
            let has_moved = network.poll_lane(
                lane,
                #[inline(always)]
                |mut fresh| {
                    if !has_read
                        && !queues.keeps_any()
                        && let Some(payload) = fresh.take_collective(&due)
                    {
                        read(payload);
                        has_read = true;
                    }
                },
            );
            if has_read {
                return Poll::Ready(None);
            } else if !has_moved {
                awaiting_network();
                return Poll::Pending;
            }
        }
    }

    /// Takes the message from the lane's queues, which know whom to wake.
    #[inline(never)]
    fn try_take_kept(&self, from: usize, reading: &mut Reading) -> Poll<CollectiveMessage> {
        let (network, lane, due) = (self.network, self.own_lane, self.head(from, self.group));
        let awaited = Awaited { node: self.nodes[from], call: self.call, signature: self.signature };
        reading.silent_polls = 0;
        while !reading.is_stuck {
            let Some(kept) = network.lanes[lane].collectives.take(due.pair(), (self.image, awaited)) else {
                if network.poll_lane(lane, |_| ()) {
                    continue;
                }
                awaiting_network();
                break;
            };
            if kept.head == due {
                return Poll::Ready(kept);
            }
            let call = self.call.saturating_sub(kept.head.calls_before(&due));
            network.notify(0, Notice::Disagreement { team: self.team, call });
            reading.is_stuck = true;
        }
        Poll::Pending
    }

    fn receive_long<'a>(&self, from: usize, rts: RequestToSend, spans: &[Target<'a>]) -> Bulk<'a> {
        self.network.receive_bulk((self.image, self.own_lane), self.nodes[from], rts, spans)
    }

    /// Fails the job for a message that does not fit its call. Never finishes.
    pub async fn reject<T>(&self, from: usize) -> T {
        self.refuse(from);
        pending().await
    }

    #[cold]
    fn refuse(&self, from: usize) {
        self.network.reject(self.nodes[from], "a collective's message of the wrong length");
    }
}
