//! Messages that nobody receives.

use crate::harness::{fails, succeeds};
use bytemuck::{Pod, Zeroable};

const PAIRS: &[&str] = &["1x2", "2x1"];

#[test]
fn messages_on_a_dropped_team_give_their_room_back() {
    for job in succeeds(&["1x3", "3x1"], |image| {
        let (world, data) = (image.world(), vec![7u8; 30_000]);
        // Together they are several times an image's room, and some come after their team has gone.
        for round in 0..40 {
            let team = world.split(0, 0);
            if image.rank() == 0 {
                for to in 1..3 {
                    (0..10).for_each(|_| team.send(&data, to, 4));
                    team.send_vec(vec![0u8; 1 << 20], to, 4);
                }
            } else if round % 2 == 0 {
                team.probe(0, 4);
            }
            drop(team);
            world.barrier();
        }
        let (next, previous) = ((image.rank() + 1) % 3, (image.rank() + 2) % 3);
        [next, previous].into_iter().for_each(|to| world.send(&data, to, 0));
        [next, previous]
            .into_iter()
            .for_each(|from| assert_eq!(world.receive_vec::<u8>(from, 0).unwrap().1, data));
    }) {
        let note = "dropped a team without receiving a message from image 0 with tag 4";
        assert!(job.stderr.lines().count() == 1 && job.stderr.contains(note), "{job:#?}");
    }
}

#[test]
fn a_message_that_can_still_be_received_is_kept() {
    for job in succeeds(&["1x4", "4x1"], |image| {
        let (world, next, previous) = (image.world(), (image.rank() + 1) % 4, (image.rank() + 3) % 4);
        for round in 0..200u32 {
            // It may reach an image that is still making the team.
            let team = world.split(0, 0);
            (0..2).for_each(|tag| team.send(&[round], next, tag));
            let (handle, mut got) = (team.handle(), [[0], [0]]);
            let [by_handle, by_request] = &mut got;
            drop(team);
            image.scope(|scope| {
                handle.receive(by_handle, previous, 0).unwrap();
                handle.start(scope).receive(by_request, previous, 1);
                drop(handle);
            });
            assert_eq!(got, [[round]; 2]);
        }
        world.send(&[0], next, 9);
        image.node_team().send(&[0], 0, 9);
    }) {
        assert_eq!(job.stderr, "");
    }
}

#[test]
fn a_deadlock_shows_the_messages_that_match_no_receive() {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct Particle([f32; 3]);

    let words = [
        "image 0: receive from rank 1 with tag 7",
        "messages that no receive has matched:",
        "image 0: 2 from rank 1 with tag 8, of f64",
        "image 0: 1 from rank 0 of a team (image 1) with tag 7, of jobs::unread::",
        "::Particle",
    ];
    fails(PAIRS, &words, |image| {
        let (world, reversed) = (image.world(), image.world().split(0, 1 - image.rank()));
        if image.rank() == 1 {
            (0..2).for_each(|_| world.send(&[0f64], 0, 8));
            reversed.send(&[Particle([0.0; 3])], 1, 7);
        }
        world.receive(&mut [0f64], 1 - image.rank(), 7).unwrap();
    });
}

#[test]
fn a_deadlock_says_when_a_send_waits_for_room() {
    let words =
        ["image 0: send to rank 1 with tag 1", ", which waits for room", "from rank 0 with tag 1, of u8"];
    fails(PAIRS, &words, |image| {
        (0..1000).for_each(|_| image.world().send(&[0u8; 30_000], 1 - image.rank(), 1));
    });
}
