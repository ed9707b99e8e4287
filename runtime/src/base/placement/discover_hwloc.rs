//! Copies hwloc's tree into plain structs.
//!
//! Keep to the calls used here. In hwloc2 2.2, listing NUMA nodes panics, `name()` frees hwloc's own
//! memory, and `Display` on an object overruns a buffer.
#![allow(unsafe_code)]

use std::iter::successors;

use hwloc2::ObjectType::{self, L1Cache, L2Cache, L3Cache, L4Cache, L5Cache};
use hwloc2::{TopologyFlag, TopologyObject};

use super::{Core, Topology};

// hwloc2 has no binding for it.
unsafe extern "C" {
    safe fn hwloc_get_api_version() -> std::ffi::c_uint;
}

pub(super) fn topology() -> Topology {
    // The crate links with any later hwloc too, and would misread its objects.
    if hwloc_get_api_version() >> 16 != 2 {
        return Topology {
            shortfall: Some("hwloc is not version 2, so every CPU counts as a core"),
            ..Topology::flat()
        };
    }
    // With disallowed CPUs included, nodes in different cgroups number their host's caches alike.
    let Some(tree) = hwloc2::Topology::with_flags(vec![TopologyFlag::IncludeDisallowed]) else {
        let shortfall = Some("hwloc could not read the topology, so every CPU counts as a core");
        return Topology { shortfall, ..Topology::flat() };
    };
    let threads = tree.objects_at_depth(tree.depth() - 1);
    let same_core = |a: &&TopologyObject, b: &&TopologyObject| {
        core_of(a).zip(core_of(b)).is_some_and(|(a, b)| std::ptr::eq(a, b))
    };
    // hwloc offers binding only on the machine that it runs on.
    let synthetic = !tree.support().cpu().set_current_thread();
    let shortfall = if synthetic && std::env::var_os("HWLOC_XMLFILE").is_some() {
        Some(
            "HWLOC_XMLFILE counts as another machine, so nothing is pinned; set HWLOC_THISSYSTEM=1 if it is this one",
        )
    } else if threads.iter().any(|thread| core_of(thread).is_none()) {
        Some("the topology shows no cores, so every CPU counts as one")
    } else if threads.iter().any(|thread| last_cache_of(thread).is_none()) {
        Some("the topology shows no caches, so each package counts as one")
    } else {
        None
    };
    Topology { cores: threads.chunk_by(same_core).map(copy_core).collect(), synthetic, shortfall }
}

fn copy_core(threads: &[&TopologyObject]) -> Core {
    let first = threads[0];
    let index = |object: &TopologyObject| object.logical_index() as usize;
    let package = ancestors(first).find(|object| matches!(object.object_type(), ObjectType::Package));
    Core {
        cpus: threads.iter().map(|thread| thread.os_index() as usize).collect(),
        cache: last_cache_of(first).or(package).map_or(0, index),
        numa: first.nodeset().and_then(|domains| usize::try_from(domains.first()).ok()).unwrap_or(0),
        package: package.map_or(0, index),
    }
}

fn ancestors(object: &TopologyObject) -> impl Iterator<Item = &TopologyObject> {
    successors(object.parent(), |object| object.parent())
}

fn core_of(thread: &TopologyObject) -> Option<&TopologyObject> {
    ancestors(thread).find(|object| matches!(object.object_type(), ObjectType::Core))
}

fn last_cache_of(thread: &TopologyObject) -> Option<&TopologyObject> {
    ancestors(thread)
        .filter(|object| matches!(object.object_type(), L1Cache | L2Cache | L3Cache | L4Cache | L5Cache))
        .last()
}
