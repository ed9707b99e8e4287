//! Tagged messages, in their non-blocking forms.
#![allow(unsafe_code)]

use crate::progress::{Awaited, Landing, Outcome, ReceiveError, Request, Scope, Status, lend_until_finished};
use crate::span::Target;
use crate::team::{Messenger, Nonblocking};
use bytemuck::Pod;
use std::mem::MaybeUninit;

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
    pub fn send<T: Pod>(self, data: &'scope [T], to: usize, tag: u32) -> Request<'scope, ()> {
        self.send_and_return(data, to, tag, MaybeUninit::new(()))
    }

    /// As [`Self::send`], but hands `data` back, to be changed before the scope ends. Not collective.
    #[track_caller]
    pub fn send_mut<T: Pod>(
        self,
        data: &'scope mut [T],
        to: usize,
        tag: u32,
    ) -> Request<'scope, &'scope mut [T]> {
        // SAFETY: the request hands the output back only once the send has finished.
        let (data, output) = unsafe { lend_until_finished(data, |data| &mut **data) };
        self.send_and_return(data, to, tag, output)
    }

    /// Starts [`Messenger::receive`]. Not collective.
    #[track_caller]
    pub fn receive<T: Pod>(
        self,
        buffer: &'scope mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Request<'scope, Received<&'scope mut [T]>> {
        // SAFETY: as in `send_mut`.
        let (buffer, output) =
            unsafe { lend_until_finished((Ok(Status::default()), buffer), |output| &mut *output.1) };
        self.receive_and_return::<T, _>(
            Landing::Slice(Target::of_mut(buffer)),
            from.into(),
            tag.into(),
            output,
        )
    }

    /// Starts [`Messenger::receive_vec`], into a `Vec` whose memory it may reuse. Not collective.
    #[track_caller]
    pub fn receive_vec<T: Pod + Send>(
        self,
        values: &'scope mut Vec<T>,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Request<'scope, Received<&'scope mut Vec<T>>> {
        // SAFETY: as in `send_mut`.
        let (values, output) =
            unsafe { lend_until_finished((Ok(Status::default()), values), |output| &mut *output.1) };
        self.receive_and_return::<T, _>(Landing::Vec(values), from.into(), tag.into(), output)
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
    fn send_and_return<T: Pod, B>(
        self,
        data: &'scope [T],
        to: usize,
        tag: u32,
        output: MaybeUninit<B>,
    ) -> Request<'scope, B> {
        // SAFETY: the scope finishes or revokes the send before the borrow ends.
        unsafe {
            let pending = self.on.as_ref().start_send(data, to, tag, self.scope.for_message());
            let awaited = pending.map_or(Awaited::Nothing, |pending| Awaited::Message(pending, |_, _| {}));
            Request::new(self.scope.actor(), awaited, output)
        }
    }

    #[track_caller]
    #[inline(always)]
    fn receive_and_return<T: Pod, B>(
        self,
        landing: Landing<'scope>,
        from: Option<usize>,
        tag: Option<u32>,
        output: MaybeUninit<Received<B>>,
    ) -> Request<'scope, Received<B>> {
        let record = |output: &mut Received<B>, outcome: Outcome| output.0 = outcome;
        // SAFETY: the scope finishes or revokes the receive before the borrow ends.
        unsafe {
            let pending = self.on.as_ref().start_receive::<T>(landing, from, tag, self.scope.for_message());
            Request::new(self.scope.actor(), Awaited::Message(pending, record), output)
        }
    }
}
