//! Turns an image's panic into the job's error, so that it is reported once.

use super::Waiters;
use super::poison::Poisoned;
use crate::error::{Error, ErrorKind};
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::Once;

thread_local! {
    static RANK: Cell<Option<usize>> = const { Cell::new(None) };
    static LAST_PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `body` as the image `rank`. If it panics, the job fails with the panic's message.
pub(crate) fn as_image<R>(waiters: &Waiters, rank: usize, body: impl FnOnce() -> R) -> Option<R> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| match RANK.get() {
            Some(rank) if cfg!(panic = "unwind") => keep(rank, info),
            _ => previous(info),
        }));
    });
    RANK.set(Some(rank));
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    if outcome.as_ref().is_err_and(|payload| !payload.is::<Poisoned>()) {
        waiters.spoil(unwinding_cause());
    }
    RANK.set(None);
    outcome.ok()
}

/// Keeps the message back: the program may catch the panic, or another image may have failed first.
fn keep(rank: usize, info: &PanicHookInfo<'_>) {
    let mut text = format!("image {rank} {info}");
    let trace = Backtrace::capture();
    if trace.status() == BacktraceStatus::Captured {
        text += &format!("\nstack backtrace:\n{trace}");
    }
    // Fails only while the thread's own variables are being destroyed.
    _ = LAST_PANIC.try_with(|last| last.set(Some(text)));
}

/// Why the calling thread is unwinding.
pub(crate) fn unwinding_cause() -> Error {
    let text = LAST_PANIC.take().unwrap_or_else(|| match RANK.get() {
        Some(rank) => format!("a thread of image {rank} panicked"),
        None => "a thread panicked inside an operation".to_owned(),
    });
    Error::new(ErrorKind::Panic, text)
}
