//! The primitives under loom.
//!
//! `WEAKEN=file:line,...` shows that a model can fail. On those lines orderings are relaxed, a store that
//! is relaxed already is left out, a lock is not taken, and a try for one fails.
#![allow(unsafe_code)]

pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::sync::atomic::Ordering;
pub(crate) use loom::thread::{self, Thread, yield_now};
use std::cell::Cell;
use std::mem::{replace, take};
use std::ops::{Deref, DerefMut};

/// A mutex that a model may unwind past.
///
/// Loom's threads share a real one, so all seem to panic while one does. That would poison loom's own
/// mutex, and loom cannot go on from there. So this holds that one only between two switches of thread.
#[derive(Default)]
pub(crate) struct Mutex<T> {
    queue: loom::sync::Mutex<Queue>,
    value: UnsafeCell<T>,
}

#[derive(Default)]
struct Queue {
    is_held: bool,
    waiting: Vec<Thread>,
}

// SAFETY: only a guard reaches the value, and loom stops the model if two race.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self { queue: Default::default(), value: UnsafeCell::new(value) }
    }

    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        if is_weakened() {
            return MutexGuard { mutex: self, is_held: false };
        }
        loop {
            let mut queue = self.queue.lock().unwrap();
            if !replace(&mut queue.is_held, true) {
                return MutexGuard { mutex: self, is_held: true };
            }
            queue.waiting.push(thread::current());
            drop(queue);
            thread::park();
        }
    }

    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        if is_weakened() {
            return None;
        }
        let was_held = replace(&mut self.queue.lock().unwrap().is_held, true);
        (!was_held).then(|| MutexGuard { mutex: self, is_held: true })
    }
}

pub(crate) use {Mutex as BriefMutex, MutexGuard as BriefGuard};

pub(crate) struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    is_held: bool,
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held, unless the model is meant to fail.
        self.mutex.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        self.mutex.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        if self.is_held {
            let queue = take(&mut *self.mutex.queue.lock().unwrap());
            queue.waiting.iter().for_each(Thread::unpark);
        }
    }
}

pub(crate) struct Futex {
    pub word: AtomicU32,
    sleepers: Mutex<Vec<Thread>>,
}

impl Futex {
    pub fn new(word: u32) -> Self {
        Self { word: AtomicU32::new(word), sleepers: Default::default() }
    }

    pub fn wait(&self, expected: u32, _timeout: Option<std::time::Duration>) {
        let mut sleepers = self.sleepers.lock();
        if self.word.load(Ordering::Relaxed) == expected {
            sleepers.push(thread::current());
            drop(sleepers);
            thread::park();
        }
    }

    pub fn wake_all(&self) {
        self.sleepers.lock().drain(..).for_each(|sleeper| sleeper.unpark());
    }
}

/// A cell for each of loom's threads, which would share one of `std`'s.
pub(crate) struct LocalCell<T: 'static>(pub &'static loom::thread::LocalKey<Cell<T>>);

impl<T: Copy> LocalCell<T> {
    pub fn get(&self) -> T {
        self.0.with(Cell::get)
    }

    pub fn set(&self, value: T) {
        self.replace(value);
    }

    pub fn replace(&self, value: T) -> T {
        self.0.with(|cell| cell.replace(value))
    }
}

macro_rules! local_cell {
    (static $name:ident: Cell<$value:ty> = const { $first:expr };) => {
        static $name: $crate::base::sync::LocalCell<$value> = {
    loom::thread_local!(static KEY: Cell<$value> = $first);
            $crate::base::sync::LocalCell(&KEY)
        };
    };
}
pub(crate) use local_cell as thread_local;

pub(crate) fn enable_asymmetric_fences() -> bool {
    true
}

#[track_caller]
pub(crate) fn light_fence() {
    fence(Ordering::SeqCst);
}

#[track_caller]
pub(crate) fn heavy_fence() {
    fence(Ordering::SeqCst);
}

#[track_caller]
fn is_weakened() -> bool {
    static LINE: std::sync::LazyLock<Option<String>> =
        std::sync::LazyLock::new(|| std::env::var("WEAKEN").ok());
    let here = std::panic::Location::caller();
    LINE.as_ref().is_some_and(|lines| {
        lines.split(',').any(|line| format!("{}:{}", here.file(), here.line()).ends_with(line))
    })
}

#[track_caller]
fn weakened(ordering: Ordering) -> Ordering {
    if is_weakened() { Ordering::Relaxed } else { ordering }
}

#[track_caller]
pub(crate) fn fence(ordering: Ordering) {
    if weakened(ordering) != Ordering::Relaxed {
        loom::sync::atomic::fence(ordering);
    }
}

macro_rules! atomics {
    ($($name:ident: $value:ty, $($update:ident)*;)*) => {$(
        #[derive(Default)]
        pub(crate) struct $name(loom::sync::atomic::$name);

        #[allow(dead_code)]
        impl $name {
            pub fn new(value: $value) -> Self {
                Self(loom::sync::atomic::$name::new(value))
            }

            #[track_caller]
            pub fn load(&self, ordering: Ordering) -> $value {
                self.0.load(weakened(ordering))
            }

            #[track_caller]
            pub fn store(&self, value: $value, ordering: Ordering) {
                if ordering != Ordering::Relaxed || !is_weakened() {
                    self.0.store(value, weakened(ordering));
                }
            }

            #[track_caller]
            pub fn compare_exchange(&self, old: $value, new: $value, set: Ordering, get: Ordering) -> Result<$value, $value> {
                self.0.compare_exchange(old, new, weakened(set), weakened(get))
            }

            #[track_caller]
            pub fn fetch_update(&self, set: Ordering, get: Ordering, change: impl FnMut($value) -> Option<$value>) -> Result<$value, $value> {
                self.0.fetch_update(weakened(set), weakened(get), change)
            }

            $(#[track_caller]
            pub fn $update(&self, value: $value, ordering: Ordering) -> $value {
                self.0.$update(value, weakened(ordering))
            })*
        }
    )*};
}

atomics! {
    AtomicBool: bool, swap;
    AtomicU32: u32, swap fetch_add fetch_and fetch_or fetch_xor;
    AtomicU64: u64, swap fetch_add fetch_sub fetch_or;
    AtomicUsize: usize, ;
}
