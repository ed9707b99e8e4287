//! What happens to a tagged message at its receiver: matching, and moving its data.

use super::Clerk;
use crate::base::envelope::{Answer, Class, Content, Envelope, Offer};
use crate::base::span::{Source, Target};
use crate::base::sync::Ordering::Relaxed;
use crate::engine::mailbox::{Arrived, Fit, Gift, Stage, Transfers, offer_in, status_of};
use crate::engine::runtime::Address;
use crate::transport::network::{BULK_RECEIVES, Fare};
use crate::transport::node::Pressure;
use bytemuck::Pod;
use smallvec::SmallVec;

/// An offer of up to this much, from the same node, is copied if it finds no receive. Programs that
/// come from MPI count on sends of this size not to wait for their receiver.
const BUFFERED_BYTES: usize = 64 << 10;

impl Clerk<'_> {
    #[inline(always)]
    pub(super) fn take_in(&mut self, envelope: &Envelope, payload: &[u8]) {
        match envelope.content {
            Content::Active => self.take_active(envelope, payload),
            Content::Reply => self.take_reply(envelope, payload),
            Content::Answer => self.take_answer(envelope, bytemuck::pod_read_unaligned(payload)),
            Content::Push => self.push(envelope.origin, bytemuck::pod_read_unaligned(payload)),
            Content::Eager | Content::Offer | Content::Gift => {
                let (posted, entries) = (&mut self.state.posted, &self.state.requests.entries);
                let matches = |key: &usize| entries[*key].query.matches(envelope);
                match posted
                    .pop_front_if(|key| matches(key))
                    .or_else(|| posted.remove(posted.iter().position(matches)?))
                {
                    Some(key) => self.land(key, envelope, payload),
                    None => self.keep(envelope, payload),
                }
            }
        }
    }

    #[inline(never)]
    fn keep(&mut self, envelope: &Envelope, payload: &[u8]) {
        let mut arrived = Arrived { envelope: *envelope, payload: SmallVec::from_slice(payload) };
        if self.runtime.mailboxes[self.image].desk.has_lapsed.load(Relaxed) {
            self.free_unwanted();
        }
        if !self.state.subscriptions.may_take(envelope.context) {
            return self.free(&arrived);
        }
        if envelope.content == Content::Offer
            && let Address::Local(_) = self.runtime.address_of(envelope.origin as usize)
            && let offer = offer_in(payload)
            && offer.len as usize <= BUFFERED_BYTES
            && self.state.unmatched_bytes <= crate::transport::node::BACKLOG_BYTES
        {
            let mut data = Vec::new();
            self.offered(&offer).append_to(&mut data);
            arrived =
                Arrived { envelope: Envelope { content: Content::Eager, ..*envelope }, payload: data.into() };
            self.answer(envelope.origin, &offer, 0);
        }
        self.state.unmatched_bytes += arrived.footprint();
        self.state.unmatched.push_back(arrived);
        self.gauge(Pressure::Unmatched, self.state.unmatched_bytes);
    }

    /// Gives the receive `key` the oldest message that it matches, if there is one.
    pub fn match_unmatched(&mut self, key: usize) -> bool {
        let (unmatched, query) = (&mut self.state.unmatched, &self.state.requests.entries[key].query);
        let found = unmatched.iter().position(|arrived| query.matches(&arrived.envelope));
        let Some(arrived) = found.and_then(|index| unmatched.remove(index)) else { return false };
        self.state.unmatched_bytes -= arrived.footprint();
        self.gauge(Pressure::Unmatched, self.state.unmatched_bytes);
        self.land(key, &arrived.envelope, &arrived.payload);
        true
    }

    /// Moves a message into the receive `key`.
    #[inline(always)]
    fn land(&mut self, key: usize, envelope: &Envelope, payload: &[u8]) {
        let entry = &mut self.state.requests.entries[key];
        entry.status = status_of(envelope, payload);
        if entry.element != envelope.element {
            (entry.fit, entry.element) = (Fit::WrongType, envelope.element);
        } else if entry.vec.is_none() || envelope.content != Content::Gift {
            if let Some(vec) = entry.vec.take() {
                entry.target = vec.resize_to(entry.status.bytes).unwrap_or(Target::EMPTY);
            }
            if entry.target.len() < entry.status.bytes {
                entry.fit = Fit::Truncated;
            }
        }
        if envelope.content != Content::Eager {
            return self.land_offer(key, envelope, offer_in(payload));
        }
        if entry.fit == Fit::Fits {
            entry.room().copy_from(Source::of(payload));
        }
        self.repay(envelope.origin, Class::Tagged, payload.len());
        self.finish(key);
    }

    #[inline(never)]
    fn land_offer(&mut self, key: usize, envelope: &Envelope, offer: Offer) {
        let gift = self.take_gift(envelope, &offer);
        let entry = &mut self.state.requests.entries[key];
        match (gift, self.runtime.address_of(envelope.origin as usize)) {
            _ if entry.fit != Fit::Fits => {}
            (Some(gift), _) => match entry.vec.take() {
                Some(vec) => vec.adopt(gift),
                None => entry.room().copy_from(gift.bytes()),
            },
            (None, Address::Local(sender)) => return self.copy_offer(key, sender, offer),
            (None, Address::Remote(from)) => {
                entry.stage = Stage::Moving;
                self.state.transfers.queued.push_back((key, from, offer));
                return self.start_queued();
            }
        }
        self.answer(envelope.origin, &offer, 0);
        self.finish(key);
    }

    /// The `Vec` of a message that is a gift.
    pub(super) fn take_gift(&self, envelope: &Envelope, offer: &Offer) -> Option<Box<dyn Gift>> {
        let gifts = &self.runtime.mailboxes[self.image].gifts;
        (envelope.content == Content::Gift).then(|| gifts.lock().take(offer.place as usize))
    }

    pub(super) fn answer(&self, origin: u32, offer: &Offer, bulk_tag: u32) {
        if offer.request != Offer::UNANSWERED {
            self.tell(
                origin as usize,
                Content::Answer,
                Answer { request: offer.request, bulk_tag: bulk_tag.into() },
            );
        }
    }

    /// Sends the image `rank` a word of the runtime's own.
    pub(super) fn tell(&self, rank: usize, content: Content, word: impl Pod) {
        let origin = self.runtime.rank_of(self.image) as u32;
        let envelope = Envelope { content, origin, source: 0, tag: 0, context: 0, element: 0 };
        self.runtime.post(
            self.runtime.address_of(rank),
            envelope,
            [Source::of(&[word]), Source::EMPTY],
            Fare::Free,
        );
    }

    #[inline(never)]
    fn take_answer(&mut self, envelope: &Envelope, answer: Answer) {
        let (key, from) = (answer.request as usize, self.runtime.address_of(envelope.origin as usize));
        let entry = self.state.requests.entries.get_mut(key).filter(|entry| {
            entry.stage == Stage::Offered
                || (entry.stage == Stage::Filling && matches!(from, Address::Local(_)))
        });
        match (entry, from) {
            (Some(_), _) if answer.bulk_tag == 0 => self.finish(key),
            (Some(entry), Address::Remote(to)) => {
                entry.stage = Stage::Moving;
                let bulk =
                    self.runtime.network().send_long(self.image, to, answer.bulk_tag as u32, entry.source);
                self.state.transfers.moving.push((bulk, key, None));
            }
            (_, from) => self.runtime.reject(from, "an answer to no offer"),
        }
    }

    fn start_queued(&mut self) {
        self.has_changed = true;
        loop {
            let Transfers { moving, queued } = &mut self.state.transfers;
            let is_free = |slot: &usize| moving.iter().all(|(.., used)| *used != Some(*slot));
            let Some(slot) = (0..BULK_RECEIVES).find(is_free) else { return };
            let Some((key, from, offer)) = queued.pop_front() else { return };
            let target = self.state.requests.entries[key].room();
            let (bulk, tag) = self.runtime.network().receive_long(self.image, slot, from, target);
            moving.push((bulk, key, Some(slot)));
            self.answer(from.rank as u32, &offer, tag);
        }
    }

    #[inline(never)]
    pub(super) fn advance_transfers(&mut self) {
        let finished =
            Vec::from_iter(self.state.transfers.moving.extract_if(.., |(bulk, ..)| bulk.is_finished()));
        if !finished.is_empty() {
            finished.into_iter().for_each(|(_, key, _)| self.finish(key));
            self.start_queued();
        }
    }
}
