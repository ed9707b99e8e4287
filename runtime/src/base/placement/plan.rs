//! Turns a host's allowances into places for one node's images, and pins threads to them.

use std::collections::BTreeMap;
use std::io;

use super::arrange::{Share, arrange};
use super::pool::{Pool, cpus_of, pools};
use super::rebind::Binding;
use super::{Allowance, Core, Topology, affinity};
use crate::base::config::{Config, MAX_IMAGES, Pin};
use crate::base::error::{Error, ErrorKind};

/// Where one image runs. An image that spans several caches, NUMA domains or packages counts as
/// being in those of its first CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// One CPU for each of its cores. With [`Pin::None`], every CPU that its node may use.
    pub cpus: Vec<usize>,
    /// The index of its last-level cache.
    pub cache: usize,
    /// The system's number for its NUMA domain.
    pub numa: usize,
    /// The index of its package.
    pub package: usize,
}

/// Where one node's images run.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// In rank order, which is topological order unless a CPU list gives another.
    pub images: Vec<Place>,
    /// Whether the host's threads outnumber the CPUs or the quota that this node's run on.
    pub crowded: bool,
    /// What the user should be told. Of a host's nodes, only one gets each note.
    pub notes: Vec<String>,
    node_cpus: Vec<usize>,
    /// False with [`Pin::None`], where workers float as their image does.
    pins_workers: bool,
    /// False if the CPUs planned on may not be ours.
    sets_masks: bool,
}

impl Plan {
    /// Pins the calling thread to the `worker`-th core of the node's `image`-th image, wrapping round.
    pub(crate) fn pin_worker(&self, image: usize, worker: usize) -> io::Result<()> {
        let cpus = &self.images[image].cpus;
        if self.pins_workers { self.confine(&[cpus[worker % cpus.len()]]) } else { self.confine(cpus) }
    }

    /// Gives the calling thread all the CPUs of the node's `image`-th image.
    pub(crate) fn pin_image(&self, image: usize) -> io::Result<()> {
        self.confine(&self.images[image].cpus)
    }

    /// Gives the calling thread all of the node's CPUs.
    pub(crate) fn unpin(&self) -> io::Result<()> {
        self.confine(&self.node_cpus)
    }

    fn confine(&self, cpus: &[usize]) -> io::Result<()> {
        // Leaving a right mask alone lets `--pin none` run where the system forbids pinning.
        if !self.sets_masks || affinity::mask_of(None)? == cpus { Ok(()) } else { affinity::pin(cpus) }
    }
}

/// The plan of `host[me]`, where `host` holds the allowances of this host's nodes in node order.
/// If it fails, it fails alike for all of them.
pub(crate) fn plan(config: &Config, host: &[Allowance], me: usize) -> Result<Plan, Error> {
    Ok(HostPlan::new(Topology::of_host(), config, host)?.plan_of(me))
}

/// The places of each node's images, if `nodes` unbound nodes with these settings were started on
/// this host by the calling thread. Starts and pins nothing. Not collective.
///
/// # Errors
///
/// If `nodes` is 0 or above 1024, or a setting is past its limit or names a CPU that the calling
/// thread may not use.
pub fn preview_placement(config: &Config, nodes: usize) -> Result<Vec<Vec<Place>>, Error> {
    const MAX_NODES: usize = 1024;
    if !(1..=MAX_NODES).contains(&nodes) {
        let text = format!("--nodes {nodes}: one host takes from 1 to {MAX_NODES} nodes");
        return Err(Error::new(ErrorKind::Setting, text));
    }
    config.validate()?;
    let host = (0..nodes).map(|node| Allowance::read(config, node, nodes)).collect::<Result<Vec<_>, _>>()?;
    let plans = HostPlan::new(Topology::of_host(), config, &host)?;
    Ok((0..nodes).map(|node| plans.places(node)).collect())
}

/// The shares of all of a host's nodes.
pub(super) struct HostPlan<'a> {
    topology: &'a Topology,
    config: &'a Config,
    host: &'a [Allowance],
    pools: Vec<Pool>,
    shares: Vec<Share>,
}

impl<'a> HostPlan<'a> {
    pub fn new(topology: &'a Topology, config: &'a Config, host: &'a [Allowance]) -> Result<Self, Error> {
        let pools = pools(topology, host, config.cores_per_image)?;
        let mut shares = BTreeMap::new();
        for node in 0..host.len() {
            if !shares.contains_key(&node) {
                let sharers = sharers_of(&pools, node);
                let images: Vec<usize> =
                    sharers.iter().map(|&node| image_count(config, host, &pools, &sharers, node)).collect();
                let dealt =
                    arrange(&pools[node].cores, &images, config.cores_per_image, config.pin == Pin::Spread);
                shares.extend(sharers.into_iter().zip(dealt));
            }
        }
        Ok(Self { topology, config, host, pools, shares: shares.into_values().collect() })
    }

    pub fn plan_of(&self, node: usize) -> Plan {
        Plan {
            images: self.places(node),
            crowded: self.outnumbers_cpus(node) || self.outnumbers_quota(node),
            notes: self.notes(node),
            node_cpus: self.node_cpus(node),
            pins_workers: self.config.pin != Pin::None,
            sets_masks: !self.topology.synthetic && !self.host[node].mask.is_empty(),
        }
    }

    fn node_cpus(&self, node: usize) -> Vec<usize> {
        let pool = &self.pools[node];
        match (&self.config.pin, &self.host[node].mask[..]) {
            (Pin::None, []) => cpus_of(&pool.cores),
            (Pin::None, mask) if pool.binding != Binding::Replaced => mask.to_vec(),
            _ => self.shares[node].cpus.clone(),
        }
    }

    fn places(&self, node: usize) -> Vec<Place> {
        let place = |cpus: Vec<usize>| {
            let Core { cache, numa, package, .. } = self.topology.cpu_as_core(cpus[0]);
            Place { cpus, cache, numa, package }
        };
        let images = &self.shares[node].images;
        match self.config.pin {
            Pin::None => vec![place(self.node_cpus(node)); images.len()],
            _ => images.iter().cloned().map(place).collect(),
        }
    }

    /// Unpinned images are judged by where pinned ones would go.
    fn outnumbers_cpus(&self, node: usize) -> bool {
        let mut threads = BTreeMap::<usize, usize>::new();
        for cpus in self.shares.iter().flat_map(|share| &share.images) {
            for worker in 0..self.config.cores_per_image {
                *threads.entry(cpus[worker % cpus.len()]).or_default() += 1;
            }
        }
        self.shares[node].images.iter().flatten().any(|cpu| threads[cpu] > 1)
    }

    fn outnumbers_quota(&self, node: usize) -> bool {
        self.host[node].quota.as_ref().is_some_and(|quota| {
            let images: usize = payers_with(self.host, node).map(|node| self.shares[node].images.len()).sum();
            images * self.config.cores_per_image > quota.cpus
        })
    }

    fn notes(&self, node: usize) -> Vec<String> {
        let mut notes = Vec::new();
        let moved = |node: &usize| {
            self.pools[*node].binding == Binding::Replaced && self.node_cpus(*node) != self.host[*node].mask
        };
        if (0..self.host.len()).find(moved) == Some(node) {
            notes.push(format!(
                "mpirun bound this node to CPU {}; its images use its share of mpirun's own \
                 cores instead (CPU {}). Pass --bind-to to mpirun to choose for yourself",
                Pin::Cpus(self.host[node].mask.clone()),
                Pin::Cpus(self.node_cpus(node)),
            ));
        }
        if self.pools.iter().position(|pool| pool.binding == Binding::Doubted) == Some(node) {
            notes.push(format!(
                "mpirun bound this node to CPU {}, and its images stay there. Pass --bind-to none to mpirun \
                 to let this host's nodes divide all of its cores",
                Pin::Cpus(self.host[node].mask.clone()),
            ));
        }
        if self.host.iter().position(|node| node.mask.is_empty()) == Some(node) {
            notes.push("the affinity mask cannot be read, so images run unpinned".to_owned());
        }
        notes.extend(self.topology.shortfall.filter(|_| node == 0).map(str::to_owned));
        notes
    }
}

fn sharers_of(pools: &[Pool], node: usize) -> Vec<usize> {
    (0..pools.len()).filter(|&other| pools[other].cores == pools[node].cores).collect()
}

/// The nodes that draw on the same quota as `node`.
fn payers_with(host: &[Allowance], node: usize) -> impl Iterator<Item = usize> {
    (0..host.len()).filter(move |&other| host[other].quota == host[node].quota)
}

/// What `node` asked for, or else an equal part of the cores, and of the quota, that nobody asked for.
fn image_count(config: &Config, host: &[Allowance], pools: &[Pool], sharers: &[usize], node: usize) -> usize {
    let equal_part = |cores: usize, nodes: &[usize]| {
        let asked: usize = nodes.iter().filter_map(|&node| host[node].images).sum();
        let undecided = nodes.iter().filter(|&&node| host[node].images.is_none()).count();
        (cores / config.cores_per_image).saturating_sub(asked) / undecided
    };
    host[node].images.unwrap_or_else(|| {
        let by_cores = equal_part(pools[node].cores.len(), sharers);
        let by_quota = match (&host[node].quota, &host[node].listed) {
            (Some(quota), None) => equal_part(quota.cpus, &payers_with(host, node).collect::<Vec<_>>()),
            _ => by_cores,
        };
        by_cores.min(by_quota).clamp(1, MAX_IMAGES)
    })
}
