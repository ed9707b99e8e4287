//! Jobs that stand still although not every image waits in the runtime, and jobs that only seem to.

use crate::harness::{compute_for, fails, outcomes, succeeds};
use parweave::{Handlers, Image, rayon};
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

const LOCKED: &str = "image 1: blocked outside the runtime, on a lock";

/// Image 0 holds a lock through a barrier, and image 1 wants it first.
fn wait_under_a_lock(image: &Image) {
    static LOCK: Mutex<()> = Mutex::new(());
    let held = (image.rank() == 0).then(|| LOCK.lock());
    image.world().barrier();
    let wanted = (image.rank() == 1).then(|| LOCK.lock());
    image.world().barrier();
    drop((held, wanted));
}

#[test]
fn a_stall_timeout_ends_a_job_whose_images_block_one_another() {
    let layouts = ["1x2 stall-timeout=500ms", "2x2,1 stall-timeout=500ms"];
    let words = ["nothing has moved", ": barrier at tests/jobs/stalls.rs", LOCKED];
    fails(&layouts, &words, |image| wait_under_a_lock(image));
    fails(&layouts, &words, |image| {
        static TABLE: OnceLock<()> = OnceLock::new();
        sleep(Duration::from_millis(if image.rank() == 1 { 200 } else { 0 }));
        TABLE.get_or_init(|| image.world().barrier());
    });
    let words = ["image 0: blocked outside the runtime, in a sleep", "image 1: barrier"];
    fails(&["1x2 stall-timeout=500ms", "2x1 stall-timeout=500ms"], &words, |image| match image.rank() {
        0 => sleep(Duration::MAX),
        _ => image.world().barrier(),
    });
}

#[test]
fn images_that_block_one_another_are_reported_once_without_a_timeout() {
    for job in outcomes(&["1x2", "2x2,1"], |image| {
        if image.rank() == 0 {
            // A thread that slept would count as one that may yet act.
            let mut alarm = std::process::Command::new("sh");
            alarm.args(["-c", "sleep 8; kill -9 $PPID"]).spawn().map(drop).unwrap();
        }
        assert!(catch_unwind(|| panic!("handled long ago")).is_err());
        wait_under_a_lock(image);
    }) {
        job.assert_failure(&["s, and every thread is blocked", ": barrier at tests/jobs/stalls.rs", LOCKED]);
        assert!(job.time > Duration::from_secs(8), "the report ended the job");
    }
}

#[test]
fn an_image_that_computes_is_never_reported() {
    const LAYOUTS: &[&str] = &["1x2 stall-timeout=400ms", "2x1 stall-timeout=400ms"];
    for job in succeeds(LAYOUTS, |image| {
        let work = || compute_for(Duration::from_millis(1200));
        for (turn, is_delegated) in [(0, false), (1, false), (1, true)] {
            match image.rank() == turn {
                true if is_delegated => std::thread::spawn(work).join().unwrap(),
                true => work(),
                false => {}
            }
            image.world().barrier();
        }
    }) {
        assert_eq!(job.stderr, "");
    }
    // Nor is anyone, while nobody waits.
    succeeds(LAYOUTS, |_| sleep(Duration::from_millis(1200)));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn a_stall_timeout_ends_a_job_in_which_a_node_is_frozen() {
    use rustix::process::{Signal, getpid, kill_process};
    fails(&["2x1 stall-timeout=500ms"], &["some node has not answered", "image 0: barrier"], |image| {
        if image.rank() == 1 {
            kill_process(getpid(), Signal::STOP).unwrap();
            sleep(Duration::MAX);
        }
        image.world().barrier();
    });
}

#[test]
fn a_panic_in_a_task_ends_the_job_although_its_sibling_waits() {
    const LAYOUTS: &[&str] = &["1x2", "1x2 cores-per-image=2", "2x1", "2x1 cores-per-image=2"];
    const WORDS: &[&str] = &["image 1 panicked at tests/jobs/stalls.rs", "bad task"];
    fails(LAYOUTS, WORDS, |image| {
        let handle = image.world().handle();
        match image.rank() {
            0 => image.world().barrier(),
            _ => _ = rayon::join(|| panic!("bad task"), || handle.receive(&mut [0u8], 0, 0)),
        }
    });
    // The job as a whole never falls still.
    fails(LAYOUTS, WORDS, |image| {
        let handle = image.world().handle();
        match image.rank() {
            0 => sleep(Duration::MAX),
            _ => _ = rayon::join(|| panic!("bad task"), || handle.receive(&mut [0u8], 0, 0)),
        }
    });
    fails(&["1x2", "2x1"], WORDS, |image| {
        let handle = image.world().handle();
        let late_receive = || {
            compute_for(Duration::from_millis(1200));
            handle.receive(&mut [0u8], 0, 0)
        };
        match image.rank() {
            0 => sleep(Duration::MAX),
            _ => _ = rayon::join(|| panic!("bad task"), late_receive),
        }
    });
    fails(&["1x2 cores-per-image=2", "2x1 cores-per-image=2"], WORDS, |image| {
        let handle = image.world().handle();
        let late_panic = || {
            sleep(Duration::from_millis(100));
            panic!("bad task")
        };
        match image.rank() {
            0 => sleep(Duration::MAX),
            _ => _ = rayon::join(|| handle.receive(&mut [0u8], 0, 0), late_panic),
        }
    });
}

#[test]
fn a_panic_on_a_thread_that_borrows_a_handle_ends_the_job() {
    fails(
        &["1x1", "2x1"],
        &["a thread panicked at tests/jobs/stalls.rs", "every thread is blocked"],
        |image| {
            let handle = image.world().handle();
            std::thread::scope(|threads| {
                threads.spawn(|| assert!(handle.size() == 0, "bad thread"));
                _ = image.world().receive(&mut [0u8], None, None);
            });
        },
    );
}

#[test]
fn a_panic_that_is_caught_does_not_make_a_long_wait_fatal() {
    for job in succeeds(&["1x3 cores-per-image=2", "3x1"], |image| {
        let handle = image.world().handle();
        let receive = || handle.receive(&mut [0u8], 0, 0).unwrap();
        match image.rank() {
            0 => {
                sleep(Duration::from_millis(2500));
                (1..3).for_each(|to| handle.send(&[0u8], to, 0));
            }
            1 => {
                assert!(catch_unwind(|| rayon::join(|| panic!("handled"), || ())).is_err());
                receive();
            }
            _ => {
                assert!(catch_unwind(|| rayon::join(|| panic!("handled"), || ())).is_err());
                rayon::join(receive, || ());
            }
        }
    }) {
        assert_eq!(job.stderr, "");
    }
}

#[test]
fn nor_does_one_that_another_worker_raised() {
    succeeds(&["1x2 cores-per-image=2"], |image| {
        if image.rank() == 0 {
            sleep(Duration::from_millis(2000));
        } else {
            let on_the_other = |worker: rayon::BroadcastContext<'_>| assert!(worker.index() == 0, "handled");
            assert!(catch_unwind(|| rayon::broadcast(on_the_other)).is_err());
        }
        image.world().barrier();
    });
}

#[test]
fn block_until_sees_what_any_thread_or_the_clock_brings_about() {
    static IS_SET: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    succeeds(&["1x2", "2x1"], |image| {
        let mut deadline = Instant::now() + Duration::from_millis(700);
        image.serve(&mut deadline, Handlers::new(), |active| active.block_until(|end| Instant::now() > *end));
        image.serve(&mut (), Handlers::new(), |active| {
            let set_later = |index: usize| {
                std::thread::spawn(move || {
                    sleep(Duration::from_millis(700));
                    IS_SET[index].store(true, Relaxed);
                })
            };
            set_later(0);
            active.block_until(|()| IS_SET[0].load(Relaxed));
            let _handle = active.handle();
            set_later(1);
            active.block_until(|()| IS_SET[1].load(Relaxed));
        });
    });
}

#[test]
fn images_that_block_until_nothing_are_found_out() {
    fails(
        &["1x8 stall-timeout=1s", "2x4 stall-timeout=1s"],
        &["nothing has moved", "0-7: block_until"],
        |image| {
            image.serve(&mut (), Handlers::new(), |active| active.block_until(|()| image.size() == 0));
        },
    );
}
