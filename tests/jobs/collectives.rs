use crate::harness::succeeds;
use crate::model::Model;
use parweave::{BitAnd, BitOr, BitXor, Entry, Exit, Image, Max, Min, Product, Sum};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

fn agree_with_the_model(image: &Image) {
    // Many calls of sizes around each change of method, then a few that fill the pipelines.
    for (seed, steps, budget) in
        [(1, 60, 4 << 10), (2, 60, 400 << 10), (3, 96 / image.size().max(4), 24 << 20)]
    {
        let mut model = Model::new(image, image.world(), seed + 10 * image.size() as u64, budget);
        (0..steps).for_each(|_| model.step());
    }
}

#[test]
fn one_node_agrees_with_the_model() {
    succeeds(&["1x1", "1x2", "1x3", "1x9", "1x64"], |image| agree_with_the_model(image));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn several_nodes_agree_with_the_model() {
    succeeds(&["2x1", "2x2", "3x2", "5x1"], |image| agree_with_the_model(image));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn many_and_uneven_nodes_agree_with_the_model() {
    succeeds(&["8x2", "3x3,1,10", "6x1,2,1,1,3,1"], |image| agree_with_the_model(image));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn two_hosts_agree_with_the_model() {
    succeeds(&["2x3 two-hosts", "4x1 two-hosts"], |image| agree_with_the_model(image));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn flat_jobs_agree_with_the_model() {
    succeeds(&["1x3 flat", "2x2 flat"], |image| agree_with_the_model(image));
}

#[test]
fn the_node_team_and_the_world_interleave() {
    succeeds(&["1x4", "3x3,1,2"], |image| {
        let mut world = Model::new(image, image.world(), 5, 64 << 10);
        let mut node = Model::new(image, image.node_team(), 6 + image.node() as u64, 64 << 10);
        for _ in 0..30 {
            world.step();
            node.step();
        }
    });
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn long_values_cross_many_nodes_in_segments() {
    succeeds(&["5x1", "8x1", "6x2"], |image| {
        let (world, size) = (image.world(), image.size() as u32);
        let len = 900_001;
        let mine = Vec::from_iter((0..len).map(|index| index * size + image.rank() as u32));
        let sums = Vec::from_iter((0..len).map(|index| index * size * size + size * (size - 1) / 2));
        let mut result = vec![0; len as usize];
        world.reduce_all(&mine, &mut result, Sum);
        assert!(result == sums);
        for root in 0..image.size() {
            result.fill(0);
            world.reduce(&mine, &mut result, Sum, root);
            assert!(image.rank() != root || result == sums, "reduce to {root}");
            world.broadcast(&mine, &mut result, root);
            assert!(
                result.iter().copied().eq((0..len).map(|index| index * size + root as u32)),
                "from {root}"
            );
        }
    });
}

#[test]
fn every_operator_works_on_every_number() {
    succeeds(&["1x3", "3x1"], |image| {
        macro_rules! check {
            ($results:tt for $($number:ty)*) => {$(check!(@one $number, $results);)*};
            (@one $number:ty, [$($operator:ident $result:literal),*]) => {$(
                let mut values = [[3u8, 6, 7][image.rank()] as $number; 37];
                image.world().reduce_all_in_place(&mut values, $operator);
                assert_eq!(values, [$result as $number; 37], stringify!($operator $number));
            )*};
        }
        check!([Sum 16u8, Product 126u8, Min 3u8, Max 7u8] for i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64);
        check!([BitAnd 2u8, BitOr 7u8, BitXor 2u8] for i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

        let mut extremes = [if image.rank() == 1 { f64::NAN } else { 1.0 }; 2];
        image.world().reduce_all_in_place(&mut extremes[..1], Min);
        image.world().reduce_all_in_place(&mut extremes[1..], Max);
        assert!(extremes.iter().all(|extreme| extreme.is_nan()));
    });
}

#[test]
fn float_sums_have_the_same_bits_on_every_image_and_run() {
    let layouts = ["1x20", "1x20 pin=spread", "3x11", "3x11 pin=none"];
    let outcomes = succeeds(&layouts, |image| {
        let mut values = fastrand::Rng::with_seed(image.rank() as u64);
        let mut bits = 0u64;
        for len in [1, 70, 500, 3000, 150_000] {
            let mut sums =
                Vec::from_iter((0..len).map(|_| (values.f64() - 0.5) * 10f64.powi(values.i32(-9..9))));
            std::thread::sleep(Duration::from_micros(fastrand::u64(..2000)));
            image.world().reduce_all_in_place(&mut sums, Sum);
            bits = sums.iter().fold(bits, |bits, sum| bits.rotate_left(7) ^ sum.to_bits());
        }
        println!("bits {bits}");
    });
    for runs in outcomes.chunks(2) {
        assert_eq!(runs[0].printed("bits").len(), 1);
        assert_eq!(runs[0].printed("bits"), runs[1].printed("bits"));
    }
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn network_messages_do_not_grow_with_threads_per_node() {
    let outcomes = succeeds(&["4x1", "4x2", "4x5", "4x2 flat"], |image| {
        let (world, size) = (image.world(), image.size());
        // Nobody sends while the count is read.
        let count = || (image.node_team().barrier(), image.network_messages(), image.node_team().barrier()).1;
        let before = count();
        world.barrier();
        for block in [1, 70_000] {
            let (source, mut destination) = (vec![1u8; block * size], vec![0; block * size]);
            world.broadcast(&source[..block], &mut destination[..block], 0);
            world.scatter(&source, &mut destination[..block], 0);
            world.gather(&source[..block], &mut destination, 0);
            world.gather_all(&source[..block], &mut destination);
            world.exchange(&source, &mut destination);
            world.reduce(&source[..block], &mut destination[..block], Sum, 0);
            world.reduce_all(&source[..block], &mut destination[..block], Sum);
        }
        let mut sent = [(count() - before) * u64::from(image.node_team().rank() == 0)];
        world.reduce_all_in_place(&mut sent, Sum);
        println!("sent {}", sent[0]);
    });
    let sent = Vec::from_iter(
        outcomes.iter().map(|job| job.printed("sent").first().unwrap().parse::<u64>().unwrap()),
    );
    if let [one, two, five, flat] = sent[..] {
        assert!(one > 0 && two == one && five == one && flat > 2 * one, "{sent:?}");
    }
}

#[test]
fn a_thousand_calls_may_be_outstanding_and_other_threads_finish_them() {
    succeeds(&["1x3", "2x2"], |image| {
        let mut values = Vec::from_iter((0..1000).map(|call| [call + image.rank()]));
        if image.rank() == 0 {
            std::thread::sleep(Duration::from_millis(20));
        }
        image.scope(|scope| {
            let start = image.world().start(scope);
            let requests =
                Vec::from_iter(values.iter_mut().map(|value| start.reduce_all_in_place(value, Max)));
            let last = image.size() - 1;
            let finish = move || {
                requests.into_iter().enumerate().rev().all(|(call, request)| request.wait() == [call + last])
            };
            assert!(std::thread::scope(|threads| threads.spawn(finish).join().unwrap()));
        });
    });
}

#[test]
fn a_scope_finishes_calls_whose_handles_are_forgotten() {
    succeeds(&["1x3", "2x2"], |image| {
        let mut values = vec![1; 100_000];
        image.scope(|scope| {
            std::mem::forget(image.world().start(scope).reduce_all_in_place(&mut values, Sum))
        });
        assert!(values.iter().all(|&value| value == image.size()));
    });
}

#[test]
fn the_all_modes_wait_for_every_image() {
    static ENTERED: AtomicUsize = AtomicUsize::new(0);
    succeeds(&["1x4"], |image| {
        for (round, (entry, exit)) in [(Entry::All, Exit::No), (Entry::No, Exit::All)].into_iter().enumerate()
        {
            std::thread::sleep(Duration::from_millis(20 * image.rank() as u64));
            ENTERED.fetch_add(1, SeqCst);
            // By default the root of so small a broadcast waits for nobody.
            image.world().with_sync(entry, exit).broadcast_in_place(&mut [0u8], 0);
            assert!(ENTERED.load(SeqCst) >= 4 * (round + 1));
        }
    });
}

#[test]
fn a_root_may_run_far_ahead_without_overwriting_anything() {
    succeeds(&["1x2", "1x12"], |image| {
        for step in 0..20_000usize {
            let (len, root) = ([1, 200, 1, 1][step / 100 % 4], step / 37 % image.size());
            let mut values = vec![if image.rank() == root { step } else { 0 }; len];
            image.world().broadcast_in_place(&mut values, root);
            assert_eq!(values[len - 1], step);
            if step % 45 == 0 {
                image.world().gather(&[step], &mut vec![0; image.size()], 0);
            }
        }
    });
}

#[test]
fn buffers_may_pass_two_gibibytes() {
    succeeds(&["1x2", "2x1"], |image| {
        let len = (1 << 28) + 5;
        let mut values = vec![0u64; if image.rank() == 0 { 2 * len } else { len }];
        let marks = (0..len).step_by(len / 100).chain([len - 1]);
        if image.rank() == 0 {
            marks.clone().for_each(|mark| values[len + mark] = mark as u64 + 1);
        }
        image.world().scatter_in_place(&mut values, 0);
        assert!(image.rank() == 0 || marks.into_iter().all(|mark| values[mark] == mark as u64 + 1));
    });
}

#[cfg(feature = "mpi")]
#[test]
fn a_short_broadcast_or_scatter_between_nodes_does_not_wait_for_a_late_member() {
    succeeds(&["2x3", "2x10"], |image| {
        let (world, late) = (image.world(), image.size() - 1);
        let is_late = [2, late].contains(&image.rank());
        if is_late {
            world.receive(&mut [0u8], None, 0).unwrap();
        }
        let (mut value, mut block, blocks) = ([image.rank()], [0], Vec::from_iter(100..100 + image.size()));
        world.broadcast_in_place(&mut value, 1);
        world.scatter(&blocks, &mut block, late - 1);
        assert_eq!((value, block), ([1], [100 + image.rank()]));
        if image.rank() == 0 {
            [2, late].into_iter().for_each(|rank| world.send(&[0u8], rank, 0));
        }
    });
}

#[cfg(feature = "mpi")]
#[test]
fn a_root_that_runs_ahead_does_not_overtake_the_leader_of_the_call_before() {
    succeeds(&["2x3", "3x2,10,1"], |image| {
        let (world, size, mut random) = (image.world(), image.size(), fastrand::Rng::with_seed(1));
        for call in 0..1500 {
            let (root, mine, mut one, mut all) =
                (random.usize(..size), [call + image.rank()], [0], vec![0; size]);
            let (ranks, is_root) = (call..call + size, root == image.rank());
            match random.u8(..4) {
                0 => {
                    world.gather(&mine, &mut all, root);
                    assert!(!is_root || ranks.eq(all));
                }
                1 => {
                    world.reduce(&mine, &mut one, Sum, root);
                    assert!(!is_root || one[0] == ranks.sum::<usize>());
                }
                2 => {
                    world.broadcast(&mine, &mut one, root);
                    assert_eq!(one, [call + root]);
                }
                _ => {
                    world.scatter(&Vec::from_iter(ranks), &mut one, root);
                    assert_eq!(one, mine);
                }
            }
        }
    });
}
