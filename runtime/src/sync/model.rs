//! The primitives under loom. `WEAKEN=file:line,...` relaxes the orderings there, to show that a model can fail.

pub(crate) use loom::cell::UnsafeCell;
pub(super) use loom::sync::Mutex as RawMutex;
pub(crate) use loom::sync::MutexGuard;
pub(crate) use loom::sync::atomic::Ordering;
pub(crate) use loom::thread::yield_now;

pub(crate) struct Futex {
    pub word: AtomicU32,
    kernel: super::Mutex<()>,
    queue: loom::sync::Condvar,
}

impl Futex {
    pub fn new(word: u32) -> Self {
        Self { word: AtomicU32::new(word), kernel: Default::default(), queue: Default::default() }
    }

    pub fn wait(&self, expected: u32) {
        let kernel = self.kernel.lock();
        if self.word.load(Ordering::Relaxed) == expected {
            drop(self.queue.wait(kernel));
        }
    }

    pub fn wake_all(&self) {
        let _kernel = self.kernel.lock();
        self.queue.notify_all();
    }
}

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
fn weakened(ordering: Ordering) -> Ordering {
    static LINE: std::sync::LazyLock<Option<String>> =
        std::sync::LazyLock::new(|| std::env::var("WEAKEN").ok());
    let here = std::panic::Location::caller();
    let is_chosen = LINE.as_ref().is_some_and(|lines| {
        lines.split(',').any(|line| format!("{}:{}", here.file(), here.line()).ends_with(line))
    });
    if is_chosen { Ordering::Relaxed } else { ordering }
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
                self.0.store(value, weakened(ordering));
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
    AtomicU32: u32, fetch_add fetch_and fetch_or fetch_xor;
    AtomicU64: u64, swap fetch_add fetch_sub fetch_or;
    AtomicUsize: usize, ;
}
