use crate::harness::{compute_until_signalled, fails, shared_name, signal, succeeds};
use parweave::{Image, ReceiveError, Request};
use std::sync::Mutex;
use std::time::Duration;

const LAYOUTS: &[&str] = &["1x2", "1x5", "2x1", "2x3 two-hosts"];
/// In a slot, in a frame, and direct, with the edges between them.
const LENS: [usize; 12] = [0, 1, 6, 7, 144, 145, 1000, 16_218, 3, 16_219, 700_000, 2];

fn payload(sender: usize, serial: usize, len: usize) -> Vec<u32> {
    (0..len).map(|index| (sender * 1_000_003 + serial * 1009 + index) as u32).collect()
}

fn neighbours(image: &Image) -> (usize, usize) {
    ((image.rank() + 1) % image.size(), (image.rank() + image.size() - 1) % image.size())
}

#[test]
fn messages_of_every_size_keep_their_order() {
    succeeds(&[LAYOUTS, &["1x1"]].concat(), |image| {
        let (world, (next, previous)) = (image.world(), neighbours(image));
        // More than the ring and the overflow list hold, whether receives come early or late.
        let lens =
            Vec::from_iter((0..600).map(|serial| LENS[serial % 12] / if serial < 36 { 1 } else { 40 }));
        let messages =
            Vec::from_iter(lens.iter().enumerate().map(|(serial, &len)| payload(image.rank(), serial, len)));
        for early in [0, 600] {
            let mut buffers = Vec::from_iter(lens.iter().map(|len| vec![7; len + 1]));
            image.scope(|scope| {
                let start = world.start(scope);
                let mut buffers = buffers.iter_mut();
                let mut receives = Vec::from_iter(
                    buffers.by_ref().take(early).map(|buffer| start.receive(buffer, None, None)),
                );
                world.barrier();
                messages
                    .iter()
                    .enumerate()
                    .for_each(|(serial, data)| drop(start.send(data, next, serial as u32)));
                world.barrier();
                receives.extend(buffers.map(|buffer| start.receive(buffer, previous, None)));
                for (serial, (status, buffer)) in Request::wait_all(receives).into_iter().enumerate() {
                    let (status, len) = (status.unwrap(), lens[serial]);
                    assert_eq!(
                        (status.source, status.tag, status.count::<u32>()),
                        (previous, serial as u32, len)
                    );
                    assert!(buffer[..len] == payload(previous, serial, len) && buffer[len] == 7);
                }
            });
        }
    });
}

#[test]
fn receives_pick_by_source_tag_and_team() {
    succeeds(LAYOUTS, |image| {
        let (world, node) = (image.world(), image.node_team());
        node.send(&[u32::MAX], node.rank(), 1);
        for tag in [1, u32::MAX, 2] {
            world.send(&[image.rank() as u32 ^ tag], 0, tag);
        }
        let mut got = [0];
        if image.rank() == 0 {
            for source in (0..image.size()).rev() {
                assert_eq!(world.probe(source, None).tag, 1);
                assert_eq!(world.receive(&mut got, source, 2).map(|_| got), Ok([source as u32 ^ 2]));
            }
            let mut sources = Vec::from_iter(
                (0..image.size()).map(|_| world.receive(&mut got, None, u32::MAX).unwrap().source),
            );
            sources.sort();
            assert_eq!(sources, Vec::from_iter(0..image.size()));
            (0..image.size()).for_each(|_| assert_eq!(world.receive(&mut got, None, None).unwrap().tag, 1));
            assert_eq!(world.try_probe(None, None), None);
        }
        assert_eq!(node.receive(&mut got, None, None).map(|_| got), Ok([u32::MAX]));
    });
}

#[test]
fn a_ring_of_send_receives_does_not_deadlock() {
    succeeds(LAYOUTS, |image| {
        let (next, previous) = neighbours(image);
        for len in LENS {
            let mut buffer = vec![0; len];
            image
                .world()
                .send_receive(&payload(image.rank(), 0, len), next, &mut buffer, previous, 4)
                .unwrap();
            assert!(buffer == payload(previous, 0, len));
            // Programs that come from MPI count on short sends being buffered.
            if len <= 15_000 {
                image.world().send(&buffer, previous, 5);
                assert!(
                    image.world().receive_vec::<u32>(next, 5).unwrap().1 == payload(image.rank(), 0, len)
                );
            }
        }
    });
}

#[test]
fn a_misfit_is_an_error_that_harms_neither_side() {
    succeeds(&["1x2", "2x1"], |image| {
        let world = image.world();
        for len in [3, 500_000] {
            if image.rank() == 0 {
                (0..3).for_each(|serial| world.send(&payload(0, serial, len), 1, 0));
                continue;
            }
            let mut short = vec![9u32; len - 1];
            let Err(ReceiveError::Truncated(status)) = world.receive(&mut short, 0, 0) else { panic!() };
            assert!(status.bytes == 4 * len && short.iter().all(|&value| value == 9));
            assert!(matches!(world.receive_vec::<f32>(0, 0), Err(ReceiveError::WrongType(_))));
            assert!(world.receive_vec::<u32>(0, 0).unwrap().1 == payload(0, 2, len));
        }
    });
}

#[test]
fn a_vec_moves_without_a_copy_inside_a_node() {
    succeeds(&["1x2", "2x1"], |image| {
        let world = image.world();
        // The later ones find the receiver out of room, and wait for it.
        for len in [1, 100, 3_000_000, 3_000_000, 3_000_000, 5] {
            if image.rank() == 0 {
                let values = payload(0, 0, len);
                world.send(&[values.as_ptr().addr()], 1, 1);
                world.send_vec(values, 1, 0);
                world.send_vec(payload(0, 1, len), 1, 0);
            } else {
                std::thread::sleep(Duration::from_millis(20));
                let (address, values) = (
                    world.receive_vec::<usize>(0, 1).unwrap().1[0],
                    world.receive_vec::<u32>(0, 0).unwrap().1,
                );
                assert!(
                    values == payload(0, 0, len) && (image.nodes() > 1 || values.as_ptr().addr() == address)
                );
                let mut buffer = vec![0; len];
                world.receive(&mut buffer, 0, 0).unwrap();
                assert!(buffer == payload(0, 1, len));
            }
        }
    });
}

#[test]
fn requests_are_awaited_in_any_order() {
    succeeds(&["1x2", "2x1"], |image| {
        let world = image.world();
        if image.rank() == 0 {
            for tag in [2, 0, 1] {
                world.receive::<u8>(&mut [], 1, 9).unwrap();
                world.send(&payload(0, 0, tag), 1, tag as u32);
            }
            return;
        }
        let mut vecs = [vec![5u32; 7], Vec::new(), Vec::new()];
        image.scope(|scope| {
            let receive = |(tag, values)| Some(world.start(scope).receive_vec(values, 0, tag as u32));
            let mut requests = Vec::from_iter(vecs.iter_mut().enumerate().map(receive));
            for tag in [2, 0, 1] {
                assert!(
                    Request::test_any(&mut requests).is_none()
                        && !Request::test_all(requests.iter().flatten())
                );
                world.send::<u8>(&[], 0, 9);
                let found = match tag {
                    0 => std::iter::repeat_with(|| Request::test_any(&mut requests)).flatten().next(),
                    _ => Request::wait_any(&mut requests),
                };
                assert_eq!(found.map(|(index, (_, values))| (index, values.len())), Some((tag, tag)));
            }
            assert!(Request::wait_any(&mut requests).is_none());
        });
    });
}

#[test]
fn requests_of_nested_scopes_are_awaited_together() {
    succeeds(&["1x1"], |image| {
        let (world, mut first) = (image.world(), [0]);
        image.scope(|outer| {
            let (earlier, mut second) = (world.start(outer).receive(&mut first, 0, 0), [0]);
            image.scope(|inner| {
                let later = world.start(inner).receive(&mut second, 0, 0);
                (1..3).for_each(|value| world.send(&[value], 0, 0));
                let values = Request::wait_all([earlier, later]).into_iter().map(|(_, buffer)| buffer[0]);
                assert!(values.eq([1, 2]));
            });
        });
    });
}

#[test]
fn many_threads_send_for_an_image_and_finish_each_others_requests() {
    succeeds(LAYOUTS, |image| {
        let ((next, previous), handle) = (neighbours(image), image.world().handle());
        let messages =
            Vec::from_iter((0..6 * 200).map(|serial| payload(image.rank(), serial, LENS[serial % 10] / 8)));
        image.scope(|scope| {
            let sends = Mutex::new(Vec::new());
            std::thread::scope(|threads| {
                for (tag, messages) in messages.chunks(200).enumerate() {
                    let (handle, sends) = (&handle, &sends);
                    threads.spawn(move || {
                        for data in messages {
                            let request = handle.start(scope).send(data, next, tag as u32);
                            sends.lock().unwrap().push(request);
                        }
                    });
                    threads.spawn(move || {
                        for serial in tag * 200..(tag + 1) * 200 {
                            let (_, values) = handle.receive_vec::<u32>(previous, tag as u32).unwrap();
                            assert!(values == payload(previous, serial, LENS[serial % 10] / 8));
                        }
                    });
                }
            });
            std::thread::scope(|threads| {
                _ = threads.spawn(|| Request::wait_all(sends.into_inner().unwrap()))
            });
        });
    });
}

#[test]
fn a_thread_that_may_yet_send_is_no_deadlock() {
    succeeds(&["1x2"], |image| {
        let handle = image.world().handle();
        std::thread::scope(|threads| {
            threads.spawn(move || {
                std::thread::sleep(Duration::from_millis(300));
                handle.send(&[1u8], 1 - handle.rank(), 0);
            });
            image.world().receive(&mut [0u8], None, 0).unwrap();
        });
    });
}

#[test]
fn messages_move_while_their_sender_or_receiver_computes() {
    succeeds(&["1x2", "2x1 two-hosts"], |image| {
        let (world, name) = (image.world(), shared_name(image));
        for computes in [0, 1] {
            // The short ones follow the first closely, and so are packed.
            let mut messages = [1, 2, 3, 1 << 20].map(|len| payload(image.rank(), 0, len));
            image.scope(|scope| {
                let start = world.start(scope);
                let (sends, receives): (Vec<_>, Vec<_>) = match image.rank() {
                    0 => (messages.iter().map(|data| start.send(data, 1, 0)).collect(), Vec::new()),
                    _ => (Vec::new(), messages.iter_mut().map(|data| start.receive(data, 0, 0)).collect()),
                };
                if image.rank() == computes {
                    return compute_until_signalled(&name);
                }
                _ = Request::wait_all(sends);
                assert!(Request::wait_all(receives).iter().all(|(outcome, _)| outcome.is_ok()));
                signal(&name);
            });
            assert!(messages[3] == payload(0, 0, 1 << 20));
            world.barrier();
        }
    });
}

#[test]
fn a_flood_is_bounded_and_does_not_hide_the_wanted_message() {
    const FLOOD: u32 = 3_000_000;
    succeeds(&["1x2", "2x1"], |image| {
        let (world, handle) = (image.world(), image.world().handle());
        if image.rank() == 0 {
            return std::thread::scope(|threads| {
                threads.spawn(|| (0..FLOOD).for_each(|serial| handle.send(&[serial], 1, 0)));
                std::thread::sleep(Duration::from_secs(1));
                world.send(&[42u32], 1, 1);
            });
        }
        let before = crate::harness::memory_kib("VmHWM");
        while world.try_probe(0, 1).is_none() {}
        assert_eq!(world.receive_vec::<u32>(0, 1).unwrap().1, [42]);
        let mut got = [0u32];
        assert!((0..FLOOD).all(|serial| world.receive(&mut got, 0, 0).is_ok() && got == [serial]));
        let growth = crate::harness::memory_kib("VmHWM") - before;
        assert!(growth < 24 << 10, "{growth} KiB");
    });
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn short_messages_that_follow_closely_share_a_network_message() {
    succeeds(&["2x1"], |image| {
        let before = image.network_messages();
        for serial in 0..10_000u32 {
            match image.rank() {
                0 => image.world().send(&[serial], 1, 0),
                _ => assert_eq!(image.world().receive_vec::<u32>(0, 0).unwrap().1, [serial]),
            }
        }
        assert!(image.network_messages() - before < 1000);
    });
}

#[cfg(feature = "mpi")]
#[test]
fn receives_of_every_kind_are_filled_from_one_pack() {
    const KINDS: usize = 6;
    succeeds(&["2x1", "2x1 two-hosts"], |image| {
        let world = image.world();
        for odd_kind in 0..KINDS {
            if image.rank() == 0 {
                world.barrier();
                (0..9).for_each(|serial| world.send(&[serial, serial], 1, serial));
                continue;
            }
            let (mut plain, mut odd, mut floats, mut values) = ([[9u32; 3]; 8], [9u32; 2], [0f32; 2], vec![]);
            image.scope(|scope| {
                let (start, mut plain) = (world.start(scope), plain.iter_mut());
                let mut receive = |tag: u32| start.receive(plain.next().unwrap(), 0, tag);
                let mut requests = Vec::from_iter((0..4).map(&mut receive));
                let is_right: Box<dyn FnOnce() -> bool> = match odd_kind {
                    0 => {
                        drop(start.receive(&mut odd, None, None));
                        Box::new(|| true)
                    }
                    1 => {
                        let mut set = parweave::RequestSet::from_iter([start.receive(&mut odd, 0, 4)]);
                        Box::new(move || set.wait_any().unwrap().1.1 == [4, 4])
                    }
                    2 => {
                        let request = start.receive_vec::<u32>(&mut values, 0, 4);
                        Box::new(|| *request.wait().1 == [4, 4])
                    }
                    3 => {
                        let request = start.receive(&mut odd[..1], 0, 4);
                        Box::new(|| matches!(request.wait(), (Err(ReceiveError::Truncated(_)), [9])))
                    }
                    4 => {
                        let request = start.receive(&mut floats, 0, 4);
                        Box::new(|| matches!(request.wait(), (Err(ReceiveError::WrongType(_)), _)))
                    }
                    _ => Box::new(|| world.receive_vec::<u32>(0, 4).unwrap().1 == [4, 4]),
                };
                requests.extend((5..9).map(receive));
                world.barrier();
                for ((status, buffer), tag) in
                    Request::wait_all(requests).into_iter().zip([0, 1, 2, 3, 5, 6, 7, 8])
                {
                    let status = status.unwrap();
                    assert_eq!(
                        (status.source, status.tag, status.bytes, &*buffer),
                        (0, tag, 8, &[tag, tag, 9][..])
                    );
                }
                assert!(is_right(), "kind {odd_kind}");
            });
            assert!(odd_kind != 0 || odd == [4, 4]);
        }
    });
}

#[test]
fn stuck_messages_are_explained() {
    let words = [
        "deadlock",
        "image 0: send to rank 1 with tag 3 at tests/jobs/messages.rs",
        "image 1: send to rank 0",
    ];
    fails(&["1x2"], &words, |image| image.world().send(&[0u8; 1 << 20], 1 - image.rank(), 3));
    fails(&["1x3", "3x1 stall-timeout=1s"], &["receive from any rank with tag 7"], |image| {
        _ = image.world().receive(&mut [0u8], None, 7);
    });
    fails(&["1x2"], &["rank 2 is not in a team of 2", "send to rank 2"], |image| {
        image.world().send(&[0u8], 2, 0)
    });
}

#[test]
fn a_panic_takes_back_the_buffers_of_messages() {
    for round in 0..20 {
        let failure = parweave::Config::default().threads_per_node(2).run(|image| {
            // So large that freeing it unmaps it, and a late access would crash.
            let mut buffer = vec![0u8; 40 << 20];
            image.scope(|scope| {
                match image.rank() {
                    0 => std::mem::forget(image.world().start(scope).send(&buffer, 1, 0)),
                    _ => std::mem::forget(image.world().start(scope).receive(&mut buffer, 0, 0)),
                }
                if image.rank() == round % 2 {
                    std::thread::sleep(Duration::from_micros(200 * round as u64));
                    panic!("out of cheese");
                }
            });
        });
        assert!(failure.unwrap_err().to_string().contains("out of cheese"));
    }
}
