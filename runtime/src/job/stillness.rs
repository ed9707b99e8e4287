//! Whether a node moves, and if not, what its images wait for, in the runtime or outside it.
//!
//! An image that is blocked in a join may be waiting for a thread that computes. So a node is still only
//! while the whole process uses no CPU, apart from the threads that serve the runtime.

use super::kernel::{self, Doing, cpu_time};
use crate::base::sync::Mutex;
use crate::base::wait::{Awaits, Crew, Panic, Sleeper, Stack, stray_panic};
use crate::engine::Runtime;
use crate::transport::network::{Census, Counts, Network, Rest};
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
const SIBLING_WAIT: Duration = Duration::from_secs(1);
/// A sibling on another thread begins to wait within this time. A later wait may follow a catch.
const SIBLING_LAG: Duration = Duration::from_millis(250);

/// MPI's own threads, which outlive a job. They wait in system calls, but wake no image.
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
    /// The supervisor and the helper.
    servants: Vec<Pid>,
    job_start: Instant,
    /// When the node was last seen to move, and its naps and its CPU time then.
    pub since: Instant,
    naps: u64,
    cpu: Duration,
}

impl<'a> Stillness<'a> {
    pub fn new(
        runtime: &'a Runtime,
        crews: &'a [Arc<Crew>],
        helper: Option<Pid>,
        job_start: Instant,
    ) -> Self {
        let servants = helper.into_iter().chain([gettid()]).collect();
        Self { runtime, crews, servants, job_start, since: Instant::now(), naps: 0, cpu: Duration::ZERO }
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
            || (computes && !(only_images_act && self.all_sleep(&sleepers)))
        {
            (self.since, self.naps, self.cpu) = (Instant::now(), naps, cpu);
        }
        self.since.elapsed()
    }

    /// The sleepers, and whether no handle was alive meanwhile.
    fn sleepers(&self) -> (Vec<Sleeper>, bool) {
        self.runtime.without_handles(|| self.runtime.waiters.bells.sleepers())
    }

    /// Whether every image's own thread sleeps in the runtime until its bell rings.
    fn all_sleep(&self, sleepers: &[Sleeper]) -> bool {
        let counted = sleepers.iter().filter(|sleeper| sleeper.is_image && sleeper.awaits == Awaits::Bell);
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
        only_images_act && self.all_sleep(&sleepers) && before.is_some() && before == self.counts()
    }

    /// What the program's threads are doing, but for the `sleepers`. `None` if the kernel does not say.
    fn survey(&self, sleepers: &[Sleeper]) -> Option<FxHashMap<Pid, Doing>> {
        let known = sleepers.iter().map(|sleeper| sleeper.thread).chain(self.servants.iter().copied());
        let known = FxHashSet::from_iter(known);
        let mut threads = FxHashMap::from_iter(kernel::survey(|thread| !known.contains(&thread))?);
        threads.retain(|thread, doing| *doing == Doing::Running || !THREADS_OF_MPI.lock().contains(thread));
        Some(threads)
    }

    pub fn census(&mut self) -> Census {
        let (still_for, before) = (self.update(), self.counts());
        let (sleepers, _) = self.sleepers();
        let mut anyone_waits = !sleepers.is_empty();
        let rest = if still_for < SHORTEST_REST {
            Rest::Busy
        } else if self.is_deadlocked() {
            Rest::Deadlocked
        } else if let Some(threads) = self.survey(&sleepers) {
            anyone_waits |= self.outside(&threads).any(|(_, doing)| doing == Doing::Locked);
            let rest = |doing: &Doing| match doing {
                // It may have had no CPU because others have.
                Doing::Running => Rest::Busy,
                Doing::Other => Rest::Idle,
                Doing::Locked => Rest::Blocked,
            };
            threads.values().map(rest).min().unwrap_or(Rest::Blocked)
        } else {
            Rest::Idle
        };
        let counts = before.filter(|before| Some(*before) == self.counts());
        let rest = if counts.is_some() { rest } else { rest.min(Rest::Idle) };
        let has_panic = rest == Rest::Blocked && self.unseen_panic().is_some();
        let has_error = sleepers.iter().any(|sleeper| sleeper.carries_error);
        Census { counts: counts.unwrap_or_default(), rest, still_for, anyone_waits, has_panic, has_error }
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
        sleepers.into_iter().map(|sleeper| (sleeper.image, describe(&sleeper))).chain(outside).collect()
    }

    /// Whether an image has given `run` an `Err`.
    pub fn has_returned_error(&self, image: usize) -> bool {
        self.crews[image].standing().has_returned_error
    }

    /// An image whose error has been held up by a wait for this long, and that wait.
    pub fn held_error(&self, time: Duration) -> Option<(usize, String)> {
        let (sleepers, _) = self.sleepers();
        let held =
            sleepers.iter().find(|sleeper| sleeper.carries_error && sleeper.since.elapsed() >= time)?;
        Some((held.image, held.what.clone()))
    }

    /// The text of a panic that has not ended the job.
    pub fn last_panic(&self) -> Option<String> {
        let any = || self.crews.iter().find_map(|crew| crew.last_panic());
        self.unseen_panic().or_else(any).map(|panic| panic.text)
    }

    /// A panic that the image's own code may not have seen yet.
    fn unseen_panic(&self) -> Option<Panic> {
        let in_task = self.crews.iter().find_map(|crew| crew.last_panic().filter(Panic::is_in_task));
        in_task.or_else(|| stray_panic().filter(|panic| panic.at >= self.job_start))
    }

    /// The text of a panic that rayon holds back for a task that waits in the runtime.
    pub fn held_panic(&self) -> Option<String> {
        let held = |(image, crew): (usize, &Arc<Crew>)| {
            let panic = crew.last_panic().filter(|panic| panic.at.elapsed() >= SIBLING_WAIT)?;
            let is_sibling = |sleeper: &Sleeper| {
                let is_beside = sleeper.thread != panic.thread
                    && sleeper.began < panic.at + SIBLING_LAG
                    && (sleeper.began < panic.at || sleeper.stack.as_ref().is_some_and(Stack::is_in_task));
                is_beside || sleeper.stack.as_ref().is_some_and(Stack::is_above_panic)
            };
            let mut waiters = self.sleepers().0.into_iter().filter(|sleeper| {
                sleeper.image == image && sleeper.is_in_crew && sleeper.began.elapsed() >= SIBLING_WAIT
            });
            (waiters.any(|sleeper| is_sibling(&sleeper)) && panic.is_in_task()).then_some(panic.text)
        };
        self.crews.iter().enumerate().find_map(held)
    }
}

fn describe(sleeper: &Sleeper) -> String {
    format!("{}{}", sleeper.what, if sleeper.carries_error { ", before it can return an `Err`" } else { "" })
}
