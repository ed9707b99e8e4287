//! Deals one pool of cores to the nodes that share it.

use super::Core;
use super::pool::cpus_of;

/// One node's part of a pool.
pub(super) struct Share {
    /// All of its CPUs, including those that no image runs on.
    pub cpus: Vec<usize>,
    /// The CPUs of each of its images.
    pub images: Vec<Vec<usize>>,
}

/// The share of each node, given how many images each has.
pub(super) fn arrange(cores: &[Core], images: &[usize], cores_per_image: usize, spread: bool) -> Vec<Share> {
    let total: usize = images.iter().sum();
    let ranks = images.iter().scan(0, |next, &count| {
        *next += count;
        Some(*next - count..*next)
    });
    if total * cores_per_image <= cores.len() {
        // Shares grow with the images, so that two nodes on two packages get a package each.
        let boundary = |rank: usize| rank * cores.len() / total;
        let share_of = |ranks: std::ops::Range<usize>| {
            whole_cores(
                &cores[boundary(ranks.start)..boundary(ranks.end)],
                ranks.len(),
                cores_per_image,
                spread,
            )
        };
        return ranks.map(share_of).collect();
    }
    let cpus = hardware_threads(cores, total * cores_per_image, spread);
    let seats: Vec<&[usize]> = cpus.chunks_exact(cores_per_image.min(cpus.len())).collect();
    let share_of = |ranks: std::ops::Range<usize>| {
        let images: Vec<_> = ranks.map(|rank| seats[rank * seats.len() / total].to_vec()).collect();
        let mut cpus = images.concat();
        cpus.sort_unstable();
        cpus.dedup();
        Share { cpus, images }
    };
    ranks.map(share_of).collect()
}

/// Gives each image the first hardware thread of cores that are its own.
fn whole_cores(cores: &[Core], images: usize, cores_per_image: usize, spread: bool) -> Share {
    let cpus_of_image = |image: usize| {
        let first = if spread { image * cores.len() / images } else { image * cores_per_image };
        cores[first..first + cores_per_image].iter().map(|core| core.cpus[0]).collect()
    };
    Share { cpus: cpus_of(cores), images: (0..images).map(cpus_of_image).collect() }
}

/// Up to `wanted` CPUs in the cores' order. Every core gives one before any gives a second.
fn hardware_threads(cores: &[Core], mut wanted: usize, spread: bool) -> Vec<usize> {
    let mut used = vec![0; cores.len()];
    loop {
        let spare: Vec<usize> =
            (0..cores.len()).filter(|&core| used[core] < cores[core].cpus.len()).collect();
        let count = wanted.min(spare.len());
        if count == 0 {
            return cores.iter().zip(used).flat_map(|(core, used)| &core.cpus[..used]).copied().collect();
        }
        for turn in 0..count {
            used[spare[if spread { turn * spare.len() / count } else { turn }]] += 1;
        }
        wanted -= count;
    }
}
