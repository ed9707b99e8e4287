//! One PE: what its threads share, and the calls that start it and ask about it.

use crate::abi::*;
use crate::getopt::Scanner;
use crate::heap::Heap;
use crate::symmetric::Memory;
use crate::team::Teams;
use parweave::Image;
use parweave::foreign::Delegate;
use std::ffi::c_int;
use std::fmt::Arguments;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering::*};

/// Where a PE is in its life.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Started,
    Running,
    Finalized,
    /// Its process would be gone. Threads that it has left behind stop at their next call.
    Ended,
}

/// It is never freed, since the program's threads may outlive the image.
#[repr(align(128))]
pub(crate) struct Pe {
    pub rank: usize,
    pub size: usize,
    pub delegate: Delegate,
    pub memory: Memory,
    pub heap: Mutex<Heap>,
    pub teams: Teams,
    pub scanner: Mutex<Scanner>,
    /// Whether its output, and its errors, go through the first node.
    pub detours: [bool; 2],
    phase: AtomicU8,
    level: AtomicI32,
    has_threads: AtomicBool,
}

const _: () = {
    const fn is_shared<T: Sync>() {}
    is_shared::<Pe>();
};

impl Pe {
    /// Collective.
    pub fn new(image: &Image, memory: Memory, heap: Heap) -> Self {
        Self {
            rank: image.rank(),
            size: image.size(),
            delegate: Delegate::new(image),
            memory,
            heap: Mutex::new(heap),
            teams: Teams::new(image),
            scanner: Mutex::default(),
            detours: crate::output::choose_detours(image),
            phase: AtomicU8::new(Phase::Started as u8),
            level: AtomicI32::new(SHMEM_THREAD_SINGLE),
            has_threads: AtomicBool::new(false),
        }
    }

    #[inline(always)]
    pub fn is(&self, phase: Phase) -> bool {
        self.phase.load(Relaxed) == phase as u8
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
    }

    /// Whether other threads than the image's may make calls, or store to symmetric memory.
    #[inline(always)]
    pub fn has_threads(&self) -> bool {
        self.has_threads.load(Relaxed)
    }

    /// From now on the runtime takes no wait for a deadlock.
    pub fn allow_threads(&self) {
        if !self.has_threads.swap(true, Relaxed) {
            std::mem::forget(self.roster(TeamId::WORLD).handle());
        }
    }

    #[inline(always)]
    pub fn check_running(&self) {
        if !self.is(Phase::Running) {
            self.refuse_phase();
        }
    }

    #[cold]
    fn refuse_phase(&self) -> ! {
        self.stop_if_ended();
        let when = if self.is(Phase::Started) { "before shmem_init" } else { "after shmem_finalize" };
        self.refuse(format_args!("a call came {when}"))
    }

    pub fn stop_if_ended(&self) {
        while self.is(Phase::Ended) {
            std::thread::park();
        }
    }

    /// Ends the job for a bad call.
    #[cold]
    pub fn refuse(&self, problem: Arguments<'_>) -> ! {
        self.delegate.refuse(problem)
    }

    /// Ends the job if the pointer is null.
    #[inline(always)]
    pub fn check_given<T>(&self, name: &str, pointer: *const T) {
        if pointer.is_null() {
            self.refuse(format_args!("the {name} is a null pointer"));
        }
    }

    /// Returns the thread level, which is the highest that has been asked for.
    pub fn init(&self, level: c_int) -> c_int {
        self.stop_if_ended();
        if !(SHMEM_THREAD_SINGLE..=SHMEM_THREAD_MULTIPLE).contains(&level) {
            self.refuse(format_args!("{level} is not a thread level"));
        }
        if matches!(level, SHMEM_THREAD_FUNNELED | SHMEM_THREAD_SERIALIZED | SHMEM_THREAD_MULTIPLE) {
            self.allow_threads();
        }
        self.level.fetch_max(level, Relaxed);
        if !self.is(Phase::Running) {
            self.enter(Phase::Running);
            // No access may arrive before its target has set its variables up.
            self.barrier(TeamId::WORLD);
        }
        self.thread_level()
    }

    pub fn finalize(&self) {
        self.stop_if_ended();
        if self.is(Phase::Running) {
            self.delegate.quiet();
            // Unlike a plain barrier, this cannot pair up with another PE's `shmem_barrier_all`.
            _ = self.on_team(TeamId::WORLD, |world| world.named_barrier(parweave::BarrierId::Anonymous));
            self.enter(Phase::Finalized);
        }
    }

    pub fn thread_level(&self) -> c_int {
        self.level.load(Relaxed)
    }

    pub fn my_pe(&self) -> c_int {
        self.rank as c_int
    }

    pub fn n_pes(&self) -> c_int {
        self.size as c_int
    }

    pub fn pe_accessible(&self, target: c_int) -> bool {
        (target as usize) < self.size
    }
}
