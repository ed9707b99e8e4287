//! The memory that the suite's buffers are in.

use anyhow::Result;
use parweave::{Shared, Team};

use crate::bench::buffer::{PageAligned, allocate_pages};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Place {
    /// In the segment: this image's piece of a symmetric array
    In,
    /// Out of it: private memory
    Out,
}

pub enum Storage {
    Symmetric(Shared<u32>),
    Private(PageAligned<u32>),
}

impl Place {
    pub fn description(self) -> &'static str {
        match self {
            Self::In => "in a symmetric array",
            Self::Out => "in private memory",
        }
    }
}

impl Storage {
    /// Collective.
    pub fn new(world: &Team, place: Place, len: usize) -> Result<Self> {
        Ok(match place {
            Place::In => Self::Symmetric(allocate_pages(world, len)?),
            Place::Out => Self::Private(PageAligned::zeroed(len)?),
        })
    }

    /// Collective.
    pub fn lend<R>(&mut self, borrower: impl FnOnce(&mut [u32]) -> R) -> R {
        match self {
            Self::Symmetric(array) => array.local(borrower),
            Self::Private(buffer) => borrower(buffer),
        }
    }
}
