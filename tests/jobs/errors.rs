//! A program's own errors, and outcomes that it does not take.

use crate::harness::{Outcome, fails, launch, outcomes, succeeds, test_of, tried};
use parweave::{BarrierId, Config, ErrorKind, Handlers, Image, Request, Sum};
use std::time::Duration;

const LAYOUTS: &[&str] = &["1x3", "2x1,2", "2x2,1"];
const HERE: &str = "at tests/jobs/errors.rs:";

fn check(image: &Image) -> Result<(), &'static str> {
    if image.rank() == 2 { Err("bad input") } else { Ok(()) }
}

fn assert_own_error(jobs: Vec<Outcome>) {
    jobs.iter().for_each(|job| job.assert_failure(&["parweave: image 2 failed: bad input\n"]));
}

/// Outlasts the supervisor's look at the calls, as freeing or flushing something large may.
struct SlowToDrop;

impl Drop for SlowToDrop {
    fn drop(&mut self) {
        std::thread::sleep(Duration::from_millis(700));
    }
}

#[test]
fn an_error_ends_the_job_with_its_text_and_its_image() {
    assert_own_error(tried(LAYOUTS, |image| check(image).map(|()| image.world().barrier())));
    assert_own_error(tried(LAYOUTS, |image| check(image).map(|()| std::thread::sleep(Duration::MAX))));
    for job in tried(&["1x8", "2x4"], |_| Err("bad input")) {
        job.assert_failure(&[" failed: bad input"]);
    }
    let config = Config::default().threads_per_node(3);
    assert_eq!(config.try_run(check).unwrap_err().kind(), ErrorKind::Program);
    assert_eq!(config.try_run(|image| Ok::<_, String>(image.rank())).unwrap(), [0, 1, 2]);
}

#[test]
fn an_error_gets_past_arrays_and_teams() {
    assert_own_error(tried(LAYOUTS, |image| {
        let _slow = SlowToDrop;
        let team = image.world().split(0, 0);
        let arrays = [image.world(), &team].map(|team| team.allocate::<u8>(1).unwrap());
        arrays[0].put(&[1], 0, 0);
        check(image)?;
        team.barrier();
        image.world().barrier();
        Ok(())
    }));
    assert_own_error(tried(LAYOUTS, |image| {
        let (_slow, team) = (SlowToDrop, image.world().split(0, 0));
        let phase = team.notify(BarrierId::Anonymous);
        check(image)?;
        phase.wait(BarrierId::Anonymous).map_err(|_| "mismatch")
    }));
}

#[test]
fn an_error_gets_past_scopes() {
    assert_own_error(tried(LAYOUTS, |image| {
        let (world, mut halo, mut sums) = (image.world(), [0], [0]);
        let (long, _array) = (vec![0u8; 1 << 20], world.allocate::<u8>(1).unwrap());
        image.scope(|outer| {
            world.start(outer).send(&long, (image.rank() + 1) % 3, 1);
            image.scope(|scope| {
                world.start(scope).receive(&mut halo, (image.rank() + 1) % 3, 0);
                if image.rank() == 2 {
                    world.start(scope).reduce_all_in_place(&mut sums, Sum);
                }
                check(image)?;
                world.receive(&mut [0], 2, 2).map(drop).map_err(|_| "misfit")
            })
        })
    }));
    assert_own_error(tried(LAYOUTS, |image| {
        image.serve(&mut (), Handlers::new(), |_| check(image).map(|()| image.world().barrier()))
    }));
    assert_own_error(tried(LAYOUTS, |image| {
        let mut array = image.world().allocate::<u8>(1).unwrap();
        array.local(|_| check(image).map(|()| image.world().barrier()))
    }));
}

#[test]
fn an_error_gets_past_a_wait_that_is_no_proven_deadlock() {
    assert_own_error(tried(LAYOUTS, |image| {
        image.serve(&mut (), Handlers::new(), |active| check(image).map(|()| active.block_until(|()| false)))
    }));
    assert_own_error(tried(LAYOUTS, |image| {
        let (handle, mut halo) = (image.world().handle(), [0]);
        image.scope(|scope| {
            handle.start(scope).receive(&mut halo, None, 0);
            check(image)
        })
    }));
}

#[test]
fn an_error_that_waits_for_a_busy_image_is_pointed_out() {
    for job in tried(&["1x3", "2x1,2"], |image| {
        let mut halo = [0];
        image.scope(|scope| {
            match image.rank() {
                2 => _ = image.world().start(scope).receive(&mut halo, 0, 0),
                0 => {
                    std::thread::sleep(Duration::from_secs(7));
                    image.world().send(&[1], 2, 0);
                }
                _ => {}
            }
            check(image)
        })
    }) {
        let note = "image 2 has an `Err` to return, but first waits in receive from rank 0";
        assert!(
            job.stderr.matches(note).count() == 1 && job.stderr.contains("failed: bad input"),
            "{job:#?}"
        );
    }
}

#[cfg(feature = "mpi")]
#[test]
fn an_error_ends_a_job_on_a_communicator_that_was_handed_over() {
    use parweave::mpi::{Threading, initialize_with_threading};
    let main = || {
        let (universe, _) = initialize_with_threading(Threading::Multiple).unwrap();
        Config::from_env()?.try_run_on(&universe.world(), check).map(drop)
    };
    assert_own_error(launch(test_of(&main), &["2x2"], main));
}

#[test]
fn an_error_that_the_program_handles_harms_nothing() {
    for job in tried(LAYOUTS, |image| {
        let (world, mut halo) = (image.world(), [9]);
        let outcome = image.scope(|scope| {
            world.start(scope).receive(&mut halo, (image.rank() + 1) % 3, 0);
            std::thread::sleep(Duration::from_millis(if image.rank() == 0 { 300 } else { 0 }));
            world.send(&[image.rank()], (image.rank() + 2) % 3, 0);
            check(image)
        });
        assert_eq!((outcome.is_err(), halo), (image.rank() == 2, [(image.rank() + 1) % 3]));
        Ok(())
    }) {
        job.assert_success();
    }
}

#[test]
fn a_fault_with_no_error_behind_it_is_still_reported() {
    for job in tried(LAYOUTS, |image| {
        let array = image.world().allocate::<u8>(1).unwrap();
        if image.rank() == 2 {
            drop(array);
        }
        image.world().barrier();
        Ok(())
    }) {
        job.assert_failure(&["disagree", "images 0-1: barrier", "image 2: drop of the team's array 0"]);
    }
    // A scope that has not failed never hands over a buffer that is not filled.
    for job in tried(LAYOUTS, |image| {
        let mut halo = [0];
        image.scope(|scope| {
            image.world().start(scope).receive(&mut halo, None, 0);
            Ok::<_, &str>(())
        })?;
        println!("went on");
        Ok(())
    }) {
        job.assert_failure(&["deadlock", "images 0-2: receive from any rank"]);
        assert!(!job.stdout.contains("went on"));
    }
}

#[test]
fn an_error_given_to_run_points_to_try_run() {
    let main = || parweave::run(|image| check(image).map(|()| image.world().barrier())).map(drop);
    for job in launch(test_of(&main), LAYOUTS, main) {
        job.assert_failure(&["image 2: return", "with an `Err` whose text `try_run` would show"]);
    }
}

#[test]
fn an_abort_ends_the_job_with_its_status() {
    for job in outcomes(LAYOUTS, |image| match image.rank() {
        2 => image.abort(42, format_args!("step {} diverged", 7)),
        1 => std::thread::sleep(Duration::MAX),
        _ => image.world().barrier(),
    }) {
        job.assert_failure(&["image 2 aborted the job with status 42: step 7 diverged"]);
        assert_eq!(job.status, Some(42), "{job:#?}");
    }
    for job in outcomes(&["1x1"], |image| image.abort(256, "no success")) {
        assert_eq!(job.status, Some(255), "{job:#?}");
    }
}

type Receive<'a> = Request<'a, (Result<parweave::Status, parweave::ReceiveError>, &'a mut [f32])>;

/// Image 1 starts a receive of four `f32`, which gets `sent`, and does `with` its request.
fn receive_badly<T: parweave::Pod>(image: &Image, sent: &[T], arrives_first: bool, with: fn(Receive<'_>)) {
    let (world, mut halo) = (image.world(), [0f32; 4]);
    if image.rank() == 0 {
        std::thread::sleep(Duration::from_millis(if arrives_first { 0 } else { 50 }));
        return world.send(sent, 1, 3);
    }
    if arrives_first {
        world.probe(0, 3);
    }
    image.scope(|scope| with(world.start(scope).receive(&mut halo, 0, 3)));
    println!("went on");
}

fn assert_untaken(jobs: Vec<Outcome>, problem: &str) {
    for job in jobs {
        job.assert_failure(&[
            "nobody took its outcome",
            problem,
            "image 1: receive from rank 0 with tag 3",
            HERE,
        ]);
        assert!(!job.stdout.contains("went on"));
    }
}

#[test]
fn a_failed_receive_that_nobody_looks_at_ends_the_job() {
    const PAIRS: &[&str] = &["1x2", "2x1"];
    let (long, other) = ("has 5 x f32, but there is room for 4", "was sent as f64, not as f32");
    assert_untaken(
        outcomes(PAIRS, |image| receive_badly(image, &[0f32; 5], false, |request| drop(request))),
        long,
    );
    assert_untaken(
        outcomes(PAIRS, |image| receive_badly(image, &[0f64; 2], true, |request| drop(request))),
        other,
    );
    let forget = |image: &Image| receive_badly(image, &[0f64; 2], false, |request| std::mem::forget(request));
    assert_untaken(outcomes(PAIRS, forget), other);
    let test =
        |image: &Image| receive_badly(image, &[0f32; 1 << 16], false, |request| while !request.test() {});
    assert_untaken(outcomes(PAIRS, test), "has 65536 x f32");
    let take =
        |image: &Image| receive_badly(image, &[0f32; 5], false, |request| assert!(request.wait().0.is_err()));
    succeeds(PAIRS, take);
}

#[test]
fn a_misspelt_variable_is_pointed_out_once() {
    for job in succeeds(&["1x2 PARWEAVE_THREADS=3", "3x1 PARWEAVE_THREADS=3"], |_| ()) {
        let note =
            "PARWEAVE_THREADS is not a setting, and is ignored; did you mean PARWEAVE_THREADS_PER_NODE?";
        assert_eq!(job.stderr, format!("parweave: {note}\n"));
    }
}

#[test]
fn a_thread_that_cannot_start_is_an_error() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    let main = || {
        setrlimit(Resource::As, Rlimit { current: Some(32 << 30), maximum: None }).unwrap();
        parweave::run(|_| ()).map(drop)
    };
    let layouts = ["1x1 stack-size=64GiB", "2x1 stack-size=64GiB"];
    for job in launch(test_of(&main), &layouts, main) {
        let which = if job.layout.starts_with('1') { "its threads" } else { "its helper thread" };
        job.assert_failure(&[&format!("could not start {which}")]);
    }
}

#[test]
fn a_long_error_crosses_nodes_whole() {
    fails(&["1x2", "2x1"], &[&("long ".repeat(30_000) + "end")], |image| {
        assert!(image.rank() == 0, "{}end", "long ".repeat(30_000));
    });
}
