//! The machine, as plain structs.

use std::sync::OnceLock;

use super::discover;

/// A host's cores, and the caches, NUMA domains and packages that they share.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// The cores, with those that share something next to each other.
    pub cores: Vec<Core>,
    /// Whether this describes some other machine, given by `HWLOC_SYNTHETIC` or `HWLOC_XMLFILE`.
    /// Images are then planned on all of it, and not pinned.
    pub synthetic: bool,
    /// What discovery could not find, and what is assumed instead.
    pub shortfall: Option<&'static str>,
}

/// A physical core.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Core {
    /// Its hardware threads, numbered as the system numbers CPUs.
    pub cpus: Vec<usize>,
    /// The index of its last-level cache.
    pub cache: usize,
    /// The system's number for its NUMA domain.
    pub numa: usize,
    /// The index of its package.
    pub package: usize,
}

impl Core {
    /// A CPU of which nothing else is known.
    pub(super) fn lone(cpu: usize) -> Self {
        Self { cpus: vec![cpu], cache: 0, numa: 0, package: 0 }
    }
}

impl Topology {
    /// This host's topology, discovered on first use. Without the `hwloc` feature it is flat: each
    /// CPU in the affinity mask is a core, and all share one cache. Not collective.
    pub fn of_host() -> &'static Self {
        static HOST: OnceLock<Topology> = OnceLock::new();
        HOST.get_or_init(discover::topology)
    }

    /// Every CPU in the calling thread's mask as a core of its own.
    pub(super) fn flat() -> Self {
        let cores = super::affinity::own_mask().unwrap_or_default().into_iter().map(Core::lone).collect();
        Self { cores, synthetic: false, shortfall: None }
    }

    pub(super) fn cpus(&self) -> Vec<usize> {
        let mut cpus: Vec<usize> = self.cores.iter().flat_map(|core| core.cpus.iter().copied()).collect();
        cpus.sort_unstable();
        cpus
    }

    /// The cores, cut down to the CPUs of a sorted mask. A CPU that discovery missed counts as a core.
    pub(super) fn cores_in(&self, mask: &[usize]) -> Vec<Core> {
        let mut cores = self.cores.clone();
        cores.retain_mut(|core| {
            core.cpus.retain(|cpu| mask.binary_search(cpu).is_ok());
            !core.cpus.is_empty()
        });
        let known = self.cpus();
        cores.extend(mask.iter().copied().filter(|cpu| known.binary_search(cpu).is_err()).map(Core::lone));
        cores
    }

    /// One hardware thread, as if it were a whole core.
    pub(super) fn cpu_as_core(&self, cpu: usize) -> Core {
        let core = self.cores.iter().find(|core| core.cpus.contains(&cpu));
        core.map_or(Core::lone(cpu), |core| Core { cpus: vec![cpu], ..*core })
    }
}
