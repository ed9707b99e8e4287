//! The cores that each node of a host draws on. Nodes with equal pools divide them.

use super::rebind::{Binding, bindings};
use super::{Allowance, Core, Topology};
use crate::base::config::Pin;
use crate::base::error::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub(super) struct Pool {
    /// In topological order, or in the order of a CPU list.
    pub cores: Vec<Core>,
    pub binding: Binding,
}

pub(super) fn cpus_of(cores: &[Core]) -> Vec<usize> {
    let mut cpus: Vec<usize> = cores.iter().flat_map(|core| core.cpus.iter().copied()).collect();
    cpus.sort_unstable();
    cpus.dedup();
    cpus
}

/// The pool of every node in `host`.
pub(super) fn pools(
    topology: &Topology,
    host: &[Allowance],
    cores_per_image: usize,
) -> Result<Vec<Pool>, Error> {
    let pools = host.iter().zip(bindings(topology, host, cores_per_image)).map(|(node, binding)| {
        let binder = node.binder.as_ref().filter(|_| binding == Binding::Replaced);
        let cores = match (&node.listed, &binder.map_or(&node.mask, |binder| &binder.mask)[..]) {
            (Some(listed), mask) => listed_cores(topology, listed, mask)?,
            (None, []) => unmasked_cores(topology),
            (None, mask) => topology.cores_in(mask),
        };
        Ok(Pool { cores, binding })
    });
    let mut pools = pools.collect::<Result<Vec<_>, Error>>()?;
    avoid_narrower_pools(&mut pools, host, cores_per_image);
    Ok(pools)
}

fn listed_cores(topology: &Topology, listed: &[usize], mask: &[usize]) -> Result<Vec<Core>, Error> {
    match listed.iter().find(|cpu| !mask.is_empty() && !mask.contains(cpu)) {
        None => Ok(listed.iter().map(|&cpu| topology.cpu_as_core(cpu)).collect()),
        Some(cpu) => {
            let (listed, mask) = (Pin::Cpus(listed.to_vec()), Pin::Cpus(mask.to_vec()));
            let text =
                format!("--pin {listed}: CPU {cpu} is not among those that this node may use ({mask})");
            Err(Error::new(ErrorKind::Setting, text))
        }
    }
}

/// What to plan on when the mask cannot be read.
fn unmasked_cores(topology: &Topology) -> Vec<Core> {
    if topology.cores.is_empty() { vec![Core::lone(0)] } else { topology.cores.clone() }
}

/// Where unequal pools overlap, the wider leaves the common cores to the narrower, if it can spare them.
fn avoid_narrower_pools(pools: &mut [Pool], host: &[Allowance], cores_per_image: usize) {
    let mut narrowest_first: Vec<usize> = (0..pools.len()).collect();
    narrowest_first.sort_by_cached_key(|&node| (pools[node].cores.len(), cpus_of(&pools[node].cores)));
    let sharers: Vec<Vec<usize>> =
        narrowest_first.chunk_by(|&a, &b| pools[a].cores == pools[b].cores).map(<[_]>::to_vec).collect();

    let mut taken = std::collections::BTreeSet::new();
    for nodes in sharers {
        let wanted: usize = nodes.iter().map(|&node| host[node].images.unwrap_or(1) * cores_per_image).sum();
        let mut free = pools[nodes[0]].cores.clone();
        free.retain(|core| !core.cpus.iter().any(|cpu| taken.contains(cpu)));
        if free.len() >= wanted && nodes.iter().all(|&node| host[node].listed.is_none()) {
            nodes.iter().for_each(|&node| pools[node].cores.clone_from(&free));
        }
        taken.extend(cpus_of(&pools[nodes[0]].cores));
    }
}
