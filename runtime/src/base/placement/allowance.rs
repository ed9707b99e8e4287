//! What one node may use, and what it asks for.

use std::num::NonZero;
use std::thread;

use serde::{Deserialize, Serialize};

use super::binder::Binder;
use super::{Topology, affinity};
use crate::base::config::{Config, Pin};
use crate::base::error::Error;

/// What one node may use, and what it asks for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Allowance {
    /// Its affinity mask, or nothing if the system would not say.
    pub(super) mask: Vec<usize>,
    /// Its launcher, if that chose a binding that nobody asked for.
    pub(super) binder: Option<Binder>,
    pub(super) quota: Option<Quota>,
    /// How many images it asks for; `None` is one for each core of its share.
    pub(super) images: Option<usize>,
    /// The CPUs that its `--pin` lists.
    pub(super) listed: Option<Vec<usize>>,
}

/// A cgroup's limit on CPU time. Nodes with equal quotas draw on the same one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Quota {
    pub cpus: usize,
    pub cgroup: String,
}

impl Allowance {
    /// Reads the calling thread's allowance, as `node` of `nodes`.
    pub(crate) fn read(config: &Config, node: usize, nodes: usize) -> Result<Self, Error> {
        let listed = match &config.pin {
            Pin::Cpus(cpus) => Some(cpus.clone()),
            _ => None,
        };
        let wishes = Self { images: config.images_on(node, nodes)?, listed, ..Self::default() };
        let topology = Topology::of_host();
        if topology.synthetic {
            return Ok(Self { mask: topology.cpus(), ..wishes });
        }
        let mask = affinity::own_mask().unwrap_or_default();
        let binder = Binder::detect();
        let quota = quota_within(binder.as_ref().map_or(&mask, |binder| &binder.mask));
        Ok(Self { mask, binder, quota, ..wishes })
    }
}

/// The cgroup quota, if it is worth fewer CPUs than `mask` has.
fn quota_within(mask: &[usize]) -> Option<Quota> {
    // The standard library reads both versions of cgroups, but caps its answer at the calling
    // thread's mask. Where that is narrower than the one in question, another thread asks.
    let usable = || thread::available_parallelism().ok().map(NonZero::get);
    let cpus = if affinity::mask_of(None).ok()? == mask {
        usable()
    } else {
        let widened = || affinity::pin(mask).ok().and_then(|()| usable());
        thread::scope(|scope| thread::Builder::new().spawn_scoped(scope, widened).ok()?.join().ok()?)
    };
    let cpus = cpus.filter(|&cpus| cpus < mask.len())?;
    Some(Quota { cpus, cgroup: std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default() })
}
