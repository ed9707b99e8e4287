//! How much memory a suite's buffers may take.

use std::hash::{DefaultHasher, Hash, Hasher};

use parweave::{Min, Team};
use sysinfo::System;

use crate::bench::units::parse_bytes;

/// The option of the suites whose buffers grow with the job.
#[derive(clap::Args)]
pub struct MemoryLimit {
    /// Memory for the buffers of all images on one host [default: half of what is available]
    #[arg(long, short = 'M', value_name = "SIZE")]
    #[arg(value_parser = parse_bytes::<1>, allow_negative_numbers = true)]
    memory_limit: Option<usize>,
}

impl MemoryLimit {
    /// The bytes that each image may allocate: the same on all, so that all make one plan. Collective.
    pub fn per_image(&self, world: &Team) -> usize {
        let per_host =
            self.memory_limit.or_else(|| Some(parweave::available_memory()? / 2)).unwrap_or(usize::MAX);
        let mut share = [(per_host / images_on_this_host(world)) as u64];
        world.reduce_all_in_place(&mut share, Min);
        share[0] as usize
    }
}

fn images_on_this_host(world: &Team) -> usize {
    let mut hasher = DefaultHasher::new();
    System::host_name().ok().hash(&mut hasher);
    let this_host = hasher.finish();
    let mut hosts = vec![0; world.size()];
    world.gather_all(&[this_host], &mut hosts);
    // At least this image, even if the gather is broken: the suite is about to find that out.
    hosts.iter().filter(|&&host| host == this_host).count().max(1)
}
