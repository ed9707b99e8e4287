//! `parweave bench`: suites that check the runtime and time it, through its public API alone.

mod barrier;
mod buffer;
mod collect;
mod collectives;
mod harness;
mod multisend;
mod operation;
mod pattern;
mod semaphores;
mod signals;
mod straggler;
mod touch;
mod uneven;
mod units;
mod window;
mod yardstick;

use crate::layout::Layout;

pub use harness::progress_variable;

/// A suite and its arguments. Parsing refuses every bad argument, so none reaches a launched node.
#[derive(clap::Subcommand)]
pub enum Suite {
    /// Check and time the seven collectives under the nine sync modes
    Collectives(collectives::Collectives),
    /// Check and time every kind of barrier
    Barrier(barrier::Barrier),
    /// Check and time collect, one call at a time
    Collect(collect::Collect),
    /// Check and time many threads of one image sending at once
    Multisend(multisend::Multisend),
    /// Check and time semaphores and signalling puts
    Semaphores(semaphores::Semaphores),
    /// Time the fixed work on which parweave is compared with MPI
    Yardstick(yardstick::Yardstick),
}

impl Suite {
    /// The nodes and images that the suite is to run on.
    pub fn layout(&self) -> &Layout {
        &self.benchmark().options().layout
    }

    /// Runs this node's part of the suite. Every node of the job calls it.
    pub fn run(&self) -> anyhow::Result<()> {
        harness::run(self.benchmark())
    }

    fn benchmark(&self) -> &dyn harness::Benchmark {
        match self {
            Self::Collectives(suite) => suite,
            Self::Barrier(suite) => suite,
            Self::Collect(suite) => suite,
            Self::Multisend(suite) => suite,
            Self::Semaphores(suite) => suite,
            Self::Yardstick(suite) => suite,
        }
    }
}
