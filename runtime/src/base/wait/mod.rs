//! How a node's threads wait, and how they stop when the job breaks.

mod bells;
mod panics;
mod poison;
mod relief;
mod stopwatch;
mod yielding;

pub(crate) use bells::{Awaits, Bells, Sleeper};
pub(crate) use panics::{Crew, Panic, Stack, is_image, stray_panic, unwinding_cause};
pub(crate) use poison::Poison;
pub(crate) use stopwatch::time_waited;

use crate::base::error::Error;
use std::cell::Cell;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

/// Attempts before the first yield, when each image has a core: about 10 µs.
const SPINS: u32 = 500;
/// Those made without a pause, which would add a third to the cost of a barrier.
const EAGER_SPINS: u32 = 100;
/// Yields that all images of a node may spend on one wait, which bounds its CPU time.
const YIELDS_PER_NODE: usize = 40_000;
/// One yield in so many also moves other images' work along.
const ASSIST_PERIOD: u32 = 32;
/// How long a call that must not block sleeps in place of a costly yield.
const SHORTEST_SLEEP: Duration = Duration::from_micros(10);

thread_local! {
    static AWAITS_NETWORK: Cell<bool> = const { Cell::new(false) };
}

/// Says that the current attempt failed for want of another node, which this node's other images
/// await too, or soon will. Yielding to them would then only delay the news.
pub(crate) fn awaiting_network() {
    AWAITS_NETWORK.set(true);
}

/// How hard an attempt should try.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effort {
    /// Look at the caller's own work, and skip what another thread has in hand.
    Glance,
    /// Also move along the rest of the node's work, which the caller may depend on.
    Assist,
    /// Also wait for locks: the caller sleeps next, so nothing may be skipped.
    Thorough,
}

/// How a blocking call waits, for the layers that do not know what else must move meanwhile.
pub(crate) trait Wait {
    /// Repeats `attempt` until it is ready.
    fn until<T>(&self, attempt: impl FnMut() -> Poll<T>) -> T;
}

/// A wait, from the end of its spinning.
struct Rest<'a> {
    began: Option<Instant>,
    nap: Option<bells::Nap<'a>>,
}

/// What all waiting threads of a node share.
pub(crate) struct Waiters {
    pub bells: Bells,
    pub poison: Poison,
    /// Whether threads outnumber the cores that they may use.
    pub crowded: bool,
    /// Whether no other node competes for this host's cores.
    has_host_alone: bool,
    /// Whether waits count towards [`time_waited`].
    pub are_timed: bool,
    /// Whether a yield that takes long was lost to other work, rather than given to another image.
    times_yields: AtomicBool,
    spins: u32,
    yields: u32,
}

impl Waiters {
    pub fn new(images: usize, crowded: bool, has_host_alone: bool, poison: Poison) -> Self {
        let (spins, yields) = match (cfg!(loom), crowded) {
            (true, _) => (0, 0),
            (_, true) => (0, (YIELDS_PER_NODE / 4 / images).clamp(8, 1000)),
            (_, false) => (SPINS, (YIELDS_PER_NODE / images).clamp(8, 2000)),
        };
        Self {
            bells: Bells::new(images),
            poison,
            crowded,
            has_host_alone,
            are_timed: false,
            times_yields: AtomicBool::new(!crowded),
            spins,
            yields: yields as u32,
        }
    }

    /// The one wait: repeats `attempt` for `image`, spinning, then yielding, then asleep.
    ///
    /// Between attempts, `progress` moves along what the caller may depend on. Whoever enables
    /// either must then ring the image's bell. Unwinds if the job has failed.
    #[inline(always)]
    pub fn wait<T>(
        &self,
        image: usize,
        what: &dyn Display,
        attempt: impl FnMut() -> Poll<T>,
        progress: impl Fn(Effort),
    ) -> T {
        self.wait_for(Awaits::Bell, image, what, attempt, progress)
    }

    /// As [`Self::wait`]. If it `awaits` more than the bell, a sleeper wakes now and then to look.
    #[inline(always)]
    pub fn wait_for<T>(
        &self,
        awaits: Awaits,
        image: usize,
        what: &dyn Display,
        mut attempt: impl FnMut() -> Poll<T>,
        progress: impl Fn(Effort),
    ) -> T {
        let mut failures = 0;
        let mut rest = Rest { began: None, nap: None };
        loop {
            if let Poll::Ready(value) = attempt() {
                return value;
            }
            self.poison.check();
            failures += 1;
            let pause = self.are_timed.then(stopwatch::start_pause);
            if failures <= self.spins && !yielding::shares_core() {
                progress(Effort::Glance);
                if failures > EAGER_SPINS {
                    std::hint::spin_loop();
                }
            } else {
                progress(self.back_off(awaits, image, what, &mut failures, &mut rest));
            }
            pause.into_iter().for_each(stopwatch::end_pause);
        }
    }

    #[inline(never)]
    fn back_off<'a>(
        &'a self,
        awaits: Awaits,
        image: usize,
        what: &dyn Display,
        failures: &mut u32,
        Rest { began, nap }: &mut Rest<'a>,
    ) -> Effort {
        *failures = (*failures).max(self.spins + 1);
        if *failures == self.spins + 1 {
            yielding::begin_wait();
            began.get_or_insert_with(Instant::now);
        }
        let yields = *failures - self.spins;
        if yields <= self.yields && nap.is_none() && !yielding::abstains() {
            let assists = yields.is_multiple_of(ASSIST_PERIOD);
            if assists || !(AWAITS_NETWORK.take() && self.has_host_alone) {
                yielding::give_way(self.times_yields.load(Relaxed));
            }
            return if assists { Effort::Assist } else { Effort::Glance };
        }
        let Some(open) = nap else {
            *nap = Some(self.bells.prepare(image));
            return Effort::Thorough;
        };
        if !open.sleep(what, awaits, began.expect("a wait yields before it sleeps")) {
            return Effort::Glance;
        }
        (*nap, *failures) = (None, 0);
        Effort::Assist
    }

    /// Backs off as far as a call that must not block can, since callers loop on it.
    pub fn after_failed_test(&self) -> Effort {
        thread_local!(static FAILURES: Cell<u32> = const { Cell::new(0) });
        self.poison.check();
        FAILURES.set(FAILURES.get().wrapping_add(1));
        let period = if self.crowded { ASSIST_PERIOD } else { SPINS };
        let assists = FAILURES.get().is_multiple_of(period);
        if assists || self.crowded || yielding::shares_core() {
            yielding::begin_wait();
            if yielding::abstains() {
                std::thread::sleep(SHORTEST_SLEEP)
            } else {
                yielding::give_way(self.times_yields.load(Relaxed))
            }
        }
        if assists { Effort::Assist } else { Effort::Glance }
    }

    /// Says whether other processes use the CPUs of this node, which is crowded.
    pub fn note_rivals(&self, has_rivals: bool) {
        // Writes only a change, so that waiters keep the line.
        if self.times_yields.load(Relaxed) != has_rivals {
            self.times_yields.store(has_rivals, Relaxed);
        }
    }

    /// Fails the job if the result is dropped: for work that must not be left half done.
    #[inline]
    pub fn tripwire(&self) -> Tripwire<'_> {
        Tripwire(self)
    }

    /// Marks the job as failed and wakes everyone to see it. See [`Poison::set`].
    pub fn spoil(&self, cause: Error) {
        self.poison.set(cause);
        self.bells.ring_all();
    }

    /// Marks the job as failed for a finding, and goes on. See [`Poison::suspect`].
    pub fn suspect(&self, cause: Error) {
        self.poison.suspect(cause);
        self.bells.ring_all();
    }

    /// Ends the job for `cause`, unless it has failed already, and unwinds.
    #[cold]
    pub fn fail(&self, cause: Error) -> ! {
        self.spoil(cause);
        self.poison.unwind()
    }
}

pub(crate) struct Tripwire<'a>(&'a Waiters);

impl Tripwire<'_> {
    #[inline]
    pub fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for Tripwire<'_> {
    fn drop(&mut self) {
        self.0.spoil(unwinding_cause());
    }
}
