use crate::harness::{compute_until_signalled, fails, shared_name, signal, succeeds};
use parweave::BarrierId::{self, Anonymous, Named, Unnamed};
use parweave::{Image, Mismatch};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

const LAYOUTS: &[&str] = &["1x2", "1x19", "3x2"];

/// One phase, by the means that `step` and the rank pick: all three match one another.
fn phase(image: &Image, step: usize, notify: BarrierId, wait: BarrierId) -> Result<(), Mismatch> {
    match (step + image.rank()) % 3 {
        0 if notify == wait => image.world().named_barrier(notify),
        1 => {
            let mut phase = image.world().notify(notify);
            std::iter::repeat_with(|| phase.try_wait(wait)).flatten().next().unwrap()
        }
        _ => image.world().notify(notify).wait(wait),
    }
}

#[test]
fn nobody_leaves_before_the_last_arrives() {
    succeeds(LAYOUTS, |image| {
        let world = image.world();
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos();
        for step in 0..3 * image.size().min(6) {
            if image.rank() == step * 5 % image.size() {
                std::thread::sleep(Duration::from_millis(5));
            }
            let mut arrived = [now()];
            match step % 3 {
                0 => world.barrier(),
                1 => image.scope(|scope| world.start(scope).barrier().wait()),
                _ => phase(image, step / 3, Anonymous, Anonymous).unwrap(),
            }
            let left = now();
            world.reduce_all_in_place(&mut arrived, parweave::Max);
            assert!(left >= arrived[0]);
        }
    });
}

#[test]
fn the_node_barrier_orders_memory_and_stays_off_the_network() {
    static ARRIVED: AtomicUsize = AtomicUsize::new(0);
    succeeds(&["1x70", "2x3,5"], |image| {
        // The nodes make different numbers of calls.
        for step in 1..=200 + image.node() {
            ARRIVED.fetch_add(1, Relaxed);
            image.node_team().barrier();
            assert_eq!(ARRIVED.load(Relaxed), step * image.node_team().size());
            assert_eq!(image.network_messages(), 0);
            image.node_team().barrier();
        }
    });
}

#[test]
fn names_agree_or_mismatch_as_documented() {
    succeeds(LAYOUTS, |image| {
        let last = |special, usual| if image.rank() == image.size() - 1 { special } else { usual };
        let only_last_fails = if image.rank() == image.size() - 1 { Err(Mismatch) } else { Ok(()) };
        let cases = [
            (Named(7), Named(7), Ok(()), Some(7)),
            (Anonymous, Anonymous, Ok(()), None),
            (Unnamed, Unnamed, Ok(()), None),
            (last(Named(0), Anonymous), Anonymous, Ok(()), Some(0)),
            (last(Named(1), Named(2)), Anonymous, Err(Mismatch), None),
            (Named(u32::MAX), Named(u32::MAX), Ok(()), Some(u32::MAX)),
            (last(BarrierId::Mismatch, Anonymous), Anonymous, Err(Mismatch), None),
            (Anonymous, Named(image.rank() as u32), Ok(()), None),
            (Named(3), last(Named(4), Named(3)), only_last_fails, Some(3)),
            (Named(5), BarrierId::Mismatch, Ok(()), Some(5)),
        ];
        for (step, &(notify, wait, outcome, consensus)) in cases.iter().cycle().take(30).enumerate() {
            assert_eq!(phase(image, step, notify, wait), outcome, "step {step}");
            assert_eq!(image.world().consensus(), consensus, "step {step}");
        }
    });
}

#[test]
fn a_phase_ends_while_the_last_to_notify_computes() {
    succeeds(&["1x12", "2x2"], |image| {
        let name = shared_name(image);
        if image.rank() == 0 {
            std::thread::sleep(Duration::from_millis(50));
            let phase = image.world().notify(Anonymous);
            compute_until_signalled(&name);
            std::thread::scope(|threads| threads.spawn(|| phase.wait(Anonymous)).join()).unwrap().unwrap();
        } else {
            let mut phase = image.world().notify(Anonymous);
            let outcome = phase.try_wait(Anonymous).unwrap_or_else(|| phase.wait(Anonymous));
            assert_eq!(outcome, Ok(()));
            if image.rank() == image.size() - 1 {
                signal(&name);
            }
        }
    });
}

#[test]
fn misusing_a_phase_ends_the_job() {
    fails(
        &["1x2", "2x1"],
        &["a split-phase barrier is open", "barrier at tests/jobs/barriers.rs"],
        |image| {
            let _phase = image.world().notify(Anonymous);
            image.world().barrier();
        },
    );
    fails(&["1x2"], &["a split-phase barrier is open", "consensus at"], |image| {
        let _phase = image.world().notify(Anonymous);
        image.world().consensus();
    });
    fails(&["1x2"], &["a split-phase barrier is open", "return"], |image| {
        drop(image.world().notify(Anonymous))
    });
    fails(&["1x1"], &["waited for already"], |image| {
        let mut phase = image.world().notify(Anonymous);
        (0..2).for_each(|_| _ = phase.try_wait(Anonymous));
    });
}
