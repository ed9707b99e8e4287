//! The seven collectives as values, so that a suite can loop over them.

use parweave::{Request, Scope, Sum, Team};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Broadcast,
    Scatter,
    Gather,
    GatherAll,
    Exchange,
    Reduce,
    ReduceAll,
}

/// One image's part in one collective call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub operation: Operation,
    /// Elements in a block: what an image contributes, or for scatter and exchange, gets from one image.
    pub block_len: usize,
    pub root: usize,
    pub rank: usize,
    pub images: usize,
}

impl Operation {
    pub const ALL: [Self; 7] = [
        Self::Broadcast,
        Self::Scatter,
        Self::Gather,
        Self::GatherAll,
        Self::Exchange,
        Self::Reduce,
        Self::ReduceAll,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Broadcast => "broadcast",
            Self::Scatter => "scatter",
            Self::Gather => "gather",
            Self::GatherAll => "gather_all",
            Self::Exchange => "exchange",
            Self::Reduce => "reduce",
            Self::ReduceAll => "reduce_all",
        }
    }
}

impl Call {
    #[inline]
    pub fn new(team: &Team, operation: Operation, block_len: usize, root: usize) -> Self {
        Self { operation, block_len, root, rank: team.rank(), images: team.size() }
    }

    /// Elements that this image sends.
    #[inline]
    pub fn source_len(&self) -> usize {
        match self.operation {
            Operation::Broadcast | Operation::Scatter if self.rank != self.root => 0,
            Operation::Scatter | Operation::Exchange => self.block_len * self.images,
            _ => self.block_len,
        }
    }

    /// Elements that this image receives.
    #[inline]
    pub fn result_len(&self) -> usize {
        match self.operation {
            Operation::Gather | Operation::Reduce if self.rank != self.root => 0,
            Operation::Gather | Operation::GatherAll | Operation::Exchange => self.block_len * self.images,
            _ => self.block_len,
        }
    }

    /// Makes the blocking call. Reductions are sums.
    #[inline(always)]
    pub fn run<T: parweave::Pod>(&self, team: &Team, source: &[T], result: &mut [T])
    where
        Sum: parweave::Operator<T>,
    {
        match self.operation {
            Operation::Broadcast => team.broadcast(source, result, self.root),
            Operation::Scatter => team.scatter(source, result, self.root),
            Operation::Gather => team.gather(source, result, self.root),
            Operation::GatherAll => team.gather_all(source, result),
            Operation::Exchange => team.exchange(source, result),
            Operation::Reduce => team.reduce(source, result, Sum, self.root),
            Operation::ReduceAll => team.reduce_all(source, result, Sum),
        }
    }

    /// Starts the non-blocking call.
    pub fn start<'scope>(
        &self,
        team: &'scope Team,
        scope: &'scope Scope<'scope, '_>,
        source: &'scope [u32],
        result: &'scope mut [u32],
    ) -> Request<'scope, &'scope mut [u32]> {
        let start = team.start(scope);
        match self.operation {
            Operation::Broadcast => start.broadcast(source, result, self.root),
            Operation::Scatter => start.scatter(source, result, self.root),
            Operation::Gather => start.gather(source, result, self.root),
            Operation::GatherAll => start.gather_all(source, result),
            Operation::Exchange => start.exchange(source, result),
            Operation::Reduce => start.reduce(source, result, Sum, self.root),
            Operation::ReduceAll => start.reduce_all(source, result, Sum),
        }
    }
}
