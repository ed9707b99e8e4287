//! An image's latest collective calls, which the supervisor reads to explain a disagreement.
//!
//! # Ordering
//! A sequence lock. The writer stores `made`, fences with `Release`, and only then overwrites an
//! old record. A reader that saw any overwritten word therefore sees, after its `Acquire` fence,
//! a `made` that tells it so.

use crate::base::call::Call;
use crate::base::element::Element;
use crate::base::line::SharedSourceLine;
use crossbeam_utils::atomic::AtomicCell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*, fence};

/// One image of a node can be 32 calls ahead of another, and one node 64 ahead of its partner.
pub(super) const KEPT: u64 = 128;

// The ordering argument is about atomic words, and a cell that took a lock would slow every call.
const _: () = assert!(AtomicCell::<Option<&Element>>::is_lock_free());

#[derive(Default)]
struct Record {
    shape: AtomicU64,
    count: AtomicUsize,
    element: AtomicCell<Option<&'static Element>>,
    site: SharedSourceLine,
}

#[repr(align(128))]
pub(super) struct Log {
    made: AtomicU64,
    records: [Record; KEPT as usize],
}

impl Log {
    pub fn new() -> Self {
        Self { made: AtomicU64::new(0), records: std::array::from_fn(|_| Record::default()) }
    }

    /// Records the next call, and returns its index. One thread at a time may do so.
    #[inline(always)]
    pub fn push(&self, call: &Call) -> u64 {
        let index = self.made.load(Relaxed);
        let record = &self.records[(index % KEPT) as usize];
        fence(Release);
        record.shape.store(bytemuck::cast(call.shape), Relaxed);
        record.count.store(call.count, Relaxed);
        record.element.store(Some(call.element));
        record.site.set(call.site);
        self.made.store(index + 1, Release);
        index
    }

    pub fn made(&self) -> u64 {
        self.made.load(Acquire)
    }

    /// The call with this index, if it has been made and is still kept.
    pub fn get(&self, index: u64) -> Option<Call> {
        if index >= self.made() {
            return None;
        }
        let record = &self.records[(index % KEPT) as usize];
        let call = Call {
            shape: bytemuck::checked::cast(record.shape.load(Relaxed)),
            count: record.count.load(Relaxed),
            element: record.element.load()?,
            site: record.site.get(),
        };
        fence(Acquire);
        (self.made() < index + KEPT).then_some(call)
    }
}
