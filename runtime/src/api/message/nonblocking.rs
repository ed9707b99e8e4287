//! Tagged messages, in their non-blocking forms.
#![allow(unsafe_code)]

use crate::api::team::{Messenger, Nonblocking};
use crate::base::span::Target;
use crate::engine::{Awaited, Landing, Loaned, ReceiveError, Request, Scope, Status};
use bytemuck::Pod;

/// What a receive hands back: its outcome, and its buffer.
type Received<B> = (Result<Status, ReceiveError>, B);

impl Messenger {
    /// The non-blocking forms of this image's sends and receives. Not collective.
    #[inline]
    pub fn start<'scope, 'env>(
        &self,
        scope: &'scope Scope<'scope, 'env>,
    ) -> Nonblocking<'_, 'scope, 'env, Self> {
        Nonblocking::new(self, scope)
    }
}

impl<'scope, On: AsRef<Messenger>> Nonblocking<'_, 'scope, '_, On> {
    /// Starts [`Messenger::send`]. Not collective.
    #[track_caller]
    #[inline]
    pub fn send<T: Pod>(self, data: &'scope [T], to: usize, tag: u32) -> Request<'scope, ()> {
        Request::bare(self.scope.actor(), self.start_send(data, to, tag))
    }

    /// As [`Self::send`], but hands `data` back, to be changed before the scope ends. Not collective.
    #[track_caller]
    pub fn send_mut<T: Pod>(
        self,
        data: &'scope mut [T],
        to: usize,
        tag: u32,
    ) -> Request<'scope, &'scope mut [T]> {
        let (loaned, data) = Loaned::of(data);
        // SAFETY: the send is the last use of the reborrow.
        unsafe { Request::with_buffer(self.scope.actor(), self.start_send(data, to, tag), loaned) }
    }

    /// Starts [`Messenger::receive`]. Not collective.
    #[track_caller]
    #[inline]
    pub fn receive<T: Pod>(
        self,
        buffer: &'scope mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Request<'scope, Received<&'scope mut [T]>> {
        let (loaned, buffer) = Loaned::of(buffer);
        let awaited =
            self.start_receive::<T>(Landing::Slice(Target::of_mut(buffer)), from.into(), tag.into());
        // SAFETY: the receive is the last use of the reborrow.
        unsafe {
            Request::new(self.scope.actor(), awaited, loaned, |buffer, outcome| {
                (outcome.into_result(), buffer.give_back())
            })
        }
    }

    /// Starts [`Messenger::receive_vec`], into a `Vec` whose memory it may reuse. Not collective.
    #[track_caller]
    pub fn receive_vec<T: Pod + Send>(
        self,
        values: &'scope mut Vec<T>,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Request<'scope, Received<&'scope mut Vec<T>>> {
        let (loaned, values) = Loaned::of(std::slice::from_mut(values));
        let awaited = self.start_receive::<T>(Landing::Vec(&mut values[0]), from.into(), tag.into());
        // SAFETY: the receive is the last use of the reborrow.
        unsafe {
            Request::new(self.scope.actor(), awaited, loaned, |values, outcome| {
                (outcome.into_result(), &mut values.give_back()[0])
            })
        }
    }

    /// Starts [`Messenger::send_receive`], and returns the requests of its two halves. Not collective.
    #[track_caller]
    pub fn send_receive<T: Pod>(
        self,
        data: &'scope [T],
        to: usize,
        buffer: &'scope mut [T],
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> (Request<'scope, ()>, Request<'scope, Received<&'scope mut [T]>>) {
        let receiving = self.receive(buffer, from, tag);
        (self.send(data, to, tag), receiving)
    }

    #[track_caller]
    #[inline(always)]
    fn start_send<T: Pod>(self, data: &'scope [T], to: usize, tag: u32) -> Awaited {
        let _observation = self.scope.actor().observe("send", size_of_val(data));
        // SAFETY: the scope finishes or revokes the send before the borrow ends.
        let pending = unsafe { self.on.as_ref().start_send(data, to, tag, self.scope.for_message()) };
        pending.map_or(Awaited::Nothing, Awaited::Message)
    }

    #[track_caller]
    #[inline(always)]
    fn start_receive<T: Pod>(
        self,
        landing: Landing<'scope>,
        from: Option<usize>,
        tag: Option<u32>,
    ) -> Awaited {
        let room = if let Landing::Slice(target) = landing { target.len() } else { 0 };
        let _observation = self.scope.actor().observe("receive", room);
        // SAFETY: the scope finishes or revokes the receive before the borrow ends.
        Awaited::Message(unsafe {
            self.on.as_ref().start_receive::<T>(landing, from, tag, self.scope.for_message())
        })
    }
}
