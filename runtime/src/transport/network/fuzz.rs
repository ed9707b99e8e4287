//! Feeds a node frames that are nearly right. It must take each or refuse it, and never crash.
//!
//! `FUZZ_FRAMES` sets how many, and `FUZZ_SEED` the first one's seed.

use super::channel::Remote;
use super::frame::Frame;
use super::link::Link;
use super::record::*;
use super::value::{Spread, Value};
use super::wire::Fabric;
use crate::base::element::Element;
use crate::base::envelope::{Class, Content, Envelope};
use crate::base::error::ErrorKind;
use crate::base::span::{Source, Target};
use crate::base::wait::{Poison, Waiters};
use crate::engine::collective::{Erased, Sum};
use crate::engine::{Actor, Keeper, Query, Runtime};
use crate::transport::node::{Allocation, Arithmetic, Piece, SemaphoreId, Update};
use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Waker};

/// Mostly one that fits, and otherwise one near some limit.
fn number(rng: &mut Rng, fitting: &[u64]) -> u64 {
    match rng.u8(..16) {
        0 => (1u64 << rng.u32(..64)).wrapping_add_signed(rng.i64(-1..=1)),
        1 => rng.u64(..70).wrapping_sub(4),
        _ => *rng.choice(fitting).unwrap(),
    }
}

fn append_random_record(frame: &mut Frame, rng: &mut Rng, semaphore: SemaphoreId) {
    let rts =
        [&[0][..], &[16, 16, 24, 70_000], &[0, 1, 1 << 48, 1 << 48 | 1]].map(|fitting| number(rng, fitting));
    let words = match rng.u8(..4) {
        0 => rts.to_vec(),
        _ => Vec::from_iter((0..rng.usize(..6)).map(|_| number(rng, &[0, 1, 1, 2, 3, 8]))),
    };
    let odd_bytes = if rng.u8(..8) == 0 { rng.usize(..8) } else { 0 };
    let payload = [Source::of(&words), Source::of(&[0u8; 8][..odd_bytes])];
    let contents = [
        Content::Eager,
        Content::RequestToSend,
        Content::Owned,
        Content::Push,
        Content::Finished,
        Content::Active,
        Content::Reply,
    ];
    let (kind, content) = (rng.u8(..14), rng.choice(contents).unwrap());
    let update = rng.choice([Update::Load, Update::CompareSwap, Update::Add, Update::Min]).unwrap();
    let mut any = |fitting: &[u64]| number(rng, fitting);
    match kind {
        0 | 1 => {
            let pair = GroupPair { team: any(&[0]), to: any(&[0]) as u32, from: any(&[1]) as u32 };
            let head = CollectiveHead::new(pair, any(&[0]), any(&[0]));
            match kind {
                0 => frame.append(&head, &payload),
                _ => frame.append(&LongCollectiveHead { head, rts: bytemuck::cast(rts) }, &[]),
            }
        }
        2 => {
            let [request, lane, tag] = [&[1 << 32][..], &[1], &[256, 257, u32::MAX.into()]].map(any);
            frame.append(&ClearToSend { request, lane: lane as u32, tag: tag as u32 }, &[]);
        }
        3 => frame.append(&NoticeHead { is_last: any(&[1]) as u32 }, &[Source::of(br#""Wave""#)]),
        4 => frame.append(&Credit { rank: any(&[1]) as u32, class: Class::Tagged, bytes: any(&[96]) }, &[]),
        5 | 6 => {
            let [array, start, stride, item, count, to, is_get, is_indexed] =
                [&[0][..], &[0, 8, 56], &[8], &[8, 16], &[1, 2], &[0], &[0, 1], &[0, 1]].map(any);
            let (item, count, to, is_get, is_indexed) =
                (item as u32, count as u32, to as u32, is_get as u16, is_indexed as u16);
            frame.append(&CopyHead { array, start, stride, item, count, to, is_get, is_indexed }, &payload);
        }
        7 => {
            let [array, offset, to, width] = [&[0][..], &[0, 56], &[0], &[8, 8, 4]].map(any);
            let head = UpdateHead {
                array,
                offset,
                to: to as u32,
                update,
                arithmetic: Arithmetic::Float,
                width: width as u16,
                ..bytemuck::checked::cast([0u64; 4])
            };
            frame.append(&head, &payload);
        }
        8 => frame.append(&SignalHead { id: semaphore, count: any(&[1]) as u32, from: 1 }, &[]),
        9 => {
            let [bytes, rank, lane, is_answer] = [&[0][..], &[1], &[1], &[0, 1]].map(any);
            frame.append(
                &Confirm { bytes, rank: rank as u32, lane: lane as u16, is_answer: is_answer as u16 },
                &[],
            );
        }
        10 => frame.append(&bytemuck::cast::<_, LikeLast>(any(&[0]) as u32), &payload),
        _ => {
            let element = if content == Content::Reply { 0 } else { Element::of::<u64>().fingerprint() };
            let [origin, tag, context, element, to] = [&[1][..], &[0], &[0, 2], &[element], &[0]].map(any);
            let envelope =
                Envelope { content, origin: origin as u32, source: 1, tag: tag as u32, context, element };
            frame.append(&MessageHead::new(&envelope, to as usize), &payload);
        }
    }
}

/// Gives one frame to a node with every kind of request open. Returns whether it was taken.
fn feed(seed: u64) -> bool {
    let (rng, fabrics) = (&mut Rng::with_seed(seed), Fabric::simulate(2));
    let waiters = Arc::new(Waiters::new(1, false, true, Poison::new(false)));
    let actor = Actor::new(Arc::new(Runtime::new(waiters, Some(&fabrics[0]), &[1, 1])), 0);
    let (network, exposed) = (actor.runtime.network(), &actor.runtime.exposed);
    let allocation = Allocation::new(&[8, 8], 1, 1).unwrap();
    allocation.pieces[0].get_or_init(|| Arc::new(Piece::new(64, 8, 8).unwrap()));
    exposed.arrays.lock().insert(0, Some(Arc::new(allocation)));
    let (semaphore, _) = exposed.counters[0].open(0, false);

    // The odd buffers are guards.
    let (mut buffers, mut values, long) = ([[7u64; 2]; 8], Vec::<u64>::new(), vec![0u8; 70_000]);
    let [received, _, fetched, _, spread, _, room, _] = &mut buffers;
    let query = Query { peer: Query::ANY, tag: Query::ANY, ..Query::untagged(&"", 1) };
    let (vec, long) = (&mut values, &long[..]);
    let envelope = Envelope { content: Content::Eager, origin: 0, source: 0, tag: 0, context: 0, element: 0 };
    let is_taken = Keeper::revoking(&actor, |[first, second, fetcher, sender]| {
        if rng.bool() {
            first.receive(&query, received);
            second.receive_vec(&query, vec);
        } else {
            first.receive_vec(&query, vec);
            second.receive(&query, received);
        }
        fetcher.fetch(&query, fetched);
        // Without credit, the send awaits clearance.
        let (to, spent) = (Remote { rank: 1, node: 1 }, if rng.bool() { network.credit } else { 0 });
        network.write(1, |outgoing| network.spend(outgoing, to, Class::Long, spent, false));
        sender.send(1, envelope, || query, long);
        deliver((seed, rng), &actor, &fabrics, semaphore, [spread, room])
    });
    drop(actor);
    assert!(buffers.iter().skip(1).step_by(2).all(|guard| *guard == [7; 2]), "seed {seed}");
    is_taken
}

/// Starts a collective, sends the frame, and cuts the wire.
fn deliver(
    (seed, rng): (u64, &mut Rng),
    actor: &Actor,
    fabrics: &[Fabric],
    semaphore: SemaphoreId,
    [spread, room]: [&mut [u64]; 2],
) -> bool {
    let network = actor.runtime.network();
    let link = Link {
        network,
        team: 0,
        nodes: &[0, 1],
        group: 0,
        image: 0,
        call: 0,
        signature: 0,
        is_lean: false,
        own_lane: 0,
    };
    let (sum, output, spreads) = (Erased::<u64, _>::new(Sum), Target::of_mut(spread), rng.bool());
    let mut call = Box::pin(async {
        let reduction = Some((&sum as _, Target::of_mut(room)));
        match spreads {
            true => {
                Spread::new(
                    link,
                    Value { input: output.source(), output, reduction, element_size: 8, ..Value::NOTHING },
                )
                .run()
                .await
            }
            false => link.route(false, |_, _| (), |_, _| Some(())).await,
        }
    });

    let (mut frame, mut numbers) = <(Frame, super::order::Number)>::default();
    (0..rng.usize(1..4)).for_each(|_| append_random_record(&mut frame, rng, semaphore));
    let (fault, at) = (rng.u8(..8), rng.usize(..frame.len()));
    // A cut that is not marked leaves a part of a record.
    let rest = (fault < 2).then(|| frame.cut(Vec::new()));
    frame.stamp(numbers.draw(), fault == 0);
    if fault == 2 {
        frame.bytes[at] ^= 1 << rng.u8(..8);
    }
    let channel = fabrics[1].open_channel();
    _ = channel.send_frame(0, frame.len(), &mut frame.bytes);
    if let Some(mut rest) = rest.filter(|_| fault == 0) {
        rest.stamp(numbers.draw(), false);
        _ = channel.send_frame(0, rest.len(), &mut rest.bytes);
    }
    fabrics[1].next_round();
    let crash = catch_unwind(AssertUnwindSafe(|| {
        actor.poll_messages();
        actor.poll_messages();
        _ = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    }));
    fabrics[0].cut();
    network.poll();
    network.poll();
    drop(call);
    // A job that has been failed may unwind, with no message.
    assert!(
        crash.is_ok() || crash.is_err_and(|payload| !payload.is::<String>() && !payload.is::<&str>()),
        "seed {seed}"
    );
    let cause = actor.waiters().poison.cause();
    assert!(
        cause.as_ref().is_none_or(|cause| matches!(cause.kind(), ErrorKind::Network | ErrorKind::Misuse)),
        "seed {seed}: {cause:?}"
    );
    cause.is_none()
}

#[test]
fn no_frame_crashes_a_node() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, frames): (u64, u64) = (setting("FUZZ_SEED", 0), setting("FUZZ_FRAMES", 10_000));
    let taken = (first..first + frames).filter(|&seed| feed(seed)).count() as u64;
    // Frames that were all refused at the door would prove little.
    assert!((frames / 10..=frames - frames / 10).contains(&taken), "{taken} of {frames} were taken");
}
