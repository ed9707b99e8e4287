//! Eager messages between images of different nodes: packed when they follow closely, and bounded by credit.

use super::channel::{Network, Remote};
use super::outgoing::Outgoing;
use super::record::{Credit, Head, MessageHead};
use crate::base::envelope::{Class, Envelope, footprint};
use crate::base::span::{Source, total_len};
use crate::base::sync::{BriefGuard, Ordering::Relaxed};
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
        &mut outgoing.spent.at(to.rank >> self.lane_bits)[class as usize]
    }

    /// Uses credit for a payload of `len` bytes. If that `is_required`, returns false for want of it.
    #[inline(always)]
    pub(super) fn spend(
        &self,
        outgoing: &mut Outgoing,
        to: Remote,
        class: Class,
        len: usize,
        is_required: bool,
    ) -> bool {
        let spent = self.spent(outgoing, to, class);
        let is_granted = *spent < self.credit || !is_required;
        if is_granted {
            *spent += footprint(len);
        }
        is_granted
    }

    /// Sends a message, and never blocks. Returns false, having sent nothing, for want of credit.
    #[inline(always)]
    pub fn send(
        &self,
        to: Remote,
        envelope: Envelope,
        payload: [Source<'_>; 2],
        credit_use: CreditUse,
    ) -> bool {
        match (payload, credit_use) {
            // The commonest kind has code of its own.
            ([data, more], CreditUse::Required(Class::Tagged)) if more.is_empty() => {
                self.send_or_pack(to, &envelope, [data], credit_use)
            }
            _ => self.send_any(to, &{ envelope }, &payload, credit_use),
        }
    }

    #[inline(never)]
    fn send_any(
        &self,
        to: Remote,
        envelope: &Envelope,
        payload: &[Source<'_>; 2],
        credit_use: CreditUse,
    ) -> bool {
        self.send_or_pack(to, envelope, *payload, credit_use)
    }

    #[inline(always)]
    fn send_or_pack<const PIECES: usize>(
        &self,
        to: Remote,
        envelope: &Envelope,
        payload: [Source<'_>; PIECES],
        credit_use: CreditUse,
    ) -> bool {
        let lane = self.lane_of(to.rank);
        let mut outgoing = self.lanes[lane].outgoing.lock();
        let is_required = matches!(credit_use, CreditUse::Required(_));
        if let CreditUse::Required(class) | CreditUse::Overdrawn(class) = credit_use
            && !self.spend(&mut outgoing, to, class, total_len(&payload), is_required)
        {
            return false;
        }
        mark_used(lane);
        let (peer, route) = (outgoing.peers.at(to.node), (lane, to.node));
        match MessageHead::new(envelope, to.rank).follow(&mut peer.last_message) {
            Some(short) if peer.try_join(&short, &payload) => {}
            Some(short) => self.send_if_idle(route, outgoing, short, &{ payload }),
            None => {
                let head = peer.last_message;
                self.send_if_idle(route, outgoing, head, &{ payload })
            }
        }
        true
    }

    /// Otherwise the record joins the node's pack.
    #[inline(never)]
    fn send_if_idle<const PIECES: usize>(
        &self,
        (lane, node): (usize, usize),
        mut outgoing: BriefGuard<'_, Outgoing>,
        head: impl Head,
        payload: &[Source<'_>; PIECES],
    ) {
        if outgoing.mark_busy(node) {
            self.lanes[lane].is_packing.store(true, Relaxed);
            self.inject_record((lane, node), outgoing, (&head, payload));
        } else {
            outgoing.add(node, &head, payload);
            self.inject(lane, outgoing);
            self.waiters.bells.relief.alert();
        }
    }

    /// Sends the packs that the calling thread has added to.
    #[inline(always)]
    pub fn flush_own(&self) {
        if USED_LANES.get() != 0 {
            self.flush(USED_LANES.take());
        }
    }

    pub fn flush_all(&self) {
        self.flush((1 << self.lanes.len()) - 1);
    }

    /// `lanes` has a bit for each.
    fn flush(&self, mut lanes: u32) {
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            if self.lanes.get(lane).is_some_and(|lane| lane.is_packing.load(Relaxed)) {
                self.write(lane, Outgoing::flush);
            }
        }
    }

    /// Notes that the image `rank` has freed so many `bytes` of room, and in time gives `from` its credit back.
    #[inline(always)]
    pub fn repay(&self, rank: usize, from: Remote, class: Class, bytes: usize, owed: &mut usize) {
        *owed += bytes;
        if *owed >= self.credit / 4 {
            self.send_credit(from, Credit { rank: rank as u32, class, bytes: std::mem::take(owed) as u64 });
        }
    }

    #[cold]
    fn send_credit(&self, to: Remote, credit: Credit) {
        self.send_record(self.lane_of(to.rank), to.node, &credit, &[]);
    }

    /// `None` if the image is not on `node`.
    pub(super) fn take_credit(&self, node: usize, Credit { rank, class, bytes }: Credit) -> Option<()> {
        let from = self.remote(node, rank.into())?;
        let mut outgoing = self.lanes[self.lane_of(from.rank)].outgoing.lock();
        let spent = self.spent(&mut outgoing, from, class);
        let was_out = *spent >= self.credit;
        *spent = spent.saturating_sub(bytes as usize);
        drop(outgoing);
        if was_out {
            self.waiters.bells.ring_all();
        }
        Some(())
    }
}
