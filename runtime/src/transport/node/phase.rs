//! What makes it safe to lend the pieces of an array as slices, whatever calls the other images make.
//!
//! The barriers of `Shared::local` only wait for the right moment. They compare hashes, which a
//! program can make collide, so whether that moment has come is checked here, exactly.
//!
//! # Ordering
//! - A member of this node counts a `crossing` with `AcqRel` as it shuts its window, and again as it
//!   gives its slice up. None counts its next before it has seen, with `Acquire`, that all have counted
//!   this one. So a sum of `n` times the members means that each has counted `n`.
//! - Pollers and lenders both enter by adding to `users`, so whichever is second sees the other. A
//!   poller then backs out, and a lender waits. Both leave with `Release`, and enter with `Acquire`.

use crate::base::sync::{AtomicU64, Ordering::*, yield_now};
use std::sync::Arc;

/// `users` counts pollers below this, and lenders in multiples of it.
const LENDER: u64 = 1 << 32;

pub(crate) struct Phases {
    /// How many of the array's members are in this node.
    members: u64,
    windows: AtomicU64,
    crossings: AtomicU64,
    users: AtomicU64,
}

impl Phases {
    pub fn new(members: usize) -> Self {
        let [windows, crossings, users] = Default::default();
        Self { members: members as u64, windows, crossings, users }
    }

    /// `None` unless one more member may have a window.
    pub fn admit(self: &Arc<Self>) -> Option<Tenant> {
        (self.windows.fetch_add(1, Relaxed) < self.members)
            .then(|| Tenant { phases: self.clone(), crossings: 0 })
    }

    /// Counts a member as having shut its window, or as having given up its slice.
    pub(super) fn cross(&self) {
        self.crossings.fetch_add(1, AcqRel);
    }

    /// Whether all members have crossed as often as the caller, which has done so `times` times.
    pub(super) fn have_all_crossed(&self, times: u64) -> bool {
        self.crossings.load(Acquire) >= times * self.members
    }

    /// Keeps other nodes' accesses out until [`Self::end_loan`].
    pub(super) fn start_loan(&self) {
        self.users.fetch_add(LENDER, Acquire);
        // A poller may not have finished the frame that held the last access.
        while !self.users.load(Acquire).is_multiple_of(LENDER) {
            yield_now();
        }
    }

    pub(super) fn end_loan(&self) {
        self.users.fetch_sub(LENDER, Release);
    }

    /// Whether a poller may carry out accesses, until [`Self::end_serving`]. Not while a piece is lent.
    pub fn start_serving(&self) -> bool {
        let may = self.users.fetch_add(1, Acquire) < LENDER;
        if !may {
            self.end_serving();
        }
        may
    }

    pub fn end_serving(&self) {
        self.users.fetch_sub(1, Release);
    }
}

/// One member's part in the phases.
pub(crate) struct Tenant {
    phases: Arc<Phases>,
    /// How often it has gone into a local phase, or out of one.
    crossings: u64,
}

impl Tenant {
    /// Says that the member has shut its window, or given up its slice, and lets it `meet` the others.
    ///
    /// Returns whether they have all done the same.
    pub fn cross(&mut self, meet: impl FnOnce()) -> bool {
        self.phases.cross();
        self.crossings += 1;
        meet();
        self.phases.have_all_crossed(self.crossings)
    }

    /// Runs `body` while every window of the node is shut, and no poller is in the array.
    ///
    /// Panics outside a local phase. If `body` unwinds, pollers stay out.
    pub(super) fn vacate<R>(&mut self, body: impl FnOnce() -> R) -> R {
        assert!(self.crossings % 2 == 1 && self.phases.have_all_crossed(self.crossings), "a window is open");
        self.phases.start_loan();
        let result = body();
        self.phases.end_loan();
        result
    }
}
