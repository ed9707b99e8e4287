//! What happens to a tagged message at its receiver: matching, and moving its data.
#![allow(unsafe_code)]

use super::Clerk;
use super::requests::{Landing, Outcome, Pattern, ReceiveError, Status, Work};
use super::sending::{Address, Gift};
use crate::envelope::{Answer, Class, Content, Envelope, Offer, footprint};
use crate::network::{BULK_RECEIVES, Bulk, Fare, Remote};
use crate::node::Pressure;
use crate::span::{Source, Target};
use smallvec::SmallVec;
use std::collections::VecDeque;

/// An offer of up to this much, from the same node, is copied if it finds no receive. Programs that
/// come from MPI count on sends of this size not to wait for their receiver.
const BUFFERED_BYTES: usize = 64 << 10;

/// A message that has found no receive.
pub(super) struct Arrived {
    pub envelope: Envelope,
    payload: SmallVec<[u8; size_of::<Offer>()]>,
}

impl Arrived {
    pub fn status(&self) -> Status {
        status(&self.envelope, &self.payload)
    }
}

#[inline(always)]
fn status(envelope: &Envelope, payload: &[u8]) -> Status {
    let bytes =
        if envelope.content == Content::Eager { payload.len() } else { offer_in(payload).len as usize };
    Status { source: envelope.source as usize, tag: envelope.tag, bytes }
}

fn offer_in(payload: &[u8]) -> Offer {
    bytemuck::pod_read_unaligned(payload)
}

/// Long messages that are crossing the network.
#[derive(Default)]
pub(super) struct Transfers {
    /// With the slot of each receive.
    moving: Vec<(Bulk<'static>, usize, Outcome, Option<usize>)>,
    /// Receives that wait for a slot.
    queued: VecDeque<Queued>,
}

struct Queued {
    key: usize,
    from: Remote,
    offer: Offer,
    target: Target<'static>,
    status: Status,
}

// SAFETY: as for a request's entry.
unsafe impl Send for Queued {}

impl Transfers {
    #[inline(always)]
    pub fn any(&self) -> bool {
        !self.moving.is_empty()
    }
}

impl Clerk<'_> {
    #[inline(always)]
    pub(super) fn take_in(&mut self, envelope: &Envelope, payload: &[u8]) {
        match envelope.content {
            Content::Active => self.take_active(envelope, payload),
            Content::Answer => self.take_answer(envelope, bytemuck::pod_read_unaligned(payload)),
            Content::Eager | Content::Offer | Content::Gift => {
                let posted = &mut self.state.posted;
                let found = posted.pop_front_if(|(pattern, _)| pattern.matches(envelope)).or_else(|| {
                    posted.remove(posted.iter().position(|(pattern, _)| pattern.matches(envelope))?)
                });
                match found {
                    Some((_, key)) => self.land(key, envelope, payload),
                    None => self.keep(envelope, payload),
                }
            }
        }
    }

    #[inline(never)]
    fn keep(&mut self, envelope: &Envelope, payload: &[u8]) {
        let mut arrived = Arrived { envelope: *envelope, payload: SmallVec::from_slice(payload) };
        if envelope.content == Content::Offer
            && let Address::Local(_) = self.runtime.address_of(envelope.origin as usize)
            && let offer = offer_in(payload)
            && offer.len as usize <= BUFFERED_BYTES
            && self.state.unmatched_bytes <= crate::node::BACKLOG_BYTES
        {
            let mut data = Vec::new();
            self.offered(&offer).append_to(&mut data);
            arrived =
                Arrived { envelope: Envelope { content: Content::Eager, ..*envelope }, payload: data.into() };
            self.answer(envelope.origin, &offer, 0);
        }
        self.state.unmatched_bytes += footprint(arrived.payload.len());
        self.state.unmatched.push_back(arrived);
        self.gauge(Pressure::Unmatched, self.state.unmatched_bytes);
    }

    /// Gives the receive `key` the oldest message that it matches, if there is one.
    pub(super) fn match_unmatched(&mut self, pattern: &Pattern, key: usize) -> bool {
        let unmatched = &mut self.state.unmatched;
        let found = unmatched.iter().position(|arrived| pattern.matches(&arrived.envelope));
        let Some(arrived) = found.and_then(|index| unmatched.remove(index)) else { return false };
        self.state.unmatched_bytes -= footprint(arrived.payload.len());
        self.gauge(Pressure::Unmatched, self.state.unmatched_bytes);
        self.land(key, &arrived.envelope, &arrived.payload);
        true
    }

    /// Moves a message into the receive `key`.
    #[inline(always)]
    fn land(&mut self, key: usize, envelope: &Envelope, payload: &[u8]) {
        let Work::Receive(landing, element) =
            std::mem::replace(&mut self.state.requests[key].work, Work::Moving)
        else {
            unreachable!("only receives are posted")
        };
        let status = status(envelope, payload);
        let landing = match landing {
            _ if element.fingerprint() != envelope.element => Err(ReceiveError::WrongType(status)),
            Landing::Slice(target) if target.len() < status.bytes => Err(ReceiveError::Truncated(status)),
            landing => Ok(landing),
        };
        if envelope.content != Content::Eager {
            return self.land_offer(key, envelope, offer_in(payload), status, landing);
        }
        let outcome = landing.map(|landing| landing.room(status.bytes).copy_from(Source::of(payload)));
        self.repay(envelope.origin, Class::Tagged, payload.len());
        self.finish(key, outcome.map(|()| status));
    }

    #[inline(never)]
    fn land_offer(
        &mut self,
        key: usize,
        envelope: &Envelope,
        offer: Offer,
        status: Status,
        landing: Result<Landing<'static>, ReceiveError>,
    ) {
        let gifts = &self.runtime.mailboxes[self.image].gifts;
        let gift = (envelope.content == Content::Gift).then(|| gifts.lock().take(offer.place as usize));
        let outcome = match (landing, gift, self.runtime.address_of(envelope.origin as usize)) {
            (Err(error), ..) => Err(error),
            (Ok(landing), None, Address::Remote(from)) => {
                let target = landing.room(status.bytes);
                self.state.transfers.queued.push_back(Queued { key, from, offer, target, status });
                return self.start_queued();
            }
            (Ok(landing), gift, _) => {
                match (landing, gift) {
                    (Landing::Vec(vec), Some(gift)) => vec.adopt(gift),
                    (landing, Some(gift)) => landing.room(status.bytes).copy_from(Gift::bytes(&*gift)),
                    (landing, None) => landing.room(status.bytes).copy_from(self.offered(&offer)),
                }
                Ok(status)
            }
        };
        self.answer(envelope.origin, &offer, 0);
        self.finish(key, outcome);
    }

    /// The data of an offer from this node that has not been answered.
    fn offered(&self, offer: &Offer) -> Source<'_> {
        // SAFETY: its sender keeps it until our answer, or until it has passed through the lock that
        // we hold. The network passes on no message that claims to be from this node.
        unsafe {
            Source::from_raw(std::ptr::with_exposed_provenance_mut(offer.place as usize), offer.len as usize)
        }
    }

    fn answer(&self, origin: u32, offer: &Offer, bulk_tag: u32) {
        if offer.request != Offer::UNANSWERED {
            let answer = [Answer { request: offer.request, bulk_tag: bulk_tag.into() }];
            let me = self.runtime.rank_of(self.image) as u32;
            let envelope =
                Envelope { content: Content::Answer, origin: me, source: 0, tag: 0, context: 0, element: 0 };
            let to = self.runtime.address_of(origin as usize);
            self.runtime.post(to, &envelope, [Source::of(&answer), Source::EMPTY], Fare::Free);
        }
    }

    #[inline(never)]
    fn take_answer(&mut self, envelope: &Envelope, answer: Answer) {
        let key = answer.request as usize;
        let work =
            self.state.requests.get_mut(key).map(|entry| std::mem::replace(&mut entry.work, Work::Moving));
        match (work, self.runtime.address_of(envelope.origin as usize)) {
            (Some(Work::Send(_)), _) if answer.bulk_tag == 0 => self.finish(key, Ok(Status::default())),
            (Some(Work::Send(source)), Address::Remote(to)) => {
                let bulk = self.runtime.network().send_long(self.image, to, answer.bulk_tag as u32, source);
                self.state.transfers.moving.push((bulk, key, Ok(Status::default()), None));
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
            let Some(Queued { key, from, offer, target, status }) = queued.pop_front() else { return };
            let (bulk, tag) = self.runtime.network().receive_long(self.image, slot, from, target);
            moving.push((bulk, key, Ok(status), Some(slot)));
            self.answer(from.rank as u32, &offer, tag);
        }
    }

    #[inline(never)]
    pub(super) fn advance_transfers(&mut self) {
        let finished =
            Vec::from_iter(self.state.transfers.moving.extract_if(.., |(bulk, ..)| bulk.is_finished()));
        if !finished.is_empty() {
            finished.into_iter().for_each(|(_, key, outcome, _)| self.finish(key, outcome));
            self.start_queued();
        }
    }
}

impl<'a> Landing<'a> {
    /// Room for a message that fits.
    #[inline(always)]
    fn room(self, bytes: usize) -> Target<'a> {
        match self {
            Self::Slice(target) => target.slice(0..bytes),
            Self::Vec(vec) => vec.resize_to(bytes),
        }
    }
}
