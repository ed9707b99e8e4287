//! The waits that end a block of the user's code, such as a scope, and how an error gets past them.

use super::actor::Actor;
use crate::base::wait::Effort;
use std::any::type_name;
use std::hash::BuildHasher;
use std::mem::discriminant;

/// Whether `value` is a `Result::Err`. A bound could ask that only by refusing every other type.
///
/// It rests on a name that Rust does not promise, so it serves diagnosis alone.
pub(crate) fn is_error<R>(value: &R) -> bool {
    let hasher = rustc_hash::FxBuildHasher;
    type_name::<R>().starts_with("core::result::Result<")
        && hasher.hash_one(discriminant(value)) == hasher.hash_one(discriminant(&Err::<(), ()>(())))
}

/// Runs `wait`, which ends a block that has given `result`. Returns whether that has finished.
///
/// A block that was left by `?` may await what never comes, since its error has yet to end the
/// job. Once the job fails for that, the image gets its buffers back, and the error goes on.
#[inline(always)]
pub(crate) fn close_block<R>(actor: &Actor, result: &R, wait: impl FnOnce()) -> bool {
    let poison = &actor.waiters().poison;
    if !(poison.is_fallible && is_error(result)) {
        wait();
        return true;
    }
    let mut has_finished = true;
    poison.carry_error(wait, || {
        has_finished = false;
        withdraw(actor);
    });
    has_finished
}

/// Fails the job, and returns once nothing can touch the buffers of the image's calls.
pub(super) fn withdraw(actor: &Actor) {
    actor.runtime.revoke_messages();
    if let Some(network) = &actor.runtime.network {
        // Once that has passed the lock, no parked call can start a transfer.
        actor.parked().drive(actor.waiters(), actor.image, Effort::Thorough);
        network.withdraw(actor.image);
    }
    actor.abandon();
}

#[cfg(test)]
mod tests {
    use super::is_error;
    use std::convert::Infallible;

    #[test]
    fn only_an_err_is_an_error() {
        assert!(is_error(&Err::<u8, _>("text")) && is_error(&Err::<Infallible, _>(())));
        assert!(is_error(&Err::<Vec<u8>, Box<dyn std::error::Error>>("boxed".into())));
        assert!(!is_error(&Ok::<_, String>(())) && !is_error(&Ok::<_, ()>(Err::<(), ()>(()))));
        assert!(!is_error(&Some(1)) && !is_error(&None::<u8>) && !is_error(&1isize) && !is_error(&()));
    }
}
