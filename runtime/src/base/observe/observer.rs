//! Counts and times calls as they are made.

use super::call::{Key, Totals};
use super::timeline::{Timeline, thread_number};
use crate::base::config::Config;
use crate::base::line::SourceLine;
use crate::base::sync::Mutex;
use crate::base::wait::time_waited;
use crossbeam_utils::CachePadded;
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::Once;
use std::time::{Duration, Instant};

pub(crate) struct Observer {
    /// When the nodes had just met, so about the same moment on all.
    pub(super) epoch: Instant,
    pub(super) records: Box<[CachePadded<Mutex<Record>>]>,
    pub(super) prints_profile: bool,
    pub(super) trace_file: Option<PathBuf>,
    /// Done once the job's findings are out, as far as this node knows.
    pub published: Once,
}

pub(super) struct Record {
    /// The observer's, so that an [`Observation`] needs only its record, and one register.
    epoch: Instant,
    /// The calls that the image's threads are inside. A handler's come after the one that runs it.
    pub(super) open: Vec<Open>,
    pub(super) totals: FxHashMap<Key, Totals>,
    pub(super) methods: FxHashMap<(Key, &'static str), u64>,
    pub(super) timeline: Timeline,
}

pub(super) struct Open {
    thread: usize,
    key: Key,
    bytes: usize,
    pub(super) start: Instant,
    waited_before: Duration,
}

impl Record {
    /// The index of the innermost call that the calling thread is in.
    fn innermost(&self) -> Option<usize> {
        let thread = thread_number();
        self.open.iter().rposition(|open| open.thread == thread)
    }

    /// Counts a call that ends `now`, and has `waited` so long.
    pub(super) fn count(&mut self, call: Open, epoch: Instant, now: Instant, waited: Duration) {
        let totals = Totals { calls: 1, bytes: call.bytes as u64, time: now - call.start, waited };
        self.totals.entry(call.key).or_default().add(totals);
        self.timeline.push(call.key, call.thread, call.start - epoch, totals);
    }
}

/// A call that counts as going on until this is dropped.
pub(crate) struct Observation<'a>(Option<&'a Mutex<Record>>);

impl Observer {
    /// For a node with so many `images`, in a job of `size`. `None` unless the settings ask for one.
    pub fn new(config: &Config, images: usize, size: usize) -> Option<Self> {
        let epoch = Instant::now();
        let record = || Record {
            epoch,
            open: Vec::new(),
            totals: FxHashMap::default(),
            methods: FxHashMap::default(),
            timeline: Timeline::new(config.trace.as_ref().map(|_| size)),
        };
        config.is_observed().then(|| Self {
            epoch,
            records: (0..images).map(|_| Mutex::new(record()).into()).collect(),
            prints_profile: config.profile,
            trace_file: config.trace.clone(),
            published: Once::new(),
        })
    }

    /// Counts a use of `method` by an image's call.
    #[cold]
    pub fn note_method(&self, image: usize, key: Key, method: &'static str) {
        *self.records[image].lock().methods.entry((key, method)).or_default() += 1;
    }

    /// `None` for a call that the runtime makes as part of another, which has the same line.
    #[cold]
    #[inline(never)]
    fn open(
        &self,
        image: usize,
        name: &'static str,
        line: SourceLine,
        bytes: usize,
    ) -> Option<&Mutex<Record>> {
        let mut record = self.records[image].lock();
        record.innermost().is_none_or(|outer| record.open[outer].key.1 != line).then(|| {
            let (thread, key, waited_before) = (thread_number(), (name, line), time_waited());
            record.open.push(Open { thread, key, bytes, waited_before, start: Instant::now() });
            &*self.records[image]
        })
    }
}

#[cold]
#[inline(never)]
fn close(record: &Mutex<Record>) {
    let (now, mut record) = (Instant::now(), record.lock());
    // A job that has failed counts its open calls itself.
    let Some(index) = record.innermost() else { return };
    let (call, epoch) = (record.open.remove(index), record.epoch);
    let waited = time_waited() - call.waited_before;
    record.count(call, epoch, now, waited);
}

#[cold]
fn set_bytes(record: &Mutex<Record>, bytes: usize) {
    let mut record = record.lock();
    record.innermost().into_iter().for_each(|index| record.open[index].bytes = bytes);
}

impl<'a> Observation<'a> {
    /// Starts a call by the node's `image`-th image. Without an observer that costs one test.
    #[inline(always)]
    pub fn of(observer: Option<&'a Observer>, image: usize, key: impl FnOnce() -> (Key, usize)) -> Self {
        let Some(observer) = observer else { return Self(None) };
        let ((name, line), bytes) = key();
        Self(observer.open(image, name, line, bytes))
    }

    /// For a call that learns its length on the way.
    #[inline(always)]
    pub fn set_bytes(&self, bytes: usize) {
        if let Some(record) = self.0 {
            set_bytes(record, bytes);
        }
    }
}

impl Drop for Observation<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(record) = self.0 {
            close(record);
        }
    }
}
