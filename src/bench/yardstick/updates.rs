//! Atomic adds to random elements of a table that is spread over all images.

use anyhow::{Result, bail, ensure};
use parweave::{Shared, Sum, Team};

use super::step_ns;
use crate::bench::buffer::allocate_pages;

/// Elements in each image's piece.
pub const PIECE_LEN: usize = 1 << 20;
const UPDATES_PER_STEP: usize = 4096;

/// The rank and index of each element that `rank` updates. The peers draw the same, by xorshift.
fn targets(rank: usize, images: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut state = (rank as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    std::iter::repeat_with(move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        ((((state >> 32) * images as u64) >> 32) as usize, state as usize % PIECE_LEN)
    })
}

fn step(world: &Team, table: &Shared<u64>, targets: impl Iterator<Item = (usize, usize)>) {
    for (rank, index) in targets.take(UPDATES_PER_STEP) {
        table.atomic(rank, index).add(1);
    }
    world.barrier();
}

/// The nanoseconds that an image takes for an update, if the table has counted them all. Collective.
pub fn update_ns(world: &Team) -> Result<f64> {
    let mut table = allocate_pages::<u64>(world, PIECE_LEN)?;
    // Keeps page faults out of the timing.
    table.local(|piece| piece.fill(0));
    let (mut targets, mut steps) = (targets(world.rank(), world.size()), 0);
    let ns = step_ns(world, |_| {
        step(world, &table, &mut targets);
        steps += 1;
    });
    let mut total = [table.local(|piece| piece.iter().sum::<u64>())];
    world.reduce_all_in_place(&mut total, Sum);
    let ([total], made) = (total, (steps * UPDATES_PER_STEP * world.size()) as u64);
    ensure!(total == made, "random_updates: the table's total is {total}, expected {made}");
    Ok(ns / UPDATES_PER_STEP as f64)
}

/// Checks that each update of one step reaches the element that it was meant for. Collective.
pub fn check(world: &Team) -> Result<()> {
    let (rank, images) = (world.rank(), world.size());
    let mut table = allocate_pages::<u64>(world, PIECE_LEN)?;
    step(world, &table, targets(rank, images));
    table.local(|piece| {
        let updates = (0..images).flat_map(|sender| targets(sender, images).take(UPDATES_PER_STEP));
        for (_, index) in updates.filter(|&(owner, _)| owner == rank) {
            piece[index] = piece[index].wrapping_sub(1);
        }
        let Some(index) = piece.iter().position(|&excess| excess != 0) else { return Ok(()) };
        bail!("image {rank}: random_updates: element {index} is off by {}", piece[index] as i64)
    })
}
