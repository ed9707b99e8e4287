//! Times work that leaves much outstanding, at two sizes. The cost of an item should not grow.
//!
//! `cargo bench --bench backlog`, with the layout in the `PARWEAVE_*` variables.

use parweave::{Image, Request, RequestSet, Sum, Team};
use std::time::Instant;

/// Does some items of work, and calls its last argument once it is ready to be timed.
type Case = fn(&Image, usize, &mut dyn FnMut());

fn neighbours(image: &Image) -> (usize, usize) {
    ((image.rank() + 1) % image.size(), (image.rank() + image.size() - 1) % image.size())
}

fn copy_of_world(image: &Image) -> Team {
    image.world().split(0, image.rank())
}

fn read_in_reverse(image: &Image, items: usize, start: &mut dyn FnMut()) {
    let (world, (next, previous)) = (image.world(), neighbours(image));
    start();
    image.scope(|scope| {
        (0..items as u32).for_each(|tag| _ = world.start(scope).send(&[1u64], next, tag));
        (0..items as u32).rev().for_each(|tag| _ = world.receive(&mut [0u64], previous, tag));
    });
}

fn receives_in_reverse_from_a_set(image: &Image, items: usize, start: &mut dyn FnMut()) {
    let (world, (next, previous), mut buffers) = (image.world(), neighbours(image), vec![[0u64]; items]);
    start();
    image.scope(|scope| {
        let receive = |(tag, buffer): (u32, _)| world.start(scope).receive::<u64>(buffer, previous, tag);
        let mut set =
            RequestSet::from_iter((0..).zip(buffers.iter_mut().map(|one| &mut one[..])).map(receive));
        world.barrier();
        (0..items as u32).rev().for_each(|tag| world.send(&[1u64], next, tag));
        while set.wait_any().is_some() {}
    });
}

fn rings_beside_another_teams_backlog(image: &Image, items: usize, start: &mut dyn FnMut()) {
    let (world, other, (next, previous)) = (image.world(), copy_of_world(image), neighbours(image));
    image.scope(|outer| {
        (0..items).for_each(|_| _ = other.start(outer).send(&[1u64], next, 0));
        start();
        for _ in 0..items {
            let mut buffer = [0u64];
            image.scope(|scope| _ = world.start(scope).send_receive(&[1], next, &mut buffer, previous, 0));
        }
        (0..items).for_each(|_| _ = other.receive(&mut [0u64], previous, 0));
    });
}

fn a_call_on_each_team(image: &Image, items: usize, start: &mut dyn FnMut()) {
    let (teams, mut sums) = (Vec::from_iter((0..items).map(|_| copy_of_world(image))), vec![[1u64]; items]);
    start();
    image.scope(|scope| {
        let calls = teams.iter().zip(&mut sums);
        _ = Request::wait_all(calls.map(|(team, sum)| team.start(scope).reduce_all_in_place(sum, Sum)));
    });
}

fn main() -> Result<(), parweave::Error> {
    let cases: [(&str, Case, [usize; 2]); _] = [
        ("messages read in reverse", read_in_reverse, [10_000, 100_000]),
        ("receives in reverse, from a set", receives_in_reverse_from_a_set, [10_000, 100_000]),
        ("rings beside a backlog", rings_beside_another_teams_backlog, [10_000, 100_000]),
        ("a call on each team, then its drop", a_call_on_each_team, [2_000, 20_000]),
    ];
    parweave::run(|image| {
        for (name, case, sizes) in cases {
            for items in sizes {
                let mut began = Instant::now();
                case(image, items, &mut || {
                    image.world().barrier();
                    began = Instant::now();
                });
                image.world().barrier();
                if image.rank() == 0 {
                    println!(
                        "{name:36} {items:7} items {:9} ns each",
                        began.elapsed().as_nanos() / items as u128
                    );
                }
            }
        }
    })?;
    Ok(())
}
