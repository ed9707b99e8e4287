use crate::harness::{compute_until_signalled, fails, memory_kib, shared_name, signal, succeeds};
use parweave::{At, Compare, ErrorKind, Image, Pod, Request, Sum};
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::Duration;

const LAYOUTS: &[&str] = &["1x1", "1x3", "2x1", "3x3,1,2", "2x2 two-hosts"];

/// Each image makes random accesses to the next one's piece, and keeps a model of it.
fn check_transfers<T: Pod + PartialEq + Debug>(image: &Image, most: usize) {
    let (mut rng, owner) = (fastrand::Rng::with_seed(image.rank() as u64), (image.rank() + 1) % image.size());
    let mut array = image.world().allocate::<T>(most + image.rank()).unwrap();
    let mut model = vec![T::zeroed(); most + owner];
    assert_eq!(array.range_of(owner).len(), model.len());
    for _ in 0..60 {
        let count = (most as f64).powf(rng.f64()) as usize - 1;
        let (start, stride) = (rng.usize(..=most - count), rng.usize(1..=most / count.max(1)));
        let listed = Vec::from_iter((0..count).map(|_| rng.usize(..model.len())));
        let (at, indices) = match rng.u8(..3) {
            0 => (At::Offset(start), Vec::from_iter(start..start + count)),
            1 => (At::Strided { start: owner, stride }, (0..count).map(|nth| owner + nth * stride).collect()),
            _ => (At::from(&listed), listed.clone()),
        };
        let mut data = vec![T::zeroed(); count];
        rng.fill(parweave::bytemuck::cast_slice_mut(&mut data));
        let expected = Vec::from_iter(indices.iter().map(|&index| model[index]));
        match rng.u8(..5) {
            0 => {
                array.get(&mut data, owner, at);
                assert!(data == expected, "get of {count}");
            }
            1 => {
                image.scope(|scope| assert!(array.start(scope).get(&mut data, owner, at).wait() == expected))
            }
            2 if count > 0 => {
                array.fill(data[0], owner, start..start + count);
                model[start..start + count].fill(data[0]);
            }
            _ => {
                array.put(&data, owner, at);
                indices.iter().zip(data).for_each(|(&index, value)| model[index] = value);
            }
        }
    }
    array.local(|piece| {
        let mut expected = piece.to_vec();
        image.world().send_receive(&model, owner, &mut expected, None, 0).unwrap();
        assert!(piece == expected);
    });
}

#[test]
fn puts_gets_and_fills_agree_with_a_model() {
    succeeds(LAYOUTS, |image| {
        check_transfers::<u8>(image, 3000);
        check_transfers::<[u16; 3]>(image, 30_000);
        check_transfers::<u64>(image, 200_000);
        // Longer than a network message.
        check_transfers::<[u32; 20_000]>(image, 12);
    });
}

#[test]
fn arrays_are_aligned_and_map_global_indices() {
    succeeds(&["1x4", "2x2"], |image| {
        let world = image.world();
        world
            .allocate_aligned::<u8>(5, 1 << 16)
            .unwrap()
            .local(|piece| assert_eq!(piece.as_ptr().addr() % (1 << 16), 0));
        let blocks = world.allocate_blocks::<u32>(10).unwrap();
        assert_eq!([0, 1, 2, 3].map(|rank| blocks.range_of(rank)), [0..3, 3..6, 6..8, 8..10]);
        assert_eq!([0, 3, 7, 9].map(|index| blocks.locate(index)), [(0, 0), (1, 0), (2, 1), (3, 1)]);
        let sparse = world.allocate::<u32>(image.rank() % 2 * 3).unwrap();
        assert_eq!((sparse.total_len(), sparse.locate(0), sparse.locate(3)), (6, (1, 0), (3, 0)));
        sparse.put(&[], 0, 0);
        sparse.free();

        let mut shared_by_node = image.node_team().allocate::<usize>(2).unwrap();
        shared_by_node.put(&[image.rank()], 1 - image.node_team().rank() % 2, image.node_team().rank() / 2);
        shared_by_node.local(|piece| {
            world.reduce_all_in_place(piece, Sum);
            assert_eq!(piece.iter().sum::<usize>(), 6);
        });
    });
}

#[test]
fn freed_arrays_leak_nothing_and_too_large_a_one_is_an_error() {
    succeeds(&["1x3", "3x1"], |image| {
        for len in [1 << 42, usize::MAX / 4] {
            let refused = image.world().allocate::<u64>(if image.rank() == 2 { len } else { 1 });
            assert_eq!(refused.err().map(|error| error.rank), Some(0));
        }
        // Each piece would fit by itself.
        assert!(image.world().allocate::<u8>(parweave::available_memory().unwrap() / 10 * 7).is_err());
        let before = memory_kib("VmRSS");
        (0..100).for_each(|_| drop(image.world().allocate::<u8>(4 << 20).unwrap()));
        assert!(memory_kib("VmRSS") < before + (64 << 10));
    });
}

#[test]
fn every_atomic_does_what_it_says() {
    succeeds(&["1x2", "2x1"], |image| {
        macro_rules! check {
            ($($integer:ty)*) => {$(
                let array = image.world().allocate::<$integer>(2).unwrap();
                let (element, minus_one) = (array.atomic(1 - image.rank(), 1), !0);
                element.store(12);
                let olds = [element.swap(5), element.compare_swap(4, 9), element.compare_swap(5, 6), element.fetch_add(4)];
                assert_eq!(olds, [12, 5, 5, 6]);
                let olds = [element.fetch_and(6), element.fetch_or(9), element.fetch_xor(3), element.fetch_min(7), element.fetch_max(20)];
                assert_eq!(olds, [10, 2, 11, 8, 7]);
                element.min(minus_one);
                assert_eq!(element.swap(20), <$integer>::min(20, minus_one));
                element.max(minus_one);
                assert_eq!(element.swap(<$integer>::MAX), <$integer>::max(20, minus_one));
                element.add(8);
                element.and(13);
                element.or(2);
                element.xor(1);
                assert_eq!((element.load(), array.atomic(1 - image.rank(), 0).load()), (6, 0));
            )*};
        }
        check!(u32 i32 u64 i64 usize isize);
    });
}

#[test]
fn local_and_remote_images_share_a_counter() {
    succeeds(LAYOUTS, |image| {
        const EACH: usize = 300;
        let (world, size) = (image.world(), image.size());
        let (counters, sums) = (world.allocate::<usize>(3).unwrap(), world.allocate::<f32>(1).unwrap());
        let handle = counters.handle();
        let mut tickets = vec![0u8; EACH * size];
        std::thread::scope(|threads| {
            threads.spawn(|| (0..200 * EACH).for_each(|_| handle.atomic(0, 1).add(1)));
            for _ in 0..EACH {
                tickets[counters.atomic(0, 0).fetch_add(1)] += 1;
                sums.atomic(0, 0).add(0.5);
                let (counter, mut seen) = (counters.atomic(0, 2), 0);
                loop {
                    match counter.compare_swap(seen, seen + 1) {
                        old if old == seen => break,
                        old => seen = old,
                    }
                }
            }
        });
        world.barrier();
        assert_eq!(
            [0, 1, 2].map(|index| counters.atomic(0, index).load()),
            [1, 200, 1].map(|times| times * EACH * size)
        );
        assert_eq!(sums.atomic(0, 0).load(), (EACH * size) as f32 / 2.0);
        assert_eq!(counters.own_reader()(2), if image.rank() == 0 { EACH * size } else { 0 });
        world.reduce_all_in_place(&mut tickets, Sum);
        assert!(tickets.iter().all(|&holders| holders == 1));
    });
}

#[test]
fn a_quiet_completes_puts_that_a_third_image_then_reads() {
    succeeds(&["1x3", "3x1"], |image| {
        let (world, len) = (image.world(), 100_000);
        let (data, flags) = (world.allocate::<u64>(len).unwrap(), world.allocate::<u64>(1).unwrap());
        for round in 1..=30 {
            if image.rank() == 0 {
                data.fill(round, 1, 0..len);
                image.quiet();
                flags.atomic(2, 0).store(round);
            } else if image.rank() == 2 {
                assert_eq!(flags.wait_until(0, Compare::AtLeast, round), round);
                assert_eq!(data.atomic(1, len - 1).load(), round);
                assert_eq!(
                    [Compare::Above, Compare::Equal].map(|compare| flags.test(0, compare, round)),
                    [None, Some(round)]
                );
            }
            world.barrier();
        }
    });
}

#[test]
fn a_long_wait_for_a_value_sleeps_and_a_put_after_a_fence_ends_it() {
    succeeds(&["1x2", "2x1"], |image| {
        let array = image.world().allocate::<i32>(101).unwrap();
        if image.rank() == 0 {
            std::thread::sleep(Duration::from_secs(1));
            array.put(&[7; 100], 1, 1);
            image.fence();
            array.put(&[-1], 1, 0);
        } else {
            let before = crate::harness::cpu_time();
            assert_eq!((array.wait_until(0, Compare::Below, 0), array.atomic(1, 100).load()), (-1, 7));
            assert!(crate::harness::cpu_time() - before < Duration::from_millis(100));
        }
    });
}

#[test]
fn accesses_complete_while_their_target_computes() {
    succeeds(&["1x2", "2x1 two-hosts"], |image| {
        let (name, array) = (shared_name(image), image.world().allocate::<u32>(1 << 20).unwrap());
        if image.rank() == 1 {
            return compute_until_signalled(&name);
        }
        array.fill(3, 1, 0..1 << 20);
        image.quiet();
        assert_eq!(array.atomic(1, 0).fetch_add(1), 3);
        let mut parts = vec![[0; 1 << 14]; 64];
        image.scope(|scope| {
            _ = Request::wait_all(
                parts.iter_mut().enumerate().map(|(nth, part)| array.start(scope).get(part, 1, nth << 14)),
            );
        });
        assert_eq!(parts.as_flattened().iter().sum::<u32>(), (3 << 20) + 1);
        signal(&name);
    });
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn updates_are_packed_and_bounded() {
    succeeds(&["2x1"], |image| {
        let mut array = image.world().allocate::<u64>(1).unwrap();
        let before = (image.network_messages(), memory_kib("VmHWM"));
        (0..2_000_000).for_each(|_| array.atomic(1 - image.rank(), 0).add(1));
        array.local(|piece| assert_eq!(piece, [2_000_000]));
        assert!(image.network_messages() - before.0 < 40_000 && memory_kib("VmHWM") - before.1 < 16 << 10);
    });
}

#[test]
fn an_index_out_of_range_is_caught_before_anything_is_written() {
    let words = [
        "index 4 is not in the piece of rank 1, which has 4 elements",
        "image 0: put at tests/jobs/memory.rs",
    ];
    fails(&["1x2", "2x1"], &words, |image| {
        let array = image.world().allocate::<u8>(4).unwrap();
        if image.rank() == 0 {
            array.put(&[1; 3], 1, &[0, 4, 1]);
        }
    });
    for at in [
        At::Offset(2),
        At::Offset(usize::MAX),
        At::Strided { start: 0, stride: usize::MAX / 2 + 1 },
        At::Indices(&[0]),
    ] {
        let contents = OnceLock::new();
        let failure = parweave::Config::default().threads_per_node(1).run(|image| {
            let array = image.world().allocate::<u32>(4).unwrap();
            _ = catch_unwind(AssertUnwindSafe(|| array.put(&[1; 3], 0, at)));
            contents.set([0, 1, 2, 3].map(|index| array.atomic(0, index).load())).unwrap();
        });
        assert_eq!(
            (failure.unwrap_err().kind(), contents.get()),
            (ErrorKind::Misuse, Some(&[0; 4])),
            "{at:?}"
        );
    }
}

#[test]
fn images_that_name_different_arrays_are_told() {
    fails(
        &["1x2", "2x1"],
        &["image 0: local of the team's array 0", "image 1: local of the team's array 1"],
        |image| {
            let mut arrays = [0, 1].map(|_| image.world().allocate::<u8>(1).unwrap());
            arrays[image.rank()].local(|_| unreachable!());
        },
    );
    fails(&["1x2", "2x1"], &["allocate::<u8>", "allocate::<f32>"], |image| match image.rank() {
        0 => drop(image.world().allocate::<u8>(4)),
        _ => drop(image.world().allocate::<f32>(1)),
    });
}

#[test]
fn an_array_stays_shut_after_a_panic_in_its_local_phase() {
    let got_in = std::sync::atomic::AtomicBool::new(false);
    let failure = parweave::Config::default().threads_per_node(2).run(|image| {
        let mut array = image.world().allocate::<u8>(1).unwrap();
        _ = catch_unwind(AssertUnwindSafe(|| array.local(|_| assert!(image.rank() == 1, "out of cheese"))));
        let again = [
            catch_unwind(AssertUnwindSafe(|| array.put(&[1], 1, 0))),
            catch_unwind(AssertUnwindSafe(|| array.local(|_| ()))),
        ];
        got_in.fetch_or(again.iter().any(Result::is_ok), std::sync::atomic::Ordering::Relaxed);
    });
    assert!(failure.unwrap_err().to_string().contains("out of cheese") && !got_in.into_inner());
}
