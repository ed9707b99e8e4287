//! Barriers: the plain one, and the split-phase one that compares names.
#![allow(unsafe_code)]

use crate::call::{Call, Kind};
use crate::collective::{Erased, NO_OPERATOR, Operation};
use crate::line::Line;
use crate::progress::{Actor, Receipt, Task};
use crate::team::{PhaseState, Team};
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
const NOBODY_NAMED: u64 = 0;
const MISMATCHED: u64 = u64::MAX;

fn tally_of(id: BarrierId) -> u64 {
    match id {
        BarrierId::Named(name) => NAMED | u64::from(name),
        BarrierId::Anonymous | BarrierId::Unnamed => NOBODY_NAMED,
        BarrierId::Mismatch => MISMATCHED,
    }
}

fn merge(left: u64, right: u64) -> u64 {
    match (left, right) {
        (NOBODY_NAMED, tally) | (tally, NOBODY_NAMED) => tally,
        _ if left == right => left,
        _ => MISMATCHED,
    }
}

fn verdict(state: &PhaseState, waited_as: BarrierId) -> Result<(), Mismatch> {
    let mine = if waited_as == BarrierId::Mismatch { NOBODY_NAMED } else { tally_of(waited_as) };
    if merge(state.tally.load(Relaxed), mine) == MISMATCHED { Err(Mismatch) } else { Ok(()) }
}

/// Barriers.
impl Team {
    /// Returns once every member has called it. Collective.
    ///
    /// All that a member did before the call is visible to every member after it, its puts and
    /// atomics too. The other barriers leave those on their way, unless a quiet comes first.
    #[track_caller]
    pub fn barrier(&self) {
        let barrier = Operation::bare(self, Kind::Barrier);
        self.actor.quiet(&barrier.call);
        barrier.block(self, NO_OPERATOR.as_ref());
    }

    /// The first half of a split-phase barrier. Collective, and never blocks.
    ///
    /// Until the phase has been waited for, this image makes no other collective call on the team.
    ///
    /// ```
    /// # use parweave::BarrierId::Named;
    /// # parweave::Config::default().threads_per_node(2).run(|image| {
    /// let phase = image.world().notify(Named(7));
    /// // Work that does not depend on the others goes here.
    /// phase.wait(Named(7)).expect("all images are in step 7");
    /// assert_eq!(image.world().consensus(), Some(7));
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn notify(&self, id: BarrierId) -> Phase<'_> {
        let _observation = self.actor.observe("notify", 0);
        let call = Operation::bare(self, Kind::NamedBarrier).call;
        let (ticket, receipt) = self.own.member.lasting_ticket();
        let state = Arc::clone(&self.own.phase);
        state.open.store(true, Relaxed);
        let phase = ticket.run(async move |member| {
            let mut tally = [tally_of(id)];
            Operation::unchecked(call, &mut tally).run(member, Some(&Erased::new(merge))).await;
            state.tally.store(tally[0], Relaxed);
        });
        // SAFETY: the future borrows nothing, and its only spans view its own tally.
        self.actor.park(&receipt, unsafe { Task::new(phase) });
        Phase { actor: &self.actor, state: &self.own.phase, receipt: Some(receipt), call }
    }

    /// [`Self::notify`] and [`Phase::wait`] in one, and it matches those on other members. Collective.
    ///
    /// # Errors
    /// As [`Phase::wait`].
    #[track_caller]
    pub fn named_barrier(&self, id: BarrierId) -> Result<(), Mismatch> {
        let (call, mut tally) = (Operation::bare(self, Kind::NamedBarrier).call, [tally_of(id)]);
        Operation::unchecked(call, &mut tally).block(self, Some(&Erased::new(merge)));
        self.own.phase.tally.store(tally[0], Relaxed);
        verdict(&self.own.phase, id)
    }

    /// The name that the latest phase agreed on. `None` if nobody gave one, or after a mismatch.
    ///
    /// Not collective. Ends the job if a phase is open.
    #[track_caller]
    pub fn consensus(&self) -> Option<u32> {
        self.own.check_between_phases(&format_args!("consensus at {}", Line::caller()));
        let tally = self.own.phase.tally.load(Relaxed);
        (tally != NOBODY_NAMED && tally != MISMATCHED).then_some(tally as u32)
    }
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

impl Phase<'_> {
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
        self.actor.test(|| receipt.is_finished()).then(|| self.close(id))
    }

    #[track_caller]
    fn receipt(&self) -> &Receipt {
        let site = Line::caller();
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
