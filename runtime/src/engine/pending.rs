//! Starting sends, receives and fetches, and collecting what came of them.

use super::actor::Actor;
use super::handler::is_in_handler;
use super::mailbox::{
    Arrived, BLOCKING, Locked, Outcome, OwnedBuffer, Query, RequestList, Stage, State, Status, Table,
    VecLanding,
};
use super::matching::close_untaken;
use super::runtime::Address;
use super::watcher::Watcher;
use crate::base::element::Element;
use crate::base::envelope::{BUFFERED_BYTES, Class, Content, Envelope, RequestToSend};
use crate::base::span::{Held, Source};
use crate::base::sync::Ordering::Relaxed;
use crate::base::thresholds::CROWDED_EAGER_BYTES;
use crate::transport::network::{CreditUse, MAX_PAYLOAD};
use crate::transport::node::SLOT_BYTES;
use bytemuck::Pod;
use std::cell::Cell;
use std::fmt;
use std::task::Poll;

/// Bytes of `Vec`s that may wait for an image before their senders wait too.
const OWNED_BYTES: usize = 16 << 20;
/// Users are told that a send of up to this much waits only for room.
const BUFFERED_SEND_BYTES: usize = 60 << 10;
/// Ends the description of such a send.
pub(crate) const AWAITS_ROOM: &str = ", which waits for room at its receiver";

/// Where a receive puts its message.
pub(crate) enum Landing {
    Slice(Held<true>),
    Vec(&'static mut dyn VecLanding),
}

/// A send's data, its call, and its scope.
type SendOf<'a> = (Held<false>, &'a Query, Option<&'a RequestList>);

/// A send or a receive that has been started.
#[derive(Clone)]
pub(crate) struct Pending {
    key: usize,
    /// How many changes the mailbox had had when it was last found unfinished.
    seen: Cell<u64>,
}

impl Pending {
    fn new(key: usize) -> Self {
        Self { key, seen: Cell::new(u64::MAX) }
    }

    /// Starts a send to the world rank `to`. `None` if it has finished already.
    #[inline(always)]
    pub fn send(
        actor: &Actor,
        to: usize,
        envelope: Envelope,
        query: impl FnOnce() -> Query,
        held: Held<false>,
        scope: Option<&RequestList>,
    ) -> Option<Self> {
        let (runtime, data) = (&*actor.runtime, held.span());
        let (payload, credit_use) = ([data, Source::EMPTY], CreditUse::Required(Class::Tagged));
        let is_sent = match runtime.address_of(to) {
            to @ Address::Local(_) => {
                (data.len() <= SLOT_BYTES || runtime.waiters.crowded && data.len() <= CROWDED_EAGER_BYTES)
                    && runtime.send(to, envelope, payload, credit_use)
            }
            Address::Remote(to) => {
                let network = runtime.network();
                data.len() <= network.most_eager && network.send(to, envelope, payload, credit_use)
            }
        };
        if is_sent {
            return None;
        }
        Self::send_long(actor, to, &{ envelope }, (held, &query(), scope))
    }

    /// For a message that is long, or has found no room.
    #[inline(never)]
    fn send_long(actor: &Actor, to: usize, envelope: &Envelope, awaited: SendOf<'_>) -> Option<Self> {
        let (runtime, to, data) = (&actor.runtime, actor.runtime.address_of(to), awaited.0.span());
        let send = |credit_use| runtime.send(to, *envelope, [data, Source::EMPTY], credit_use);
        if is_in_handler() && data.len() <= MAX_PAYLOAD {
            send(CreditUse::Overdrawn(Class::Tagged));
            return None;
        }
        let Address::Remote(remote) = to else {
            let (envelope, place) =
                (Envelope { content: Content::RequestToSend, ..*envelope }, data.start().expose_provenance());
            return Self::request_to_send(actor, to, &envelope, (data.len(), place), Some(awaited));
        };
        // Credit may have come back unseen.
        if data.len() <= BUFFERED_BYTES {
            actor.listen();
        }
        if data.len() <= runtime.network().most_eager && send(CreditUse::Required(Class::Tagged)) {
            return None;
        }
        let (data, query, scope) = awaited;
        Some(actor.with_matcher(|matcher, _| {
            let (key, entry) = matcher.state.requests.open(Stage::Requested, query, scope);
            entry.status.bytes = data.span().len();
            // Under the lock, so that none starts once messages have been revoked.
            runtime.network().send_long((actor.image, key), remote, *envelope, data);
            Self::new(key)
        }))
    }

    /// Hands a `Vec` to an image of this node. Returns a request to wait for if many are unread.
    pub fn send_owned<T: Pod + Send>(
        actor: &Actor,
        image: usize,
        envelope: &Envelope,
        query: &Query,
        values: Vec<T>,
    ) -> Option<Self> {
        let len = size_of_val(&values[..]);
        let mut owned = actor.runtime.mailboxes[image].owned.lock();
        let awaited =
            (owned.bytes > OWNED_BYTES && !is_in_handler()).then_some((Held::default(), query, BLOCKING));
        owned.bytes += values.footprint();
        let key = owned.buffers.insert(Box::new(values));
        drop(owned);
        Self::request_to_send(
            actor,
            Address::Local(image),
            &Envelope { content: Content::Owned, ..*envelope },
            (len, key),
            awaited,
        )
    }

    #[inline(never)]
    fn request_to_send(
        actor: &Actor,
        to: Address,
        envelope: &Envelope,
        (len, place): (usize, usize),
        awaited: Option<SendOf<'_>>,
    ) -> Option<Self> {
        let key = awaited.map(|(data, query, scope)| {
            actor.mailbox().set_awaits_receiver(scope.is_none());
            actor.with_matcher(|matcher, _| {
                let (key, entry) = matcher.state.requests.open(Stage::Requested, query, scope);
                (entry.status.bytes, entry.source) = (data.span().len(), data);
                key
            })
        });
        let request = key.map_or(RequestToSend::UNAWAITED, |key| key as u64);
        let rts = [RequestToSend { request, len: len as u64, place: place as u64 }];
        actor.runtime.send(to, *envelope, [Source::of(&rts), Source::EMPTY], CreditUse::None);
        key.map(Self::new)
    }

    /// Starts a request that finishes once replies have filled `buffer`, which is not empty.
    /// Returns the number that they must quote too.
    pub fn fetch(
        actor: &Actor,
        query: &Query,
        buffer: Held<true>,
        scope: Option<&RequestList>,
    ) -> (Self, u64) {
        actor.with_matcher(|matcher, _| {
            let (key, entry) = matcher.state.requests.open(Stage::Fetching, query, scope);
            entry.target = buffer;
            entry.status.bytes = 0;
            (Self::new(key), key as u64)
        })
    }

    /// Starts a receive of elements of the type `element`.
    #[inline(always)]
    pub fn receive(
        actor: &Actor,
        query: &Query,
        landing: Landing,
        element: &'static Element,
        scope: Option<&RequestList>,
    ) -> Self {
        let (private, mut locked) = (&actor.mailbox().private, actor.lock_mailbox());
        let State { requests, expected, unexpected, .. } = &mut locked.1;
        let (key, entry) = requests.open(Stage::Expecting, query, scope);
        (entry.element, entry.element_type) = (element.fingerprint(), element);
        (entry.target, entry.vec) = match landing {
            Landing::Slice(target) => (target, None),
            Landing::Vec(vec) => (Held::default(), Some(vec)),
        };
        if !unexpected.is_empty() {
            return Self::receive_unexpected(actor, locked, key);
        }
        expected.push(key);
        Self { key, seen: private.changes.load(Relaxed).into() }
    }

    /// The rest of [`Self::receive`], when messages are waiting.
    #[inline(never)]
    fn receive_unexpected(actor: &Actor, locked: Locked<'_>, key: usize) -> Self {
        let pending = Self::new(key);
        actor.with_locked_matcher(locked, |matcher, _| {
            if !matcher.match_unexpected(key) {
                matcher.state.expected.push(key);
                pending.seen.set(actor.mailbox().private.changes.load(Relaxed));
            }
        });
        pending
    }

    /// Moves messages along, and if the request has finished, runs `then` under the same lock.
    ///
    /// The next message is expected to have `likely_len` bytes, which are fetched ahead.
    #[inline(always)]
    pub fn try_finish<R>(
        &self,
        actor: &Actor,
        likely_len: usize,
        then: impl FnOnce(Collector<'_>) -> R,
    ) -> Poll<R> {
        if self.is_unchanged(actor) {
            actor.listen();
        }
        self.look(actor, likely_len, then)
    }

    /// Whether the mailbox has done nothing since the request was last found unfinished.
    #[inline(always)]
    fn is_unchanged(&self, actor: &Actor) -> bool {
        actor.mailbox().private.changes.load(Relaxed) == self.seen.get()
    }

    /// As [`Self::try_finish`], without polling the network.
    #[inline(always)]
    fn look<R>(&self, actor: &Actor, likely_len: usize, then: impl FnOnce(Collector<'_>) -> R) -> Poll<R> {
        let (mailbox, key) = (actor.mailbox(), self.key);
        if self.is_unchanged(actor) && !mailbox.needs_driving(true, likely_len) {
            return Poll::Pending;
        }
        actor.with_matcher(
            #[inline(always)]
            |matcher, reader| {
                let is_done = |requests: &Table| requests.entries[key].stage == Stage::Done;
                if !is_done(&matcher.state.requests) {
                    matcher.drive(reader, |state| state.expected.is_empty() && is_done(&state.requests));
                }
                if is_done(&matcher.state.requests) {
                    return Poll::Ready(then(Collector(&mut matcher.state.requests, actor)));
                }
                if matcher.state.requests.entries[key].stage == Stage::Requested {
                    mailbox.set_awaits_receiver(true);
                }
                self.seen.set(mailbox.private.changes.load(Relaxed) + u64::from(matcher.has_changed));
                Poll::Pending
            },
        )
    }

    /// Waits for a request, and ends it. If that unwinds, messages are revoked first.
    #[inline(always)]
    pub fn finish(&self, actor: &Actor, likely_len: usize) -> Outcome {
        let revocable = Revocable(actor);
        let collect = |collector: Collector<'_>| collector.0.collect(self.key).expect("it has finished");
        // Images that share a core first let one another run. A poll of TCP is a system call, and the
        // first is mostly in vain.
        let mut listens = !actor.waiters().crowded;
        let outcome = actor.wait(
            &self.describe(actor),
            #[inline(always)]
            || {
                if actor.runtime.network.is_some()
                    && std::mem::replace(&mut listens, true)
                    && self.is_unchanged(actor)
                    && let Some(outcome) = actor.listen_for(Some(self.key))
                {
                    return Poll::Ready(outcome);
                }
                self.look(actor, likely_len, collect)
            },
        );
        revocable.disarm();
        outcome
    }

    /// As [`Self::finish`], for a request without an outcome, whose wait need not be inlined.
    pub fn complete(&self, actor: &Actor) {
        self.finish(actor, 0);
    }

    /// Waits for a request of a scope whose body has ended. The scope revokes messages if that unwinds.
    pub fn finish_untaken(&self, actor: &Actor) {
        let close =
            |collector: Collector<'_>| close_untaken(&actor.runtime, actor.image, collector.0, self.key);
        actor.wait(&self.describe(actor), || self.try_finish(actor, 0, close));
    }

    pub fn describe(&self, actor: &Actor) -> impl fmt::Display {
        fmt::from_fn(|f| {
            let (query, lacks_room) = {
                let entry = &actor.mailbox().private.state.lock().1.requests.entries[self.key];
                (entry.query, entry.stage == Stage::Requested && entry.status.bytes <= BUFFERED_SEND_BYTES)
            };
            write!(f, "{query}{}", if lacks_room { AWAITS_ROOM } else { "" })
        })
    }

    /// Lets a request end by itself.
    pub fn detach(&self, actor: &Actor) {
        // A handler cannot take the lock. The scope then collects the request.
        if !is_in_handler() {
            let requests = &mut actor.mailbox().private.state.lock().1.requests;
            requests.entries[self.key].is_detached = true;
            close_untaken(&actor.runtime, actor.image, requests, self.key);
        }
    }

    /// Has `watcher` notified once the request has finished.
    pub fn watch(&self, actor: &Actor, watcher: Watcher) {
        let entry = &mut actor.mailbox().private.state.lock().1.requests.entries[self.key];
        if entry.stage == Stage::Done { watcher.notify() } else { entry.watcher = Some(watcher) }
    }

    /// Takes over the requests of a scope whose body has ended, and returns those not finished.
    pub fn reclaim(actor: &Actor, scope: &RequestList) -> Vec<Self> {
        if scope.head().is_none() {
            return Vec::new();
        }
        let requests = &mut actor.mailbox().private.state.lock().1.requests;
        let mut own = Vec::from_iter(requests.listed(scope).map(Self::new));
        own.retain(|pending| {
            requests.entries[pending.key].is_detached = false;
            !close_untaken(&actor.runtime, actor.image, requests, pending.key)
        });
        requests.close_list(scope);
        own
    }

    /// The first message that a receive would get, if it has arrived.
    pub fn peek(actor: &Actor, query: &Query) -> Option<Status> {
        actor.listen();
        actor.with_matcher(|matcher, reader| {
            matcher.drive(reader, |_| false);
            matcher.state.unexpected.peek(&query.pattern()).map(Arrived::status)
        })
    }
}

/// Takes the outcomes of requests that have finished, which ends those requests.
pub(crate) struct Collector<'a>(&'a mut Table, &'a Actor);

impl Collector<'_> {
    /// `None` too if the request's `owner` is another image than the mailbox's.
    #[inline(always)]
    pub fn collect(&mut self, owner: &Actor, pending: &Pending) -> Option<Outcome> {
        let outcome = (owner == self.1).then(|| self.0.collect(pending.key))?;
        // That spares whoever waits for it next a look. A send needs one, to offer its help.
        if outcome.is_none() && self.0.entries[pending.key].stage == Stage::Expecting {
            pending.seen.set(owner.mailbox().private.changes.load(Relaxed));
        }
        outcome
    }
}

/// Revokes all messages if it is dropped.
pub(crate) struct Revocable<'a>(pub &'a Actor);

impl Revocable<'_> {
    #[inline(always)]
    pub fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for Revocable<'_> {
    fn drop(&mut self) {
        self.0.runtime.revoke_messages();
    }
}
