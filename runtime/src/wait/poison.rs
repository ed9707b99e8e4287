//! The mark that a job has failed, and its first cause.

use crate::error::Error;
use crate::sync::{AtomicBool, Mutex, Ordering::*, fence};
use std::thread::{self, Thread};

pub(crate) struct Poison {
    set: AtomicBool,
    ended: AtomicBool,
    cause: Mutex<Option<Error>>,
    supervisor: Thread,
    /// MPI may hold pointers into a thread's stack, so a job that uses it never unwinds.
    uses_network: bool,
}

/// What a thread unwinds with after the cause has been recorded.
struct Poisoned;

impl Poison {
    /// The calling thread becomes the supervisor, which is woken to act on a failure.
    pub fn new(uses_network: bool) -> Self {
        let supervisor = thread::current();
        Self {
            set: AtomicBool::new(false),
            ended: AtomicBool::new(false),
            cause: Mutex::new(None),
            supervisor,
            uses_network,
        }
    }

    /// Records `cause` unless there is one already, with a `SeqCst` fence after the mark.
    ///
    /// In a job that uses the network, stops the calling thread until the supervisor aborts.
    pub fn set(&self, cause: Error) {
        self.record(cause);
        if self.uses_network && !self.ended.load(Relaxed) {
            self.unwind();
        }
    }

    /// As [`Self::set`], for the supervisor, which must go on.
    pub fn record(&self, cause: Error) {
        self.cause.lock().get_or_insert(cause);
        self.set.store(true, Relaxed);
        fence(SeqCst);
        self.wake_supervisor();
    }

    /// Stops threads that have outlived the job.
    pub fn end(&self) {
        self.ended.store(true, Relaxed);
        fence(SeqCst);
        self.set.store(true, Relaxed);
    }

    pub fn wake_supervisor(&self) {
        self.supervisor.unpark();
    }

    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.set.load(Relaxed)
    }

    pub fn cause(&self) -> Option<Error> {
        self.cause.lock().clone()
    }

    #[inline(always)]
    pub fn check(&self) {
        if self.is_set() {
            self.unwind();
        }
    }

    #[cold]
    pub fn unwind(&self) -> ! {
        assert!(!self.ended.load(Relaxed), "a handle was used after its job had ended");
        // A second panic, from a destructor that communicates, would abort and hide the cause.
        // The supervisor ends the process instead.
        // Under loom all threads seem to panic while one does.
        if self.uses_network || (thread::panicking() && !cfg!(loom)) || cfg!(panic = "abort") {
            loop {
                thread::park();
            }
        }
        std::panic::resume_unwind(Box::new(Poisoned))
    }
}
