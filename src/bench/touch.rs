//! The work that a timed step does on its data.
//!
//! A sender first stores to each cache line of its source, and a receiver afterwards loads from each
//! line of its result. Otherwise a runtime that reads its peer's buffer would be timed on data that is
//! already in its own cache.

use std::hint::black_box;

pub const WORD_BYTES: usize = size_of::<f64>();
const WORDS_PER_LINE: usize = 64 / WORD_BYTES;

#[inline(always)]
pub fn produce(source: &mut [f64], step: usize) {
    for word in source.iter_mut().step_by(WORDS_PER_LINE) {
        *word = step as f64;
    }
    black_box(source);
}

#[inline(always)]
pub fn consume(result: &[f64]) {
    black_box(result.iter().step_by(WORDS_PER_LINE).fold(0, |seen, word| seen ^ word.to_bits()));
}

/// [`consume`] for a result of `len` words that is not a slice.
#[inline(always)]
pub fn consume_words(len: usize, load: impl Fn(usize) -> u64) {
    black_box((0..len).step_by(WORDS_PER_LINE).fold(0, |seen, index| seen ^ load(index)));
}
