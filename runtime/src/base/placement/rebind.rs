//! Whether a host's nodes leave the bindings that Open MPI gave them unasked, for its own cores.

use super::binder::Binder;
use super::{Allowance, Core, Topology};

/// What becomes of a node's binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binding {
    /// It suffices, or somebody chose it.
    Kept,
    /// It is too narrow, but somebody may have chosen it.
    Doubted,
    /// The launcher's mask takes its place.
    Replaced,
}

/// Names the part of the machine that a core belongs to.
type Part = fn(&Core) -> usize;

pub(super) fn bindings(topology: &Topology, host: &[Allowance], cores_per_image: usize) -> Vec<Binding> {
    let binders = Vec::from_iter((0..host.len()).map(|node| default_binder(topology, host, node)));
    // If one node leaves its binding, all that can must, or their shares would not be fair.
    let any_must_leave = host.iter().zip(&binders).any(|(node, binder)| {
        binder.is_some_and(|binder| needs_other_cores(topology, host, node, binder, cores_per_image))
    });
    let binding = |binder: Option<&Binder>| match binder.filter(|_| any_must_leave) {
        None => Binding::Kept,
        Some(binder) if binder.binds_domains && !binder.is_certain => Binding::Doubted,
        Some(_) => Binding::Replaced,
    };
    binders.into_iter().map(binding).collect()
}

/// The launcher, if the node's mask looks like the one that Open MPI gives the `index`-th process of a
/// host: it deals out whole parts in turn. Any other mask is somebody's choice.
fn default_binder<'a>(topology: &Topology, host: &'a [Allowance], index: usize) -> Option<&'a Binder> {
    let node = &host[index];
    let binder = node.binder.as_ref().filter(|binder| binder.mask != node.mask)?;
    let (own, offered) = (topology.cores_in(&node.mask), topology.cores_in(&binder.mask));
    let first = own.first()?;
    let is_dealt = |part: &Part| {
        let is_own = |core: &&Core| part(core) == part(first);
        let mut turns = Vec::from_iter(offered.iter().map(part));
        turns.dedup();
        own.iter().all(|core| is_own(&core))
            && offered.iter().filter(is_own).all(|core| core.cpus.iter().any(|cpu| node.mask.contains(cpu)))
            && turns.iter().position(|&turn| turn == part(first)).is_none_or(|turn| turn <= index)
            && bound_like(host, node).count() <= host.len().div_ceil(turns.len().max(1))
    };
    let parts: &[Part] =
        if binder.binds_domains { &[|core| core.numa, |core| core.package] } else { &[|core| core.cpus[0]] };
    parts.iter().any(is_dealt).then_some(binder)
}

fn bound_like<'a>(host: &'a [Allowance], node: &Allowance) -> impl Iterator<Item = &'a Allowance> {
    host.iter().filter(|other| other.mask == node.mask)
}

fn needs_other_cores(
    topology: &Topology,
    host: &[Allowance],
    node: &Allowance,
    binder: &Binder,
    cores_per_image: usize,
) -> bool {
    // With `auto`, a process that has been given a core stays one image, as in an MPI program.
    let by_default =
        if binder.binds_domains { topology.cores_in(&binder.mask).len() / host.len() } else { 1 };
    let wanted = |node: &Allowance| {
        node.images.map_or(by_default.max(cores_per_image), |images| images * cores_per_image)
    };
    // Open MPI 4 binds without regard to its own mask, and so breaks out of a `taskset`.
    !node.mask.iter().all(|cpu| binder.mask.contains(cpu))
        || match &node.listed {
            Some(listed) => !listed.iter().all(|cpu| node.mask.contains(cpu)),
            None => bound_like(host, node).map(wanted).sum::<usize>() > topology.cores_in(&node.mask).len(),
        }
}
