//! Whole jobs, on one node and on several. Each test starts its own executable again as the job.

mod barriers;
mod collectives;
mod faults;
mod harness;
mod lifecycle;
mod model;
