//! The split-phase barrier, which compares names.

use crate::api::team::{PhaseState, Team};
use crate::base::call::{Call, Kind};
use crate::base::line::SourceLine;
use crate::engine::collective::{Erased, Operation};
use crate::engine::{Actor, Receipt};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// What an image says of itself in a split-phase barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierId {
    /// Must equal every other name given in the phase.
    Named(u32),
    /// Matches any name.
    Anonymous,
    /// The same as [`BarrierId::Anonymous`], for programs that come from GASNet.
    Unnamed,
    /// At a notify, makes the phase a mismatch for everyone. At a wait, is as anonymous.
    Mismatch,
}

/// The names given in a split-phase barrier differ. The phase is over, and later ones work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the names given to a barrier differ")]
pub struct Mismatch;

/// A phase is a reduction of its notifies to a tally: nobody named, a name with this bit, or [`MISMATCHED`].
const NAMED: u64 = 1 << 32;
pub(super) const NOBODY_NAMED: u64 = 0;
pub(super) const MISMATCHED: u64 = u64::MAX;

pub(super) fn tally_of(id: BarrierId) -> u64 {
    match id {
        BarrierId::Named(name) => NAMED | u64::from(name),
        BarrierId::Anonymous | BarrierId::Unnamed => NOBODY_NAMED,
        BarrierId::Mismatch => MISMATCHED,
    }
}

pub(super) fn merge(left: u64, right: u64) -> u64 {
    match (left, right) {
        (NOBODY_NAMED, tally) | (tally, NOBODY_NAMED) => tally,
        _ if left == right => left,
        _ => MISMATCHED,
    }
}

pub(super) fn verdict(state: &PhaseState, waited_as: BarrierId) -> Result<(), Mismatch> {
    let mine = if waited_as == BarrierId::Mismatch { NOBODY_NAMED } else { tally_of(waited_as) };
    if merge(state.tally.load(Relaxed), mine) == MISMATCHED { Err(Mismatch) } else { Ok(()) }
}

/// A split-phase barrier that this image has notified. Any thread may finish it.
#[must_use = "the team takes no other call until the phase has been waited for"]
pub struct Phase<'team> {
    actor: &'team Actor,
    state: &'team PhaseState,
    /// Taken when the phase ends.
    receipt: Option<Receipt>,
    call: Call,
}

impl<'team> Phase<'team> {
    #[track_caller]
    pub(super) fn notify(team: &'team Team, id: BarrierId) -> Self {
        let _observation = team.actor.observe("notify", 0);
        let call = Operation::bare(team, Kind::NamedBarrier).call;
        let state = Arc::clone(&team.own.phase);
        state.open.store(true, Relaxed);
        let (phase, receipt) = team.own.member.task(async move |member| {
            let mut tally = [tally_of(id)];
            Operation::unchecked(call, &mut tally).run(member, Some(&Erased::new(merge))).await;
            state.tally.store(tally[0], Relaxed);
        });
        team.actor.park(&receipt, phase);
        Self { actor: &team.actor, state: &team.own.phase, receipt: Some(receipt), call }
    }

    /// Returns once every member has notified. Not collective.
    ///
    /// # Errors
    /// For everyone, if two notifies gave different names or one forced a mismatch. For the caller,
    /// if `id` is a name and the notifies agreed on another.
    #[track_caller]
    pub fn wait(mut self, id: BarrierId) -> Result<(), Mismatch> {
        let _observation = self.actor.observe("wait", 0);
        self.actor.wait_for(self.receipt(), &self.call);
        self.close(id)
    }

    /// As [`Self::wait`] if every member has notified, and otherwise `None`. Never blocks.
    ///
    /// Not collective. Ends the job if the phase has been finished already.
    #[track_caller]
    pub fn try_wait(&mut self, id: BarrierId) -> Option<Result<(), Mismatch>> {
        let receipt = self.receipt();
        self.actor.favour(receipt.queue());
        self.actor.test(|| receipt.is_finished()).then(|| self.close(id))
    }

    #[track_caller]
    fn receipt(&self) -> &Receipt {
        let site = SourceLine::caller();
        self.receipt.as_ref().unwrap_or_else(|| {
            self.actor.misuse(
                &format_args!("wait at {site}"),
                format_args!("this phase has been waited for already"),
            )
        })
    }

    fn close(&mut self, id: BarrierId) -> Result<(), Mismatch> {
        let verdict = verdict(self.state, id);
        self.receipt = None;
        self.state.open.store(false, Release);
        verdict
    }
}
