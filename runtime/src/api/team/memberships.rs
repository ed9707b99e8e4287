//! The teams that one image is in, from joining each to leaving it.
//!
//! Leaving is a barrier that nobody waits for. So an image that leaves a team which others still use
//! has made a call that differs from theirs, and is reported like any other.

use super::messenger::Messenger;
use crate::base::call::Call;
use crate::base::envelope::{FOUNDING_BITS, team_id};
use crate::base::sync::{
    AtomicU64, Mutex,
    Ordering::{Acquire, Relaxed},
};
use crate::engine::membership::{Grouping, Member, Registry};
use crate::engine::{Actor, Dispenser};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// The count starts just short of this, so that every test crosses the limit.
const LAST_FOUNDING: u64 = (1 << FOUNDING_BITS) - 1;

/// Safe to share, because a C program may use different teams from different threads at once.
pub(crate) struct Memberships {
    actor: Actor,
    pub registry: Arc<Registry>,
    /// How the members of a team fall into groups, unless it is the node's.
    pub grouping: Grouping,
    teams: Mutex<FxHashMap<u64, Rc<Own>>>,
    foundings: AtomicU64,
}

const PHASE_IS_OPEN: &str = "a split-phase barrier is open; wait for it first";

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

impl Own {
    /// Starts the barrier of a drop, between `before` and `after`, unless the job has failed.
    ///
    /// It neither waits nor unwinds, because the drop may be on the way of an error.
    pub(crate) fn start_parting(
        &self,
        call: Call,
        before: impl Future<Output = ()> + Send + 'static,
        after: impl FnOnce() + Send + 'static,
    ) {
        let actor = &self.messenger.actor;
        if self.phase.open.load(Acquire) {
            actor.waiters().suspect(actor.misuse_error(&call, format_args!("{PHASE_IS_OPEN}")));
        }
        if actor.waiters().poison.is_set() {
            return;
        }
        let (parting, receipt) = self.member.task(async move |member| {
            before.await;
            member.begin(&call, false);
            member.view.barrier(&mut member.seat).await;
            after();
        });
        actor.park(&receipt, parting);
    }

    /// Ends the job if a split-phase barrier is open, which no other call may overlap.
    #[inline(always)]
    pub(crate) fn check_between_phases(&self, call: &dyn std::fmt::Display) {
        if self.phase.open.load(Acquire) {
            self.messenger.actor.misuse(call, format_args!("{PHASE_IS_OPEN}"));
        }
    }
}

impl Memberships {
    #[expect(clippy::arc_with_non_send_sync, reason = "each `Own` stays with the thread that uses its team")]
    pub fn new(actor: Actor, registry: Arc<Registry>, grouping: Grouping) -> Arc<Self> {
        Arc::new(Self {
            actor,
            registry,
            grouping,
            teams: Mutex::default(),
            foundings: AtomicU64::new(LAST_FOUNDING - 2),
        })
    }

    /// An id that no other team has.
    pub fn fresh_id(&self) -> u64 {
        team_id(self.actor.rank(), self.foundings.fetch_add(1, Relaxed) % LAST_FOUNDING + 1)
    }

    /// Becomes member `rank` of the team `id`. Its last call will be `farewell`.
    pub fn join(
        self: &Arc<Self>,
        (id, grouping): (u64, Grouping),
        rank: usize,
        farewell: Call,
        world_ranks: impl FnOnce() -> Box<[usize]>,
    ) -> Rc<Own> {
        let local_team = self.registry.local_team(&self.actor.runtime, id, grouping, world_ranks);
        let own = Rc::new(Own {
            messenger: Messenger::new(self.actor.clone(), local_team.roster.clone(), rank),
            member: Dispenser::new(Member::new(self.actor.clone(), local_team, rank)),
            phase: Arc::default(),
            arrays_made: Cell::new(0),
            memberships: self.clone(),
            farewell,
        });
        self.teams.lock().insert(id, own.clone());
        // An image that never has to wait would otherwise keep every team that it has left.
        self.actor.glance();
        own
    }

    /// Whether the image is still in the team `id`. It is in none once it has returned.
    pub fn has(&self, id: u64) -> bool {
        self.teams.lock().contains_key(&id)
    }

    /// Starts an image's last call on a team, unless it has done so.
    pub(super) fn leave(&self, id: u64) {
        let Some(own) = self.teams.lock().remove(&id) else { return };
        own.start_parting(own.farewell, async {}, || ());
    }

    /// Leaves every team, leaked ones too, and waits until their other members have.
    pub fn leave_all(&self, what: &Call) {
        let ids = Vec::from_iter(self.teams.lock().keys().copied());
        ids.into_iter().for_each(|id| self.leave(id));
        self.actor.finish_parked(what);
    }

    /// Lets go of every team without a word, once the job has failed.
    pub fn abandon(&self) {
        self.teams.lock().clear();
    }
}
