//! Messages between images of different nodes: packed when they follow closely, and bounded by credit.
//!
//! The first message to a node leaves at once. Those that follow gather in a pack, which leaves when
//! it is full, when a thread that added to it waits, or when the helper comes round.

use super::channel::{BULK_RECEIVES, Network, Remote};
use super::frame::{Credit, MessageHead};
use super::lane::{Bulk, Outgoing};
use super::wire::MAX_TAG;
use crate::base::envelope::{Class, Envelope, footprint};
use crate::base::span::{Source, Target};
use std::cell::Cell;

thread_local! {
    /// A bit for each lane on which this thread has sent since it last flushed.
    static USED_LANES: Cell<u32> = const { Cell::new(0) };
}

/// Makes the calling thread flush a lane when it next waits.
#[inline(always)]
pub(super) fn mark_used(lane: usize) {
    USED_LANES.set(USED_LANES.get() | 1 << lane);
}

/// When a message may leave.
#[derive(Clone, Copy)]
pub(crate) enum CreditUse {
    /// Only if the receiver has room for its class.
    Required(Class),
    /// In any case, but it uses up room.
    Overdrawn(Class),
    /// In any case.
    None,
}

impl Network {
    /// The credit that this node has in use for one image.
    #[inline(always)]
    fn spent<'a>(&self, outgoing: &'a mut Outgoing, to: Remote, class: Class) -> &'a mut usize {
        let place = (to.rank - self.first_ranks[to.node]) >> self.lanes.len().trailing_zeros();
        &mut outgoing.peers.at(to.node).spent.at(place)[class as usize]
    }

    /// Sends a message, and never blocks. Returns false, having sent nothing, for want of credit.
    pub fn send(
        &self,
        to: Remote,
        envelope: &Envelope,
        payload: [Source<'_>; 2],
        credit_use: CreditUse,
    ) -> bool {
        let index = self.lane_of(to.rank);
        let mut outgoing = self.lanes[index].lane.outgoing();
        if let CreditUse::Required(class) | CreditUse::Overdrawn(class) = credit_use {
            let spent = self.spent(&mut outgoing, to, class);
            if *spent >= self.credit && matches!(credit_use, CreditUse::Required(_)) {
                return false;
            }
            *spent += footprint(payload[0].len() + payload[1].len());
        }
        let head = MessageHead { envelope: *envelope, to: to.rank as u64 };
        outgoing.batch(to.node, |outgoing| outgoing.append(to.node, &head, &payload));
        mark_used(index);
        true
    }

    /// Sends the packs that the calling thread has added to.
    #[inline]
    pub fn flush_own(&self) {
        if USED_LANES.get() != 0 {
            let used = USED_LANES.take();
            let lanes = self.lanes.iter().enumerate().filter(|(index, _)| used >> index & 1 == 1);
            lanes.for_each(|(_, lane)| lane.lane.flush());
        }
    }

    pub fn flush_all(&self) {
        self.lanes.iter().for_each(|lane| lane.lane.flush());
    }

    /// Notes that the image `rank` has consumed a message, and in time gives `from` its credit back.
    pub fn repay(&self, rank: usize, from: Remote, class: Class, len: usize, owed: &mut usize) {
        *owed += footprint(len);
        if *owed >= self.credit / 2 {
            let credit = Credit { rank: rank as u32, class, bytes: std::mem::take(owed) as u64 };
            self.lanes[self.lane_of(from.rank)].lane.send(from.node, &credit, &[]);
        }
    }

    /// `None` if the image is not on `node`.
    pub(super) fn take_credit(&self, node: usize, Credit { rank, class, bytes }: Credit) -> Option<()> {
        let from = self.remote(node, rank.into())?;
        let mut outgoing = self.lanes[self.lane_of(from.rank)].lane.outgoing();
        let spent = self.spent(&mut outgoing, from, class);
        let was_out = *spent >= self.credit;
        *spent = spent.saturating_sub(bytes as usize);
        if was_out {
            self.waiters.bells.ring_all();
        }
        Some(())
    }

    /// Starts the `image`-th image's receive number `slot` of a long message. Returns its tag too.
    pub fn receive_long<'a>(
        &self,
        image: usize,
        slot: usize,
        from: Remote,
        target: Target<'a>,
    ) -> (Bulk<'a>, u32) {
        // Counted down from the top, clear of collectives' tags. No two images of a lane share one.
        let tag = MAX_TAG - (image / self.lanes.len() * BULK_RECEIVES + slot) as u32;
        let lane = &self.lanes[self.lane_of(self.first_ranks[self.node] + image)].lane;
        (lane.receive_bulk(image, from.node, tag, &[target]), tag)
    }

    /// Starts sending a long message for which a receive has been started.
    pub fn send_long<'a>(&self, image: usize, to: Remote, tag: u32, source: Source<'a>) -> Bulk<'a> {
        self.lanes[self.lane_of(to.rank)].lane.send_awaited(image, to.node, tag, source)
    }
}
