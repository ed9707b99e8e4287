//! An image's non-blocking calls that have not finished. Any thread may drive them.

use super::handler::as_handler;
use super::turns::{Receipt, Task};
use super::watcher::Watcher;
use crate::base::sync::{AtomicBool, Mutex, MutexGuard, Ordering::Relaxed};
use crate::base::wait::{Effort, Waiters};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;

/// A glance polls this many queues in vain, so that its cost does not grow with the teams that have calls.
const MOST_MISSES: usize = 16;

impl Task {
    /// Returns whether the call has finished.
    fn advance(&mut self, waiters: &Waiters) -> bool {
        // Any wait of any image may get here, and none is ready for a panic, as from an operator's `Drop`.
        let tripwire = waiters.tripwire();
        // An operator that waited would be waiting for the lock that its own thread holds.
        let is_finished = as_handler(|| self.poll().is_ready());
        tripwire.disarm();
        is_finished
    }
}

struct Waiting {
    task: Task,
    /// Its place in its team's turns.
    number: u64,
    watcher: Option<Watcher>,
}

/// Calls that take turns, of which only the first can move.
#[derive(Default)]
struct Queue(VecDeque<Waiting>);

impl Queue {
    /// Returns whether a call finished.
    fn advance(&mut self, waiters: &Waiters) -> bool {
        let before = self.0.len();
        while !waiters.poison.is_set()
            && let Some(finished) = self.0.pop_front_if(|first| first.task.advance(waiters))
        {
            finished.watcher.into_iter().for_each(Watcher::notify);
        }
        self.0.len() < before
    }
}

#[derive(Default)]
struct Queues {
    by_key: FxHashMap<usize, Queue>,
    /// Every key, with the one that has gone longest without a poll first.
    rota: VecDeque<usize>,
}

#[derive(Default)]
pub(crate) struct Parked {
    /// Lets a wait skip the lock. A thread that is given a handle also sees the store made for it.
    any: AtomicBool,
    /// The key of a queue that somebody waits for. Only a hint, so loom need not see it.
    favourite: AtomicUsize,
    queues: Mutex<Queues>,
}

impl Parked {
    /// Takes `task` as far as it goes without waiting, and keeps it if that is not the end.
    pub fn start(&self, waiters: &Waiters, image: usize, receipt: &Receipt, mut task: Task) {
        if task.advance(waiters) {
            return;
        }
        let (key, mut queues) = (receipt.queue(), self.queues.lock());
        let Queues { by_key, rota } = &mut *queues;
        let queue = by_key.entry(key).or_insert_with(|| {
            rota.push_back(key);
            Queue::default()
        });
        queue.0.push_back(Waiting { task, number: receipt.number(), watcher: None });
        self.any.store(true, Relaxed);
        drop(queues);
        // A peer that enabled the call just now may have looked for it in vain, and gone to sleep.
        if waiters.bells.anyone_asleep() {
            self.drive_queues(waiters, image, self.queues.lock(), key, MOST_MISSES);
        }
    }

    /// Has `watcher` notified once the call has finished.
    pub fn watch(&self, receipt: &Receipt, watcher: Watcher) {
        let mut queues = self.queues.lock();
        let waiting = queues.by_key.get_mut(&receipt.queue()).and_then(|Queue(calls)| {
            let position = calls.binary_search_by_key(&receipt.number(), |call| call.number).ok()?;
            calls.get_mut(position)
        });
        match waiting {
            Some(waiting) => waiting.watcher = Some(watcher),
            None => watcher.notify(),
        }
    }

    /// Has every drive poll this queue, however many there are.
    #[inline]
    pub fn favour(&self, key: usize) {
        if self.favourite.load(Relaxed) != key {
            self.favourite.store(key, Relaxed);
        }
    }

    /// Advances some queues at a glance, and otherwise all. Only a thorough caller waits for the lock.
    ///
    /// Returns whether a call finished.
    #[inline(always)]
    pub fn drive(&self, waiters: &Waiters, image: usize, effort: Effort) -> bool {
        self.any.load(Relaxed) && self.lock_and_drive(waiters, image, effort)
    }

    fn lock_and_drive(&self, waiters: &Waiters, image: usize, effort: Effort) -> bool {
        let queues =
            if effort == Effort::Thorough { Some(self.queues.lock()) } else { self.queues.try_lock() };
        let misses = if effort == Effort::Glance { MOST_MISSES } else { usize::MAX };
        queues.is_some_and(|queues| {
            self.drive_queues(waiters, image, queues, self.favourite.load(Relaxed), misses)
        })
    }

    /// Advances the queue `favourite`, and the others in turn until so many `misses` have finished nothing.
    fn drive_queues(
        &self,
        waiters: &Waiters,
        image: usize,
        mut queues: MutexGuard<'_, Queues>,
        favourite: usize,
        mut misses: usize,
    ) -> bool {
        let Queues { by_key, rota } = &mut *queues;
        let mut finished =
            rota.len() > misses && by_key.get_mut(&favourite).is_some_and(|queue| queue.advance(waiters));
        for _ in 0..rota.len() {
            let Some(&key) = rota.front().filter(|_| misses > 0) else { break };
            let queue = by_key.get_mut(&key).expect("the rota lists the queues");
            let has_moved = queue.advance(waiters);
            finished |= has_moved;
            rota.pop_front();
            if queue.0.is_empty() {
                by_key.remove(&key);
            } else {
                rota.push_back(key);
                misses -= usize::from(!has_moved);
            }
        }
        self.any.store(!rota.is_empty(), Relaxed);
        drop(queues);
        if finished {
            waiters.bells.ring(&[image]);
        }
        finished
    }

    pub fn is_empty(&self) -> bool {
        !self.any.load(Relaxed)
    }

    /// Drops every call, taking back what it has lent. For a job that has failed.
    pub fn abandon(&self) {
        *self.queues.lock() = Queues::default();
    }
}
