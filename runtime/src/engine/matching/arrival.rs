//! What happens to a tagged message at its receiver: matching, and moving its data.

use super::Matcher;
use crate::base::envelope::{BUFFERED_BYTES, Class, Content, Envelope, RequestToSend, footprint};
use crate::base::span::Source;
use crate::base::sync::Ordering::Relaxed;
use crate::engine::mailbox::{
    Arrived, Fit, OwnedBuffer, Pattern, ReceiveFor, Stage, State, request_to_send_in, status_of,
};
use crate::engine::runtime::Address;
use crate::transport::network::{CreditUse, Fresh, REMOTE_ROOM, credit_of};
use crate::transport::node::{BACKLOG_BYTES, Pressure};
use bytemuck::Pod;
use smallvec::SmallVec;

impl Matcher<'_> {
    #[inline(always)]
    pub(super) fn take_in(&mut self, envelope: &Envelope, payload: &[u8]) {
        match envelope.content {
            Content::Active => self.take_active(envelope, payload),
            Content::Reply => self.take_reply(envelope, payload),
            Content::Finished => self.finish(bytemuck::pod_read_unaligned::<u64>(payload) as usize),
            Content::Push => self.push(envelope.origin, bytemuck::pod_read_unaligned(payload)),
            Content::Eager | Content::RequestToSend | Content::Owned => self.take_tagged(*envelope, payload),
        }
    }

    /// Takes a frame's messages for as long as each is for the oldest receive, and need only be copied.
    #[inline(always)]
    pub(super) fn land_in_order(&mut self, fresh: &mut Fresh<'_, '_>) {
        let State { expected, requests, .. } = &mut *self.state;
        let (keys, entries) = (expected.front_run(), &mut requests.entries[..]);
        let (mut count, mut bytes, mut origin) = (0, 0, 0);
        fresh.take_eager(
            self.runtime.rank_of(self.image),
            #[inline(always)]
            |envelope, payload| {
                let Some(entry) = keys.get(count).map(|&key| &mut entries[key]) else { return false };
                let lands = entry.query.pattern().matches(envelope)
                    && entry.has_room_for(envelope.element, payload.len())
                    && !entry.needs_announcing();
                if lands {
                    (entry.status, entry.stage) = (status_of(envelope, payload), Stage::Done);
                    entry.room().copy_from(Source::of(payload));
                    (count, bytes, origin) = (count + 1, bytes + footprint(payload.len()), envelope.origin);
                }
                lands
            },
        );
        if count != 0 {
            expected.remove_front(count);
            self.repay(origin, Class::Tagged, bytes);
            self.has_changed = true;
        }
    }

    /// Functions out of line get a copy of the envelope, so that the original can stay in registers.
    #[inline(always)]
    fn take_tagged(&mut self, envelope: Envelope, payload: &[u8]) {
        let State { expected, requests, .. } = &mut *self.state;
        match expected.take(ReceiveFor(envelope, requests)) {
            Some(key) => self.land(key, envelope, payload),
            None => self.keep(&{ envelope }, payload),
        }
    }

    #[inline(never)]
    fn keep(&mut self, envelope: &Envelope, payload: &[u8]) {
        self.has_changed = true;
        let mut arrived =
            Arrived { envelope: *envelope, payload: SmallVec::from_slice(payload), buffered_bytes: 0 };
        if self.runtime.mailboxes[self.image].private.has_lapsed.load(Relaxed) {
            self.free_unwanted();
        }
        if !self.state.subscriptions.may_take(envelope.context) {
            return self.free(&arrived);
        }
        if envelope.content == Content::RequestToSend {
            self.buffer(&mut arrived);
        }
        *self.waiting_from(envelope.origin) += arrived.footprint();
        self.state.unexpected.push(arrived);
        self.gauge(Pressure::Unexpected, self.state.waiting_local);
    }

    /// The memory that unexpected messages take. Those of this node have their room, and all others theirs.
    fn waiting_from(&mut self, origin: u32) -> &mut usize {
        match self.runtime.address_of(origin as usize) {
            Address::Local(_) => &mut self.state.waiting_local,
            Address::Remote(_) => &mut self.state.waiting_remote,
        }
    }

    /// Takes over the data of a rendezvous that is short enough, so that its sender goes on.
    fn buffer(&mut self, arrived: &mut Arrived) {
        let (rts, origin) = (arrived.request_to_send(), arrived.envelope.origin);
        match self.runtime.address_of(origin as usize) {
            _ if rts.len > BUFFERED_BYTES as u64 => {}
            Address::Local(_) if self.state.waiting_local <= BACKLOG_BYTES => {
                let mut data = Vec::new();
                self.data_of(&rts).append_to(&mut data);
                (arrived.envelope.content, arrived.payload) = (Content::Eager, data.into());
                self.release(origin, &rts);
            }
            // A sender without credit may only have missed the news that there is room.
            Address::Remote(from)
                if self.state.waiting_remote <= REMOTE_ROOM || credit_of(&rts).is_some() =>
            {
                arrived.buffered_bytes = rts.len as usize;
                let buffered = self.runtime.network().buffer_long(self.image, from, rts);
                arrived.payload.copy_from_slice(bytemuck::bytes_of(&buffered));
            }
            _ => {}
        }
    }

    /// Gives the receive `key` the oldest message that it matches, if there is one.
    pub fn match_unexpected(&mut self, key: usize) -> bool {
        let pattern = self.state.requests.entries[key].query.pattern();
        let Some(arrived) = self.take_unexpected(&pattern) else { return false };
        self.land(key, arrived.envelope, &arrived.payload);
        true
    }

    #[inline(always)]
    pub(super) fn take_unexpected(&mut self, pattern: &Pattern) -> Option<Arrived> {
        let arrived = self.state.unexpected.take(*pattern)?;
        *self.waiting_from(arrived.envelope.origin) -= arrived.footprint();
        self.gauge(Pressure::Unexpected, self.state.waiting_local);
        Some(arrived)
    }

    /// Moves a message into the receive `key`.
    #[inline(always)]
    fn land(&mut self, key: usize, envelope: Envelope, payload: &[u8]) {
        let entry = &mut self.state.requests.entries[key];
        entry.status = status_of(&envelope, payload);
        if !entry.has_room_for(envelope.element, entry.status.bytes) {
            entry.make_room(envelope.element, envelope.content);
        }
        if envelope.content != Content::Eager {
            return self.land_rendezvous(key, &{ envelope }, request_to_send_in(payload));
        }
        if entry.fit == Fit::Fits {
            entry.room().copy_from(Source::of(payload));
        }
        self.repay(envelope.origin, Class::Tagged, footprint(payload.len()));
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
                entry.stage = Stage::Filling;
                let room = std::mem::take(&mut entry.target).first(entry.status.bytes);
                self.runtime.network().receive_long((self.image, key), from, rts, room);
                return self.repay_long(envelope.origin, &rts);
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
        let envelope = Envelope::of_runtime(content, self.runtime.rank_of(self.image));
        self.runtime.send(
            self.runtime.address_of(rank),
            envelope,
            [Source::of(&[word]), Source::EMPTY],
            CreditUse::None,
        );
    }

    /// Lets the sender of a rendezvous go on. Its data has been copied, or is not wanted.
    pub(super) fn release(&mut self, origin: u32, rts: &RequestToSend) {
        if let Address::Remote(from) = self.runtime.address_of(origin as usize) {
            self.runtime.network().decline_long(self.image, from, *rts);
            self.repay_long(origin, rts);
        } else if rts.request != RequestToSend::UNAWAITED {
            self.tell(origin as usize, Content::Finished, rts.request);
        }
    }

    fn repay_long(&mut self, origin: u32, rts: &RequestToSend) {
        credit_of(rts).into_iter().for_each(|(class, len)| self.repay(origin, class, footprint(len)));
    }
}
