//! Which CPUs each image runs on.
//!
//! Each node reads its [`Allowance`]. Given the allowances of a whole host, [`plan`] is a pure
//! function, so the host's nodes divide its cores without talking again.

mod affinity;
mod allowance;
mod arrange;
mod binder;
mod plan;
mod pool;
mod rebind;
#[cfg(test)]
mod tests;
mod topology;

#[cfg(feature = "hwloc")]
#[path = "discover_hwloc.rs"]
mod discover;
#[cfg(not(feature = "hwloc"))]
#[path = "discover_flat.rs"]
mod discover;

pub(crate) use affinity::mask_of;
pub(crate) use allowance::Allowance;
pub use plan::{Place, preview_placement};
pub(crate) use plan::{Plan, plan};
pub use topology::{Core, Topology};
