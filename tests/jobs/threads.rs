use crate::harness::{Outcome, fails, launch, succeeds, test_of};
use parweave::rayon::{self, prelude::*};
use rustix::thread::{CpuSet, sched_getaffinity};

fn own_cpus() -> Vec<usize> {
    let mask = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect()
}

#[test]
fn each_image_has_its_own_pool_on_its_own_cores() {
    succeeds(&["1x2", "1x1 cores-per-image=2", "2x2 cores-per-image=2"], |image| {
        let cpus = Vec::from_iter(image.place().cpus.iter().map(|&cpu| vec![cpu]));
        assert_eq!(rayon::broadcast(|_| own_cpus()), cpus);
        let name = format!("image {}", image.rank());
        assert!((0..1000).into_par_iter().all(|_| std::thread::current().name().unwrap().starts_with(&name)));
    });
}

#[test]
fn workers_communicate() {
    succeeds(&["1x2 cores-per-image=2", "2x1 cores-per-image=2"], |image| {
        let (handle, peer) = (image.world().handle(), 1 - image.rank());
        (0..500u32).into_par_iter().for_each(|tag| handle.send(&[tag * 3], peer, tag));
        let sum: u32 =
            (0..500u32).into_par_iter().map(|tag| handle.receive_vec::<u32>(peer, tag).unwrap().1[0]).sum();
        assert_eq!(sum, 3 * 500 * 499 / 2);
    });
}

#[test]
fn threads_spawned_unpinned_get_all_of_the_nodes_cpus() {
    succeeds(&["1x2"], |image| {
        let mut both = [0; 2];
        image.world().gather_all(&image.place().cpus, &mut both);
        let cpus = image.unpinned(|| std::thread::spawn(own_cpus)).join().unwrap();
        assert!(both.iter().all(|cpu| cpus.contains(cpu)));
        assert_eq!(own_cpus(), image.place().cpus);
    });
}

#[test]
fn a_panic_on_another_thread_ends_the_job() {
    fails(&["1x1 cores-per-image=2"], &["image 0 panicked", "bad worker"], |_| {
        rayon::broadcast(|worker| assert!(worker.index() == 0, "bad worker"));
    });
    fails(&["1x1", "2x1"], &["a thread that acts for an image panicked", "bad thread"], |image| {
        let handle = image.world().handle();
        std::thread::spawn(move || assert!(handle.size() == 0, "bad thread"));
        _ = image.world().receive(&mut [0u8], None, None);
    });
}

#[test]
fn a_handle_that_outlives_its_job_says_so() {
    let handle = parweave::Config::default()
        .threads_per_node(1)
        .run(|image| image.world().handle())
        .unwrap()
        .remove(0);
    let panic = std::thread::spawn(move || handle.receive(&mut [0u8], None, None)).join().unwrap_err();
    assert_eq!(panic.downcast_ref::<&str>(), Some(&"a handle was used after its job had ended"));
}

#[test]
fn handles_that_are_busy_when_their_job_ends_get_their_buffers_back() {
    let main = || {
        for _ in 0..20 {
            let threads = parweave::run(|image| {
                let (handle, rank) = (image.world().handle(), image.rank());
                // So large that freeing it unmaps it, and a late access would crash.
                let mut buffer = vec![0u8; 40 << 20];
                let thread = std::thread::spawn(move || {
                    loop {
                        match rank {
                            0 => handle.send(&buffer[..1 << 20], 1, 0),
                            _ => _ = handle.receive(&mut buffer, 0, 0),
                        }
                    }
                });
                std::thread::sleep(std::time::Duration::from_millis(3));
                thread
            })?;
            assert!(threads.into_iter().all(|thread| thread.join().is_err()));
        }
        Ok(())
    };
    launch(test_of(&main), &["1x2", "2x1", "2x1 two-hosts"], main).iter().for_each(Outcome::assert_success);
}
