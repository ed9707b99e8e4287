//! Whether a node moves, and if not, what its images wait for, in the runtime or outside it.
//!
//! An image that is blocked in a join may be waiting for a thread that computes. So a node is still only
//! while the whole process uses no CPU, apart from the threads that serve the runtime.

use super::kernel::{self, Doing, cpu_time};
use crate::network::{Census, Counts, Network, Rest};
use crate::progress::Runtime;
use crate::sync::Mutex;
use crate::wait::{Awaits, Crew, FRESH_PANIC, Panic, Sleeper, Stack, stray_panic};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::thread::{Pid, gettid};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

/// The clocks of different threads are not read at one instant. So this much CPU time counts as none,
/// and with it one part in so many of the time that has passed.
const CPU_NOISE: Duration = Duration::from_millis(1);
const CPU_NOISE_PARTS: u32 = 1000;
/// A node that has moved within this time is busy.
const SHORTEST_REST: Duration = Duration::from_millis(100);
/// How long a task must have waited, beside a sibling that has panicked, for that to end the job.
const SIBLING_WAIT: Duration = Duration::from_millis(500);

/// MPI's own threads, which outlive a job.
static THREADS_OF_MPI: LazyLock<Mutex<Vec<Pid>>> = LazyLock::new(Mutex::default);

/// Runs `start`, and takes the threads that appear meanwhile for MPI's.
pub(super) fn starting_mpi<R>(start: impl FnOnce() -> R) -> R {
    let before = FxHashSet::from_iter(kernel::threads());
    let started = start();
    THREADS_OF_MPI.lock().extend(kernel::threads().filter(|thread| !before.contains(thread)));
    started
}

/// It belongs to the supervisor's thread.
pub(super) struct Stillness<'a> {
    runtime: &'a Runtime,
    crews: &'a [Arc<Crew>],
    /// The supervisor, the helper and MPI's threads.
    servants: Vec<Pid>,
    job_start: Instant,
    /// When the node was last seen to move, and its naps and its CPU time then.
    pub since: Instant,
    naps: u64,
    cpu: Duration,
    /// The latest panic of each crew that has been found harmless.
    cleared: Vec<Option<Instant>>,
}

impl<'a> Stillness<'a> {
    pub fn new(
        runtime: &'a Runtime,
        crews: &'a [Arc<Crew>],
        helper: Option<Pid>,
        job_start: Instant,
    ) -> Self {
        let servants = THREADS_OF_MPI.lock().iter().copied().chain(helper).chain([gettid()]).collect();
        let (since, cleared) = (Instant::now(), vec![None; crews.len()]);
        Self { runtime, crews, servants, job_start, since, naps: 0, cpu: Duration::ZERO, cleared }
    }

    /// Looks for movement since the last call, and returns how long there has been none.
    pub fn update(&mut self) -> Duration {
        let (naps, (sleepers, only_images_act)) = (self.runtime.waiters.bells.naps_taken(), self.sleepers());
        let lookers = sleepers.iter().filter(|sleeper| sleeper.awaits != Awaits::Bell);
        let others = self.servants.iter().copied().chain(lookers.map(|sleeper| sleeper.thread));
        let cpu = cpu_time(None).saturating_sub(others.map(|thread| cpu_time(Some(thread))).sum());
        let computes = cpu > self.cpu + CPU_NOISE + self.since.elapsed() / CPU_NOISE_PARTS;
        if naps != self.naps
            || self.runtime.network.as_ref().is_some_and(Network::is_streaming)
            || (computes && !(only_images_act && self.all_sleep(&sleepers, Awaits::Bell)))
        {
            (self.since, self.naps, self.cpu) = (Instant::now(), naps, cpu);
        }
        self.since.elapsed()
    }

    /// The sleepers, and whether no handle was alive meanwhile.
    fn sleepers(&self) -> (Vec<Sleeper>, bool) {
        self.runtime.without_handles(|| self.runtime.waiters.bells.sleepers())
    }

    /// Whether every image's own thread sleeps in the runtime, and awaits no more than `at_most`.
    fn all_sleep(&self, sleepers: &[Sleeper], at_most: Awaits) -> bool {
        let counted = sleepers.iter().filter(|sleeper| sleeper.is_image && sleeper.awaits <= at_most);
        FxHashSet::from_iter(counted.map(|sleeper| sleeper.image)).len() == self.runtime.images()
    }

    /// `None` while some traffic will move with no word from another node.
    fn counts(&self) -> Option<Counts> {
        let traffic = self.runtime.network.as_ref().map_or(Some(Counts::default()), Network::counts);
        traffic.map(|traffic| Counts { naps: self.runtime.waiters.bells.naps_taken(), ..traffic })
    }

    /// Whether the runtime's own books show that only another node could make this one act again.
    pub fn is_deadlocked(&self) -> bool {
        let (before, (sleepers, only_images_act)) = (self.counts(), self.sleepers());
        only_images_act
            && self.all_sleep(&sleepers, Awaits::Bell)
            && before.is_some()
            && before == self.counts()
    }

    /// What the program's threads are doing, but for the `sleepers`. `None` if the kernel does not say.
    fn survey(&self, sleepers: &[Sleeper]) -> Option<FxHashMap<Pid, Doing>> {
        let known = sleepers.iter().map(|sleeper| sleeper.thread).chain(self.servants.iter().copied());
        let known = FxHashSet::from_iter(known);
        Some(FxHashMap::from_iter(kernel::survey(|thread| !known.contains(&thread))?))
    }

    pub fn census(&mut self) -> Census {
        let (still_for, before) = (self.update(), self.counts());
        let (sleepers, only_images_act) = self.sleepers();
        let mut anyone_waits = !sleepers.is_empty();
        let rest = if still_for < SHORTEST_REST {
            Rest::Busy
        } else if self.is_deadlocked() {
            Rest::Deadlocked
        } else if let Some(threads) = self.survey(&sleepers) {
            anyone_waits |= self.outside(&threads).any(|(_, doing)| doing == Doing::Locked);
            match threads.values().find(|&&doing| doing != Doing::Locked) {
                // One that has had no CPU, and waits for it.
                _ if threads.values().any(|&doing| doing == Doing::Running) => Rest::Busy,
                Some(_) => Rest::Idle,
                None if only_images_act && self.all_sleep(&sleepers, Awaits::Thread) => Rest::Deadlocked,
                None => Rest::Blocked,
            }
        } else {
            Rest::Idle
        };
        let counts = before.filter(|before| Some(*before) == self.counts());
        let rest = if counts.is_some() { rest } else { rest.min(Rest::Idle) };
        let has_panic = self.last_panic().is_some();
        Census { counts: counts.unwrap_or_default(), rest, still_for, anyone_waits, has_panic }
    }

    /// The images whose own threads are among `threads`.
    fn outside(&self, threads: &FxHashMap<Pid, Doing>) -> impl Iterator<Item = (usize, Doing)> {
        let doing = |crew: &Crew| threads.get(&crew.standing().thread?).copied();
        self.crews.iter().enumerate().filter_map(move |(image, crew)| Some((image, doing(crew)?)))
    }

    /// What each thread that sleeps in the runtime waits for, and each image that is blocked outside it.
    pub fn waits(&self) -> Vec<(usize, String)> {
        let (sleepers, _) = self.sleepers();
        let threads = self.survey(&sleepers).unwrap_or_default();
        let outside = self.outside(&threads).filter_map(|(image, doing)| match doing {
            Doing::Running => None,
            Doing::Locked => {
                Some((image, "blocked outside the runtime, on a lock, a channel or a join".into()))
            }
            Doing::Other => {
                Some((image, "blocked outside the runtime, in a sleep or another system call".into()))
            }
        });
        sleepers.into_iter().map(|sleeper| (sleeper.image, sleeper.what)).chain(outside).collect()
    }

    /// Whether an image has given `run` an `Err`.
    pub fn has_returned_error(&self, image: usize) -> bool {
        self.crews[image].standing().has_returned_error
    }

    /// The text of a panic that has not ended the job.
    pub fn last_panic(&self) -> Option<String> {
        let stray = || stray_panic().filter(|panic| panic.at >= self.job_start);
        self.crews.iter().find_map(|crew| crew.last_panic()).or_else(stray).map(|panic| panic.text)
    }

    /// The text of a panic that rayon holds back for a task that waits in the runtime.
    pub fn held_panic(&mut self) -> Option<String> {
        for (image, (crew, cleared)) in self.crews.iter().zip(&mut self.cleared).enumerate() {
            let is_due = |panic: &Panic| panic.at.elapsed() >= FRESH_PANIC && *cleared != Some(panic.at);
            let Some(panic) = crew.last_panic().filter(is_due) else { continue };
            let mut waiters = self.runtime.waiters.bells.sleepers();
            waiters.retain(|sleeper| sleeper.image == image && sleeper.is_in_crew);
            // One that went to sleep later may have done so after the program had caught the panic.
            let is_sibling = |sleeper: &Sleeper| {
                sleeper.since.elapsed() >= SIBLING_WAIT
                    && (sleeper.since < panic.at || sleeper.stack.as_ref().is_some_and(Stack::is_in_task))
            };
            if waiters.iter().any(is_sibling) && panic.stack.is_in_task() {
                return Some(panic.text);
            }
            if panic.at.elapsed() >= FRESH_PANIC + SIBLING_WAIT {
                *cleared = Some(panic.at);
            }
        }
        None
    }
}
