//! The primitives of a real build.

use rustix::thread::{MembarrierCommand, futex, membarrier};
// These stay usable after a panic: the poisoned job, not the lock, stops the threads.
pub(crate) use parking_lot::{Mutex, MutexGuard};
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence};
pub(crate) use std::thread::yield_now;
pub(crate) use std::thread_local;

/// For what is held briefly, or only ever tried. Nobody sleeps on it, so unlocking is a plain store.
pub(crate) type BriefMutex<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;
pub(crate) use spin::mutex::SpinMutexGuard as BriefGuard;

/// `std`'s cell behind loom's interface, which sees each access.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// Sleeps on an atomic word.
pub(crate) struct Futex {
    pub word: AtomicU32,
}

impl Futex {
    pub fn new(word: u32) -> Self {
        Self { word: word.into() }
    }

    /// Sleeps if the word holds `expected`, up to any `timeout`. May return early.
    pub fn wait(&self, expected: u32, timeout: Option<std::time::Duration>) {
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        // Every error means "look again".
        _ = futex::wait(&self.word, futex::Flags::PRIVATE, expected, timeout.as_ref());
    }

    pub fn wake_all(&self) {
        _ = futex::wake(&self.word, futex::Flags::PRIVATE, i32::MAX as u32);
    }
}

/// Whether [`light_fence`] and [`heavy_fence`] work here; some sandboxes forbid them.
///
/// The first call is quick only while the process has one thread.
pub(crate) fn enable_asymmetric_fences() -> bool {
    !cfg!(feature = "portable") && membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
}

/// Free, and acts as a `SeqCst` fence towards a thread that runs [`heavy_fence`].
#[inline(always)]
pub(crate) fn light_fence() {
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

/// Makes every running thread of the process pass a full fence.
pub(crate) fn heavy_fence() {
    membarrier(MembarrierCommand::PrivateExpedited).expect("the process registered for this");
}
