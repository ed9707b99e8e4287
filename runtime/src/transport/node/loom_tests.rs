//! Models of the board, loans, inboxes, semaphores, bells and poison, run on the shipped code with every wait asleep.
//!
//! Loom fails a model if it finds a data race on a slot or a marker, or a thread that never wakes.

use super::board::{Board, Seat};
use super::counter::Counter;
use super::inbox::{Inbox, Popped};
use super::phase::Phases;
use crate::base::call::{Call, Kind};
use crate::base::envelope::{Content, Envelope};
use crate::base::span::{Source, Target};
use crate::base::sync::checking::{Marker, explore, spawn};
use crate::base::wait::{Poison, Waiters};
use crate::engine::collective::{Erased, Sum};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

impl Inbox {
    /// Loom cannot see a `OnceLock` order the making of the slots before their use.
    pub fn make_slots(&self) {
        self.slots();
    }
}

/// Checks `member` on each seat of one board, with a marker for each.
fn check(members: usize, preemptions: usize, member: fn(Seat, &Waiters, &[Marker])) {
    explore(preemptions, move || {
        let waiters = Arc::new(Waiters::new(members, true, true, Poison::new(false)));
        let board = Arc::new(Board::new(waiters.clone(), (0..members).collect(), &vec![[0; 3]; members]));
        let markers: Arc<[Marker]> = (0..members).map(|_| Marker::default()).collect();
        board.make_subtree_rings();
        let seats = Vec::from_iter((0..members).map(|index| Seat::take(board.clone(), index)));
        let start = |mut seat: Seat| {
            let (waiters, markers) = (waiters.clone(), markers.clone());
            seat.begin(&Call::bare(Kind::Barrier), 1, false);
            spawn(move || member(seat, &waiters, &markers))
        };
        Vec::from_iter(seats.into_iter().map(start)).into_iter().for_each(|thread| thread.join().unwrap());
    });
}

fn block_on<T>(waiters: &Waiters, image: usize, call: impl Future<Output = T>) -> T {
    let mut call = pin!(call);
    waiters.wait(image, &"", || call.as_mut().poll(&mut Context::from_waker(Waker::noop())), |_| {})
}

#[test]
fn a_barrier_orders_memory_and_loses_no_wake_up() {
    check(2, 3, |mut seat, waiters, markers| {
        let me = seat.index();
        markers[me].set(1);
        block_on(waiters, me, async {
            seat.post(Source::EMPTY, None).await;
            seat.meet().await;
        });
        assert_eq!(markers[1 - me].get(), 1);
    });
}

#[test]
fn a_sender_that_runs_ahead_overwrites_no_slot_in_use() {
    check(2, 2, |mut seat, waiters, _| {
        let me = seat.index();
        block_on(waiters, me, async {
            for step in 1..=3u8 {
                seat.post(Source::of(&[step]), None).await;
                if me == 1 {
                    poll_fn(|_| seat.try_hear_from(0).map(drop)).await;
                    let mut got = [0u8];
                    Target::of_mut(&mut got).copy_from(seat.posted(0));
                    assert_eq!(got, [step]);
                }
            }
        });
    });
}

#[test]
fn the_last_of_a_subtree_combines_it_and_the_last_of_all_is_the_leader() {
    check(3, 1, |mut seat, waiters, markers| {
        let (me, sum) = (seat.index(), Erased::<u8, _>::new(Sum));
        let mut total = [0u8];
        markers[me].set(1);
        block_on(waiters, me, async {
            seat.post(Source::of(&[1u8 << me]), Some(&sum)).await;
            if seat.elect().await {
                seat.fold(Target::of_mut(&mut total), None, &sum);
                seat.announce(Source::of(&total));
            }
            Target::of_mut(&mut total).copy_from(seat.answer().await);
        });
        assert_eq!(total, [7]);
        assert!(markers.iter().all(|marker| marker.get() == 1));
    });
}

/// The marker stands for the network, which one leader after another uses.
#[test]
fn a_leader_that_waits_for_nobody_follows_the_one_before() {
    check(2, 2, |mut seat, waiters, markers| {
        block_on(waiters, seat.index(), async {
            seat.post(Source::EMPTY, None).await;
            if seat.choose_leader(Some(0)).await {
                markers[0].set(1);
                seat.resign();
            }
            for (leader, turn) in [(1, 2), (0, 3)] {
                let cross = async || {
                    assert_eq!(markers[0].get(), turn - 1);
                    markers[0].set(turn);
                };
                let relayed =
                    seat.relay(leader, cross, 1, |post| post.copy_from(Source::of(&[turn as u8]))).await;
                assert_eq!(relayed.element::<u8>(0), turn as u8);
            }
        });
    });
}

/// Member 0 lends a buffer, for which its marker stands, and writes to it once it has it back.
fn lend(mut seat: Seat, waiters: &Waiters, markers: &[Marker], gives_up: bool) {
    let me = seat.index();
    let sources = [Source::of(&[0u8][me..])];
    let lending = seat.lend_to_read(&sources, async |seat| {
        if me == 1 {
            poll_fn(|_| seat.try_hear(Some(0), 0)).await;
            let lent = seat.lent_sources().await;
            assert_eq!((lent.of(0, 0).len(), markers[0].get()), (1, 0));
        }
    });
    if gives_up {
        let mut lending = Box::pin(lending);
        _ = lending.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    } else {
        block_on(waiters, me, lending);
    }
    if me == 0 {
        markers[0].set(1);
    }
}

#[test]
fn a_loan_ends_after_its_visitors() {
    check(2, 2, |seat, waiters, markers| lend(seat, waiters, markers, false));
}

#[test]
fn a_loan_that_is_taken_back_has_no_visitor() {
    check(2, 3, |seat, waiters, markers| lend(seat, waiters, markers, true));
}

/// Each sender pushes `count` messages, which the ring of two slots cannot all hold.
fn check_inbox(senders: u32, count: u32, preemptions: usize) {
    explore(preemptions, move || {
        let (waiters, (inbox, mut reader)) =
            (Arc::new(Waiters::new(1, true, true, Poison::new(false))), Inbox::open());
        inbox.make_slots();
        let start = |source| {
            let (waiters, inbox) = (waiters.clone(), inbox.clone());
            loom::thread::spawn(move || {
                for tag in 0..count {
                    let envelope =
                        Envelope { content: Content::Eager, origin: 0, source, tag, context: 0, element: 0 };
                    inbox.push(envelope, [Source::of(&[tag]), Source::EMPTY]);
                    waiters.bells.ring(&[0]);
                }
            })
        };
        let threads = Vec::from_iter((0..senders).map(start));
        let mut next = vec![0; senders as usize];
        while next.iter().any(|&next| next < count) {
            let mut check = |envelope: &Envelope, payload: &[u8]| {
                let expected = &mut next[envelope.source as usize];
                assert_eq!((envelope.tag, payload), (*expected, &expected.to_ne_bytes()[..]));
                *expected += 1;
            };
            let pop =
                || if reader.pop(&mut check) == Popped::Nothing { Poll::Pending } else { Poll::Ready(()) };
            waiters.wait(0, &"", pop, |_| {});
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn an_inbox_keeps_a_senders_order_through_overflow() {
    check_inbox(1, 4, 3);
}

#[test]
fn an_inbox_loses_nothing_from_two_senders() {
    check_inbox(2, 2, 1);
}

#[test]
fn a_semaphore_publishes_its_data_and_gives_each_post_to_one_taker() {
    for is_boolean in [false, true] {
        loom::model(move || {
            let shared = Arc::new((Counter::default(), Marker::default()));
            shared.0.reset(is_boolean);
            let take = || {
                let shared = shared.clone();
                loom::thread::spawn(move || shared.0.try_take(1, is_boolean).then(|| shared.1.get()))
            };
            let takers = [take(), take()];
            shared.1.set(7);
            shared.0.post(1, is_boolean);
            let taken = Vec::from_iter(takers.into_iter().filter_map(|taker| taker.join().unwrap()));
            assert_eq!(taken, if shared.0.try_take(1, is_boolean) { vec![] } else { vec![7] });
        });
    }
}

/// The marker stands for a piece, which one thread is lent once the others allow it.
fn check_phases(other: fn(&Phases, &Marker)) {
    explore(3, move || {
        let shared = Arc::new((Phases::new(2), Marker::default()));
        let theirs = shared.clone();
        let thread = spawn(move || other(&theirs.0, &theirs.1));
        let (phases, piece) = &*shared;
        phases.cross();
        if phases.have_all_crossed(1) {
            phases.start_loan();
            piece.set(1);
            phases.end_loan();
        }
        thread.join().unwrap();
    });
}

#[test]
fn a_piece_is_lent_after_its_nodes_accesses() {
    check_phases(|phases, piece| {
        piece.set(2);
        phases.cross();
    });
}

#[test]
fn a_piece_is_lent_apart_from_other_nodes_accesses() {
    check_phases(|phases, piece| {
        phases.cross();
        if phases.start_serving() {
            piece.set(2);
            phases.end_serving();
        }
    });
}

#[test]
fn poison_wakes_a_sleeper_which_then_sees_the_cause() {
    check(2, 3, |seat, waiters, _| {
        if seat.index() == 0 {
            return waiters.spoil(crate::base::wait::unwinding_cause());
        }
        let forever = || waiters.wait(1, &"", || Poll::<()>::Pending, |_| {});
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(forever)).is_err());
        assert!(waiters.poison.cause().is_some());
    });
}

/// A model that cannot fail proves nothing.
#[test]
fn each_model_fails_when_an_ordering_is_weakened() {
    for (model, file, code) in [
        ("a_barrier_orders_memory", "transport/node/ring.rs", "slot.stamp.store("),
        ("a_barrier_orders_memory", "base/wait/bells.rs", "sync::light_fence();"),
        ("a_sender_that_runs_ahead", "transport/node/ring.rs", "match slot.stamp.load("),
        ("the_last_of_a_subtree", "transport/node/board.rs", "arrivals.fetch_add("),
        ("a_leader_that_waits", "transport/node/board.rs", "resigned.store("),
        ("a_loan_ends_after", "transport/node/ring.rs", "match slot.stamp.load("),
        ("a_loan_that_is_taken_back", "transport/node/loan/lender.rs", "fence(SeqCst);"),
        ("a_loan_that_is_taken_back", "transport/node/loan/lender.rs", "store(false, Release)"),
        ("an_inbox_keeps", "transport/node/inbox.rs", "inbox.head.store("),
        ("an_inbox_loses_nothing", "transport/node/inbox.rs", "slot.stamp.store("),
        ("a_semaphore_publishes", "transport/node/counter.rs", "posted.fetch_add("),
        ("a_piece_is_lent_after", "transport/node/phase.rs", "crossings.fetch_add("),
        ("a_piece_is_lent_apart", "transport/node/phase.rs", "users.fetch_sub(1,"),
        ("a_piece_is_lent_apart", "transport/node/phase.rs", "users.fetch_sub(LENDER,"),
        // A sleeper has two fences, and this model needs only one of them.
        ("poison_wakes_a_sleeper", "base/wait/bells.rs", "fence("),
        ("a_rendezvous_is_copied", "transport/node/inbox.rs", "slot.stamp.store("),
        ("a_sender_that_helps", "transport/node/inbox.rs", "slot.stamp.load("),
        ("a_sender_that_helps", "engine/mailbox/mod.rs", "awaits_receiver.store("),
        ("a_scope_that_unwinds_revokes_its_send", "engine/runtime.rs", "drop(mailbox.private.state.lock())"),
        ("a_scope_that_unwinds_revokes_its_send", "base/wait/poison.rs", "self.set.store("),
        (
            "a_scope_that_unwinds_revokes_its_receive",
            "engine/runtime.rs",
            "drop(mailbox.private.state.lock())",
        ),
        ("a_failure_elsewhere", "engine/runtime.rs", "drop(mailbox.private.state.lock())"),
        ("a_frame_that_is_left", "transport/network/injector.rs", "try_lock() else { return };"),
        ("calls_take_turns", "engine/turns.rs", "finished.store("),
        ("calls_take_turns", "engine/turns.rs", "turns.finished.load("),
        // That of a receipt.
        ("calls_take_turns", "engine/turns.rs", "self.finished.load("),
        ("a_peer_that_needs", "engine/parked.rs", "any.store(true"),
        ("a_peer_that_needs", "base/wait/bells.rs", "sync::light_fence();"),
        ("a_thread_that_finishes", "base/wait/bells.rs", "anyone_asleep.store(true"),
        ("a_scope_that_unwinds_abandons", "engine/parked.rs", "queues.lock() = Queues"),
    ] {
        let source = std::fs::read_to_string(format!("{}/src/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let lines = (1..).zip(source.lines()).filter(|(_, line)| line.contains(code));
        let lines = Vec::from_iter(lines.map(|(number, _)| format!("{file}:{number}"))).join(",");
        assert!(!lines.is_empty(), "{file} has no {code}");
        let mut run = std::process::Command::new(std::env::current_exe().unwrap());
        let output = run.arg(model).env("WEAKEN", &lines).env_remove("RUST_BACKTRACE").output().unwrap();
        let has_run = String::from_utf8_lossy(&output.stdout).contains("running 1 test");
        assert!(has_run && !output.status.success(), "{model} holds without the ordering at {lines}");
    }
}
