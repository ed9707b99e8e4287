//! Records each image's calls, for `--profile` and `--trace`.

mod summary;
mod timeline;

pub(crate) use summary::Summary;

use crate::line::Line;
use crate::sync::Mutex;
use crate::wait::time_waited;
use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::time::{Duration, Instant};
use summary::Totals;
use timeline::Timeline;

/// An operation, and where it was called.
type Key = (&'static str, Line);

pub(crate) struct Observer {
    /// When the nodes had just met, so about the same moment on all.
    epoch: Instant,
    records: Box<[CachePadded<Mutex<Record>>]>,
}

struct Record {
    totals: FxHashMap<Key, Totals>,
    methods: FxHashMap<(Key, &'static str), u64>,
    timeline: Timeline,
}

struct Open {
    key: Key,
    bytes: usize,
    start: Instant,
    waited_before: Duration,
}

thread_local! {
    /// The calls that this thread is inside. A handler's come after the one that runs it.
    static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
}

/// A call that counts as going on until this is dropped.
pub(crate) struct Observation<'a>(Option<(&'a Observer, usize)>);

impl Observer {
    /// For a node's `images`. With `traced_images`, the size of the job, it keeps timelines.
    pub fn new(images: usize, traced_images: Option<usize>) -> Self {
        let record = || Record {
            totals: FxHashMap::default(),
            methods: FxHashMap::default(),
            timeline: Timeline::new(traced_images),
        };
        Self { epoch: Instant::now(), records: (0..images).map(|_| Mutex::new(record()).into()).collect() }
    }

    /// Counts a use of `method` by an image's call.
    #[cold]
    pub fn note_method(&self, image: usize, key: Key, method: &'static str) {
        *self.records[image].lock().methods.entry((key, method)).or_default() += 1;
    }

    /// Returns false for a call that the runtime makes as part of another, which has the same line.
    #[cold]
    fn open(&self, key: Key, bytes: usize) -> bool {
        let push = |open: &RefCell<Vec<Open>>| {
            let mut open = open.borrow_mut();
            let is_users = open.last().is_none_or(|outer| outer.key.1 != key.1);
            open.extend(is_users.then(|| Open {
                key,
                bytes,
                waited_before: time_waited(),
                start: Instant::now(),
            }));
            is_users
        };
        OPEN.try_with(push).unwrap_or(false)
    }

    #[cold]
    fn close(&self, image: usize) {
        let Open { key, bytes, start, waited_before } =
            OPEN.with_borrow_mut(Vec::pop).expect("it was opened");
        let call = Totals {
            calls: 1,
            bytes: bytes as u64,
            time: start.elapsed(),
            waited: time_waited() - waited_before,
        };
        let mut record = self.records[image].lock();
        record.totals.entry(key).or_default().add(call);
        record.timeline.push(key, start - self.epoch, call);
    }
}

impl<'a> Observation<'a> {
    /// Starts a call by the node's `image`-th image. Without an observer that costs one test.
    #[inline(always)]
    pub fn of(observer: Option<&'a Observer>, image: usize, key: impl FnOnce() -> (Key, usize)) -> Self {
        let opens = |observer: &&Observer| {
            let (key, bytes) = key();
            observer.open(key, bytes)
        };
        Self(observer.filter(opens).map(|observer| (observer, image)))
    }

    /// For a call that learns its length on the way.
    #[inline(always)]
    pub fn set_bytes(&self, bytes: usize) {
        if self.0.is_some() {
            OPEN.with_borrow_mut(|open| open.last_mut().into_iter().for_each(|open| open.bytes = bytes));
        }
    }
}

impl Drop for Observation<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((observer, image)) = self.0 {
            observer.close(image);
        }
    }
}
