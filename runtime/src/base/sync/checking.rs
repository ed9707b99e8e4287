//! What the loom models share: running one, and memory whose accesses loom checks.

use super::{AtomicBool, Ordering::Relaxed};
use crate::base::span::Access;
use loom::cell::Cell;
use loom::thread::JoinHandle;
use std::cell::{RefCell, RefMut};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Mutex;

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

/// Plain memory whose accesses loom checks. Loom cannot see the lock, which therefore orders nothing.
#[derive(Default)]
pub(crate) struct Marker(Mutex<Cell<u32>>);

impl Marker {
    pub fn set(&self, value: u32) {
        self.0.lock().unwrap().set(value);
    }

    pub fn get(&self) -> u32 {
        self.0.lock().unwrap().get()
    }
}

/// A user's buffer, which lasts for the whole run. Loom checks each access to it through a span.
pub(crate) struct Buffer {
    bytes: RefCell<Vec<u8>>,
    addresses: Range<usize>,
    /// One for each half, since two threads may copy a half each.
    markers: [Marker; 2],
    /// Loom lets any two `SeqCst` fences order all around them, so it may see no race in a late access.
    is_reused: AtomicBool,
}

impl Buffer {
    pub fn new(byte: u8, len: usize) -> Rc<Self> {
        let bytes = vec![byte; len];
        let addresses = bytes.as_ptr().addr()..bytes.as_ptr().addr() + len;
        let buffer = Rc::new(Self {
            bytes: bytes.into(),
            addresses,
            markers: Default::default(),
            is_reused: AtomicBool::new(false),
        });
        BUFFERS.with_borrow_mut(|buffers| buffers.push(buffer.clone()));
        buffer
    }

    pub fn bytes(&self) -> RefMut<'_, [u8]> {
        RefMut::map(self.bytes.borrow_mut(), Vec::as_mut_slice)
    }

    /// Acts as an owner that has it back and writes to it, so no access may follow.
    ///
    /// Returns the first and the last byte that it held.
    pub fn reuse(&self) -> [u8; 2] {
        self.markers.iter().for_each(|marker| marker.set(0));
        self.is_reused.store(true, Relaxed);
        [0, self.addresses.len() - 1].map(|index| self.bytes.borrow()[index])
    }

    fn note(&self, access: Access, part: Range<usize>) {
        assert!(!self.is_reused.load(Relaxed), "a buffer was touched after its owner had it back");
        let middle = self.addresses.len() / 2;
        for marker in &self.markers[usize::from(part.start >= middle)..=usize::from(part.end > middle)] {
            if access == Access::Read { _ = marker.get() } else { marker.set(0) }
        }
        SEEN.with_borrow_mut(|seen| seen.insert((access, part.len())));
    }
}

/// Checks an access to these bytes, if they are in a [`Buffer`].
pub(crate) fn note(access: Access, start: *const u8, len: usize) {
    let find = |buffer: &Rc<Buffer>| {
        let offset = start.addr().wrapping_sub(buffer.addresses.start);
        (len > 0 && offset < buffer.addresses.len()).then(|| (buffer.clone(), offset))
    };
    if let Some((buffer, offset)) = BUFFERS.with_borrow(|buffers| buffers.iter().find_map(find)) {
        buffer.note(access, offset..offset + len);
    }
}
