//! The mark that a job has failed, and its first cause.
//!
//! A `?` passes teams, arrays and scopes before its error reaches `try_run`, and the other images may
//! notice that first. So in such a job what they find is only provisional, and gives way to that error.

use crate::base::error::{Error, ErrorKind};
use crate::base::sync::{AtomicBool, Mutex, Ordering::*, fence};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread::{self, Thread};

thread_local! {
    /// Whether this thread is inside [`Poison::carry_error`].
    static CARRIES_ERROR: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn carries_error() -> bool {
    CARRIES_ERROR.get()
}

pub(crate) struct Poison {
    set: AtomicBool,
    state: Mutex<State>,
    supervisor: Thread,
    /// MPI may hold pointers into a thread's stack, so in a job that uses it a thread stops where it is.
    uses_network: bool,
    /// Whether the images' function may return an error that ends the job.
    pub is_fallible: bool,
}

#[derive(Default)]
struct State {
    cause: Option<Error>,
    /// Whether the images have all ended, so that what unwinds now is no part of the job.
    is_closed: bool,
    /// Whether the job is over, and MPI holds no pointer any more.
    has_ended: bool,
    stopped: Vec<Thread>,
    images_stopped: usize,
}

/// What a thread unwinds with after the cause has been recorded.
struct Poisoned;

impl Poison {
    /// The calling thread becomes the supervisor, which is woken to act on a failure.
    pub fn new(uses_network: bool) -> Self {
        let (set, supervisor) = (AtomicBool::new(false), thread::current());
        Self { set, state: Mutex::default(), supervisor, uses_network, is_fallible: false }
    }

    /// Records `cause` unless there is one already, with a `SeqCst` fence after the mark.
    ///
    /// In a job that uses the network, stops the calling thread until the supervisor aborts.
    pub fn set(&self, cause: Error) {
        self.record(cause);
        if !self.may_unwind() {
            self.stop();
        }
    }

    /// As [`Self::set`], for a thread that must go on.
    pub fn record(&self, cause: Error) {
        let overrules = |first: &Error| first.is_provisional && cause.kind() == ErrorKind::Program;
        let mut state = self.state.lock();
        if state.cause.as_ref().is_none_or(overrules)
            && !(state.is_closed && cause.kind() == ErrorKind::Panic)
        {
            state.cause = Some(cause);
        }
        drop(state);
        self.set.store(true, Relaxed);
        fence(SeqCst);
        self.wake_supervisor();
    }

    /// As [`Self::record`], for what a `?` on its way out could have caused.
    pub fn suspect(&self, mut cause: Error) {
        cause.is_provisional = self.is_fallible;
        self.record(cause);
    }

    /// Stops the threads that have outlived the images, at their next wait.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.set.store(true, Relaxed);
    }

    /// Lets those threads unwind. MPI must hold none of their buffers.
    pub fn end(&self) {
        let mut state = self.state.lock();
        state.has_ended = true;
        state.stopped.drain(..).for_each(|thread| thread.unpark());
    }

    pub fn wake_supervisor(&self) {
        self.supervisor.unpark();
    }

    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.set.load(Relaxed)
    }

    pub fn cause(&self) -> Option<Error> {
        self.state.lock().cause.clone()
    }

    fn is_provisional(&self) -> bool {
        self.state.lock().cause.as_ref().is_some_and(|cause| cause.is_provisional)
    }

    /// How many images have stopped where they were.
    pub fn images_stopped(&self) -> usize {
        self.state.lock().images_stopped
    }

    #[inline(always)]
    pub fn check(&self) {
        if self.is_set() {
            self.unwind();
        }
    }

    #[cold]
    pub fn unwind(&self) -> ! {
        // A second panic, from a destructor that communicates, would abort and hide the cause.
        // The supervisor ends the process instead.
        // Under loom all threads seem to panic while one does.
        if !self.may_unwind() || (thread::panicking() && !cfg!(loom)) || cfg!(panic = "abort") {
            self.stop();
        }
        let is_closed = self.state.lock().is_closed;
        assert!(!is_closed, "a handle was used after its job had ended");
        resume_unwind(Box::new(Poisoned))
    }

    fn may_unwind(&self) -> bool {
        !self.uses_network || (carries_error() && self.is_provisional())
    }

    /// Returns only if the job ends without an abort.
    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.stopped.push(thread::current());
        state.images_stopped += usize::from(super::is_image());
        while !state.has_ended {
            drop(state);
            self.wake_supervisor();
            thread::park();
            state = self.state.lock();
        }
    }

    /// Runs `wait` on a thread that has an error to return. If a provisional failure cuts that
    /// short, runs `withdraw`, and returns all the same.
    ///
    /// Both may unwind although the job uses the network. So `wait` gives MPI no buffer of its own,
    /// and `withdraw` makes sure that MPI has none of the caller's.
    pub fn carry_error(&self, wait: impl FnOnce(), withdraw: impl FnOnce()) {
        let carried = CARRIES_ERROR.replace(true);
        let outcome = catch_unwind(AssertUnwindSafe(wait));
        let outcome = match outcome {
            Err(_) if self.is_provisional() => catch_unwind(AssertUnwindSafe(withdraw)),
            other => other,
        };
        CARRIES_ERROR.set(carried);
        outcome.unwrap_or_else(|payload| resume_unwind(payload));
    }
}
