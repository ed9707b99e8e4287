//! Put, get and fill: direct copies inside a node, and records for the target's poller between nodes.

use super::reach::{At, Reach};
use super::window::Window;
use crate::api::team::Nonblocking;
use crate::base::call::Site;
use crate::base::span::{Source, Target};
use crate::engine::{Keeper, Query, Request, Scope, Started, post_signal, send_access, signal_for};
use crate::transport::network::{ACCESS_BYTES, CopyHead, Remote, ReplyTo, SignalHead};
use crate::transport::node::SemaphoreId;
use bytemuck::Pod;
use std::ops::Range;

const CHECKED: &str = "the caller has checked the range";

impl<'a, T: Pod> Window<'a, T> {
    /// Writes `data` into the piece of `rank`, and returns once `data` may be overwritten. Not collective.
    ///
    /// On another node it has landed by the next [`quiet`](crate::Image::quiet) or barrier.
    #[track_caller]
    #[inline]
    pub fn put<'i>(&self, data: &[T], rank: usize, at: impl Into<At<'i>>) {
        self.write("put", data, rank, Reach::of(at), None);
    }

    /// As [`Self::put`], and then adds `count` to a semaphore of `rank`. Not collective.
    ///
    /// A wait that takes that post sees all of `data`.
    #[track_caller]
    #[inline]
    pub fn put_signal<'i>(
        &self,
        data: &[T],
        rank: usize,
        at: impl Into<At<'i>>,
        semaphore: SemaphoreId,
        count: u32,
    ) {
        let (what, actor) = (Site::of("put_signal"), &self.messenger.actor);
        let signal = signal_for(actor, &what, semaphore, count);
        if rank < self.messenger.size() && self.messenger.roster.world_rank(rank) != semaphore.owner as usize
        {
            actor.misuse(
                &what,
                format_args!("the semaphore is image {}'s, not rank {rank}'s", semaphore.owner),
            );
        }
        self.write(what.0, data, rank, Reach::of(at), Some(signal));
    }

    /// Sets the elements `range` of the piece of `rank` to `value`, as a put does. Not collective.
    #[track_caller]
    pub fn fill(&self, value: T, rank: usize, range: Range<usize>) {
        if self.near(rank, Some(range.end)).is_none() {
            self.remote(&Site::of("fill"), rank, Some(range.end));
        }
        let run = vec![value; range.len().min(ACCESS_BYTES / size_of::<T>().max(1)).max(1)];
        for start in range.clone().step_by(run.len()) {
            self.write("fill", &run[..run.len().min(range.end - start)], rank, Reach::of(start), None);
        }
    }

    /// Reads from the piece of `rank` into `buffer`. Not collective.
    #[track_caller]
    #[inline]
    pub fn get<'i>(&self, buffer: &mut [T], rank: usize, at: impl Into<At<'i>>) {
        let _observation = self.messenger.actor.observe("get", size_of_val(buffer));
        let at = Reach::of(at);
        if !self.read_near(buffer, rank, at) {
            self.get_remote(buffer, rank, &{ at });
        }
    }

    /// The non-blocking forms of puts and gets. Not collective.
    pub fn start<'scope, 'env>(
        &self,
        scope: &'scope Scope<'scope, 'env>,
    ) -> Nonblocking<'_, 'scope, 'env, Window<'a, T>> {
        scope.check_owner(&self.messenger.actor);
        Nonblocking { on: self, scope }
    }

    /// As [`Self::remote`], for a buffer of `count` elements.
    #[inline(always)]
    fn checked_remote(&self, what: &Site, rank: usize, at: Reach<'_>, count: usize) -> Remote {
        if let At::Indices(indices) = at.at
            && indices.len() != count
        {
            let problem = format_args!("there are {} indices for {count} elements", indices.len());
            self.messenger.actor.misuse(what, problem);
        }
        self.remote(what, rank, at.end(count))
    }

    /// Any kind of put, which is called `name`.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn write(
        &self,
        name: &'static str,
        data: &[T],
        rank: usize,
        at: Reach<'_>,
        signal: Option<SignalHead>,
    ) {
        let (actor, bytes) = (&self.messenger.actor, Source::of(data));
        let _observation = actor.observe(name, bytes.len());
        let Some((piece, image)) = self.near(rank, at.end(data.len())) else {
            std::hint::cold_path();
            // Copies, so that only this branch needs them in memory.
            return self.write_remote(name, data, rank, &{ at }, &{ signal });
        };
        let (mut landed, streams) = ((0, 0), || self.is_far && image != actor.image);
        at.for_each_run(
            data.len(),
            size_of::<T>(),
            #[inline(always)]
            |offset, run| {
                landed = (piece.start().addr() + offset, run.len());
                piece.write_asking(offset, bytes.slice(run), streams).expect(CHECKED);
            },
        );
        actor.waiters().bells.ring(&[image]);
        if let Some(signal) = signal {
            post_signal(actor, &Site::of(name), signal, landed);
        }
    }

    #[track_caller]
    #[inline(never)]
    fn write_remote(
        &self,
        name: &'static str,
        data: &[T],
        rank: usize,
        &at: &Reach<'_>,
        &signal: &Option<SignalHead>,
    ) {
        let (what, actor, bytes) = (Site::of(name), &self.messenger.actor, Source::of(data));
        let to = self.checked_remote(&what, rank, at, data.len());
        if bytes.is_empty() {
            return signal.into_iter().for_each(|signal| post_signal(actor, &what, signal, (0, 0)));
        }
        at.for_each_record(data.len(), size_of::<T>(), self.blank_head(to), |head, indices, run| {
            let signal = signal.filter(|_| run.end == bytes.len());
            send_access(actor, &what, to, (&head, &[Source::of(indices), bytes.slice(run)]), signal, 0);
        });
    }

    /// A get inside the node. Returns false, having done nothing, for one that [`Self::read_remote`] must make.
    #[inline(always)]
    pub(crate) fn read_near(&self, buffer: &mut [T], rank: usize, at: Reach<'_>) -> bool {
        let (count, bytes) = (buffer.len(), Target::of_mut(buffer));
        let Some((piece, _)) = self.near(rank, at.end(count)) else {
            std::hint::cold_path();
            return false;
        };
        at.for_each_run(
            count,
            size_of::<T>(),
            #[inline(always)]
            |offset, run| piece.read(offset, bytes.slice(run)).expect(CHECKED),
        );
        true
    }

    #[track_caller]
    #[inline(never)]
    fn get_remote(&self, buffer: &mut [T], rank: usize, &at: &Reach<'_>) {
        let what = Site::of("get");
        Keeper::block(&self.messenger.actor, 0, |keeper| self.read_remote(keeper, &what, buffer, rank, at));
    }

    #[inline(always)]
    pub(crate) fn read_remote<'call>(
        &self,
        keeper: Keeper<'call, '_>,
        what: &Site,
        buffer: &'call mut [T],
        rank: usize,
        at: Reach<'_>,
    ) -> Started<'call> {
        let (actor, count) = (&self.messenger.actor, buffer.len());
        let from = self.checked_remote(what, rank, at, count);
        if size_of_val(buffer) == 0 {
            return keeper.finished();
        }
        let (started, request) =
            keeper.fetch(&Query { site: what.1, ..Query::untagged(&"get from", rank) }, buffer);
        let blank = CopyHead { is_get: 1, ..self.blank_head(from) };
        at.for_each_record(count, size_of::<T>(), blank, |head, indices, run| {
            let reply_to = [ReplyTo { rank: actor.rank() as u64, request, offset: run.start as u64 }];
            let payload = [Source::of(&reply_to), Source::of(indices)];
            send_access(actor, what, from, (&head, &payload), None, run.len());
        });
        started
    }

    fn blank_head(&self, to: Remote) -> CopyHead {
        CopyHead { array: self.id, to: to.rank as u32, ..bytemuck::Zeroable::zeroed() }
    }
}

/// One-sided transfers. A put copies its data as it starts, so its request is finished at once.
/// Starting waits only while a megabyte is on its way to the same node.
impl<'scope, T: Pod> Nonblocking<'_, 'scope, '_, Window<'_, T>> {
    /// Starts [`Window::put`]. Not collective.
    #[track_caller]
    pub fn put<'i>(self, data: &'scope [T], rank: usize, at: impl Into<At<'i>>) -> Request<'scope, ()> {
        self.on.put(data, rank, at);
        self.finished()
    }

    /// Starts [`Window::put_signal`]. Not collective.
    #[track_caller]
    pub fn put_signal<'i>(
        self,
        data: &'scope [T],
        rank: usize,
        at: impl Into<At<'i>>,
        semaphore: SemaphoreId,
        count: u32,
    ) -> Request<'scope, ()> {
        self.on.put_signal(data, rank, at, semaphore, count);
        self.finished()
    }

    /// Starts [`Window::fill`]. Not collective.
    #[track_caller]
    pub fn fill(self, value: T, rank: usize, range: Range<usize>) -> Request<'scope, ()> {
        self.on.fill(value, rank, range);
        self.finished()
    }

    /// Starts [`Window::get`]. Not collective.
    #[track_caller]
    pub fn get<'i>(
        self,
        buffer: &'scope mut [T],
        rank: usize,
        at: impl Into<At<'i>>,
    ) -> Request<'scope, &'scope mut [T]> {
        let (what, at) = (Site::of("get"), Reach::of(at));
        let _observation = self.scope.actor().observe_site(&what, size_of_val(buffer));
        Request::start(self.scope, buffer, |keeper, buffer| match self.on.read_near(buffer, rank, at) {
            true => keeper.finished(),
            false => self.on.read_remote(keeper, &what, buffer, rank, at),
        })
    }

    fn finished(self) -> Request<'scope, ()> {
        Request::bare(self.scope, |keeper| keeper.finished())
    }
}
