//! Many messages, receives and calls outstanding at once, and taken out of order.

use crate::harness::{fails, succeeds};
use parweave::{Request, RequestSet, Sum};

const LAYOUTS: &[&str] = &["1x3", "2x2"];

#[test]
fn a_backlog_is_read_sender_by_sender_and_with_wildcards() {
    const EACH: u32 = 3000;
    succeeds(LAYOUTS, |image| {
        let world = image.world();
        (0..EACH).for_each(|serial| world.send(&[serial], 0, serial % 3));
        if image.rank() == 0 {
            for from in (0..world.size()).rev() {
                let read = |tag| world.receive_vec::<u32>(from, tag).unwrap().1[0];
                (0..EACH)
                    .filter(|serial| serial % 3 == 2)
                    .for_each(|serial| assert_eq!(read(Some(2)), serial));
                assert_eq!(world.probe(from, 1).tag, 1);
                (0..EACH).filter(|serial| serial % 3 != 2).for_each(|serial| assert_eq!(read(None), serial));
            }
            assert_eq!(world.try_probe(None, None), None);
        }
    });
}

#[test]
fn the_oldest_of_many_receives_gets_a_message() {
    const TAGS: u32 = 500;
    succeeds(LAYOUTS, |image| {
        let (world, next) = (image.world(), (image.rank() + 1) % image.size());
        let previous = (image.rank() + image.size() - 1) % image.size();
        // For each tag, receives that name the source or not, in either order. Then one for anything.
        let sources = |tag: u32| [0, 1].map(|turn| (tag + turn).is_multiple_of(2).then_some(previous));
        let patterns = (0..TAGS).flat_map(|tag| sources(tag).map(|from| (from, Some(tag))));
        let mut buffers = vec![[0u32; 2]; 2 * TAGS as usize + 1];
        image.scope(|scope| {
            for (buffer, (from, tag)) in buffers.iter_mut().zip(patterns.chain([(None, None)])) {
                world.start(scope).receive(buffer, from, tag);
            }
            world.barrier();
            for tag in (0..TAGS).rev() {
                (0..2).for_each(|turn| world.send(&[tag, turn], next, tag));
            }
            world.send(&[TAGS, 0], next, 7);
        });
        assert!((0..).zip(buffers).all(|(index, got)| got == [index / 2, index % 2]));
    });
}

#[test]
fn a_set_gives_requests_as_they_finish_and_reuses_their_indices() {
    succeeds(&["1x2", "2x1"], |image| {
        let world = image.world();
        let order = (0..200u32).map(|step| step * 77 % 200);
        if image.rank() == 0 {
            for tag in order.flat_map(|tag| [tag, tag]) {
                world.receive::<u8>(&mut [], 1, 0).unwrap();
                world.send(&vec![tag; if tag % 50 == 0 { 40_000 } else { 1 }], 1, tag);
            }
            return;
        }
        let mut buffers = vec![Vec::<u32>::new(); 200];
        image.scope(|scope| {
            let receive = |(tag, buffer)| world.start(scope).receive_vec(buffer, 0, tag);
            let mut set = RequestSet::from_iter((0..).zip(&mut buffers).map(receive));
            for (done, tag) in order.enumerate() {
                assert!(set.test_any().is_none() && set.len() == 200 - done);
                world.send::<u8>(&[], 0, 0);
                let (index, (outcome, buffer)) = set.wait_any().unwrap();
                assert_eq!((index, outcome.unwrap().tag, buffer[0]), (tag as usize, tag, tag));
                assert_eq!(set.insert(receive((tag, buffer))), index);
                world.send::<u8>(&[], 0, 0);
                assert_eq!(std::iter::repeat_with(|| set.test_any()).flatten().next().unwrap().0, index);
            }
            assert!(set.is_empty() && set.wait_any().is_none() && set.test_any().is_none());
        });
    });
}

#[test]
fn a_set_takes_requests_that_have_finished_and_leaves_the_rest_to_the_scope() {
    succeeds(&["1x1"], |image| {
        let (world, long, mut got) = (image.world(), vec![1u8; 100_000], vec![0u8; 100_000]);
        image.scope(|scope| {
            let start = world.start(scope);
            let mut sends = RequestSet::from_iter([start.send(&long, 0, 1), start.send(&[2u8], 0, 2)]);
            assert_eq!((sends.wait_any(), sends.test_any()), (Some((1, ())), None));
            drop(sends);
            std::mem::forget(RequestSet::from_iter([start.receive(&mut got, 0, 1)]));
        });
        assert_eq!((got, world.receive_vec::<u8>(0, 2).unwrap().1), (long, vec![2]));
    });
}

#[test]
fn a_set_that_nothing_can_finish_is_a_deadlock() {
    fails(&["1x1", "2x1"], &["deadlock", "wait_any, first for receive from any rank with tag 5"], |image| {
        let mut buffer = [0u8];
        image.scope(|scope| {
            _ = RequestSet::from_iter([image.world().start(scope).receive(&mut buffer, None, 5)]).wait_any()
        });
    });
}

#[test]
fn calls_on_many_teams_finish_in_any_order() {
    const TEAMS: usize = 150;
    succeeds(LAYOUTS, |image| {
        let (world, size) = (image.world(), image.size());
        let teams = Vec::from_iter((0..TEAMS).map(|_| world.split(0, image.rank())));
        for takes_as_they_finish in [false, true] {
            // Long enough to take several steps.
            let mut sums = Vec::from_iter((0..TEAMS).map(|index| vec![index; 1000]));
            let calls = teams.iter().zip(&mut sums);
            if image.rank() == 0 {
                calls.rev().for_each(|(team, sums)| team.reduce_all_in_place(sums, Sum));
            } else {
                image.scope(|scope| {
                    let requests = calls.map(|(team, sums)| team.start(scope).reduce_all_in_place(sums, Sum));
                    if !takes_as_they_finish {
                        return drop(Request::wait_all(requests));
                    }
                    let mut set = RequestSet::from_iter(requests);
                    let finished = std::iter::from_fn(|| set.wait_any());
                    assert_eq!(finished.filter(|(index, sums)| sums[999] == index * size).count(), TEAMS);
                });
            }
            assert!(sums.iter().enumerate().all(|(index, sums)| *sums == [index * size; 1000]));
        }
    });
}
