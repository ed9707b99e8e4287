//! The steps and checks of the sums of `f64` that have no peer.

use anyhow::{Result, ensure};
use parweave::{ExactSum, Sum};

use super::cases::Work;
use crate::bench::pattern::hash_of;
use crate::bench::touch::{WORD_BYTES, consume, flip_signs};

#[derive(Clone, Copy)]
pub enum Summation {
    Scan,
    ReduceScatter,
    /// `reduce_all` with `ExactSum`.
    ExactSum,
    ExactTotal,
    /// What a program does without `exact_total`.
    PlainTotal,
}

impl Summation {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Scan => "scan",
            Self::ReduceScatter => "reduce_scatter",
            Self::ExactSum => "exact_sum",
            Self::ExactTotal => "exact_total",
            Self::PlainTotal => "plain_total",
        }
    }

    /// How many times the size an image's source is.
    pub const fn source_blocks(self, images: usize) -> usize {
        if matches!(self, Self::ReduceScatter) { images } else { 1 }
    }
}

/// Random whole numbers that are exact as `f64`, so that an `i128` gives their true sum.
#[derive(Clone, Copy)]
struct Terms {
    digits: u32,
    binades: u64,
}

impl Terms {
    /// Nearly every addition of these rounds.
    const WIDE: Self = Self { digits: f64::MANTISSA_DIGITS, binades: 30 };
    /// No addition of these rounds, so any grouping gives the true sum.
    const NARROW: Self = Self { digits: 20, binades: 1 };

    fn at(self, serial: u64, rank: usize, index: usize) -> i128 {
        let random = hash_of((serial, rank, index));
        let significand = (random | 1 << 63) >> (64 - self.digits);
        let magnitude = i128::from(significand) << ((random >> 1) % self.binades);
        if random & 1 == 0 { magnitude } else { -magnitude }
    }
}

impl Work<'_> {
    /// Fills the source before the timed steps: the speed of an exact sum depends on its terms.
    pub fn prepare_sum(&mut self, summation: Summation, bytes: usize) {
        self.write_terms(summation, bytes, Terms::WIDE, 0);
    }

    #[inline(always)]
    pub fn sum_step(&mut self, summation: Summation, bytes: usize) {
        flip_signs(self.terms(summation, bytes));
        consume(self.sum(summation, bytes));
    }

    pub fn check_sum(&mut self, summation: Summation, bytes: usize) -> Result<()> {
        let (image, rank, images) = (self.image.rank(), self.team.rank(), self.team.size());
        let (len, serial) = (bytes / WORD_BYTES, self.next_serial());
        let is_exact = matches!(summation, Summation::ExactSum | Summation::ExactTotal);
        let terms = if is_exact { Terms::WIDE } else { Terms::NARROW };
        self.write_terms(summation, bytes, terms, serial);
        let over = |ranks, index| (0..ranks).map(|rank| terms.at(serial, rank, index)).sum::<i128>();
        for (index, &found) in self.sum(summation, bytes).iter().enumerate() {
            // The conversion rounds once, to the nearest.
            let expected = match summation {
                Summation::Scan => over(rank + 1, index),
                Summation::ReduceScatter => over(images, rank * len + index),
                Summation::ExactSum => over(images, index),
                Summation::ExactTotal | Summation::PlainTotal => {
                    (0..len).map(|index| over(images, index)).sum()
                }
            } as f64;
            let name = summation.name();
            ensure!(
                found == expected,
                "image {image}: {name} of {bytes} bytes: element {index} is {found}, expected {expected}"
            );
        }
        Ok(())
    }

    #[inline(always)]
    fn terms(&mut self, summation: Summation, bytes: usize) -> &mut [f64] {
        &mut self.source[..bytes / WORD_BYTES * summation.source_blocks(self.team.size())]
    }

    fn write_terms(&mut self, summation: Summation, bytes: usize, terms: Terms, serial: u64) {
        let rank = self.team.rank();
        for (index, term) in self.terms(summation, bytes).iter_mut().enumerate() {
            *term = terms.at(serial, rank, index) as f64;
        }
    }

    /// Makes the call, and returns what this image received.
    #[inline(always)]
    fn sum(&mut self, summation: Summation, bytes: usize) -> &[f64] {
        let (team, len) = (self.team, bytes / WORD_BYTES);
        let is_total = matches!(summation, Summation::ExactTotal | Summation::PlainTotal);
        let source = &self.source[..len * summation.source_blocks(team.size())];
        let result = &mut self.result[..if is_total { 1 } else { len }];
        match summation {
            Summation::Scan => team.scan(source, result, Sum),
            Summation::ReduceScatter => team.reduce_scatter(source, result, Sum),
            Summation::ExactSum => team.reduce_all(source, result, ExactSum),
            Summation::ExactTotal => result[0] = team.exact_total(source),
            Summation::PlainTotal => team.reduce_all(&[source.iter().sum()], result, Sum),
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn wide_terms_are_exact_as_floats_and_span_thirty_binades() {
        let terms: Vec<_> = (0..2000).map(|index| Terms::WIDE.at(1, 0, index)).collect();
        assert!(terms.iter().all(|&term| term as f64 as i128 == term));
        assert_eq!(terms.iter().map(|term| term.abs().ilog2()).collect::<BTreeSet<_>>().len(), 30);
    }
}
