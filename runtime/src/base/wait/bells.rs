//! Sleeping and waking. Each image has a bell, on which any thread that acts for it may sleep.
//!
//! # Ordering
//! A ringer stores its news, then loads the bell. A sleeper arms the bell, then loads the news.
//! With a `SeqCst` fence between the two steps on each side, one of them sees the other.
//!
//! The ringer skips its fence while `anyone_asleep` is false. The first sleeper raises that flag
//! and then runs a heavy fence, which pairs with the ringer's light one: either the ringer sees
//! the flag and fences, or its news is visible when the heavy fence returns. Later sleepers follow
//! the first through the `naps` lock, so the same holds for them.

use super::panics::{Crew, Stack, is_image};
use super::poison::carries_error;
use super::relief::Relief;
use crate::base::sync::{self, AtomicBool, Futex, Mutex, Ordering::*, fence};
use crossbeam_utils::CachePadded;
use rustix::thread::{Pid, gettid};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

/// The low bit of a bell. Ringing adds one, which clears it and counts the ring.
const ARMED: u32 = 1;
/// Just short of wrapping, so that every test crosses the limit.
const FIRST_RING: u32 = u32::MAX - 3;
/// A sleeper whose news rings no bell looks again after a sixteenth of its wait so far, within these bounds.
const SHORTEST_LOOK: Duration = Duration::from_micros(50);
const LONGEST_LOOK: Duration = Duration::from_millis(50);

/// What can end a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaits {
    /// Only what rings the image's bell.
    Bell,
    /// Also what rings none, such as a plain store or a clock. No deadlock can be proven of such a wait.
    Anything,
}

pub(crate) struct Bells {
    bells: Box<[CachePadded<Futex>]>,
    anyone_asleep: CachePadded<AtomicBool>,
    asymmetric: bool,
    naps: Mutex<Naps>,
    /// Takes over polling the network when a thread stops to sleep.
    pub relief: CachePadded<Relief>,
}

#[derive(Default)]
struct Naps {
    open: usize,
    issued: u64,
    sleepers: BTreeMap<u64, (u32, Sleeper)>,
}

/// A thread that has found nothing to do since its bell last rang.
#[derive(Clone)]
pub(crate) struct Sleeper {
    pub image: usize,
    /// Whether it is the image's own thread.
    pub is_image: bool,
    /// Whether it is in an image's pool.
    pub is_in_crew: bool,
    pub thread: Pid,
    pub what: String,
    pub awaits: Awaits,
    /// Whether the wait holds up an error that the thread is to return.
    pub carries_error: bool,
    /// When its wait began. Beside other work, the yields before a first sleep can take seconds.
    pub began: Instant,
    /// When it fell asleep.
    pub since: Instant,
    /// Only if its pool had had a panic.
    pub stack: Option<Stack>,
}

impl Bells {
    pub fn new(images: usize) -> Self {
        let asymmetric = sync::enable_asymmetric_fences();
        Self {
            bells: (0..images).map(|_| Futex::new(FIRST_RING).into()).collect(),
            anyone_asleep: AtomicBool::new(!asymmetric).into(),
            asymmetric,
            naps: Mutex::default(),
            relief: CachePadded::default(),
        }
    }

    /// Wakes the threads of `images`. Costs one load while nobody sleeps.
    #[inline(always)]
    pub fn ring(&self, images: &[usize]) {
        if self.anyone_asleep() {
            self.ring_armed(&mut images.iter().copied());
        }
    }

    /// If false, any thread that goes to sleep first sees what the caller has stored.
    #[inline(always)]
    pub fn anyone_asleep(&self) -> bool {
        sync::light_fence();
        self.anyone_asleep.load(Relaxed)
    }

    pub fn ring_all(&self) {
        self.ring_armed(&mut (0..self.bells.len()));
    }

    #[cold]
    fn ring_armed(&self, images: &mut dyn Iterator<Item = usize>) {
        fence(SeqCst);
        for image in images {
            let bell = &self.bells[image];
            let state = bell.word.load(Relaxed);
            // A failed exchange means that another ringer has won, and will wake the sleepers.
            if state & ARMED != 0
                && bell.word.compare_exchange(state, state.wrapping_add(1), Release, Relaxed).is_ok()
            {
                bell.wake_all();
            }
        }
    }

    /// Arms an image's bell. The caller looks for news once more, then sleeps or drops the nap.
    pub(super) fn prepare(&self, image: usize) -> Nap<'_> {
        let mut naps = self.naps.lock();
        naps.open += 1;
        naps.issued += 1;
        let id = naps.issued;
        if naps.open == 1 && self.asymmetric {
            self.anyone_asleep.store(true, Relaxed);
            sync::heavy_fence();
        }
        drop(naps);
        let armed = self.bells[image].word.fetch_or(ARMED, Acquire) | ARMED;
        fence(SeqCst);
        Nap { bells: self, image, armed, id, since: None }
    }

    /// The threads that are asleep with no wake-up on its way, at one instant.
    pub fn sleepers(&self) -> Vec<Sleeper> {
        let naps = self.naps.lock();
        let undisturbed =
            |(armed, sleeper): &&(u32, Sleeper)| self.bells[sleeper.image].word.load(Relaxed) == *armed;
        naps.sleepers.values().filter(undisturbed).map(|(_, sleeper)| sleeper.clone()).collect()
    }

    /// Whether a thread is asleep, or getting ready to be.
    pub fn has_naps(&self) -> bool {
        self.naps.lock().open != 0
    }

    /// How many times a thread has got ready to sleep.
    pub fn naps_taken(&self) -> u64 {
        self.naps.lock().issued
    }
}

pub(super) struct Nap<'a> {
    bells: &'a Bells,
    image: usize,
    armed: u32,
    id: u64,
    /// When it first slept.
    since: Option<Instant>,
}

impl Nap<'_> {
    /// Sleeps until the bell has rung since it was armed, or it is time to look for news that rings
    /// none. Returns whether the bell has rung. If not, the nap goes on.
    pub fn sleep(&mut self, what: &dyn Display, awaits: Awaits, began: Instant) -> bool {
        let since = self.since.unwrap_or_else(|| self.begin(what, awaits, began));
        let bell = &self.bells.bells[self.image];
        let has_rung = || bell.word.load(Acquire) != self.armed;
        if awaits != Awaits::Bell {
            bell.wait(self.armed, Some((since.elapsed() / 16).clamp(SHORTEST_LOOK, LONGEST_LOOK)));
            return has_rung();
        }
        while !has_rung() {
            bell.wait(self.armed, None);
        }
        true
    }

    fn begin(&mut self, what: &dyn Display, awaits: Awaits, began: Instant) -> Instant {
        let (crew, since) = (Crew::current(), *self.since.insert(Instant::now()));
        let sleeper = Sleeper {
            image: self.image,
            is_image: is_image(),
            is_in_crew: crew.is_some(),
            thread: gettid(),
            what: what.to_string(),
            awaits,
            carries_error: carries_error(),
            began,
            since,
            stack: crew.and_then(|crew| crew.stack_after_panic()),
        };
        self.bells.naps.lock().sleepers.insert(self.id, (self.armed, sleeper));
        self.bells.relief.wake();
        since
    }
}

impl Drop for Nap<'_> {
    fn drop(&mut self) {
        let mut naps = self.bells.naps.lock();
        naps.sleepers.remove(&self.id);
        naps.open -= 1;
        if naps.open == 0 && self.bells.asymmetric {
            self.bells.anyone_asleep.store(false, Relaxed);
        }
    }
}
