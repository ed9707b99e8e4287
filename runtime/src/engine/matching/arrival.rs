//! What happens to a tagged message at its receiver: matching, and moving its data.

use super::Matcher;
use crate::base::envelope::{Class, ClearToSend, Content, Envelope, RequestToSend};
use crate::base::span::{Source, Target};
use crate::base::sync::Ordering::Relaxed;
use crate::engine::mailbox::{
    Arrived, Bulks, Fit, OwnedBuffer, Pattern, ReceiveFor, Stage, request_to_send_in, status_of,
};
use crate::engine::runtime::Address;
use crate::transport::network::{BULK_RECEIVES, CreditUse};
use crate::transport::node::Pressure;
use bytemuck::Pod;
use smallvec::SmallVec;

/// A rendezvous of up to this much, from the same node, is copied if it finds no receive. Programs that
/// come from MPI count on sends of this size not to wait for their receiver.
const BUFFERED_BYTES: usize = 64 << 10;

impl Matcher<'_> {
    #[inline(always)]
    pub(super) fn take_in(&mut self, envelope: &Envelope, payload: &[u8]) {
        match envelope.content {
            Content::Active => self.take_active(envelope, payload),
            Content::Reply => self.take_reply(envelope, payload),
            Content::ClearToSend => self.send_cleared(envelope, bytemuck::pod_read_unaligned(payload)),
            Content::Finished => self.take_finished(envelope, bytemuck::pod_read_unaligned(payload)),
            Content::Push => self.push(envelope.origin, bytemuck::pod_read_unaligned(payload)),
            Content::Eager | Content::RequestToSend | Content::Owned => {
                match self.state.expected.take(&ReceiveFor(envelope, &self.state.requests)) {
                    Some(key) => self.land(key, envelope, payload),
                    None => self.keep(envelope, payload),
                }
            }
        }
    }

    #[inline(never)]
    fn keep(&mut self, envelope: &Envelope, payload: &[u8]) {
        let mut arrived = Arrived { envelope: *envelope, payload: SmallVec::from_slice(payload) };
        if self.runtime.mailboxes[self.image].private.has_lapsed.load(Relaxed) {
            self.free_unwanted();
        }
        if !self.state.subscriptions.may_take(envelope.context) {
            return self.free(&arrived);
        }
        if envelope.content == Content::RequestToSend
            && let Address::Local(_) = self.runtime.address_of(envelope.origin as usize)
            && let rts = request_to_send_in(payload)
            && rts.len as usize <= BUFFERED_BYTES
            && self.state.unexpected_bytes <= crate::transport::node::BACKLOG_BYTES
        {
            let mut data = Vec::new();
            self.data_of(&rts).append_to(&mut data);
            arrived =
                Arrived { envelope: Envelope { content: Content::Eager, ..*envelope }, payload: data.into() };
            self.release(envelope.origin, &rts);
        }
        self.state.unexpected_bytes += arrived.footprint();
        self.state.unexpected.push(arrived);
        self.gauge(Pressure::Unexpected, self.state.unexpected_bytes);
    }

    /// Gives the receive `key` the oldest message that it matches, if there is one.
    pub fn match_unexpected(&mut self, key: usize) -> bool {
        let pattern = self.state.requests.entries[key].query.pattern();
        let Some(arrived) = self.take_unexpected(&pattern) else { return false };
        self.land(key, &arrived.envelope, &arrived.payload);
        true
    }

    #[inline(always)]
    pub(super) fn take_unexpected(&mut self, pattern: &Pattern) -> Option<Arrived> {
        let arrived = self.state.unexpected.take(pattern)?;
        self.state.unexpected_bytes -= arrived.footprint();
        self.gauge(Pressure::Unexpected, self.state.unexpected_bytes);
        Some(arrived)
    }

    /// Moves a message into the receive `key`.
    #[inline(always)]
    fn land(&mut self, key: usize, envelope: &Envelope, payload: &[u8]) {
        let entry = &mut self.state.requests.entries[key];
        entry.status = status_of(envelope, payload);
        if entry.element != envelope.element {
            (entry.fit, entry.element) = (Fit::WrongType, envelope.element);
        } else if entry.vec.is_none() || envelope.content != Content::Owned {
            if let Some(vec) = entry.vec.take() {
                entry.target = vec.resize_to(entry.status.bytes).unwrap_or(Target::EMPTY);
            }
            if entry.target.len() < entry.status.bytes {
                entry.fit = Fit::Truncated;
            }
        }
        if envelope.content != Content::Eager {
            return self.land_rendezvous(key, envelope, request_to_send_in(payload));
        }
        if entry.fit == Fit::Fits {
            entry.room().copy_from(Source::of(payload));
        }
        self.repay(envelope.origin, Class::Tagged, payload.len());
        self.finish(key);
    }

    #[inline(never)]
    fn land_rendezvous(&mut self, key: usize, envelope: &Envelope, rts: RequestToSend) {
        let buffer = self.take_owned(envelope, &rts);
        let entry = &mut self.state.requests.entries[key];
        match (buffer, self.runtime.address_of(envelope.origin as usize)) {
            _ if entry.fit != Fit::Fits => {}
            (Some(buffer), _) => match entry.vec.take() {
                Some(vec) => vec.adopt(buffer),
                None => entry.room().copy_from(buffer.bytes()),
            },
            (None, Address::Local(sender)) => return self.copy_rendezvous(key, sender, rts),
            (None, Address::Remote(from)) => {
                entry.stage = Stage::Moving;
                self.state.bulks.queued.push_back((key, from, rts));
                return self.start_queued();
            }
        }
        self.release(envelope.origin, &rts);
        self.finish(key);
    }

    /// The `Vec` of a message that was sent by value.
    pub(super) fn take_owned(
        &self,
        envelope: &Envelope,
        rts: &RequestToSend,
    ) -> Option<Box<dyn OwnedBuffer>> {
        let owned = &self.runtime.mailboxes[self.image].owned;
        (envelope.content == Content::Owned).then(|| owned.lock().take(rts.place as usize))
    }

    /// Sends the image `rank` a word of the runtime's own.
    pub(super) fn tell(&self, rank: usize, content: Content, word: impl Pod) {
        let origin = self.runtime.rank_of(self.image) as u32;
        let envelope = Envelope { content, origin, source: 0, tag: 0, context: 0, element: 0 };
        self.runtime.send(
            self.runtime.address_of(rank),
            envelope,
            [Source::of(&[word]), Source::EMPTY],
            CreditUse::None,
        );
    }

    /// Lets the sender of a rendezvous go on.
    pub(super) fn release(&self, origin: u32, rts: &RequestToSend) {
        if rts.request != RequestToSend::UNAWAITED {
            self.tell(origin as usize, Content::Finished, rts.request);
        }
    }

    #[inline(never)]
    fn take_finished(&mut self, envelope: &Envelope, request: u64) {
        let (key, from) = (request as usize, self.runtime.address_of(envelope.origin as usize));
        match (self.state.requests.entries.get(key).map(|entry| entry.stage), from) {
            (Some(Stage::Requested), _) | (Some(Stage::Filling), Address::Local(_)) => self.finish(key),
            _ => self.runtime.reject(from, "the end of no rendezvous"),
        }
    }

    #[inline(never)]
    fn send_cleared(&mut self, envelope: &Envelope, ClearToSend { request, bulk_tag }: ClearToSend) {
        let (key, from) = (request as usize, self.runtime.address_of(envelope.origin as usize));
        match (self.state.requests.entries.get_mut(key).filter(|entry| entry.stage == Stage::Requested), from)
        {
            (Some(entry), Address::Remote(to)) => {
                entry.stage = Stage::Moving;
                let bulk = self.runtime.network().send_long(self.image, to, bulk_tag as u32, entry.source);
                self.state.bulks.moving.push((bulk, key, None));
            }
            _ => self.runtime.reject(from, "a clearance for no send"),
        }
    }

    fn start_queued(&mut self) {
        self.has_changed = true;
        loop {
            let Bulks { moving, queued } = &mut self.state.bulks;
            let is_free = |slot: &usize| moving.iter().all(|(.., used)| *used != Some(*slot));
            let Some(slot) = (0..BULK_RECEIVES).find(is_free) else { return };
            let Some((key, from, rts)) = queued.pop_front() else { return };
            let target = self.state.requests.entries[key].room();
            let (bulk, tag) = self.runtime.network().receive_long(self.image, slot, from, target);
            moving.push((bulk, key, Some(slot)));
            self.tell(
                from.rank,
                Content::ClearToSend,
                ClearToSend { request: rts.request, bulk_tag: tag.into() },
            );
        }
    }

    #[inline(never)]
    pub(super) fn advance_bulks(&mut self) {
        let finished =
            Vec::from_iter(self.state.bulks.moving.extract_if(.., |(bulk, ..)| bulk.is_finished()));
        if !finished.is_empty() {
            finished.into_iter().for_each(|(_, key, _)| self.finish(key));
            self.start_queued();
        }
    }
}
