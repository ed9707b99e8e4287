//! How a call tells a set of requests that it has finished.

use crossbeam_queue::SegQueue;
use std::sync::Arc;

/// The indices of a set's requests that have finished, in that order.
#[derive(Clone, Default)]
pub(crate) struct Finished(Arc<SegQueue<usize>>);

impl Finished {
    pub fn watcher(&self, index: usize) -> Watcher {
        Watcher { finished: self.clone(), index }
    }

    pub fn pop(&self) -> Option<usize> {
        self.0.pop()
    }
}

pub(crate) struct Watcher {
    finished: Finished,
    index: usize,
}

impl Watcher {
    /// The caller then rings the image's bell.
    #[inline(never)]
    pub fn notify(self) {
        self.finished.0.push(self.index);
    }
}
