use crate::harness::{fails, succeeds};
use parweave::bytemuck::{Pod, Zeroable};
use parweave::{Context, Handlers, MAX_ACTIVE_BYTES, Sum};
use std::time::Duration;

const LAYOUTS: &[&str] = &["1x1", "1x2", "1x7", "2x1", "3x2", "2x2 two-hosts"];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Ping(u32);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pong(u32);

#[test]
fn handlers_get_their_payloads_and_reply() {
    succeeds(LAYOUTS, |image| {
        let (me, size) = (image.rank(), image.size());
        let data = |len: u32| Vec::from_iter((0..u128::from(len)).map(|index| index << 100 | index));
        let handlers = Handlers::new()
            .on_payload(|_: &mut Vec<(usize, u32)>, context: &Context, Ping(len), payload: &[u128]| {
                assert!(payload == data(len));
                context.reply(Pong(len));
            })
            .on(|replies, context, Pong(len)| replies.push((context.source(), len)));
        let lens = [0, 1, 35, 36, 37, MAX_ACTIVE_BYTES as u32 / 16 - 1];
        let sent = Vec::from_iter((0..size).flat_map(|to| lens.map(|len| (to, len))));
        let mut replies = Vec::new();
        image.serve(&mut replies, handlers, |active| {
            sent.iter().for_each(|&(to, len)| active.send_with((to + me) % size, Ping(len), &data(len)));
            active.block_until(|replies| replies.len() == sent.len());
        });
        replies.sort();
        assert_eq!(replies, sent);
    });
}

#[test]
fn quiesce_waits_for_all_that_messages_cause_and_no_more() {
    succeeds(LAYOUTS, |image| {
        let size = image.size();
        // Each message of depth n sends two of depth n - 1.
        let spread = |handled: &mut [u64; 6], context: &Context, [round, depth]: [usize; 2]| {
            handled[round] += 1;
            for branch in (1..=2).filter(|_| depth > 0) {
                context.send((context.source() * 3 + branch + depth) % size, [round, depth - 1]);
            }
        };
        image.serve(&mut [0; 6], Handlers::new().on(spread), |active| {
            for round in 0..6 {
                let before = active.with_state(|handled| *handled);
                active.send(0, [round, 2 * round]);
                image.quiesce();
                let mut after = active.with_state(|handled| *handled);
                assert!(
                    after[round + 1..].iter().all(|&handled| handled == 0)
                        && after[..round] == before[..round]
                );
                image.world().reduce_all_in_place(&mut after[round..=round], Sum);
                assert_eq!(after[round], size as u64 * ((2 << (2 * round)) - 1));
            }
        });
    });
}

#[test]
fn the_state_may_be_swapped_between_rounds_without_a_barrier() {
    succeeds(&["1x4", "2x2"], |image| {
        let handlers = Handlers::new().on(|rounds: &mut Vec<u32>, _, round: u32| rounds.push(round));
        image.serve(&mut Vec::new(), handlers, |active| {
            for round in 0..300u32 {
                (0..4).for_each(|to| active.send(to, round));
                image.quiesce();
                assert_eq!(active.with_state(std::mem::take), [round; 4]);
            }
        });
    });
}

#[test]
fn a_flood_of_a_busy_image_is_bounded() {
    succeeds(&["1x3", "3x1"], |image| {
        let before = crate::harness::memory_kib("VmHWM");
        let mut handled = 0;
        image.serve(
            &mut handled,
            Handlers::new().on(|handled: &mut u32, _, _: [u64; 8]| *handled += 1),
            |active| {
                if image.rank() == 0 {
                    std::thread::sleep(Duration::from_millis(700));
                }
                (0..400_000).for_each(|_| active.send(0, [0u64; 8]));
            },
        );
        assert_eq!(handled, if image.rank() == 0 { 1_200_000 } else { 0 });
        assert!(crate::harness::memory_kib("VmHWM") - before < 32 << 10);
    });
}

#[test]
fn polling_threads_handle_messages_and_wake_a_blocked_image() {
    succeeds(&["1x2", "2x1"], |image| {
        let handlers = Handlers::new()
            .on(|_: &mut (u32, bool), context: &Context, Ping(step)| context.reply(Pong(step)))
            .on(|state, _, Pong(step)| state.0 = step)
            .on(|state, _, (): ()| state.1 = true);
        image.serve(&mut (0, false), handlers, |active| {
            let handle = active.handle();
            std::thread::scope(|threads| {
                threads.spawn(|| handle.block_until(|state| state.1));
                threads.spawn(|| {
                    while !handle.with_state(|state| state.1) {
                        handle.poll();
                    }
                });
                // Image 1 is in the join all the while.
                if image.rank() == 0 {
                    for step in 1..=200 {
                        active.send(1, Ping(step));
                        active.block_until(|state| state.0 == step);
                    }
                    (0..2).for_each(|to| active.send(to, ()));
                }
            });
        });
    });
}

#[test]
fn services_nest() {
    succeeds(&["1x3", "2x2"], |image| {
        let adder = || Handlers::new().on(|total: &mut usize, _, term: usize| *total += term);
        let (mut outer, mut inner) = (0, 0);
        image.serve(&mut outer, adder(), |first| {
            image.serve(&mut inner, adder(), |second| {
                for to in 0..image.size() {
                    first.send(to, 1usize);
                    second.send(to, 100usize);
                }
            });
        });
        assert_eq!((outer, inner), (image.size(), 100 * image.size()));
    });
}

#[test]
fn misuse_of_handlers_is_explained() {
    let ping = || Handlers::new().on(|(): &mut (), _, _: Ping| {});
    fails(
        &["1x2"],
        &["no handler takes this argument", "Pong to image 0 at tests/jobs/active.rs"],
        |image| {
            image.serve(&mut (), ping(), |active| active.send(0, Pong(0)));
        },
    );
    fails(&["1x2"], &["the handler takes no payload"], |image| {
        image.serve(&mut (), ping(), |active| active.send_with(0, Ping(0), &[1u8]));
    });
    fails(&["1x2", "2x1"], &["disagree", "image 0: serve", "image 1: serve"], |image| {
        image.serve(&mut (), if image.rank() == 0 { ping() } else { Handlers::new() }, |_| {});
    });
    fails(&["1x2", "2x1"], &["a handler", "made a call that may wait"], |image| {
        let handle = image.world().handle();
        let handlers =
            Handlers::new().on(|(): &mut (), _, _: Ping| _ = handle.receive(&mut [0u8], None, None));
        image.serve(&mut (), handlers, |active| active.send(0, Ping(0)));
    });
    fails(&["1x2", "2x1"], &["image 1 panicked", "bad handler"], |image| {
        let handlers = Handlers::new().on(|(): &mut (), _, _: Ping| panic!("bad handler"));
        image.serve(&mut (), handlers, |active| active.send(1, Ping(0)));
    });
}
