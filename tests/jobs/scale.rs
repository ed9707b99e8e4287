//! Far more images than cores, and far more calls than memory.

use crate::harness::{Outcome, launch, memory_kib, succeeds, test_of};
use crate::model::{Model, random_team};
use parweave::{Config, Image, Sum};

fn collectives_agree_with_the_model(image: &Image) {
    let mut model = Model::new(image, image.world(), 4, 16 << 10);
    (0..8).for_each(|_| model.step());
    // Long enough to be lent.
    let mut sums = vec![image.rank() as u32; 3000];
    image.world().scan_in_place(&mut sums, Sum);
    assert!(sums.iter().all(|&sum| sum as usize == image.rank() * (image.rank() + 1) / 2));
    image.world().reduce_all_in_place(&mut sums, parweave::Max);
    assert!(sums.iter().all(|&most| most as usize == image.size() * (image.size() - 1) / 2));
    for (team, seed) in (0..2).filter_map(|seed| random_team(image.world(), seed)) {
        Model::new(image, &team, seed, 16 << 10).step();
    }
}

#[test]
fn a_node_may_have_1024_images() {
    succeeds(&["1x1024"], |image| collectives_agree_with_the_model(image));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn sixteen_nodes_may_have_sixteen_images_each() {
    succeeds(&["16x16"], |image| collectives_agree_with_the_model(image));
}

/// Resident KiB, threads and memory mappings.
fn footprint() -> [usize; 3] {
    [
        memory_kib("VmRSS"),
        memory_kib("Threads"),
        std::fs::read_to_string("/proc/self/maps").unwrap().lines().count(),
    ]
}

fn assert_flat(before: [usize; 3], after: [usize; 3]) {
    let slack = [2048, 0, 16];
    assert!((0..3).all(|index| after[index] <= before[index] + slack[index]), "{before:?}, then {after:?}");
}

#[test]
fn ten_million_operations_leave_memory_and_threads_flat() {
    // Across nodes an operation takes far longer.
    succeeds(&["1x2", "2x1"], |image| {
        let (world, other, mut before) = (image.world(), 1 - image.rank(), [0; 3]);
        let (array, semaphore) = (world.allocate::<u64>(1).unwrap(), image.semaphore(Default::default()));
        let (id, mut pieces) = (world.collect(&[semaphore.id()])[other], parweave::Pieces::default());
        let rounds = if image.nodes() == 1 { 500_000 } else { 20_000 };
        // Ten operations on each image.
        for round in 0..rounds {
            let (mut got, mut sum) = ([0], [1]);
            image.scope(|scope| {
                world.start(scope).receive(&mut got, other, 0);
                world.start(scope).reduce_all_in_place(&mut sum, Sum);
                world.send(&[round], other, 0);
                array.atomic(other, 0).add(1);
                array.put_signal(&[], other, 0, id, 1);
                world.post(id, 1);
                world.collect_into(&[round], &mut pieces);
                semaphore.wait(2);
            });
            assert!(got == [round] && sum == [2] && array.atomic(image.rank(), 0).load() > round);
            world.broadcast_in_place(&mut got, 0);
            if round == rounds / 10 {
                before = footprint();
            }
        }
        assert_flat(before, footprint());
        world.barrier();
    });
}

#[test]
fn a_thousand_worlds_leave_memory_and_threads_flat() {
    let main = || {
        let (config, mut before) = (Config::from_env()?, [0; 3]);
        let worlds = if parweave::is_launched() { 200 } else { 1000 };
        for world in 0..worlds {
            config.run(|image| {
                let team = image.world().split(0, 0);
                team.allocate::<u8>(10_000).unwrap().local(|piece| team.reduce_all_in_place(piece, Sum));
                team.send(&[0u8], 0, 0);
            })?;
            if world == worlds / 5 || world == worlds - 1 {
                // A thread that has been joined may not have left the kernel's count yet.
                std::thread::sleep(std::time::Duration::from_millis(100));
                if world == worlds / 5 { before = footprint() } else { assert_flat(before, footprint()) }
            }
        }
        Ok(())
    };
    launch(test_of(&main), &["1x4", "2x2"], main).iter().for_each(Outcome::assert_success);
}
