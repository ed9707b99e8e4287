//! The primitives under every lock-free protocol, so that loom can model-check the shipped code.

#[cfg(all(test, loom))]
pub(crate) mod checking;
#[cfg_attr(not(loom), path = "real.rs")]
#[cfg_attr(loom, path = "model.rs")]
mod primitives;

pub(crate) use primitives::*;

/// A mutex that stays usable after a panic: the poisoned world, not the lock, stops the job.
#[derive(Default)]
pub(crate) struct Mutex<T>(RawMutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(RawMutex::new(value))
    }

    #[cfg_attr(loom, track_caller)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(std::sync::TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(std::sync::TryLockError::WouldBlock) => None,
        }
    }
}
