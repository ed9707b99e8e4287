//! `--show-placement`: where a node's images run, as the kernel tells their own threads.

use crate::api::image::Image;
use crate::base::config::Pin;
use crate::base::error::say;
use crate::base::placement::mask_of;
use crate::base::sync::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// The lines of the images that have started, by rank.
#[derive(Default)]
pub(super) struct Whereabouts(Mutex<BTreeMap<usize, String>>);

impl Whereabouts {
    /// The last image of a node to call this prints for all. Nobody waits, and a profile sees no call.
    pub fn add(&self, image: &Image) {
        let place = describe().unwrap_or_else(|error| format!("the kernel does not say: {error}"));
        let mut lines = self.0.lock();
        lines.insert(image.rank(), format!("\n  image {}: {place}", image.rank()));
        if lines.len() == image.node_team().size() {
            let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or("this host".into());
            let (node, process, images) =
                (image.node(), std::process::id(), String::from_iter(lines.values().cloned()));
            say(&format_args!("node {node} is process {process} on {}{images}", host.trim()));
        }
    }
}

/// The calling thread's place, and the CPUs that it and the rest of its pool are allowed.
fn describe() -> io::Result<String> {
    let (cpu, numa) = super::kernel::own_cpu()?;
    let mut allowed = BTreeSet::new();
    for mask in rayon::broadcast(|_| mask_of(None)) {
        allowed.extend(mask?);
    }
    let (thread, allowed) = (rustix::thread::gettid().as_raw_nonzero(), Pin::Cpus(Vec::from_iter(allowed)));
    Ok(format!("thread {thread}, on CPU {cpu} in NUMA domain {numa}, allowed {allowed}"))
}
