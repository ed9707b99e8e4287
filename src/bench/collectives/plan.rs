//! How much work the suite does, and how that shrinks to fit in memory.

use std::fmt;

use anyhow::{Result, ensure};

use crate::bench::units::{format_bytes, format_count};

pub const ELEMENT_BYTES: usize = size_of::<u32>();

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub max_block_len: usize,
    pub growth: f64,
    pub rounds: u64,
    /// Calls in a round, each with buffers of its own.
    pub calls: u32,
    pub iterations: u32,
}

impl Plan {
    /// The block lengths to run, rising from one element.
    pub fn block_lens(&self) -> Vec<usize> {
        // Growing by at least one element keeps a factor near 1 from repeating a size.
        let lens =
            std::iter::successors(Some(1.0), |len: &f64| Some((len * self.growth).max(len.floor() + 1.0)));
        lens.map(|len| len as usize).take_while(|&len| len <= self.max_block_len).collect()
    }

    /// Elements in each of an image's two buffers.
    pub fn buffer_len(&self, images: usize) -> usize {
        self.max_block_len.saturating_mul(images).saturating_mul(self.calls as usize)
    }

    /// Trades calls for rounds until an image's buffers fit in `budget` bytes; failing that, cuts sizes.
    pub fn fitted(mut self, images: usize, budget: usize) -> Result<Self> {
        let checked_calls = self.rounds * u64::from(self.calls);
        while self.buffer_len(images) > budget / (2 * ELEMENT_BYTES) {
            if self.calls > 1 {
                self.calls /= 2;
                self.rounds = checked_calls.div_ceil(self.calls.into());
            } else {
                self.max_block_len /= 2;
            }
        }
        ensure!(self.max_block_len > 0, "no size fits in {} of memory for each image", format_bytes(budget));
        Ok(self)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lens = self.block_lens();
        let largest = format_bytes(lens.last().map_or(0, |len| len * ELEMENT_BYTES));
        let (rounds, calls) = (format_count(self.rounds, "round"), format_count(self.calls, "call"));
        write!(f, "{} up to {largest}, each checked in {rounds} of {calls}", format_count(lens.len(), "size"))
    }
}

pub fn parse_growth(text: &str) -> Result<f64, String> {
    let factor = text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor > 1.0);
    factor.ok_or_else(|| "expected a number above 1".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: Plan = Plan { max_block_len: 16, growth: 2.0, rounds: 2, calls: 50, iterations: 0 };
    /// Both buffers of one of four images, for one call.
    const CALL_BYTES: usize = 2 * 4 * 16 * ELEMENT_BYTES;

    #[test]
    fn sizes_grow_by_the_factor_and_never_repeat() {
        let lens = |growth| Plan { growth, ..PLAN }.block_lens();
        assert_eq!(lens(2.0), [1, 2, 4, 8, 16]);
        assert_eq!(lens(2.5), [1, 2, 6, 15]);
        assert_eq!(lens(1.0 + 1e-12), Vec::from_iter(1..=16));
        assert_eq!(lens(1e300), [1]);
    }

    #[test]
    fn a_shortage_trades_calls_for_rounds_before_it_cuts_sizes() {
        let fitted = |budget| PLAN.fitted(4, budget).unwrap();
        assert_eq!(fitted(50 * CALL_BYTES), PLAN);
        assert_eq!(fitted(49 * CALL_BYTES), Plan { rounds: 4, calls: 25, ..PLAN });
        assert_eq!(fitted(CALL_BYTES), Plan { rounds: 100, calls: 1, ..PLAN });
        assert_eq!(fitted(CALL_BYTES / 3), Plan { max_block_len: 4, rounds: 100, calls: 1, ..PLAN });
        assert!(PLAN.fitted(4, 31).is_err());
    }

    #[test]
    fn the_largest_arguments_do_not_overflow() {
        let huge = Plan { max_block_len: usize::MAX / 4, rounds: u32::MAX.into(), calls: u32::MAX, ..PLAN };
        assert!(huge.fitted(1000, 1 << 30).unwrap().buffer_len(1000) <= 1 << 27);
    }
}
