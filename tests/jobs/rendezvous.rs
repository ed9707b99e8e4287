//! Long data between nodes. MPI's shared memory and TCP have different eager limits, so each test takes both.
#![cfg(feature = "mpi")]

use crate::harness::{fails, memory_kib, succeeds, tried};
use parweave::{Handlers, Image, ReceiveError, Request, Sum};
use std::time::{Duration, Instant};

const WIRES: &[&str] = &["2x1", "2x1 two-hosts"];

fn payload(serial: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| (serial * 31 + index % 251) as u8).collect()
}

#[test]
fn every_length_near_an_eager_limit_arrives_whole() {
    succeeds(WIRES, |image| {
        let (world, peer) = (image.world(), 1 - image.rank());
        let limits = [3968, 2 * 3968, 8064, 2 * 8064, 65_000, 64 << 10];
        for len in limits.into_iter().flat_map(|limit| (limit - 140..limit + 10).step_by(7)) {
            let (mine, theirs, mut got) = (payload(image.rank(), len), payload(peer, len), vec![0; 2 * len]);
            world.send_receive(&mine, peer, &mut got, peer, 0).unwrap();
            assert!(got[..len] == theirs);
            world.gather_all(&mine, &mut got);
            assert!(got == [payload(0, len), payload(1, len)].concat());
            world.reduce(&mine, &mut got[..len], Sum, len % 2);
            let sums = mine.iter().zip(theirs).map(|(mine, theirs)| mine.wrapping_add(theirs));
            assert!(image.rank() != len % 2 || sums.eq(got[..len].iter().copied()));
        }
    });
}

#[test]
fn a_long_message_takes_no_answer_from_its_receiver() {
    succeeds(WIRES, |image| {
        let (world, mut data) = (image.world(), payload(0, 300_000));
        let before = image.network_messages();
        match image.rank() {
            0 => (0..5).for_each(|_| world.send(&data, 1, 0)),
            _ => (0..5).for_each(|_| _ = world.receive(&mut data, 0, 0).unwrap()),
        }
        assert_eq!(image.network_messages() - before, [10, 0][image.rank()]);
    });
}

#[test]
fn sends_of_up_to_60_kib_do_not_wait_for_their_receives() {
    succeeds(WIRES, |image| {
        let (world, peer, long) = (image.world(), 1 - image.rank(), payload(0, 100_000));
        let lens = [5000, 20_000, 60 << 10, 9000];
        image.scope(|scope| {
            // More than a lane has tags for, or the receiver has credit for.
            (0..300).for_each(|_| _ = world.start(scope).send(&long, peer, 9));
            lens.iter().zip(0..).for_each(|(&len, tag)| world.send(&payload(len, len), peer, tag));
            assert!(matches!(world.receive(&mut [0u8; 8], peer, 3), Err(ReceiveError::Truncated(_))));
            for tag in [2, 0, 1] {
                let len = lens[tag as usize];
                assert!(world.receive_vec::<u8>(peer, tag).unwrap().1 == payload(len, len));
            }
            (0..300).for_each(|_| assert!(world.receive_vec::<u8>(peer, 9).unwrap().1 == long));
        });
    });
}

#[test]
fn many_long_messages_are_taken_in_any_order_and_hold_little_memory() {
    const COUNT: usize = 1500;
    const LEN: usize = 70_000;
    succeeds(WIRES, |image| {
        let (world, mut data) = (image.world(), payload(0, COUNT * LEN));
        let before = memory_kib("VmHWM");
        image.scope(|scope| {
            let start = world.start(scope);
            if image.rank() == 0 {
                data.chunks(LEN).zip(0..).for_each(|(part, tag)| _ = start.send(part, 1, tag));
                return world.barrier();
            }
            world.barrier();
            data.fill(0);
            let parts = data.chunks_mut(LEN).enumerate().rev();
            // Every third does not fit, and so is declined.
            let receives =
                parts.map(|(tag, part)| start.receive(&mut part[usize::from(tag % 3 == 0)..], 0, tag as u32));
            assert_eq!(
                Request::wait_all(receives).iter().filter(|(outcome, _)| outcome.is_ok()).count(),
                COUNT / 3 * 2
            );
        });
        assert!(memory_kib("VmHWM") - before < 24 << 10);
        let sent = payload(0, COUNT * LEN);
        assert!(
            data.chunks(LEN)
                .zip(sent.chunks(LEN))
                .enumerate()
                .all(|(tag, (got, sent))| tag % 3 == 0 || got == sent)
        );
    });
}

#[test]
fn long_calls_on_more_teams_than_there_are_tags_finish() {
    succeeds(WIRES, |image| {
        let teams = Vec::from_iter((0..400).map(|_| image.world().strided(0, 1, 2).unwrap()));
        let mut buffers = Vec::from_iter((0..400).map(|team| payload(team * (1 - image.rank()), 70_000)));
        image.scope(|scope| {
            let calls = teams.iter().zip(&mut buffers);
            (image.rank() == 1).then(|| image.world().barrier());
            calls.for_each(|(team, buffer)| _ = team.start(scope).broadcast_in_place(buffer, 0));
            (image.rank() == 0).then(|| image.world().barrier());
        });
        assert!(buffers.iter().enumerate().all(|(team, buffer)| *buffer == payload(team, 70_000)));
    });
}

#[test]
fn long_sends_that_wait_for_each_other_are_a_deadlock() {
    fails(WIRES, &["deadlock", "image 0: send to rank 1 with tag 3", "image 1: send to rank 0"], |image| {
        image.world().send(&vec![0u8; 4 << 20], 1 - image.rank(), 3)
    });
}

#[test]
fn an_error_gets_past_a_scope_whose_buffers_mpi_holds() {
    for job in tried(WIRES, |image| {
        let (world, long, mut shared) = (image.world(), vec![0u8; 1 << 20], vec![0u8; 1 << 20]);
        if image.rank() == 0 {
            return world.receive(&mut [0u8], 1, 5).map(drop).map_err(|_| "misfit");
        }
        image.scope(|scope| {
            (0..100).for_each(|_| _ = world.start(scope).send(&long, 0, 1));
            world.start(scope).broadcast_in_place(&mut shared, 1);
            Err("bad input")
        })
    }) {
        job.assert_failure(&["image 1 failed: bad input"]);
    }
}

#[test]
fn a_job_ends_although_a_leaked_handle_has_a_long_send_under_way() {
    succeeds(WIRES, |image| {
        if image.rank() == 0 {
            let handle = image.world().handle();
            std::thread::spawn(move || handle.send(&vec![0u8; 1 << 20], 1, 0));
        } else {
            image.world().probe(0, 0);
        }
    });
}

#[test]
fn a_report_of_a_stall_leaves_a_long_send_as_it_is() {
    for job in succeeds(&["2x1"], |image| {
        let (world, mut end) = (image.world(), Instant::now() + Duration::from_millis(3500));
        image.serve(&mut end, Handlers::new(), |active| match image.rank() {
            0 => {
                active.block_until(|end| Instant::now() > *end);
                (0..2).for_each(|serial| {
                    assert!(world.receive_vec::<u8>(1, 0).unwrap().1 == payload(serial, 1 << 20))
                });
            }
            _ => (0..2).for_each(|serial| world.send(&payload(serial, 1 << 20), 0, 0)),
        });
    }) {
        assert!(job.stderr.contains("image 1: send to rank 0"), "{}", job.stderr);
    }
}

#[test]
fn an_operator_that_panics_while_its_operand_arrives_is_reported() {
    fails(WIRES, &["image 0 panicked", "bad operator"], |image| {
        let rank = image.rank();
        let add = |left: u64, right: u64| if rank == 0 { panic!("bad operator") } else { left + right };
        image.world().reduce_all_in_place(&mut vec![1; 1 << 17], add);
    });
}

#[test]
fn a_send_without_credit_is_buffered_if_its_receiver_has_room() {
    succeeds(WIRES, |image| {
        let (world, data) = (image.world(), payload(0, 60 << 10));
        let mut buffers = vec![data.clone(); 200];
        // The receives take most of a burst, whose sender sees no credit come back until its end.
        image.scope(|scope| {
            if image.rank() == 1 {
                buffers.iter_mut().for_each(|buffer| _ = world.start(scope).receive(buffer, 0, 0));
            }
            world.barrier();
            if image.rank() == 0 {
                (0..200).for_each(|_| _ = world.start(scope).send(&data, 1, 0));
                world.send(&data, 1, 1);
            } else {
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        world.barrier();
        assert!(image.rank() == 0 || world.receive_vec::<u8>(0, 1).unwrap().1 == data);
    });
}

#[test]
fn messages_from_other_nodes_leave_an_image_its_room_for_its_own() {
    succeeds(&["2x2"], |image| {
        let (world, data) = (image.world(), payload(0, 60 << 10));
        for sender in [2, 1] {
            match image.rank() {
                2 if sender == 2 => (0..40).for_each(|tag| world.send(&data, 0, tag)),
                1 if sender == 1 => world.send(&data, 0, 0),
                0 if sender == 2 => _ = world.probe(2, 39),
                _ => {}
            }
            world.barrier();
        }
        assert!(image.rank() != 0 || (0..41).all(|_| world.receive_vec::<u8>(None, None).unwrap().1 == data));
    });
}

/// How many messages a node of two images sends in an exchange of blocks of `len` bytes.
fn messages_in_an_exchange(image: &Image, len: usize) -> u64 {
    let (me, mut got, before) = (image.rank(), vec![0; 4 * len], image.network_messages());
    image.node_team().barrier();
    image.world().exchange(&Vec::from_iter((0..4).flat_map(|to| payload(4 * me + to, len))), &mut got);
    assert!(got == Vec::from_iter((0..4).flat_map(|from| payload(4 * from + me, len))));
    image.network_messages() - before
}

#[test]
fn long_blocks_between_two_nodes_share_a_request_an_answer_and_a_transfer() {
    succeeds(&["2x2", "2x2 two-hosts"], |image| assert_eq!(messages_in_an_exchange(image, 130 << 10), 3));
}

#[test]
fn blocks_near_the_length_of_one_frame_or_two_arrive_whole() {
    succeeds(&["2x2", "2x2 two-hosts"], |image| {
        [1900, 3900, 4000, 8000, 16_000, 16 << 10, 32_000, 32 << 10].into_iter().for_each(|len| {
            assert!((1..=2).contains(&messages_in_an_exchange(image, len)), "{len}");
        });
    });
}

#[test]
fn long_short_and_empty_pieces_cross_in_any_order() {
    const LENS: [usize; 5] = [0, 200 << 10, 9, 128 << 10, 70_000];
    succeeds(&["2x3", "2x3 two-hosts"], |image| {
        let (world, me) = (image.world(), image.rank());
        for round in 0..6 {
            let piece =
                |from: usize, to: usize| payload(6 * from + to, LENS[(from * round + to * (round / 2)) % 5]);
            let pieces = Vec::from_iter((0..6).map(|to| piece(me, to)));
            let got = world.exchange_uneven(pieces.iter().map(Vec::as_slice));
            assert!(*got == Vec::from_iter((0..6).flat_map(|from| piece(from, me))));
        }
    });
}
