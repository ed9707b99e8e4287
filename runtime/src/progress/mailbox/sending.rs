//! How a message leaves: copied at once if it is short and its receiver has room, or else offered.
#![allow(unsafe_code)]

use super::is_in_handler;
use super::requests::Pending;
use super::table::{BLOCKING, Query, Stage};
use crate::envelope::{Class, Content, Envelope, Offer, footprint};
use crate::network::{Fare, MAX_PAYLOAD, Remote};
use crate::node::SLOT_BYTES;
use crate::progress::{Actor, Runtime};
use crate::span::Source;
use crate::thresholds::CROWDED_EAGER_BYTES;
use bytemuck::Pod;
use slab::Slab;
use std::any::Any;

/// Bytes of `Vec`s that may wait for an image before their senders wait too.
const GIFT_BYTES: usize = 16 << 20;

/// Where an image is.
#[derive(Clone, Copy)]
pub(crate) enum Address {
    /// By its index in this node.
    Local(usize),
    Remote(Remote),
}

/// A `Vec` that has been sent by value.
pub(super) trait Gift: Any + Send {
    fn bytes(&self) -> Source<'_>;
    fn footprint(&self) -> usize;
}

impl<T: Pod + Send> Gift for Vec<T> {
    fn bytes(&self) -> Source<'_> {
        Source::of(self)
    }

    fn footprint(&self) -> usize {
        footprint(self.capacity() * size_of::<T>())
    }
}

#[derive(Default)]
pub(super) struct Gifts {
    gifts: Slab<Box<dyn Gift>>,
    bytes: usize,
}

impl Gifts {
    pub fn take(&mut self, key: usize) -> Box<dyn Gift> {
        let gift = self.gifts.remove(key);
        self.bytes -= gift.footprint();
        gift
    }
}

impl Runtime {
    #[inline(always)]
    pub fn address_of(&self, rank: usize) -> Address {
        let image = rank.wrapping_sub(self.rank_of(0));
        if image < self.images() {
            Address::Local(image)
        } else {
            Address::Remote(Remote { rank, node: self.node_of(rank) })
        }
    }

    /// Sends a message, and never blocks. Returns false, having sent nothing, for want of room.
    #[inline(always)]
    pub fn post(&self, to: Address, envelope: Envelope, payload: [Source<'_>; 2], fare: Fare) -> bool {
        match to {
            Address::Remote(to) => self.network().post(to, &{ envelope }, payload, fare),
            Address::Local(image) => {
                let inbox = &self.mailboxes[image].inbox;
                if matches!(fare, Fare::Paid(class) if inbox.is_congested(class)) {
                    return false;
                }
                inbox.push(envelope, payload);
                self.waiters.bells.ring(&[image]);
                true
            }
        }
    }

    /// Fails the job for a malformed message, without stopping the caller.
    pub(super) fn reject(&self, from: Address, what: &str) {
        let Address::Remote(from) = from else { unreachable!("{what}, from this node") };
        self.network().reject(from.node, what);
    }
}

impl Actor {
    /// Starts a send. `None` if it has finished already.
    ///
    /// # Safety
    /// The data stays valid and unchanged until the send has finished, or messages have been revoked.
    #[inline(always)]
    pub unsafe fn start_send(
        &self,
        to: Address,
        envelope: Envelope,
        query: Query,
        data: Source<'_>,
        scope: usize,
    ) -> Option<Pending> {
        let is_short = data.len() <= SLOT_BYTES
            || match to {
                Address::Local(_) => self.waiters().crowded && data.len() <= CROWDED_EAGER_BYTES,
                Address::Remote(_) => data.len() <= MAX_PAYLOAD,
            };
        if is_short && self.runtime.post(to, envelope, [data, Source::EMPTY], Fare::Paid(Class::Tagged)) {
            return None;
        }
        if is_in_handler() && data.len() <= MAX_PAYLOAD {
            self.runtime.post(to, envelope, [data, Source::EMPTY], Fare::Owed(Class::Tagged));
            return None;
        }
        // SAFETY: the caller keeps the data for as long as the request needs it.
        let data = unsafe { Source::from_raw(data.start(), data.len()) };
        let place = if let Address::Local(_) = to { data.start().expose_provenance() } else { 0 };
        let envelope = Envelope { content: Content::Offer, ..envelope };
        self.offer(to, &envelope, (data.len(), place), Some((data, &{ query }, scope)))
    }

    /// Hands a `Vec` to an image of this node. Returns a request to wait for if many are unread.
    pub fn give<T: Pod + Send>(
        &self,
        image: usize,
        envelope: &Envelope,
        query: &Query,
        values: Vec<T>,
    ) -> Option<Pending> {
        let len = size_of_val(&values[..]);
        let mut gifts = self.runtime.mailboxes[image].gifts.lock();
        let awaited = (gifts.bytes > GIFT_BYTES && !is_in_handler()).then_some((Source::EMPTY, query, 0));
        gifts.bytes += values.footprint();
        let key = gifts.gifts.insert(Box::new(values));
        drop(gifts);
        self.offer(
            Address::Local(image),
            &Envelope { content: Content::Gift, ..*envelope },
            (len, key),
            awaited,
        )
    }

    #[inline(never)]
    fn offer(
        &self,
        to: Address,
        envelope: &Envelope,
        (len, place): (usize, usize),
        awaited: Option<(Source<'static>, &Query, usize)>,
    ) -> Option<Pending> {
        let key = awaited.map(|(data, query, scope)| {
            self.mailbox().set_awaits_answer(scope == BLOCKING);
            self.with_clerk(|clerk, _| {
                let (key, entry) = clerk.state.requests.open(Stage::Offered, query, scope);
                entry.source = data;
                key
            })
        });
        let request = key.map_or(Offer::UNANSWERED, |key| key as u64);
        let offer = [Offer { request, len: len as u64, place: place as u64 }];
        self.runtime.post(to, *envelope, [Source::of(&offer), Source::EMPTY], Fare::Free);
        key.map(Pending::new)
    }
}
