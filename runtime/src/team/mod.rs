//! Teams: the ordered sets of images that collective calls run on.

mod member;
mod messenger;
mod nonblocking;
mod roster;

pub(crate) use member::{Member, Who};
pub use messenger::Messenger;
pub use nonblocking::Nonblocking;
pub(crate) use roster::Roster;

use crate::call::{Entry, Exit};
use crate::error::{Error, ErrorKind};
use crate::node::{Board, Domains, Seat};
use crate::progress::{Actor, Dispenser, Runtime};
use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Acquire};

/// An ordered set of images, as one of them sees it. It belongs to that image's thread.
///
/// All members make a team's collective calls in the same order, with the same root, length,
/// element type, operator and sync modes. If they do not, the job ends with an error that names
/// the images and their calls. So does a buffer of the wrong length, or a root out of range.
///
/// A team derefs to its [`Messenger`], which has its rank, its size and its tagged messages.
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
}

/// The split-phase barrier of one member, whose second half may run on another thread.
#[derive(Default)]
pub(crate) struct PhaseState {
    pub open: AtomicBool,
    /// What the latest phase agreed on.
    pub tally: AtomicU64,
}

/// One node's part of a team, from which each of its members makes a [`Team`].
pub(crate) struct Charter {
    roster: Arc<Roster>,
    boards: Vec<(usize, Arc<Board>)>,
}

impl Charter {
    /// `world_ranks` is the team in order, and `domains` places each of the node's images.
    pub fn new(runtime: &Runtime, id: u64, world_ranks: &[usize], domains: &[Domains], flat: bool) -> Self {
        let roster = Roster::new(id, world_ranks, |rank| runtime.node_of(rank), flat);
        let board = |party| {
            let images: Box<[_]> =
                roster.ranks(party).iter().map(|&rank| world_ranks[rank] - runtime.rank_of(0)).collect();
            let domains = Vec::from_iter(images.iter().map(|&image| domains[image]));
            (party, Arc::new(Board::new(runtime.waiters.clone(), images, &domains)))
        };
        let boards = Vec::from_iter(
            (0..roster.nodes.len()).filter(|&party| roster.nodes[party] == runtime.node).map(board),
        );
        runtime.boards.lock().insert(id, boards.iter().map(|(_, board)| Arc::downgrade(board)).collect());
        Self { roster: Arc::new(roster), boards }
    }

    /// The team as its member `rank` sees it. Each member does this once, on its own thread.
    pub fn join(&self, actor: &Actor, rank: usize) -> Team {
        let party = self.roster.party_of(rank);
        let (_, board) = &self.boards[self.boards.partition_point(|(other, _)| *other < party)];
        let seat =
            Seat::take(board.clone(), self.roster.seat_in(party, rank).expect("a rank is in its party"));
        let member = Dispenser::new(Member::new(actor.clone(), self.roster.clone(), rank, seat));
        let own = Own {
            messenger: Messenger::new(actor.clone(), self.roster.clone(), rank),
            member,
            phase: Arc::default(),
            arrays_made: Cell::new(0),
        };
        Team { own: Rc::new(own), modes: Default::default() }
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

    /// Ends the job if a split-phase barrier is open, which no other call may overlap.
    #[inline(always)]
    pub(crate) fn check_between_phases(&self, call: &dyn std::fmt::Display) {
        if self.own.phase.open.load(Acquire) {
            self.actor.misuse(call, format_args!("a split-phase barrier is open; wait for it first"));
        }
    }
}

impl Actor {
    /// Ends the job for a bad call by this image.
    #[cold]
    pub fn misuse(&self, call: &dyn std::fmt::Display, problem: std::fmt::Arguments<'_>) -> ! {
        let message = format!("{problem}\n  image {}: {call}", self.rank());
        self.waiters().fail(Error::new(ErrorKind::Misuse, message))
    }
}
