//! Who waits for the sends of a round.

use std::sync::Mutex;

use parweave::Request;

use crate::bench::harness::ThreadBarrier;

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Waiter {
    /// Each thread waits for its own send.
    Owner,
    /// The first thread waits for all, once all have been started.
    FirstThread,
}

/// Where the threads leave their requests, and get back the buffers `B` that those hold.
pub struct Completion<'a, 'scope, B> {
    waiter: Waiter,
    barrier: &'a ThreadBarrier,
    started: Vec<Slot<Request<'scope, B>>>,
    finished: Vec<Slot<B>>,
}

impl<'a, 'scope, B> Completion<'a, 'scope, B> {
    pub fn new(waiter: Waiter, threads: usize, barrier: &'a ThreadBarrier) -> Self {
        Self { waiter, barrier, started: Slot::empty(threads), finished: Slot::empty(threads) }
    }

    /// Returns the buffer of `request` once it is complete. All threads call this in each round.
    pub fn complete(&self, thread: usize, request: Request<'scope, B>) -> B {
        if self.waiter == Waiter::Owner {
            return request.wait();
        }
        self.started[thread].put(request);
        self.barrier.wait();
        if thread == 0 {
            let buffers = Request::wait_all(self.started.iter().map(Slot::take));
            self.finished.iter().zip(buffers).for_each(|(slot, buffer)| slot.put(buffer));
        }
        self.barrier.wait();
        self.finished[thread].take()
    }
}

/// Passes a value from one thread to another, across a barrier.
struct Slot<T>(Mutex<Option<T>>);

impl<T> Slot<T> {
    fn empty(count: usize) -> Vec<Self> {
        (0..count).map(|_| Self(Mutex::new(None))).collect()
    }

    fn put(&self, value: T) {
        *self.0.lock().expect("nothing panics under this lock") = Some(value);
    }

    fn take(&self) -> T {
        let value = self.0.lock().expect("nothing panics under this lock").take();
        value.expect("the slot was filled before the barrier")
    }
}
