//! Breadth-first search of a graph whose degrees follow a power law. Vertices are dealt round the
//! images, and an active message to its owner visits one.

use clap::Parser;
use parweave::{Handlers, Max, Sum};
use std::time::Instant;

const UNSEEN: u32 = u32::MAX;

#[derive(Parser)]
struct Arguments {
    #[arg(default_value = "100000")]
    vertices: std::num::NonZeroU32,
    #[arg(default_value = "1")]
    repeats: std::num::NonZeroU32,
}

struct Search {
    depths: Vec<u32>,
    found: Vec<u32>,
    depth: u32,
}

/// A random vertex, most often a low one.
fn endpoint(seed: usize, vertices: u32) -> u32 {
    let x = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32;
    ((((x * x) >> 32) * u64::from(vertices)) >> 32) as u32
}

fn main() -> Result<(), parweave::Error> {
    let Arguments { vertices, repeats } = Arguments::parse();
    parweave::run(|image| {
        let (world, rank, size, n) = (image.world(), image.rank(), image.size() as u32, vertices.get());
        let mut outgoing = vec![Vec::new(); image.size()];
        for edge in world.share(8 * n as usize) {
            let (u, v) = (endpoint(2 * edge, n), endpoint(2 * edge + 1, n));
            outgoing[(u % size) as usize].push([u / size, v]);
            outgoing[(v % size) as usize].push([v / size, u]);
        }
        let mut edges = world.exchange_uneven(&outgoing);
        edges.sort_unstable();
        let own = world.share(n as usize).len();
        let starts = Vec::from_iter((0..=own as u32).map(|u| edges.partition_point(|edge| edge[0] < u)));
        let targets = Vec::from_iter(edges.iter().map(|edge| edge[1]));
        let neighbours = |u: usize| &targets[starts[u]..starts[u + 1]];
        let visit = |search: &mut Search, _: &parweave::Context, u: u32| {
            if search.depths[u as usize] == UNSEEN {
                search.depths[u as usize] = search.depth;
                search.found.push(u);
            }
        };
        let mut search = Search { depths: vec![UNSEEN; own], found: Vec::new(), depth: 0 };

        world.barrier();
        let started = Instant::now();
        for _ in 0..repeats.get() {
            search.depths.fill(UNSEEN);
            search.depth = 1;
            let mut frontier = Vec::from_iter((rank == 0).then_some(0));
            frontier.iter().for_each(|&root| search.depths[root as usize] = 0);
            image.serve(&mut search, Handlers::new().on_batched(visit), |active| {
                loop {
                    active.batched(|batch| {
                        for &u in &frontier {
                            neighbours(u as usize)
                                .iter()
                                .for_each(|v| batch.send((v % size) as usize, v / size));
                        }
                    });
                    if world.reduce_all_value(frontier.len(), Sum) == 0 {
                        break;
                    }
                    image.quiesce();
                    active.with_state(|search| {
                        frontier = std::mem::take(&mut search.found);
                        search.depth += 1;
                    });
                }
            });
        }
        let seconds = world.reduce_all_value(started.elapsed().as_secs_f64(), Max);

        // Only true distances put every vertex one step beyond its nearest neighbour.
        let all = world.collect(&search.depths);
        for (u, &depth) in search.depths.iter().enumerate() {
            let nearest =
                neighbours(u).iter().map(|v| all.piece((v % size) as usize)[(v / size) as usize]).min();
            assert_eq!(depth, if rank + u == 0 { 0 } else { nearest.unwrap_or(UNSEEN).saturating_add(1) });
        }
        if rank == 0 {
            let reached = all.iter().filter(|&&depth| depth != UNSEEN).count();
            println!("{reached} of {n} vertices reached, to depth {}, in {seconds:.6} s", search.depth - 2);
        }
    })?;
    Ok(())
}
