use crate::harness::{cpu_time, fails, outcomes, succeeds};
use parweave::{Config, ErrorKind, Image, Max, Sum};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

const LAYOUTS: &[&str] = &["1x4", "2x2", "4x1"];
const HERE: &str = "at tests/jobs/faults.rs:";

#[test]
fn different_calls_are_named() {
    let words = ["disagree", "images 0-2: barrier", "image 3: reduce_all(1 x f64, Sum)", HERE];
    fails(LAYOUTS, &words, |image| match image.rank() {
        3 => image.world().reduce_all(&[1.0], &mut [0.0], Sum),
        _ => image.world().barrier(),
    });
    fails(&["1x64", "5x13,13,13,13,12"], &["images 0-40, 42-63: barrier", "image 41: gather_all"], |image| {
        match image.rank() {
            41 => image.world().gather_all(&[0u8], &mut [0; 64]),
            _ => image.world().barrier(),
        }
    });
}

#[test]
fn an_image_that_comes_a_little_late_is_named_too() {
    fails(&["1x3", "3x1"], &["image 0: broadcast", "images 1-2: barrier"], |image| {
        image.world().barrier();
        std::thread::sleep(Duration::from_millis(if image.rank() == 2 { 120 } else { 0 }));
        match image.rank() {
            0 => image.world().broadcast_in_place(&mut [0u8], 1),
            _ => image.world().barrier(),
        }
    });
}

#[test]
fn images_that_poll_learn_of_a_disagreement_too() {
    fails(&["1x2", "2x1"], &["disagree", "image 0: barrier", "image 1: broadcast"], |image| {
        let mut value = [0u8];
        image.scope(|scope| {
            let start = image.world().start(scope);
            if image.rank() == 0 {
                let request = start.barrier();
                while !request.test() {}
            } else {
                let request = start.broadcast_in_place(&mut value, 0);
                while !request.test() {}
            }
        });
    });
}

#[test]
fn different_roots_are_found_even_if_nobody_receives() {
    fails(LAYOUTS, &["image 0: broadcast(1 x u8, root 0)", "image 1: broadcast(1 x u8, root 1)"], |image| {
        image.world().broadcast_in_place(&mut [0u8], image.rank());
    });
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn different_roots_of_a_long_broadcast_are_found() {
    fails(&["2x1", "3x1"], &["disagree", "x u8, root 0)", "x u8, root 1)"], |image| {
        let _handle = image.world().handle();
        image.world().barrier();
        image.world().broadcast_in_place(&mut vec![0u8; 1 << 17], image.rank());
    });
}

#[test]
fn different_roots_are_found_even_if_nobody_sends() {
    fails(
        &["1x2", "2x1", "4x1"],
        &["disagree", "image 0: broadcast(1 x u8, root 1)", "image 1: broadcast("],
        |image| {
            // A live handle, so that this cannot be found as a deadlock.
            let _handle = image.world().handle();
            image.world().barrier();
            image.world().broadcast_in_place(&mut [0u8], image.rank() ^ 1);
        },
    );
}

#[test]
fn a_sender_that_runs_on_is_told_of_the_call_that_differed() {
    fails(
        &["1x2", "2x1", "5x1"],
        &["image 0: reduce(1 x u8, Sum, root 1)", ": reduce(1 x u8, Sum, root 0)"],
        |image| {
            image.world().barrier();
            image.world().reduce_in_place(&mut [0u8], Sum, usize::from(image.rank() == 0));
            (0..1000).for_each(|_| image.world().broadcast_in_place(&mut [0u8], 0));
        },
    );
}

#[test]
fn no_image_gets_data_from_a_call_that_differs() {
    for outcome in outcomes(LAYOUTS, |image| {
        let len = if image.rank() == 1 { 300_000 } else { 200_000 };
        image.world().reduce_all_in_place(&mut vec![0i32; len], Sum);
        println!("returned");
    }) {
        outcome
            .assert_failure(&["images 0, 2-3: reduce_all(200000 x i32", "image 1: reduce_all(300000 x i32"]);
        assert!(!outcome.stdout.contains("returned"));
    }
    fails(LAYOUTS, &["1 x f32", "1 x u32"], |image| match image.rank() {
        2 => image.world().gather_all(&[0f32], &mut [0.0; 4]),
        _ => image.world().gather_all(&[0u32], &mut [0; 4]),
    });
    fails(LAYOUTS, &["Sum", "Max"], |image| match image.rank() {
        0 => image.world().reduce_all_in_place(&mut [0], Max),
        _ => image.world().reduce_all_in_place(&mut [0], Sum),
    });
}

#[test]
fn an_image_that_returns_early_is_named() {
    fails(LAYOUTS, &["returned while others", "image 2: return", "images 0-1, 3: barrier"], |image| {
        if image.rank() != 2 {
            image.world().barrier();
        }
    });
    fails(&["1x2", "2x2"], &["image 0: barrier", "image 1: return"], |image| {
        if image.rank() == 0 {
            image.node_team().barrier();
        }
    });
}

#[test]
fn bad_arguments_are_named() {
    fails(&["1x4", "2x2"], &["root 4 is not in a team of 4", HERE], |image| {
        image.world().broadcast_in_place(&mut [0], 4);
    });
    fails(&["1x4"], &["the destination holds 7 elements, but must hold 2 for each of 4 images"], |image| {
        image.world().gather_all(&[0; 2], &mut [0; 7]);
    });
    fails(&["1x4"], &["the source holds 3 elements, but must hold 2", "image 1"], |image| {
        image.world().broadcast(&[0; 3], &mut [0; 2], 1);
    });
}

#[test]
fn a_deadlock_is_explained() {
    let words = ["deadlock", "image 0: barrier", "image 1: broadcast", HERE];
    fails(&["1x2", "2x2,1", "9x2,1,1,1,1,1,1,1,1"], &words, |image| match image.rank() {
        0 => image.world().barrier(),
        1 => image.node_team().broadcast_in_place(&mut [0], 0),
        _ => _ = image.world().receive(&mut [0], None, None),
    });
    fails(&["1x2", "2x1"], &["deadlock", "image 0: send to rank 1", "image 1: send to rank 0"], |image| {
        let (other, mut long) = (1 - image.rank(), vec![0u8; 4 << 20]);
        image.world().send(&long, other, 0);
        image.world().receive(&mut long, other, 0).unwrap();
    });
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn a_long_broadcast_that_is_never_taken_is_a_deadlock() {
    fails(&["2x1"], &["deadlock", "image 0: broadcast", "image 1: receive"], |image| match image.rank() {
        0 => image.world().broadcast_in_place(&mut vec![0u8; 4 << 20], 0),
        _ => _ = image.world().receive(&mut [0], None, None),
    });
}

#[test]
fn an_image_that_returns_while_others_wait_for_its_message_is_named() {
    fails(
        LAYOUTS,
        &["an image has returned", "image 3: return", "images 0-2: receive from rank 3"],
        |image| {
            if image.rank() != 3 {
                image.world().receive(&mut [0], 3, 0).unwrap();
            }
        },
    );
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn a_fault_is_reported_although_the_first_node_is_not_in_it() {
    fails(&["3x1"], &["disagree", "image 1: broadcast", "image 2: broadcast"], |image| {
        if let Some(team) = image.world().filter(image.rank() > 0) {
            image.scope(|scope| _ = team.start(scope).barrier());
            team.broadcast_in_place(&mut [0], team.rank());
        }
    });
}

#[test]
fn slow_traffic_is_no_deadlock() {
    succeeds(&["1x3", "3x1"], |image| {
        // All images sleep in the runtime for most of this, but never all at once for good.
        for turn in 0..6 {
            let world = image.world();
            if image.rank() == turn % 3 {
                std::thread::sleep(Duration::from_millis(50 * turn as u64));
                world.send(&vec![0u8; 1 << (5 * turn)], (turn + 1) % 3, 0);
            } else if image.rank() == (turn + 1) % 3 {
                world.receive_vec::<u8>(None, 0).unwrap();
            }
        }
    });
}

/// A live handle keeps the runtime from proving that nothing can act.
fn wait_unprovably(image: &Image) {
    let _handle = image.world().handle();
    image.world().receive(&mut [0], None, 5).unwrap();
}

#[test]
fn a_stall_timeout_ends_a_stuck_job() {
    let words = ["nothing has moved", "images 0-3: receive from any rank with tag 5", HERE];
    fails(&["1x4 stall-timeout=1s", "2x2 stall-timeout=1s"], &words, |image| wait_unprovably(image));
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn each_stuck_node_reports_once_after_a_minute_and_the_job_goes_on() {
    for job in succeeds(&["3x1,2,1"], |image| {
        if image.rank() == 0 {
            std::thread::sleep(Duration::from_secs(62));
        }
        image.world().barrier();
    }) {
        assert_eq!(job.stderr.matches("nothing has moved").count(), 2, "{job:#?}");
        assert!(job.stderr.contains("node 1 for 60 s\n  images 1-2: barrier at"), "{job:#?}");
        assert!(job.stderr.contains("node 2 for 60 s\n  image 3: barrier at"), "{job:#?}");
    }
}

#[test]
fn a_panic_in_the_drop_of_an_operator_ends_the_job() {
    struct Bomb;
    impl parweave::Operator<u8> for Bomb {
        fn apply(&self, left: u8, _: u8) -> u8 {
            left
        }
    }
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("bomb");
        }
    }
    fails(&["1x2", "2x1"], &["panicked"], |image| {
        let (world, mut value) = (image.world(), [0]);
        if image.rank() == 1 {
            std::thread::sleep(Duration::from_millis(50));
            return world.reduce_all_in_place(&mut value, |left, _| left);
        }
        image.scope(|scope| {
            let request = world.start(scope).reduce_all_in_place(&mut value, Bomb);
            _ = catch_unwind(AssertUnwindSafe(|| request.wait()));
        });
    });
}

#[test]
fn an_array_may_outlive_its_job_in_a_thread_local() {
    thread_local!(static KEPT: std::cell::Cell<Option<parweave::Shared<u8>>> = const { std::cell::Cell::new(None) });
    succeeds(&["1x2", "2x1"], |image| {
        KEPT.set(Some(image.world().allocate(1).unwrap()));
        if image.rank() == 1 {
            KEPT.with(|kept| std::mem::forget(kept.take()));
        }
    });
}

#[test]
fn a_panic_is_reported_once() {
    fails(LAYOUTS, &["image 2 panicked at tests/jobs/faults.rs", "out of cheese"], |image| {
        assert!(image.rank() != 2, "out of cheese");
        image.world().barrier();
    });
    fails(&["1x64", "4x4"], &["all at once"], |_| panic!("all at once"));
}

#[test]
fn a_panic_ends_the_job_although_other_images_compute() {
    fails(&["1x2", "2x1"], &["out of cheese"], |image| {
        assert!(image.rank() == 0, "out of cheese");
        std::thread::sleep(Duration::MAX);
    });
}

#[test]
fn a_panic_while_buffers_are_lent_takes_them_back() {
    for round in 0..16 {
        let error = Config::default().threads_per_node(4).run(|image| {
            // So large that freeing it unmaps it, and a late access would crash.
            let mut values = vec![0u128; 40 << 16];
            let faulty =
                |a: u128, b: u128| if image.rank() == round % 4 { panic!("bad operator") } else { a ^ b };
            if round % 2 == 0 {
                _ = catch_unwind(AssertUnwindSafe(|| image.world().reduce_all_in_place(&mut values, faulty)));
            } else {
                image.scope(|scope| {
                    image.world().start(scope).reduce_all_in_place(&mut values, Max);
                    assert!(image.rank() != round % 4, "bad operator");
                });
            }
        });
        let error = error.unwrap_err();
        assert!(error.kind() == ErrorKind::Panic && error.to_string().contains("bad operator"), "{error}");
    }
}

#[test]
fn a_panic_that_is_caught_outside_any_call_harms_nothing() {
    succeeds(&["1x2", "2x1"], |image| {
        assert!(catch_unwind(|| panic!("handled")).is_err());
        image.world().barrier();
    });
}

#[test]
fn waiting_for_a_slow_image_is_no_error_and_costs_little() {
    succeeds(&["1x8", "2x2"], |image| {
        image.world().barrier();
        let before = cpu_time();
        if image.rank() == 0 {
            std::thread::sleep(Duration::from_secs(2));
        }
        image.world().barrier();
        assert!(cpu_time() - before < Duration::from_millis(100), "{:?}", cpu_time() - before);
    });
}

#[test]
#[cfg_attr(not(feature = "mpi"), ignore = "needs MPI")]
fn a_gather_that_no_member_takes_for_its_own_fails_the_job() {
    // These blocks are too long to be routed, and go between nodes that never talk again.
    for job in crate::harness::outcomes(&["4x1"], |image| {
        image.world().barrier();
        image.world().gather(&[0u8; 3000], &mut [], 3 - image.rank());
    }) {
        assert!(!job.success && job.stderr.contains("images disagree on a collective call"), "{job:#?}");
    }
}
