//! Whole jobs, on one node and on several. Each test starts its own executable again as the job.

// The harness finds a test's name from a closure that is written in it.
#![allow(clippy::redundant_closure)]

mod active;
mod backlogs;
mod barriers;
mod collectives;
mod errors;
mod faults;
mod forgery;
mod harness;
mod lifecycle;
mod memory;
mod messages;
mod model;
mod profiles;
mod programs;
mod rendezvous;
mod scale;
mod semaphores;
mod stalls;
mod teams;
mod threads;
mod uneven;
mod unread;
