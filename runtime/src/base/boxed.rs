//! Boxing a large future without copying it.

use std::pin::Pin;

/// As `Box::pin(make())`, which would build the future on the stack and then copy all of it.
#[inline(always)]
pub(crate) fn boxed<F: Future>(make: impl FnOnce() -> F) -> Pin<Box<F>> {
    let room = Box::new_uninit();
    Box::into_pin(Box::write(room, make()))
}
