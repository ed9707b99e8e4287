//! Models of what guards users' buffers: rendezvous, revocation, turns and parked calls, on the shipped code.
//!
//! Loom fails a model if a buffer is touched in a race or after its owner has it back, or if a thread
//! never wakes. `transport::node::loom_tests` ends with the proof that each of these can fail.

use super::actor::{Actor, assist_node};
use super::keeper::{Keeper, Started};
use super::mailbox::Query;
use super::pending::Pending;
use super::request::Request;
use super::runtime::Runtime;
use super::scope::{Scope, in_scope};
use super::turns::Dispenser;
use crate::base::call::{Call, Kind};
use crate::base::element::Element;
use crate::base::envelope::{Content, Envelope};
use crate::base::error::ErrorKind;
use crate::base::span::{Access, Source, Target};
use crate::base::sync::Ordering::*;
use crate::base::sync::checking::{Accesses, Buffer, Marker, explore, spawn};
use crate::base::sync::{AtomicBool, yield_now};
use crate::base::thresholds::SHARED_COPY_BYTES;
use crate::base::wait::{Poison, Waiters, unwinding_cause};
use crate::transport::node::SLOT_BYTES;
use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// What a message is made of, which under loom also says how far its sender is.
const NEAR: u8 = 1;
const FAR: u8 = u8::MAX;
/// Too long to be buffered, so that the request to send stands until a receive takes it.
const LONG: usize = 4 * SHARED_COPY_BYTES;
/// Seen only if a near sender has helped.
const HALF_COPIED: (Access, usize) = (Access::Write, LONG / 2);

/// The two images of a node, with a core each.
fn images() -> [Actor; 2] {
    let runtime =
        Arc::new(Runtime::new(Arc::new(Waiters::new(2, false, true, Poison::new(false))), None, &[2]));
    runtime.mailboxes.iter().for_each(|mailbox| mailbox.inbox.make_slots());
    [0, 1].map(|image| Actor::new(runtime.clone(), image))
}

fn ready_if(is_ready: bool) -> Poll<()> {
    if is_ready { Poll::Ready(()) } else { Poll::Pending }
}

/// Waits without a bell, whose fences would hide a missing ordering.
fn spin_until(mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        yield_now();
    }
}

/// Unwinds with no message, unlike a model that fails.
fn give_up() {
    resume_unwind(Box::new(()));
}

/// Returns whether `body` finished, rather than gave up or met poison.
fn survive(body: impl FnOnce()) -> bool {
    match catch_unwind(AssertUnwindSafe(body)) {
        Err(failure) if failure.is::<String>() || failure.is::<&str>() => resume_unwind(failure),
        outcome => outcome.is_ok(),
    }
}

/// A model whose calls were refused would survive too, having checked nothing.
fn check_not_refused(actor: &Actor) {
    assert!(actor.waiters().poison.cause().is_none_or(|cause| cause.kind() == ErrorKind::Panic));
}

const SENDER: usize = 0;
const RECEIVER: usize = 1;

/// One image's end of a message.
struct End {
    actor: Actor,
    buffer: Rc<Buffer>,
}

/// What the sender does, and what the receiver does.
type Ends = [fn(&End); 2];

impl End {
    fn query(&self) -> Query {
        Query { tag: 0, ..Query::untagged(&"trade with", 1 - self.actor.image) }
    }

    fn start<'call>(&self, keeper: Keeper<'call, '_>, bytes: &'call mut [u8]) -> Started<'call> {
        let query = self.query();
        let envelope = Envelope {
            content: Content::Eager,
            origin: 0,
            source: 0,
            tag: 0,
            context: 0,
            element: Element::of::<u8>().publish(),
        };
        match self.actor.image {
            RECEIVER => keeper.receive(&query, bytes),
            _ => keeper.send(RECEIVER, envelope, || query, bytes),
        }
    }

    fn block(&self) {
        let bytes = &mut *self.buffer.bytes();
        Keeper::complete(&self.actor, |keeper| self.start(keeper, bytes));
    }

    /// Waits as an image does at first, before it looks at other images' work or sleeps.
    fn spin(&self) {
        let bytes = &mut *self.buffer.bytes();
        Keeper::complete(&self.actor, |keeper| {
            let mut started = self.start(keeper, bytes);
            spin_until(|| started.try_finish(&self.actor));
            started
        });
    }

    /// Takes the request to send in before it has a receive, so that a short one is buffered.
    fn probe_first(&self) {
        spin_until(|| Pending::peek(&self.actor, &self.query()).is_some());
        self.spin();
    }

    /// Leaves it to the end of a scope to wait.
    fn leave_to_scope(&self) {
        let bytes = &mut *self.buffer.bytes();
        in_scope(&self.actor, |scope| {
            std::mem::forget(Request::bare(scope, |keeper| self.start(keeper, bytes)))
        });
    }

    /// Takes the message as far as it goes without waiting, and then unwinds.
    fn give_up(&self) {
        let bytes = &mut *self.buffer.bytes();
        in_scope(&self.actor, |scope| {
            std::mem::forget(Request::bare(scope, |keeper| {
                let mut started = self.start(keeper, bytes);
                started.try_finish(&self.actor);
                started
            }));
            give_up();
        });
    }
}

/// Checks a message of `len` times `byte`. Each of its `ends` then reuses its buffer, even if it unwound.
fn check_message(
    preemptions: usize,
    (byte, len): (u8, usize),
    ends: Ends,
    meanwhile: fn(&Waiters),
) -> Accesses {
    explore(preemptions, move || {
        let images = images();
        let threads = images.clone().map(|actor| {
            spawn(move || {
                let end =
                    End { buffer: Buffer::new(if actor.image == SENDER { byte } else { 0 }, len), actor };
                let has_finished = survive(|| ends[end.actor.image](&end));
                let held = end.buffer.reuse();
                assert!(!has_finished || held == [byte; 2]);
            })
        });
        meanwhile(images[0].waiters());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        check_not_refused(&images[0]);
    })
}

#[test]
fn a_rendezvous_is_copied_before_its_sender_has_it_back() {
    let cases: [(_, _, Ends); _] = [
        (1, SLOT_BYTES + 1, [End::leave_to_scope, End::block]),
        (4, SLOT_BYTES + 1, [End::spin, End::probe_first]),
        (2, LONG, [End::leave_to_scope, End::spin]),
    ];
    for (preemptions, len, ends) in cases {
        let seen = check_message(preemptions, (NEAR, len), ends, |_| {});
        assert!(seen.contains(&(Access::Read, len)) && seen.contains(&(Access::Write, len)));
    }
}

#[test]
fn a_sender_that_helps_has_copied_before_either_buffer_is_back() {
    // Two ends that may both sleep have too many orders, even with one preemption.
    let cases: [(_, Ends); _] =
        [(5, [End::spin; 2]), (2, [End::block, End::spin]), (2, [End::spin, End::block])];
    for (preemptions, ends) in cases {
        for (byte, help) in [(NEAR, HALF_COPIED), (FAR, (Access::Stream, LONG))] {
            assert!(check_message(preemptions, (byte, LONG), ends, |_| {}).contains(&help));
        }
    }
}

#[test]
fn a_scope_that_unwinds_revokes_its_send() {
    let seen = check_message(3, (NEAR, LONG), [End::give_up, End::block], |_| {});
    assert!(seen.contains(&(Access::Read, LONG)));
}

#[test]
fn a_scope_that_unwinds_revokes_its_receive() {
    let seen = check_message(2, (NEAR, LONG), [End::block, End::give_up], |_| {});
    assert!(seen.contains(&HALF_COPIED));
}

#[test]
fn a_failure_elsewhere_revokes_blocking_calls() {
    let fail = |waiters: &Waiters| waiters.spoil(unwinding_cause());
    assert!(check_message(1, (NEAR, LONG), [End::block; 2], fail).contains(&HALF_COPIED));
}

#[test]
fn calls_take_turns_and_a_receipt_publishes_them() {
    explore(10, || {
        let (dispenser, result) = (Dispenser::new(Marker::default()), Arc::new(Marker::default()));
        // Blocking calls on this thread alternate with calls that another one runs.
        let (first, (second, _)) = (dispenser.ticket(), dispenser.lasting_ticket());
        let (third, (fourth, receipt)) = (dispenser.ticket(), dispenser.lasting_ticket());
        let count = |calls: &Marker, earlier| {
            assert_eq!(calls.get(), earlier);
            calls.set(earlier + 1);
        };
        let output = result.clone();
        let driver = spawn(move || {
            let mut calls = pin!(async {
                second.run(async |calls| count(calls, 1)).await;
                fourth.run(async |calls| output.set(calls.get())).await;
            });
            spin_until(|| calls.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
        });
        for (ticket, earlier) in [(first, 0), (third, 2)] {
            spin_until(|| ticket.try_turn().is_ready());
            ticket.take_turn(|calls| count(calls, earlier));
        }
        spin_until(|| receipt.is_finished());
        assert_eq!(result.get(), 3);
        driver.join().unwrap();
    });
}

/// What the parked calls of image 0 share with a peer. It orders nothing, so that the runtime must.
#[derive(Default)]
struct Signals {
    is_enabled: AtomicBool,
    has_answered: AtomicBool,
}

/// Writes to its buffer as it is dropped, as an operator may.
struct Scribe<'a>(&'a mut [u8]);

impl Scribe<'_> {
    fn write(&mut self, byte: u8) {
        Target::of_mut(self.0).copy_from(Source::of(&[byte; 2]));
    }
}

impl Drop for Scribe<'_> {
    fn drop(&mut self) {
        self.write(2);
    }
}

/// Image 0 parks two calls that take turns, and does `then` in their scope, with the means to join the
/// `peer`. The first call waits for the peer to enable it, and the second writes a buffer and answers.
fn check_parked(preemptions: usize, then: fn(&Actor, &dyn Fn()), peer: fn(&Actor, &Signals)) {
    let seen = explore(preemptions, move || {
        let ([owner, other], signals) = (images(), Arc::new(Signals::default()));
        let theirs = signals.clone();
        let peer = spawn(move || _ = survive(|| peer(&other, &theirs)));
        let own = move || {
            let (buffer, dispenser) = (Buffer::new(0, 2), Dispenser::new(()));
            let peer = Cell::new(Some(peer));
            let join_peer = || peer.take().into_iter().for_each(|peer| peer.join().unwrap());
            let mut bytes = buffer.bytes();
            let scribe = Scribe(&mut bytes);
            let answer = async |_: &mut ()| {
                { scribe }.write(1);
                signals.has_answered.store(true, Relaxed);
                owner.waiters().bells.ring(&[1]);
            };
            let wait = async |_: &mut ()| poll_fn(|_| ready_if(signals.is_enabled.load(Relaxed))).await;
            survive(|| {
                in_scope(&owner, |scope| {
                    start(scope, &dispenser, wait);
                    start(scope, &dispenser, answer);
                    then(&owner, &join_peer);
                })
            });
            drop(bytes);
            assert_eq!(buffer.reuse(), [2; 2]);
            join_peer();
            check_not_refused(&owner);
        };
        spawn(own).join().unwrap();
    });
    assert!(seen.contains(&(Access::Write, 2)));
}

fn start<'scope>(
    scope: &'scope Scope<'scope, '_>,
    dispenser: &Dispenser<()>,
    body: impl AsyncFnOnce(&mut ()) + Send + 'scope,
) {
    Request::bare(scope, |keeper| keeper.park(dispenser, &Call::bare(Kind::Barrier), body));
}

fn enable_and_wait(peer: &Actor, signals: &Signals) {
    signals.is_enabled.store(true, Relaxed);
    peer.waiters().bells.ring(&[0]);
    peer.wait(&"", || ready_if(signals.has_answered.load(Relaxed)));
}

#[test]
fn a_peer_that_needs_a_parked_call_finishes_while_its_owner_computes() {
    check_parked(3, |_, join_peer| join_peer(), enable_and_wait);
    // The peer may find the call in the hands of an owner that has just polled it in vain.
    let glance_first = |owner: &Actor, join_peer: &dyn Fn()| {
        owner.glance();
        join_peer();
    };
    check_parked(2, glance_first, enable_and_wait);
}

#[test]
fn a_thread_that_finishes_a_parked_call_wakes_its_owner() {
    // As with MPI, nobody rings for the news, and a helper polls.
    let help = |helper: &Actor, signals: &Signals| {
        signals.is_enabled.store(true, Relaxed);
        spin_until(|| {
            assist_node(&helper.runtime, false);
            signals.has_answered.load(Relaxed)
        });
    };
    check_parked(2, |_, _| {}, help);
}

#[test]
fn a_scope_that_unwinds_abandons_its_parked_calls() {
    check_parked(3, |_, _| give_up(), enable_and_wait);
}
