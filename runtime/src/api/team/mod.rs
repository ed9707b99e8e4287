//! Teams: the ordered sets of images that collective calls run on.

mod memberships;
mod messenger;

pub(crate) use memberships::{Memberships, PhaseState};
pub use messenger::Messenger;

use crate::base::call::{Call, Entry, Exit};
use crate::engine::Scope;
use crate::engine::membership::Member;
use memberships::Own;
use std::ops::Deref;
use std::rc::Rc;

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
        if ticket.try_turn().is_pending() {
            std::hint::cold_path();
            self.actor.favour(ticket.queue());
            self.actor.wait(call, || ticket.try_turn());
        }
        ticket.take_turn(body)
    }

    /// The same team, with the default sync modes.
    pub(crate) fn plain(&self) -> Self {
        self.with_sync(Entry::My, Exit::My)
    }

    pub(crate) fn new(own: Rc<Own>) -> Self {
        Self { own, modes: Default::default() }
    }

    /// The non-blocking forms of this team's collectives and messages. Not itself collective.
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(2).run(|image| {
    /// let (mine, mut total) = ([1], [0]);
    /// image.scope(|scope| {
    ///     let request = image.world().start(scope).reduce_all(&mine, &mut total, parweave::Sum);
    ///     // Other work goes here.
    ///     assert_eq!(request.wait(), [2]);
    /// });
    /// # }).unwrap();
    /// ```
    #[inline]
    pub fn start<'scope, 'env>(&self, scope: &'scope Scope<'scope, 'env>) -> Nonblocking<'_, 'scope, 'env> {
        Nonblocking::new(self, scope)
    }
}

/// Starts calls without waiting for them. See [`Team::start`] and [`Messenger::start`].
///
/// Collectives match across members in the order that they were started, and match blocking ones
/// too. Any number of calls may be outstanding. Starting one never waits for another image.
pub struct Nonblocking<'on, 'scope, 'env, On = Team> {
    pub(crate) on: &'on On,
    pub(crate) scope: &'scope Scope<'scope, 'env>,
}

impl<'on, 'scope, 'env, On: AsRef<Messenger>> Nonblocking<'on, 'scope, 'env, On> {
    #[inline]
    pub(crate) fn new(on: &'on On, scope: &'scope Scope<'scope, 'env>) -> Self {
        scope.check_owner(&on.as_ref().actor);
        Self { on, scope }
    }
}

impl<On> Clone for Nonblocking<'_, '_, '_, On> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<On> Copy for Nonblocking<'_, '_, '_, On> {}
