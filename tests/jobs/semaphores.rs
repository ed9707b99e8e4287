use crate::harness::{compute_until_signalled, fails, shared_name, signal, succeeds};
use parweave::bytemuck::Zeroable;
use parweave::{Image, Semaphore, SemaphoreId, SemaphoreKind, SemaphoreOptions};

fn everyones(image: &Image, kind: SemaphoreKind) -> (Semaphore, Vec<SemaphoreId>) {
    let semaphore = image.semaphore(SemaphoreOptions { kind, ..Default::default() });
    let mut ids = vec![semaphore.id(); image.size()];
    image.world().gather_all_in_place(&mut ids);
    (semaphore, ids)
}

#[test]
fn counting_semaphores_add_up_and_boolean_ones_saturate() {
    succeeds(&["1x1", "1x5", "3x2"], |image| {
        let (world, size) = (image.world(), image.size() as u32);
        let ((counting, counting_ids), (boolean, boolean_ids)) =
            (everyones(image, SemaphoreKind::Counting), everyones(image, SemaphoreKind::Boolean));
        assert!(counting.try_wait(0) && boolean.try_wait(0) && !counting.try_wait(1) && !boolean.try_wait(1));
        world.barrier();
        for (&counting, &boolean) in counting_ids.iter().zip(&boolean_ids) {
            [3, 0, 70_000].into_iter().for_each(|count| world.post(counting, count));
            world.post(boolean, 1);
        }
        counting.wait(70_000 * size);
        world.barrier();
        assert!(!counting.try_wait(3 * size + 1) && counting.try_wait(3 * size) && !counting.try_wait(1));
        boolean.wait(1);
        assert!(!boolean.try_wait(1));
    });
}

#[test]
fn several_threads_take_each_post_once() {
    succeeds(&["1x3", "2x2"], |image| {
        let (semaphore, ids) = everyones(image, SemaphoreKind::Counting);
        let handle = semaphore.handle();
        std::thread::scope(|threads| {
            for _ in 0..image.size() {
                threads.spawn(|| (0..500).for_each(|_| handle.wait(2)));
            }
            (0..1000).for_each(|_| ids.iter().for_each(|&id| image.world().post(id, 1)));
        });
        image.world().barrier();
        assert!(!semaphore.try_wait(1));
    });
}

#[test]
fn a_signal_is_never_seen_before_its_data() {
    succeeds(&["1x2", "1x4", "2x1", "2x2 two-hosts"], |image| {
        let (semaphore, ids) = everyones(image, SemaphoreKind::Counting);
        let (me, peer) = (image.rank(), (image.rank() + image.size() / 2) % image.size());
        let array = image.world().allocate::<u32>(300_000).unwrap();
        for round in 1..=3000u32 {
            let len = if round % 100 < 2 { 300_000 } else { [0, 1, 9, 130, 4000][round as usize / 2 % 5] };
            if (round % 2 == 0) == (me < peer) {
                array.put_signal(&vec![round; len], peer, 0, ids[peer], 2);
            } else {
                semaphore.wait(2);
                // The last element first, since it is the last to be written.
                assert!(
                    (0..len).rev().step_by(7).all(|index| array.own_reader()(index) == round),
                    "round {round}"
                );
            }
        }
    });
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn a_short_signalling_put_is_one_message_and_needs_no_help_from_its_target() {
    succeeds(&["2x1 two-hosts"], |image| {
        let ((semaphore, ids), name) = (everyones(image, SemaphoreKind::Boolean), shared_name(image));
        let array = image.world().allocate::<u64>(100).unwrap();
        if image.rank() == 1 {
            compute_until_signalled(&name);
            return assert!(semaphore.try_wait(1) && array.atomic(1, 99).load() == 5);
        }
        let before = image.network_messages();
        image.scope(|scope| array.start(scope).put_signal(&[5; 100], 1, 0, ids[1], 1).wait());
        assert_eq!(image.network_messages() - before, 1);
        image.quiet();
        signal(&name);
    });
}

#[test]
fn misuse_of_semaphores_is_explained() {
    fails(&["1x2", "2x1"], &["image 1 has no such semaphore, or has dropped it", "image 0"], |image| {
        let (_, ids) = everyones(image, SemaphoreKind::Counting);
        // Takes the place of the one that has been dropped.
        let _successor = everyones(image, SemaphoreKind::Counting);
        if image.rank() == 0 {
            image.world().post(ids[1], 1);
        }
        image.world().barrier();
    });
    fails(&["1x1"], &["no such semaphore"], |image| image.world().post(SemaphoreId::zeroed(), 1));
    fails(&["1x1"], &["a boolean semaphore cannot take a post of 2"], |image| {
        image.world().post(everyones(image, SemaphoreKind::Boolean).1[0], 2);
    });
    fails(
        &["1x2"],
        &["the semaphore is image 0's, not rank 1's", "put_signal at tests/jobs/semaphores.rs"],
        |image| {
            let (_semaphore, ids) = everyones(image, SemaphoreKind::Counting);
            image.world().allocate::<u8>(1).unwrap().put_signal(&[1], 1, 0, ids[0], 1);
        },
    );
    fails(&["1x3"], &["deadlock", "images 0-2: wait for a semaphore at tests/jobs/semaphores.rs"], |image| {
        image.semaphore(Default::default()).wait(1);
    });
}
