//! What the loom models share: running one, and memory whose accesses loom checks.
#![allow(unsafe_code)]

use super::{AtomicBool, Ordering::Relaxed, UnsafeCell};
use crate::base::span::{Access, Target};
use loom::thread::JoinHandle;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

// All of a model's threads and runs share these.
std::thread_local! {
    static BUFFERS: RefCell<Vec<Rc<Buffer>>> = const { RefCell::new(Vec::new()) };
    static SEEN: RefCell<Accesses> = const { RefCell::new(BTreeSet::new()) };
}

/// The kinds and lengths of accesses to [`Buffer`]s, which tell what paths a model has reached.
pub(crate) type Accesses = BTreeSet<(Access, usize)>;

/// Runs `model` in every order that has at most so many `preemptions`.
pub(crate) fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) -> Accesses {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    // A message that both ends sleep for takes more steps than loom's default allows.
    builder.max_branches = 4000;
    builder.check(move || {
        model();
        BUFFERS.take();
    });
    SEEN.take()
}

/// Starts a thread whose stack has room for futures, and for unwinding.
pub(crate) fn spawn(body: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    loom::thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap()
}

/// Plain memory whose accesses loom checks.
#[derive(Default)]
pub(crate) struct Marker(UnsafeCell<u32>);

// SAFETY: the models exist to show that the accesses are ordered.
unsafe impl Sync for Marker {}

impl Marker {
    pub fn set(&self, value: u32) {
        // SAFETY: loom stops the model at a race.
        self.0.with_mut(|marker| unsafe { *marker = value });
    }

    pub fn get(&self) -> u32 {
        // SAFETY: likewise.
        self.0.with(|marker| unsafe { *marker })
    }
}

/// A user's buffer, which lasts for the whole run. Loom checks each access to it through a span.
pub(crate) struct Buffer {
    bytes: Box<[Cell<u8>]>,
    /// One for each half, since two threads may copy a half each.
    markers: [Marker; 2],
    /// Loom lets any two `SeqCst` fences order all around them, so it may see no race in a late access.
    is_reused: AtomicBool,
}

impl Buffer {
    pub fn new(byte: u8, len: usize) -> Rc<Self> {
        // SAFETY: a cell has the layout of its value. Filling cells one by one took half of a model's time.
        let bytes =
            unsafe { Box::from_raw(Box::into_raw(vec![byte; len].into_boxed_slice()) as *mut [Cell<u8>]) };
        let buffer = Rc::new(Self { bytes, markers: Default::default(), is_reused: AtomicBool::new(false) });
        BUFFERS.with_borrow_mut(|buffers| buffers.push(buffer.clone()));
        buffer
    }

    pub fn span(&self) -> Target<'_> {
        // SAFETY: the bytes are cells, and loom's threads are one real thread.
        unsafe { Target::from_raw(self.bytes.as_ptr().cast_mut().cast(), self.bytes.len()) }
    }

    /// Acts as an owner that has it back and writes to it, so no access may follow.
    ///
    /// Returns the first and the last byte that it held.
    pub fn reuse(&self) -> [u8; 2] {
        self.markers.iter().for_each(|marker| marker.set(0));
        self.is_reused.store(true, Relaxed);
        [0, self.bytes.len() - 1].map(|index| self.bytes[index].get())
    }

    fn note(&self, access: Access, part: Range<usize>) {
        assert!(!self.is_reused.load(Relaxed), "a buffer was touched after its owner had it back");
        let middle = self.bytes.len() / 2;
        for marker in &self.markers[usize::from(part.start >= middle)..=usize::from(part.end > middle)] {
            if access == Access::Read { _ = marker.get() } else { marker.set(0) }
        }
        SEEN.with_borrow_mut(|seen| seen.insert((access, part.len())));
    }
}

/// Checks an access to these bytes, if they are in a [`Buffer`].
pub(crate) fn note(access: Access, start: *const u8, len: usize) {
    let find = |buffer: &Rc<Buffer>| {
        let offset = start.addr().wrapping_sub(buffer.bytes.as_ptr().addr());
        (len > 0 && offset < buffer.bytes.len()).then(|| (buffer.clone(), offset))
    };
    if let Some((buffer, offset)) = BUFFERS.with_borrow(|buffers| buffers.iter().find_map(find)) {
        buffer.note(access, offset..offset + len);
    }
}
