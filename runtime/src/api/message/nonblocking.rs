//! Tagged messages, in their non-blocking forms.

use crate::api::team::{Messenger, Nonblocking};
use crate::engine::{ReceiveError, Request, Scope, Status};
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
        let (on, _observation) = (self.on.as_ref(), self.scope.actor().observe("send", size_of_val(data)));
        let send = on.sender(to, tag);
        Request::bare(
            self.scope,
            #[inline(always)]
            |keeper| send(keeper, data),
        )
    }

    /// As [`Self::send`], but hands `data` back, to be changed before the scope ends. Not collective.
    #[track_caller]
    pub fn send_mut<T: Pod>(
        self,
        data: &'scope mut [T],
        to: usize,
        tag: u32,
    ) -> Request<'scope, &'scope mut [T]> {
        let (on, _observation) = (self.on.as_ref(), self.scope.actor().observe("send", size_of_val(data)));
        let send = on.sender(to, tag);
        Request::start(
            self.scope,
            data,
            #[inline(always)]
            |keeper, data| send(keeper, data),
        )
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
        let _observation = self.scope.actor().observe("receive", size_of_val(buffer));
        let query = self.on.as_ref().receive_query(from.into(), tag.into());
        Request::start(
            self.scope,
            buffer,
            #[inline(always)]
            |keeper, buffer| keeper.receive(&query, buffer),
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
        let _observation = self.scope.actor().observe("receive", 0);
        let (query, values) =
            (self.on.as_ref().receive_query(from.into(), tag.into()), std::slice::from_mut(values));
        Request::start(self.scope, values, |keeper, values| keeper.receive_vec(&query, &mut values[0]))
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
}
