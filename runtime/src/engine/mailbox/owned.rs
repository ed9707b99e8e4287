//! `Vec`s that have been sent by value, and wait for their receiver.

use crate::base::envelope::footprint;
use crate::base::span::Source;
use bytemuck::Pod;
use slab::Slab;
use std::any::Any;

/// A `Vec` that has been sent by value.
pub(crate) trait Gift: Any + Send {
    fn bytes(&self) -> Source<'_>;
    fn footprint(&self) -> usize;
}

impl<T: Pod + Send> Gift for Vec<T> {
    fn bytes(&self) -> Source<'_> {
        Source::of(self)
    }

    fn footprint(&self) -> usize {
        footprint(self.capacity() * size_of::<T>())
    }
}

#[derive(Default)]
pub(crate) struct Gifts {
    pub gifts: Slab<Box<dyn Gift>>,
    pub bytes: usize,
}

impl Gifts {
    pub fn take(&mut self, key: usize) -> Box<dyn Gift> {
        let gift = self.gifts.remove(key);
        self.bytes -= gift.footprint();
        gift
    }
}
