//! The waiting that one-sided accesses to other nodes need.

use super::actor::Actor;
use super::runtime::Address;
use crate::base::span::Source;
use crate::transport::network::{Head, Remote, SignalHead, no_such_semaphore};
use crate::transport::node::SemaphoreId;
use std::fmt::Display;
use std::future::poll_fn;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::task::Poll;

/// Sends an access, first waiting for earlier ones if many are on their way. See `Network::access`.
#[inline]
pub(crate) fn send_access(
    actor: &Actor,
    what: &dyn Display,
    to: Remote,
    record: (&impl Head, &[Source<'_>]),
    signal: Option<SignalHead>,
    reply_len: usize,
) {
    let (network, route, may_wait) = (actor.runtime.network(), (actor.rank(), to), actor.may_wait());
    actor.wait(what, || {
        if network.access(route, record, signal, reply_len, may_wait) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    });
}

/// Returns once every access that this image has made has been carried out.
#[track_caller]
#[inline(always)]
pub(crate) fn quiet(actor: &Actor, what: &dyn Display) {
    if actor.runtime.network.as_ref().is_some_and(|network| network.has_unconfirmed()) {
        await_confirmation(actor, what);
    }
}

#[track_caller]
#[inline(never)]
fn await_confirmation(actor: &Actor, what: &dyn Display) {
    let _observation = actor.observe("quiet", 0);
    actor.block_on(what, || start_quiet(actor));
}

/// As [`quiet`], for the accesses so far.
pub(crate) fn start_quiet(actor: &Actor) -> impl Future<Output = ()> + Send + use<> {
    let runtime = actor.runtime.clone();
    let mut marks =
        Vec::from_iter(runtime.network.iter().flat_map(|network| network.ask_confirmation(actor.rank())));
    poll_fn(move |_| {
        while marks.pop_if(|mark| runtime.network().is_confirmed(mark)).is_some() {}
        if !marks.is_empty() {
            return Poll::Pending;
        }
        fence(SeqCst);
        Poll::Ready(())
    })
}

/// A post by this image. Ends the job unless the semaphore could take it.
#[inline(always)]
pub(crate) fn signal_for(actor: &Actor, what: &dyn Display, id: SemaphoreId, count: u32) -> SignalHead {
    if id.is_boolean != 0 && count > 1 {
        actor.misuse(what, format_args!("a boolean semaphore cannot take a post of {count}"));
    }
    if id.owner as usize >= actor.runtime.size() {
        refuse_semaphore(actor, what, id);
    }
    SignalHead { id, count, from: actor.rank() as u32 }
}

/// `data` is the address and the length of what has just been put for it, if that is in this node.
#[inline(always)]
pub(crate) fn post_signal(actor: &Actor, what: &dyn Display, signal: SignalHead, data: (usize, usize)) {
    let SignalHead { id, count, .. } = signal;
    match actor.runtime.address_of(id.owner as usize) {
        Address::Remote(to) => send_access(actor, what, to, (&signal, &[]), None, 0),
        Address::Local(image) => {
            let Some(counter) = actor.runtime.exposed.counters[image].find(id) else {
                refuse_semaphore(actor, what, id)
            };
            counter.point_at(data.0, data.1);
            counter.post(count, id.is_boolean != 0);
            actor.waiters().bells.ring(&[image]);
        }
    }
}

#[cold]
fn refuse_semaphore(actor: &Actor, what: &dyn Display, id: SemaphoreId) -> ! {
    actor.waiters().fail(no_such_semaphore(id, &format_args!("image {}: {what}", actor.rank())))
}
