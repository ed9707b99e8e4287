//! Put, get and fill: direct copies inside a node, and records for the target's poller between nodes.
#![allow(unsafe_code)]

use super::window::{Owner, Window};
use crate::api::team::Nonblocking;
use crate::base::call::Site;
use crate::base::span::{Source, Target};
use crate::engine::{
    Awaited, BLOCKING, Loaned, Pending, Query, Request, RequestList, Scope, post_signal, send_access,
    signal_for,
};
use crate::transport::network::{ACCESS_BYTES, CopyHead, Remote, ReplyTo, SignalHead};
use crate::transport::node::SemaphoreId;
use bytemuck::Pod;
use std::ops::Range;

const CHECKED: &str = "the caller has checked the range";

/// Which elements of a piece a put or a get reaches: one for each element of its buffer.
///
/// A `usize` converts to an offset, and a slice of `usize` to indices.
#[derive(Clone, Copy, Debug)]
pub enum At<'a> {
    /// Consecutive elements, from this index.
    Offset(usize),
    /// Every `stride`-th element, from the index `start`.
    Strided {
        /// The first index.
        start: usize,
        /// How far each index is from the one before.
        stride: usize,
    },
    /// These elements, in this order.
    Indices(&'a [usize]),
}

impl From<usize> for At<'_> {
    fn from(offset: usize) -> Self {
        Self::Offset(offset)
    }
}

impl<'a, I: AsRef<[usize]> + ?Sized> From<&'a I> for At<'a> {
    fn from(indices: &'a I) -> Self {
        Self::Indices(indices.as_ref())
    }
}

/// An [`At`] in which each strided index starts an item of `item_len` consecutive elements.
#[derive(Clone, Copy)]
pub(crate) struct Reach<'a> {
    pub at: At<'a>,
    pub item_len: usize,
}

impl<'a> Reach<'a> {
    #[inline(always)]
    pub fn of(at: impl Into<At<'a>>) -> Self {
        Self { at: at.into(), item_len: 1 }
    }

    #[inline(always)]
    fn index(self, nth: usize) -> usize {
        match self.at {
            At::Offset(start) => start + nth,
            At::Strided { start, stride } => start + nth * stride,
            At::Indices(indices) => indices[nth],
        }
    }

    /// One past the highest of `count` indices, unless that overflows.
    #[inline(always)]
    fn end(self, count: usize) -> Option<usize> {
        match self.at {
            At::Offset(start) => start.checked_add(count),
            _ if count == 0 => Some(0),
            At::Strided { start, stride } => {
                start.checked_add(stride.checked_mul(count / self.item_len - 1)?)?.checked_add(self.item_len)
            }
            At::Indices(indices) => indices.iter().max()?.checked_add(1),
        }
    }

    /// Calls `copy` with each run: its offset in the piece, and its bytes in the buffer.
    #[inline(always)]
    fn for_each_run(self, count: usize, size: usize, mut copy: impl FnMut(usize, Range<usize>)) {
        let item = size * self.item_len;
        match self.at {
            At::Offset(start) => copy(start * size, 0..count * size),
            _ => (0..count / self.item_len)
                .for_each(|nth| copy(self.index(nth) * size, nth * item..(nth + 1) * item)),
        }
    }

    /// Calls `send` with each record's head, its indices, and its bytes in the buffer.
    fn for_each_record(
        self,
        count: usize,
        size: usize,
        blank: CopyHead,
        mut send: impl FnMut(CopyHead, &'a [usize], Range<usize>),
    ) {
        let (item, item_count) = (size * self.item_len, count / self.item_len);
        let per_record = ACCESS_BYTES / (item + size_of::<usize>());
        if matches!(self.at, At::Offset(_)) || per_record == 0 {
            return self.for_each_run(count, size, |offset, run| {
                for first in run.clone().step_by(ACCESS_BYTES) {
                    let bytes = first..run.end.min(first + ACCESS_BYTES);
                    let start = (offset + first - run.start) as u64;
                    send(CopyHead { start, item: bytes.len() as u32, count: 1, ..blank }, &[], bytes);
                }
            });
        }
        for first in (0..item_count).step_by(per_record) {
            let items = first..item_count.min(first + per_record);
            let head = CopyHead { item: item as u32, count: items.len() as u32, ..blank };
            let bytes = items.start * item..items.end * item;
            match self.at {
                At::Strided { stride, .. } => {
                    let (start, stride) =
                        ((self.index(first) * size) as u64, stride.wrapping_mul(size) as u64);
                    send(CopyHead { start, stride, ..head }, &[], bytes);
                }
                At::Indices(indices) => send(CopyHead { is_indexed: 1, ..head }, &indices[items], bytes),
                At::Offset(_) => unreachable!("sent as runs"),
            }
        }
    }
}

impl<'a, T: Pod> Window<'a, T> {
    /// Writes `data` into the piece of `rank`, and returns once `data` may be overwritten. Not collective.
    ///
    /// On another node it has landed by the next [`quiet`](crate::Image::quiet) or barrier.
    #[track_caller]
    #[inline]
    pub fn put<'i>(&self, data: &[T], rank: usize, at: impl Into<At<'i>>) {
        self.write(&Site::of("put"), data, rank, Reach::of(at), None);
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
        self.write(&what, data, rank, Reach::of(at), Some(signal));
    }

    /// Sets the elements `range` of the piece of `rank` to `value`, as a put does. Not collective.
    #[track_caller]
    pub fn fill(&self, value: T, rank: usize, range: Range<usize>) {
        let what = Site::of("fill");
        self.owner(&what, rank, Some(range.end));
        let run = vec![value; range.len().min(ACCESS_BYTES / size_of::<T>().max(1)).max(1)];
        for start in range.clone().step_by(run.len()) {
            self.write(&what, &run[..run.len().min(range.end - start)], rank, Reach::of(start), None);
        }
    }

    /// Reads from the piece of `rank` into `buffer`. Not collective.
    #[track_caller]
    #[inline]
    pub fn get<'i>(&self, buffer: &mut [T], rank: usize, at: impl Into<At<'i>>) {
        let _observation = self.messenger.actor.observe("get", size_of_val(buffer));
        // SAFETY: the get finishes before the borrow ends.
        if let Some(pending) = unsafe { self.read(buffer, rank, Reach::of(at), BLOCKING) } {
            pending.finish(&self.messenger.actor, 0);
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

    #[inline(always)]
    fn checked_owner(&self, what: &Site, rank: usize, at: Reach<'_>, count: usize) -> Owner<'_> {
        if let At::Indices(indices) = at.at
            && indices.len() != count
        {
            let problem = format_args!("there are {} indices for {count} elements", indices.len());
            self.messenger.actor.misuse(what, problem);
        }
        self.owner(what, rank, at.end(count))
    }

    #[inline(always)]
    pub(crate) fn write(
        &self,
        what: &Site,
        data: &[T],
        rank: usize,
        at: Reach<'_>,
        signal: Option<SignalHead>,
    ) {
        let (actor, bytes) = (&self.messenger.actor, Source::of(data));
        let (mut landed, _observation) = ((0, 0), actor.observe_site(what, bytes.len()));
        match self.checked_owner(what, rank, at, data.len()) {
            Owner::Remote(to) if !bytes.is_empty() => return self.write_remote(what, data, to, at, signal),
            Owner::Remote(_) => {}
            Owner::Local(piece, image) => {
                let streams = self.is_far && image != actor.image;
                at.for_each_run(data.len(), size_of::<T>(), |offset, run| {
                    landed = (piece.start().addr() + offset, run.len());
                    piece.write(offset, bytes.slice(run), streams).expect(CHECKED);
                });
                actor.waiters().bells.ring(&[image]);
            }
        }
        signal.into_iter().for_each(|signal| post_signal(actor, what, signal, landed));
    }

    #[inline(never)]
    fn write_remote(&self, what: &Site, data: &[T], to: Remote, at: Reach<'_>, signal: Option<SignalHead>) {
        let bytes = Source::of(data);
        at.for_each_record(data.len(), size_of::<T>(), self.blank_head(to), |head, indices, run| {
            let signal = signal.filter(|_| run.end == bytes.len());
            send_access(
                &self.messenger.actor,
                what,
                to,
                (&head, &[Source::of(indices), bytes.slice(run)]),
                signal,
                0,
            );
        });
    }

    /// `None` if the get has finished already.
    ///
    /// # Safety
    /// Nothing else uses `buffer` until the get has finished.
    #[track_caller]
    #[inline(always)]
    pub(crate) unsafe fn read(
        &self,
        buffer: &mut [T],
        rank: usize,
        at: Reach<'_>,
        scope: Option<&RequestList>,
    ) -> Option<Pending> {
        let (what, actor, count, bytes) =
            (Site::of("get"), &self.messenger.actor, buffer.len(), Target::of_mut(buffer));
        let _observation = actor.observe_site(&what, bytes.len());
        let from = match self.checked_owner(&what, rank, at, count) {
            Owner::Remote(from) => Some(from).filter(|_| !bytes.is_empty())?,
            Owner::Local(piece, _) => {
                at.for_each_run(count, size_of::<T>(), |offset, run| {
                    piece.read(offset, bytes.slice(run)).expect(CHECKED)
                });
                return None;
            }
        };
        // SAFETY: passed on to the caller.
        let (pending, request) =
            unsafe { Pending::fetch(actor, &Query::untagged(&"get from", rank), bytes, scope) };
        at.for_each_record(
            count,
            size_of::<T>(),
            CopyHead { is_get: 1, ..self.blank_head(from) },
            |head, indices, run| {
                let reply_to = [ReplyTo { rank: actor.rank() as u64, request, offset: run.start as u64 }];
                send_access(
                    actor,
                    &what,
                    from,
                    (&head, &[Source::of(&reply_to), Source::of(indices)]),
                    None,
                    run.len(),
                );
            },
        );
        Some(pending)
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
        let (loaned, buffer) = Loaned::of(buffer);
        // SAFETY: the scope finishes the get before the borrow ends, and that is the reborrow's last use.
        unsafe {
            let pending = self.on.read(buffer, rank, Reach::of(at), self.scope.for_message());
            Request::with_buffer(
                self.scope.actor(),
                pending.map_or(Awaited::Nothing, Awaited::Message),
                loaned,
            )
        }
    }

    fn finished(self) -> Request<'scope, ()> {
        Request::bare(self.scope.actor(), Awaited::Nothing)
    }
}
