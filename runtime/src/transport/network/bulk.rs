//! Buffers that a collective call has given to a rendezvous.
//!
//! They stay valid because a [`Bulk`] borrows them, and aborts the process if it is dropped early. No
//! failure leads there: a thread of a job with a network stops where it is, or first withdraws its transfers.
#![allow(unsafe_code)]

use crate::base::span::{Held, Span};
use crate::base::sync::{AtomicU32, Ordering::*};
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::sync::Arc;

pub(super) type HeldSpans<const WRITABLE: bool> = SmallVec<[Held<WRITABLE>; 1]>;

const UNDER_WAY: u32 = 0;
const FINISHED: u32 = 1;
const WITHDRAWN: u32 = 2;

/// A transfer straight from or into users' buffers.
pub(crate) struct Bulk<'a> {
    state: Arc<AtomicU32>,
    buffers: PhantomData<&'a [u8]>,
}

/// Gives a bulk its buffers back.
pub(crate) struct BulkEnd(Arc<AtomicU32>);

impl<'a> Bulk<'a> {
    /// The caller leaves `spans` alone until the transfer has finished.
    pub(super) fn of<const WRITABLE: bool>(
        spans: &[Span<'a, WRITABLE>],
    ) -> (Self, HeldSpans<WRITABLE>, BulkEnd) {
        let state = Arc::new(AtomicU32::new(UNDER_WAY));
        // SAFETY: the bulk keeps the borrow until its end is released, when the spans have had their last use.
        let held = spans.iter().map(|span| unsafe { span.hold() }).collect();
        (Self { state: state.clone(), buffers: PhantomData }, held, BulkEnd(state))
    }

    pub fn is_finished(&self) -> bool {
        self.state.load(Acquire) == FINISHED
    }
}

impl BulkEnd {
    /// Unless it `has_finished`, the call may be dropped, but will never go on.
    pub(super) fn release(self, has_finished: bool) {
        self.0.store(if has_finished { FINISHED } else { WITHDRAWN }, Release);
    }
}

impl Drop for Bulk<'_> {
    fn drop(&mut self) {
        if self.state.load(Acquire) == UNDER_WAY {
            eprintln!("parweave: a buffer was given up while MPI was using it");
            std::process::abort();
        }
    }
}
