//! Teams: the ordered sets of images that collective calls run on.

mod charter;
mod member;
mod memberships;
mod messenger;
mod nonblocking;
mod roster;

pub(crate) use charter::{Charter, Registry};
pub(crate) use member::{Member, Who};
pub(crate) use memberships::Memberships;
pub use messenger::Messenger;
pub use nonblocking::Nonblocking;
pub(crate) use roster::Parties;

use crate::call::{Call, Entry, Exit};
use crate::error::{Error, ErrorKind};
use crate::progress::{Actor, Dispenser};
use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Acquire};

const PHASE_IS_OPEN: &str = "a split-phase barrier is open; wait for it first";

/// An ordered set of images, as one of them sees it. It belongs to that image's thread.
///
/// All members make a team's collective calls in the same order, with the same root, length,
/// element type, operator and sync modes. If they do not, the job ends with an error that names
/// the images and their calls. So does a buffer of the wrong length, or a root out of range.
///
/// A team derefs to its [`Messenger`], which has its rank, its size and its tagged messages.
///
/// A clone is the same team. Dropping the last one leaves the team, and waits for nobody.
#[derive(Clone)]
pub struct Team {
    pub(crate) own: Rc<Own>,
    pub(crate) modes: (Entry, Exit),
}

/// What an image's handles on one team share.
pub(crate) struct Own {
    pub messenger: Messenger,
    pub member: Dispenser<Member>,
    pub phase: Arc<PhaseState>,
    pub arrays_made: Cell<usize>,
    pub memberships: Arc<Memberships>,
    farewell: Call,
}

/// The split-phase barrier of one member, whose second half may run on another thread.
#[derive(Default)]
pub(crate) struct PhaseState {
    pub open: AtomicBool,
    /// What the latest phase agreed on.
    pub tally: AtomicU64,
}

impl Drop for Team {
    #[inline]
    fn drop(&mut self) {
        // The memberships hold the other count. A panic is reported before its image is missed.
        if Rc::strong_count(&self.own) == 2 && !std::thread::panicking() {
            self.own.memberships.leave(self.roster.id);
        }
    }
}

impl Deref for Team {
    type Target = Messenger;

    #[inline(always)]
    fn deref(&self) -> &Messenger {
        &self.own.messenger
    }
}

impl AsRef<Messenger> for Team {
    fn as_ref(&self) -> &Messenger {
        self
    }
}

impl Team {
    /// The same team, with other sync modes for the collectives called on the result. Not collective.
    ///
    /// The default, [`Entry::My`] and [`Exit::My`], is MPI's. Each `All` costs a barrier.
    pub fn with_sync(&self, entry: Entry, exit: Exit) -> Self {
        Self { own: self.own.clone(), modes: (entry, exit) }
    }

    /// Runs `body` as a blocking call, once the team's earlier calls have finished.
    #[inline(always)]
    pub(crate) fn in_turn<R>(&self, call: &Call, body: impl FnOnce(&mut Member) -> R) -> R {
        // Here rather than at the first long wait, so that the fault does not depend on timing.
        self.actor.check_not_in_handler();
        let ticket = self.own.member.ticket();
        self.actor.wait(call, || ticket.try_turn());
        ticket.take_turn(body)
    }

    /// The same team, with the default sync modes.
    pub(crate) fn plain(&self) -> Self {
        self.with_sync(Entry::My, Exit::My)
    }
}

impl Own {
    /// Ends the job if a split-phase barrier is open, which no other call may overlap.
    #[inline(always)]
    pub(crate) fn check_between_phases(&self, call: &dyn std::fmt::Display) {
        if self.phase.open.load(Acquire) {
            self.messenger.actor.misuse(call, format_args!("{PHASE_IS_OPEN}"));
        }
    }
}

impl Actor {
    /// Ends the job for a bad call by this image.
    #[cold]
    pub fn misuse(&self, call: &dyn std::fmt::Display, problem: std::fmt::Arguments<'_>) -> ! {
        self.waiters().fail(self.misuse_error(call, problem))
    }

    fn misuse_error(&self, call: &dyn std::fmt::Display, problem: std::fmt::Arguments<'_>) -> Error {
        Error::new(ErrorKind::Misuse, format!("{problem}\n  image {}: {call}", self.rank()))
    }
}
