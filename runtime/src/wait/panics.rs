//! Turns a panic on an image's threads into the job's error, so that it is reported once.

use super::Waiters;
use crate::error::{Error, ErrorKind};
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, OnceCell};
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::{Arc, Mutex, Once};

thread_local! {
    static CREW: OnceCell<Arc<Crew>> = const { OnceCell::new() };
    static IS_IMAGE: Cell<bool> = const { Cell::new(false) };
}

/// The threads that the runtime has started for one image.
pub(crate) struct Crew {
    rank: usize,
    /// Kept back, since the program may catch the panic, or another image may have failed first.
    last_panic: Mutex<Option<String>>,
}

impl Crew {
    pub fn new(rank: usize) -> Arc<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let previous = panic::take_hook();
            panic::set_hook(Box::new(move |info| match Self::current() {
                Some(crew) if cfg!(panic = "unwind") => crew.keep(info),
                _ => previous(info),
            }));
        });
        Arc::new(Self { rank, last_panic: Mutex::default() })
    }

    /// Makes the calling thread one of this crew for the rest of its life.
    pub fn enlist(self: Arc<Self>) {
        CREW.with(|crew| _ = crew.set(self));
    }

    fn current() -> Option<Arc<Self>> {
        CREW.try_with(|crew| crew.get().cloned()).ok()?
    }

    fn keep(&self, info: &PanicHookInfo<'_>) {
        let mut text = format!("image {} {info}", self.rank);
        let trace = Backtrace::capture();
        if trace.status() == BacktraceStatus::Captured {
            text += &format!("\nstack backtrace:\n{trace}");
        }
        *self.last_panic.lock().expect("nothing panics under this lock") = Some(text);
    }

    /// The message of the crew's latest panic, whether or not it was caught.
    pub fn last_panic(&self) -> Option<String> {
        self.last_panic.lock().expect("nothing panics under this lock").clone()
    }
}

/// Runs an image's function. If that panics, the job fails with the panic's message.
pub(crate) fn as_image(waiters: &Waiters, body: impl FnOnce()) {
    IS_IMAGE.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    IS_IMAGE.set(false);
    if outcome.is_err() {
        waiters.spoil(unwinding_cause())
    }
}

/// Whether the calling thread runs an image's function, rather than helping one.
pub(crate) fn is_image() -> bool {
    IS_IMAGE.get()
}

/// Why the calling thread is unwinding.
pub(crate) fn unwinding_cause() -> Error {
    let text = match Crew::current() {
        Some(crew) => {
            crew.last_panic().unwrap_or_else(|| format!("a thread of image {} panicked", crew.rank))
        }
        None => "a thread that acts for an image panicked".to_owned(),
    };
    Error::new(ErrorKind::Panic, text)
}
