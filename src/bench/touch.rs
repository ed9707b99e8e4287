//! The work that a timed step does on its data.
//!
//! A sender first stores to each cache line of its source, and a receiver afterwards loads from each
//! line of its result. Otherwise a runtime that reads its peer's buffer would be timed on data that is
//! already in its own cache.

use std::hint::black_box;

use parweave::bytemuck::bytes_of;

use super::pattern::Element;

pub const WORD_BYTES: usize = size_of::<f64>();
const LINE_BYTES: usize = 64;

#[inline(always)]
pub fn produce<T: Element>(source: &mut [T], step: usize) {
    store_lines(source, |_| T::from_count(step as u64));
}

/// [`produce`] for a source whose magnitudes must stay as they are.
#[inline(always)]
pub fn flip_signs(source: &mut [f64]) {
    store_lines(source, |word| -word);
}

#[inline(always)]
fn store_lines<T: Copy>(source: &mut [T], next: impl Fn(T) -> T) {
    for element in source.iter_mut().step_by(LINE_BYTES / size_of::<T>()) {
        *element = next(*element);
    }
    black_box(source);
}

#[inline(always)]
pub fn consume<T: Element>(result: &[T]) {
    let widen = |element: &T| {
        let mut word = [0; WORD_BYTES];
        word[..size_of::<T>()].copy_from_slice(bytes_of(element));
        u64::from_ne_bytes(word)
    };
    black_box(
        result.iter().step_by(LINE_BYTES / size_of::<T>()).fold(0, |seen, element| seen ^ widen(element)),
    );
}

/// [`consume`] for a result of `len` words that is not a slice.
#[inline(always)]
pub fn consume_words(len: usize, load: impl Fn(usize) -> u64) {
    black_box((0..len).step_by(LINE_BYTES / WORD_BYTES).fold(0, |seen, index| seen ^ load(index)));
}
