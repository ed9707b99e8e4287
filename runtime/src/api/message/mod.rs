//! Tagged messages, in their blocking forms.

mod nonblocking;

use super::team::Messenger;
use crate::base::element::Element;
use crate::base::envelope::{Content, Envelope};
use crate::base::line::SourceLine;
use crate::engine::{Actor, Address, Handle, Keeper, Pending, Query, ReceiveError, Started, Status};
use bytemuck::Pod;
use std::panic::Location;
use std::task::Poll;

const SEND_TO: &str = "send to";

/// Tagged messages. None of these calls is collective.
///
/// A receive takes the oldest message of its team that has its source and tag; `None` stands for
/// any. Messages from one sender arrive in the order that their sends were started. A rank that is
/// not in the team ends the job.
impl Messenger {
    /// A handle through which any thread can send and receive for this image. Not collective.
    pub fn handle(&self) -> Handle<Self> {
        Handle::new(&self.actor, self.duplicate())
    }

    /// Sends `data`, and returns once it may be overwritten. Not collective.
    ///
    /// A message of up to 60 KiB is buffered while its receiver has room. Any other waits for its receive.
    #[track_caller]
    #[inline(never)]
    pub fn send<T: Pod>(&self, data: &[T], to: usize, tag: u32) {
        let _observation = self.actor.observe("send", size_of_val(data));
        let send = self.sender(to, tag);
        Keeper::complete(
            &self.actor,
            #[inline(always)]
            |keeper| send(keeper, data),
        );
    }

    /// As [`Self::send`]. Inside a node, [`Self::receive_vec`] gets this very `Vec`. Not collective.
    #[track_caller]
    pub fn send_vec<T: Pod + Send>(&self, data: Vec<T>, to: usize, tag: u32) {
        let (query, envelope) = (self.query(&SEND_TO, Some(to), Some(tag))(), self.envelope::<T>(tag));
        let Address::Local(image) = self.actor.runtime.address_of(self.roster.world_rank(to)) else {
            return self.send(&data, to, tag);
        };
        let _observation = self.actor.observe("send", size_of_val(&data[..]));
        if let Some(pending) = Pending::send_owned(&self.actor, image, &envelope, &query, data) {
            pending.complete(&self.actor);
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
        self.receive_into(buffer, from.into(), tag.into())
    }

    /// Compiled once for each type of element, however the source and the tag are given.
    #[track_caller]
    #[inline(never)]
    fn receive_into<T: Pod>(
        &self,
        buffer: &mut [T],
        from: Option<usize>,
        tag: Option<u32>,
    ) -> Result<Status, ReceiveError> {
        let (observation, room) = (self.actor.observe("receive", 0), size_of_val(buffer));
        let query = self.receive_query(from, tag);
        let outcome = Keeper::block(
            &self.actor,
            room,
            #[inline(always)]
            |keeper| keeper.receive(&query, buffer),
        );
        outcome.into_result().inspect(|status| observation.set_bytes(status.bytes))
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
        let (query, landing) = (self.receive_query(from.into(), tag.into()), &mut values);
        let status =
            Keeper::block(&self.actor, 0, |keeper| keeper.receive_vec(&query, landing)).into_result()?;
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
        let (expected, send) = (self.receive_query(from, Some(tag)), self.sender(to, tag));
        let mut outcome = Default::default();
        // The receive is the first to start, and the first to be waited for.
        Keeper::complete(
            &self.actor,
            #[inline(always)]
            |sender| {
                let mut sending = None;
                outcome = Keeper::block(
                    &self.actor,
                    size_of_val(data),
                    #[inline(always)]
                    |receiver| {
                        let receiving = receiver.receive(&expected, buffer);
                        sending = Some(send(sender, data));
                        receiving
                    },
                );
                sending.expect("both have been started")
            },
        );
        outcome.into_result()
    }

    /// Waits for a message that a receive would get, and leaves it for that. Not collective.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Status {
        let _observation = self.actor.observe("probe", 0);
        let query = self.query(&"probe for", from.into(), tag.into())();
        self.actor.wait(&query, || Pending::peek(&self.actor, &query).map_or(Poll::Pending, Poll::Ready))
    }

    /// As [`Self::probe`] if such a message has arrived, and otherwise `None`. Not collective.
    #[track_caller]
    pub fn try_probe(&self, from: impl Into<Option<usize>>, tag: impl Into<Option<u32>>) -> Option<Status> {
        let query = self.query(&"probe for", from.into(), tag.into())();
        Pending::peek(&self.actor, &query).or_else(|| {
            self.actor.idle();
            None
        })
    }

    /// Ends the job if the peer is not in the team. Most sends never need the query itself.
    #[track_caller]
    #[inline(always)]
    fn query(
        &self,
        verb: &'static &'static str,
        peer: Option<usize>,
        tag: Option<u32>,
    ) -> impl Fn() -> Query + Copy {
        let caller = Location::caller();
        let query = move || Query {
            verb,
            context: self.context,
            peer: peer.map_or(Query::ANY, |peer| peer as u64),
            tag: tag.map_or(Query::ANY, u64::from),
            site: SourceLine::of(caller),
        };
        if let Some(peer) = peer.filter(|&peer| peer >= self.size()) {
            out_of_range(&self.actor, query(), peer, self.size());
        }
        query
    }

    #[inline(always)]
    fn envelope<T: Pod>(&self, tag: u32) -> Envelope {
        let (origin, source) = (self.world_rank as u32, self.rank() as u32);
        let element = Element::of::<T>().publish();
        Envelope { content: Content::Eager, origin, source, tag, context: self.context, element }
    }

    #[track_caller]
    #[inline(always)]
    fn receive_query(&self, from: Option<usize>, tag: Option<u32>) -> Query {
        self.query(&"receive from", from, tag)()
    }

    /// Checks a send, and gives what starts it.
    #[track_caller]
    #[inline(always)]
    fn sender<T: Pod>(
        &self,
        to: usize,
        tag: u32,
    ) -> impl for<'call> FnOnce(Keeper<'call, '_>, &'call [T]) -> Started<'call> {
        let query = self.query(&SEND_TO, Some(to), Some(tag));
        #[inline(always)]
        move |keeper, data| keeper.send(self.roster.world_rank(to), self.envelope::<T>(tag), query, data)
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
