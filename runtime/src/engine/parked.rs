//! An image's non-blocking calls that have not finished. Any thread may drive them.
#![allow(unsafe_code)]

use super::handler::as_handler;
use crate::base::sync::{AtomicBool, Mutex, Ordering::Relaxed};
use crate::base::wait::Waiters;
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Waker};

/// A call that has been started.
pub(crate) struct Task(Pin<Box<dyn Future<Output = ()>>>);

// SAFETY: promised by the caller of `new`.
unsafe impl Send for Task {}

impl Task {
    /// # Safety
    /// The call finishes or is dropped before `'a` ends. It may move to another thread as a whole:
    /// all that it holds is `Send`, apart from spans whose every copy is inside it.
    pub unsafe fn new<'a>(call: impl Future<Output = ()> + 'a) -> Self {
        type Boxed<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;
        // SAFETY: only the lifetime changes, and the caller answers for that.
        Self(unsafe { std::mem::transmute::<Boxed<'a>, Boxed<'static>>(Box::pin(call)) })
    }

    /// Returns whether the call has finished.
    fn advance(&mut self, waiters: &Waiters) -> bool {
        // Any wait of any image may get here, and none is ready for a panic, as from an operator's `Drop`.
        let tripwire = waiters.tripwire();
        // An operator that waited would be waiting for the lock that its own thread holds.
        let is_finished =
            as_handler(|| self.0.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
        tripwire.disarm();
        is_finished
    }
}

/// Calls that take turns, of which only the first can move.
struct Queue {
    key: usize,
    tasks: VecDeque<Task>,
}

#[derive(Default)]
pub(crate) struct Parked {
    /// Lets a wait skip the lock. A thread that is given a handle also sees the store made for it.
    any: AtomicBool,
    queues: Mutex<Vec<Queue>>,
}

impl Parked {
    /// Takes `task` as far as it goes without waiting, and keeps it if that is not the end.
    pub fn start(&self, waiters: &Waiters, image: usize, queue: usize, mut task: Task) {
        if task.advance(waiters) {
            return;
        }
        let mut queues = self.queues.lock();
        match queues.iter_mut().find(|other| other.key == queue) {
            Some(queue) => queue.tasks.push_back(task),
            None => queues.push(Queue { key: queue, tasks: [task].into() }),
        }
        self.any.store(true, Relaxed);
        drop(queues);
        // A peer that enabled the call just now may have looked for it in vain, and gone to sleep.
        if waiters.bells.anyone_asleep() {
            self.drive_queues(waiters, image, true);
        }
    }

    /// Advances every queue, unless another thread is at it and the caller does not `insist`.
    ///
    /// Returns whether a call finished.
    #[inline(always)]
    pub fn drive(&self, waiters: &Waiters, image: usize, insist: bool) -> bool {
        self.any.load(Relaxed) && self.drive_queues(waiters, image, insist)
    }

    fn drive_queues(&self, waiters: &Waiters, image: usize, insist: bool) -> bool {
        let Some(mut queues) = (if insist { Some(self.queues.lock()) } else { self.queues.try_lock() })
        else {
            return false;
        };
        let mut finished = false;
        queues.retain_mut(|queue| {
            while !waiters.poison.is_set()
                && queue.tasks.front_mut().is_some_and(|task| task.advance(waiters))
            {
                queue.tasks.pop_front();
                finished = true;
            }
            !queue.tasks.is_empty()
        });
        self.any.store(!queues.is_empty(), Relaxed);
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
        self.queues.lock().clear();
    }
}
