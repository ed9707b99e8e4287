//! Users' code that runs under one of our locks: handlers, operators, and what holds the handlers' state.

use crate::base::envelope::Envelope;
use crate::base::sync::thread_local;
use std::cell::Cell;

thread_local! {
    static IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Whether the calling thread runs a user's code under one of our locks, and so must not wait.
#[inline(always)]
pub(crate) fn is_in_handler() -> bool {
    IN_HANDLER.get()
}

#[inline(always)]
pub(crate) fn as_handler<R>(body: impl FnOnce() -> R) -> R {
    struct Leave(bool);
    impl Drop for Leave {
        #[inline(always)]
        fn drop(&mut self) {
            IN_HANDLER.set(self.0);
        }
    }
    let _leave = Leave(IN_HANDLER.replace(true));
    body()
}

/// A set of handlers with their state.
pub(crate) trait Service: Sync {
    /// Returns false if the message fits no handler.
    fn handle(&self, envelope: &Envelope, payload: &[u8]) -> bool;
}
