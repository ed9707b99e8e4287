//! Tagged messages, in their blocking forms.
#![allow(unsafe_code)]

mod nonblocking;

use super::team::Messenger;
use crate::base::element::Element;
use crate::base::envelope::{Content, Envelope};
use crate::base::line::SourceLine;
use crate::base::span::{Source, Target};
use crate::engine::{
    Actor, Address, BLOCKING, Handle, Landing, Pending, Query, ReceiveError, RequestList, Revocable, Status,
};
use bytemuck::Pod;
use std::task::Poll;

/// Tagged messages. None of these calls is collective.
///
/// A receive takes the oldest message of its team that has its source and tag; `None` stands for
/// any. Messages from one sender arrive in the order that their sends were started. A rank that is
/// not in the team ends the job.
impl Messenger {
    /// A handle through which any thread can send and receive for this image. Not collective.
    pub fn handle(&self) -> Handle<Self> {
        // SAFETY: the rest of a messenger is `Send` and `Sync`.
        unsafe { Handle::new(&self.actor, self.duplicate()) }
    }

    /// Sends `data`, and returns once it may be overwritten. Not collective.
    ///
    /// A message of up to 60 KiB is buffered while its receiver has room. Any other waits for its receive.
    #[track_caller]
    pub fn send<T: Pod>(&self, data: &[T], to: usize, tag: u32) {
        if self.actor.runtime.observer.is_some() {
            std::hint::cold_path();
            let _observation = self.actor.observe("send", size_of_val(data));
            return self.send_unobserved(data, to, tag);
        }
        self.send_unobserved(data, to, tag);
    }

    /// Apart from the observation, which would slow it by 3 ns even when that is off.
    #[track_caller]
    #[inline(never)]
    fn send_unobserved<T: Pod>(&self, data: &[T], to: usize, tag: u32) {
        // SAFETY: the send finishes, or is revoked, before the borrow ends.
        if let Some(pending) = unsafe { self.start_send(data, to, tag, BLOCKING) } {
            self.finish_send(&pending);
        }
    }

    /// As [`Self::send`]. Inside a node, [`Self::receive_vec`] gets this very `Vec`. Not collective.
    #[track_caller]
    pub fn send_vec<T: Pod + Send>(&self, data: Vec<T>, to: usize, tag: u32) {
        let _observation = self.actor.observe("send", size_of_val(&data[..]));
        let query = self.query(&"send to", Some(to), Some(tag));
        let (address, envelope) = self.address::<T>(to, tag);
        let Address::Local(image) = address else { return self.send(&data, to, tag) };
        if let Some(pending) = Pending::send_owned(&self.actor, image, &envelope, &query, data) {
            self.finish_send(&pending);
        }
    }

    /// Receives a message into the start of `buffer`, and leaves the rest as it is. Not collective.
    ///
    /// # Errors
    /// If the message is too long, or was sent as another type.
    #[track_caller]
    pub fn receive<T: Pod>(
        &self,
        buffer: &mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status, ReceiveError> {
        if self.actor.runtime.observer.is_some() {
            std::hint::cold_path();
            let observation = self.actor.observe("receive", 0);
            return self
                .receive_unobserved(buffer, from.into(), tag.into())
                .inspect(|status| observation.set_bytes(status.bytes));
        }
        self.receive_unobserved(buffer, from.into(), tag.into())
    }

    #[track_caller]
    #[inline(never)]
    fn receive_unobserved<T: Pod>(
        &self,
        buffer: &mut [T],
        from: Option<usize>,
        tag: Option<u32>,
    ) -> Result<Status, ReceiveError> {
        let target = Target::of_mut(buffer);
        // SAFETY: the receive finishes, or is revoked, before the borrow ends.
        let pending = unsafe { self.start_receive::<T>(Landing::Slice(target), from, tag, BLOCKING) };
        pending.finish(&self.actor, target.len()).into_result()
    }

    /// Receives a message of any length. Not collective.
    ///
    /// # Errors
    /// If the message was sent as another type.
    #[track_caller]
    pub fn receive_vec<T: Pod + Send>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(Status, Vec<T>), ReceiveError> {
        let (mut values, observation) = (Vec::new(), self.actor.observe("receive", 0));
        // SAFETY: as in `receive`.
        let pending =
            unsafe { self.start_receive::<T>(Landing::Vec(&mut values), from.into(), tag.into(), BLOCKING) };
        let status = pending.finish(&self.actor, 0).into_result()?;
        observation.set_bytes(status.bytes);
        Ok((status, values))
    }

    /// Sends and receives at once under one tag, so that a ring of such calls cannot deadlock.
    ///
    /// Not collective.
    ///
    /// # Errors
    /// As [`Self::receive`].
    #[track_caller]
    pub fn send_receive<T: Pod>(
        &self,
        data: &[T],
        to: usize,
        buffer: &mut [T],
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Status, ReceiveError> {
        let from = from.into();
        let _observation = self.actor.observe("send_receive", size_of_val(data));
        let landing = Landing::Slice(Target::of_mut(buffer));
        let revocable = Revocable(&self.actor);
        // SAFETY: both finish, or are revoked, before the borrows end.
        let (receiving, sending) = unsafe {
            (
                self.start_receive::<T>(landing, from, Some(tag), BLOCKING),
                self.start_send(data, to, tag, BLOCKING),
            )
        };
        let outcome = receiving.finish(&self.actor, size_of_val(data)).into_result();
        sending.iter().for_each(|pending| self.finish_send(pending));
        revocable.disarm();
        outcome
    }

    /// Waits for a message that a receive would get, and leaves it for that. Not collective.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Status {
        let _observation = self.actor.observe("probe", 0);
        let query = self.query(&"probe for", from.into(), tag.into());
        self.actor.wait(&query, || Pending::peek(&self.actor, &query).map_or(Poll::Pending, Poll::Ready))
    }

    /// As [`Self::probe`] if such a message has arrived, and otherwise `None`. Not collective.
    #[track_caller]
    pub fn try_probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Option<Status> {
        let query = self.query(&"probe for", from.into(), tag.into());
        Pending::peek(&self.actor, &query).or_else(|| {
            self.actor.idle();
            None
        })
    }

    fn finish_send(&self, pending: &Pending) {
        pending.finish(&self.actor, 0);
    }

    /// Ends the job if the peer is not in the team.
    #[track_caller]
    #[inline(always)]
    fn query(&self, verb: &'static &'static str, peer: Option<usize>, tag: Option<u32>) -> Query {
        let site = SourceLine::caller();
        let query = || Query {
            verb,
            context: self.context,
            peer: peer.map_or(Query::ANY, |peer| peer as u64),
            tag: tag.map_or(Query::ANY, u64::from),
            site,
        };
        if let Some(peer) = peer.filter(|&peer| peer >= self.size()) {
            out_of_range(&self.actor, query(), peer, self.size());
        }
        query()
    }

    #[inline(always)]
    fn address<T: Pod>(&self, to: usize, tag: u32) -> (Address, Envelope) {
        let (origin, source) = (self.world_rank as u32, self.rank() as u32);
        let element = Element::of::<T>().publish();
        let envelope =
            Envelope { content: Content::Eager, origin, source, tag, context: self.context, element };
        (self.actor.runtime.address_of(self.roster.world_rank(to)), envelope)
    }

    /// # Safety
    /// As [`Pending::send`].
    #[track_caller]
    #[inline(always)]
    unsafe fn start_send<T: Pod>(
        &self,
        data: &[T],
        to: usize,
        tag: u32,
        scope: Option<&RequestList>,
    ) -> Option<Pending> {
        let query = self.query(&"send to", Some(to), Some(tag));
        let (address, envelope) = self.address::<T>(to, tag);
        // SAFETY: passed on to the caller.
        unsafe { Pending::send(&self.actor, address, envelope, query, Source::of(data), scope) }
    }

    /// # Safety
    /// As [`Pending::receive`].
    #[track_caller]
    #[inline(always)]
    unsafe fn start_receive<T: Pod>(
        &self,
        landing: Landing<'_>,
        from: Option<usize>,
        tag: Option<u32>,
        scope: Option<&RequestList>,
    ) -> Pending {
        let query = self.query(&"receive from", from, tag);
        // SAFETY: passed on to the caller.
        unsafe { Pending::receive(&self.actor, &query, landing, Element::of::<T>(), scope) }
    }
}

impl Clone for Handle<Messenger> {
    fn clone(&self) -> Self {
        self.handle()
    }
}

#[cold]
fn out_of_range(actor: &Actor, query: Query, peer: usize, size: usize) -> ! {
    actor.misuse(&query, format_args!("rank {peer} is not in a team of {size}"))
}
