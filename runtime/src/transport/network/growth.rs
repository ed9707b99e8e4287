//! Counts the messages and rounds of the real schedules on many simulated nodes.

use super::channel::Network;
use super::delivery::{Spans, Traffic};
use super::link::Link;
use super::value::{Spread, Value};
use super::wire::Fabric;
use crate::base::span::{Source, Target};
use crate::base::wait::{Poison, Waiters};
use crate::engine::collective::{Erased, Sum};
use crate::transport::node::{Exposed, Inbox};
use std::sync::Arc;
use std::task::{Context, Waker};

/// Runs `call` on every node. Returns the most messages that one sent, and the rounds that it took.
fn count(nodes: usize, call: impl AsyncFn(Link<'_>)) -> (u64, u32) {
    let (fabrics, first_ranks) = (Fabric::simulate(nodes), Arc::<[usize]>::from_iter(0..=nodes));
    let open = |fabric| {
        let waiters = Arc::new(Waiters::new(1, false, true, Poison::new(false)));
        Network::open(
            fabric,
            first_ranks.clone(),
            [Inbox::open().0].into(),
            Arc::new(Exposed::new(1)),
            waiters,
        )
    };
    let networks = Vec::from_iter(fabrics.iter().map(open));
    let link = |(group, network)| Link {
        network,
        team: 0,
        nodes: &first_ranks[..nodes],
        group,
        image: 0,
        call: 0,
        signature: 0,
        is_lean: false,
        own_lane: network.lane_into(group, 0),
    };
    let mut calls = Vec::from_iter(networks.iter().enumerate().map(|node| Box::pin(call(link(node)))));
    let has_all_finished = |_: &u32| {
        calls.retain_mut(|call| call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        fabrics[0].next_round();
        calls.is_empty()
    };
    let rounds = (0..100).find(has_all_finished).unwrap();
    (networks.iter().map(Network::messages_sent).max().unwrap(), rounds)
}

async fn reduce_all(link: Link<'_>, len: usize) {
    let (mut value, mut room, sum) = (vec![link.group], [0usize], Erased::<usize, _>::new(Sum));
    let (output, room) = (Target::of_mut(&mut value[..len]), Target::of_mut(&mut room));
    let reduction = Some((&sum as _, room));
    Spread::new(link, Value { input: output.source(), output, reduction, element_size: 8, ..Value::NOTHING })
        .run()
        .await;
    assert!(len == 0 || value == [(0..link.nodes.len()).sum::<usize>()]);
}

#[test]
fn messages_and_rounds_grow_with_the_logarithm_of_the_nodes() {
    for nodes in [2, 3, 16, 100, 256, 1000, 4096] {
        let (barrier, reduction) = (
            count(nodes, async |link| reduce_all(link, 0).await),
            count(nodes, async |link| reduce_all(link, 1).await),
        );
        println!("{nodes} nodes: (messages, rounds) of a barrier {barrier:?}, of a reduce_all {reduction:?}");
        let (least, extras) = (nodes.ilog2(), u32::from(!nodes.is_power_of_two()));
        for (messages, rounds) in [barrier, reduction] {
            assert_eq!(messages, u64::from(least + extras));
            assert!((least..=least + 2 * extras).contains(&rounds));
        }
    }
}

/// Two words from each group to each other, or one if their numbers add up to an odd one.
struct Pairs<'a> {
    me: usize,
    source: Source<'a>,
    target: Target<'a>,
}

fn words_between(one: usize, other: usize) -> usize {
    2 - (one + other) % 2
}

impl Traffic for Pairs<'_> {
    fn outgoing(&self, to: usize) -> Spans<'_, false> {
        Spans::from_iter([self.source.block(to, 16).slice(0..8 * words_between(self.me, to))])
    }

    fn incoming(&self, from: usize) -> Spans<'_, true> {
        Spans::from_iter([self.target.block(from, 16).slice(0..8 * words_between(self.me, from))])
    }
}

#[test]
fn a_direct_delivery_reaches_each_group_once_in_any_number_of_windows() {
    for (nodes, skips_short) in
        [2, 3, 33, 34, 66, 100].into_iter().flat_map(|nodes| [(nodes, false), (nodes, true)])
    {
        let (messages, _) = count(nodes, async |link| {
            let me = link.group;
            let (sent, mut got) =
                (Vec::from_iter((0..nodes).map(|to| [me + 1, to + 1])), vec![[0; 2]; nodes]);
            let pairs = Pairs { me, source: Source::of(&sent), target: Target::of_mut(&mut got) };
            match skips_short {
                true => link.deliver_long(&pairs, 8).await,
                false => link.deliver(&pairs, false, usize::MAX).await,
            }
            let expected = |from| match words_between(me, from) {
                _ if from == me => [0; 2],
                2 => [from + 1, me + 1],
                _ => [if skips_short { 0 } else { from + 1 }, 0],
            };
            assert_eq!(got, Vec::from_iter((0..nodes).map(expected)));
        });
        assert_eq!(messages as usize, if skips_short { (nodes - 1) / 2 } else { nodes - 1 });
    }
}
