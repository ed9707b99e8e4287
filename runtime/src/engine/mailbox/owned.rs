//! `Vec`s that have been sent by value, and wait for their receiver.

use crate::base::envelope::footprint;
use crate::base::span::Source;
use bytemuck::Pod;
use slab::Slab;
use std::any::Any;

/// A `Vec` that has been sent by value.
pub(crate) trait OwnedBuffer: Any + Send {
    fn bytes(&self) -> Source<'_>;
    fn footprint(&self) -> usize;
}

impl<T: Pod + Send> OwnedBuffer for Vec<T> {
    fn bytes(&self) -> Source<'_> {
        Source::of(self)
    }

    fn footprint(&self) -> usize {
        footprint(self.capacity() * size_of::<T>())
    }
}

#[derive(Default)]
pub(crate) struct OwnedBuffers {
    pub buffers: Slab<Box<dyn OwnedBuffer>>,
    pub bytes: usize,
}

impl OwnedBuffers {
    pub fn take(&mut self, key: usize) -> Box<dyn OwnedBuffer> {
        let buffer = self.buffers.remove(key);
        self.bytes -= buffer.footprint();
        buffer
    }
}
