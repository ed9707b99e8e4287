//! A barrier between threads that a panic can break. With the standard one, a failed job would hang.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

pub struct ThreadBarrier {
    threads: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Over all rounds so far.
    arrivals: usize,
    is_broken: bool,
}

/// What a thread unwinds with if the barrier breaks: a consequence of some other panic.
struct Broken;

impl ThreadBarrier {
    pub fn new(threads: usize) -> Self {
        Self { threads, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Returns once all threads have arrived. Unwinds, without a message, if one never will.
    pub fn wait(&self) {
        let mut state = self.lock();
        state.arrivals += 1;
        let due = state.arrivals.next_multiple_of(self.threads);
        if state.arrivals == due {
            drop(state);
            return self.changed.notify_all();
        }
        let woken = self.changed.wait_while(state, |state| state.arrivals < due && !state.is_broken);
        if woken.unwrap_or_else(PoisonError::into_inner).arrivals < due {
            std::panic::resume_unwind(Box::new(Broken));
        }
    }

    /// To be held by each thread that may panic while others wait for it.
    pub fn break_on_panic(&self) -> impl Drop {
        Guard(self)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Guard<'a>(&'a ThreadBarrier);

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.lock().is_broken = true;
            self.0.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_frees_the_thread_that_waits_for_it() {
        let barrier = ThreadBarrier::new(2);
        std::thread::scope(|scope| {
            let failing = scope.spawn(|| {
                let _guard = barrier.break_on_panic();
                barrier.wait();
                panic!("before the second round");
            });
            barrier.wait();
            assert!(scope.spawn(|| barrier.wait()).join().unwrap_err().is::<Broken>());
            assert!(failing.join().is_err());
        });
    }
}
