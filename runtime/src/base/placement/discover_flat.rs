//! The topology of a build without hwloc.

use super::Topology;

pub(super) fn topology() -> Topology {
    Topology::flat()
}
