//! Turns a panic on an image's threads into the job's error, so that it is reported once.

use crate::base::error::{Error, ErrorKind};
use rustix::thread::{Pid, gettid};
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, OnceCell};
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::{Arc, Mutex, Once};
use std::time::Instant;

const UNPOISONED: &str = "nothing panics under this lock";

thread_local! {
    static CREW: OnceCell<Arc<Crew>> = const { OnceCell::new() };
    static IS_IMAGE: Cell<bool> = const { Cell::new(false) };
}

/// The latest panic of a thread that the program spawned. Rust has printed it.
static STRAY_PANIC: Mutex<Option<Panic>> = Mutex::new(None);

#[derive(Clone)]
pub(crate) struct Panic {
    pub text: String,
    pub at: Instant,
    pub thread: Pid,
    stack: Stack,
}

impl Panic {
    fn new(text: String, stack: Stack) -> Self {
        Self { text, at: Instant::now(), thread: gettid(), stack }
    }

    /// Whether rayon was the first to catch it.
    pub fn is_in_task(&self) -> bool {
        rayon_catches_first(&self.stack.functions())
    }
}

/// Given a stack's functions, innermost first.
fn rayon_catches_first(functions: &[impl AsRef<str>]) -> bool {
    let mut has_passed_catch = false;
    for function in functions.iter().map(AsRef::as_ref) {
        // Debug information that has only line tables gives no paths.
        let path = function.split('<').next().unwrap_or_default();
        match path.trim_end_matches(':').rsplit(':').next() {
            _ if path.starts_with("rayon") => return true,
            Some("halt_unwinding") => return true,
            Some("catch_unwind") => has_passed_catch = true,
            Some("as_image") => break,
            _ if has_passed_catch => break,
            _ => {}
        }
    }
    false
}

/// The calls that a thread was in. Rayon holds a task's panic until the task's siblings end, and has no
/// hook for that, so this is the only place where it shows.
#[derive(Clone)]
pub(crate) struct Stack(Arc<Backtrace>);

impl Stack {
    fn capture() -> Self {
        Self(Arc::new(Backtrace::force_capture()))
    }

    /// Innermost first. None if the executable has no names.
    fn functions(&self) -> Vec<String> {
        let text = self.0.to_string();
        text.lines()
            .filter_map(|line| Some(line.split_once(": ")?.1.trim_start_matches('<').into()))
            .collect()
    }

    /// Whether the thread runs a task of rayon's, rather than only its image's function.
    pub fn is_in_task(&self) -> bool {
        let functions = self.functions();
        let mut inside_image = functions.iter().take_while(|function| !function.contains("as_image"));
        inside_image.any(|function| function.starts_with("rayon") || function.starts_with("halt_unwinding"))
    }

    /// Whether the thread runs one half of a join whose other half has panicked.
    pub fn is_above_panic(&self) -> bool {
        self.functions().iter().any(|function| function.contains("join_recover_from_panic"))
    }
}

/// How far an image has got with its function.
#[derive(Clone, Copy, Default)]
pub(crate) struct Standing {
    /// Its own thread, while that runs the function.
    pub thread: Option<Pid>,
    /// Whether it gave `run` an `Err`, which is a result like any other there.
    pub has_returned_error: bool,
}

/// The threads that the runtime has started for one image.
pub(crate) struct Crew {
    rank: usize,
    standing: Mutex<Standing>,
    /// Kept back, since the program may catch the panic, or another image may have failed first.
    last_panic: Mutex<Option<Panic>>,
}

impl Crew {
    pub fn new(rank: usize) -> Arc<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let previous = panic::take_hook();
            panic::set_hook(Box::new(move |info| match Self::current() {
                Some(crew) if cfg!(panic = "unwind") => crew.keep(info),
                _ => {
                    let panic =
                        Panic::new(format!("a thread {info}"), Stack(Arc::new(Backtrace::disabled())));
                    *STRAY_PANIC.lock().expect(UNPOISONED) = Some(panic);
                    previous(info);
                }
            }));
        });
        Arc::new(Self { rank, standing: Mutex::default(), last_panic: Mutex::default() })
    }

    /// Makes the calling thread one of this crew for the rest of its life.
    pub fn enlist(self: Arc<Self>) {
        CREW.with(|crew| _ = crew.set(self));
    }

    pub(super) fn current() -> Option<Arc<Self>> {
        CREW.try_with(|crew| crew.get().cloned()).ok()?
    }

    fn keep(&self, info: &PanicHookInfo<'_>) {
        let mut text = format!("image {} {info}", self.rank);
        let trace = Backtrace::capture();
        if trace.status() == BacktraceStatus::Captured {
            text += &format!("\nstack backtrace:\n{trace}");
        }
        let panic = Panic::new(text, Stack::capture());
        *self.last_panic.lock().expect(UNPOISONED) = Some(panic);
    }

    /// The crew's latest panic, whether or not it was caught.
    pub fn last_panic(&self) -> Option<Panic> {
        self.last_panic.lock().expect(UNPOISONED).clone()
    }

    /// The calling thread's stack, if the crew has had a panic.
    pub(super) fn stack_after_panic(&self) -> Option<Stack> {
        self.last_panic().map(|_| Stack::capture())
    }

    pub fn standing(&self) -> Standing {
        *self.standing.lock().expect(UNPOISONED)
    }

    pub fn note_returned_error(&self) {
        self.standing.lock().expect(UNPOISONED).has_returned_error = true;
    }

    /// Runs the image's function. If that panics, gives `fail` the panic's message.
    // Not inlined, because `Panic::is_in_task` looks for its frame.
    #[inline(never)]
    pub fn as_image(&self, fail: impl FnOnce(Error), body: impl FnOnce()) {
        IS_IMAGE.set(true);
        self.standing.lock().expect(UNPOISONED).thread = Some(gettid());
        if panic::catch_unwind(AssertUnwindSafe(body)).is_err() {
            fail(unwinding_cause())
        }
        self.standing.lock().expect(UNPOISONED).thread = None;
        IS_IMAGE.set(false);
    }
}

/// The latest panic of a thread that is in no crew.
pub(crate) fn stray_panic() -> Option<Panic> {
    STRAY_PANIC.lock().expect(UNPOISONED).clone()
}

/// Whether the calling thread runs an image's function, rather than helping one.
pub(crate) fn is_image() -> bool {
    IS_IMAGE.get()
}

/// Why the calling thread is unwinding.
pub(crate) fn unwinding_cause() -> Error {
    let text = match Crew::current() {
        Some(crew) => crew
            .last_panic()
            .map_or_else(|| format!("a thread of image {} panicked", crew.rank), |panic| panic.text),
        None => "a thread that acts for an image panicked".to_owned(),
    };
    Error::new(ErrorKind::Panic, text)
}

#[cfg(test)]
mod tests {
    use super::rayon_catches_first;

    #[test]
    fn the_first_catch_is_found_with_and_without_paths() {
        let worker = "rayon_core::registry::WorkerThread::wait_until_cold";
        for [catch, halt, image] in [
            ["std::panic::catch_unwind", "rayon_core::unwind::halt_unwinding", "parweave::Crew::as_image"],
            [
                "std::panic::catch_unwind::<a::F>",
                "rayon_core::unwind::halt_unwinding::<a::F>",
                "as_image::<a::F>",
            ],
            ["catch_unwind<a::F, ()>", "halt_unwinding<a::F, ()>", "as_image<a::F>"],
        ] {
            assert!(rayon_catches_first(&["{closure#0}", catch, catch, halt, "body", image, worker]));
            assert!(!rayon_catches_first(&["{closure#0}", catch, catch, "task", catch, halt, image, worker]));
            assert!(!rayon_catches_first(&["body", image, worker]));
        }
    }
}
