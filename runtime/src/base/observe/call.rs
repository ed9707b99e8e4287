//! What is recorded of a call.

use crate::base::line::SourceLine;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// An operation, and where it was called.
pub(super) type Key = (&'static str, SourceLine);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Totals {
    pub calls: u64,
    pub bytes: u64,
    pub time: Duration,
    pub waited: Duration,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.bytes += other.bytes;
        self.time += other.time;
        self.waited += other.waited;
    }
}
