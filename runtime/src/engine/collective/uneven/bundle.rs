//! Several pieces as one run of bytes: their data end to end, and then a word for where each ends.
//!
//! A bundle of long pieces may leave the data out, and give only the lengths.

use crate::base::span::{Source, Target};

const WORD: usize = size_of::<usize>();

#[derive(Clone, Copy)]
pub(super) struct Bundle<'a> {
    data: Source<'a>,
    ends: Source<'a>,
}

/// The length of a bundle of `count` pieces that have `data` bytes in it.
#[inline(always)]
pub(super) fn bundle_len(count: usize, data: usize) -> usize {
    data + count * WORD
}

/// Fills `bundle`, with the data unless it has no room for that. With `streams`, that goes past the caches.
#[inline(always)]
pub(super) fn write<'a>(
    bundle: Target<'_>,
    count: usize,
    pieces: impl Iterator<Item = Source<'a>>,
    streams: bool,
) {
    let (data_len, mut end) = (bundle.len() - count * WORD, 0);
    let ends = bundle.slice(data_len..bundle.len());
    for (index, piece) in pieces.enumerate() {
        end += piece.len();
        if data_len != 0 {
            let place = bundle.slice(end - piece.len()..end);
            if streams { place.stream_from([piece].into_iter()) } else { place.copy_from(piece) }
        }
        ends.block(index, WORD).copy_from(Source::of(&[end]));
    }
}

impl<'a> Bundle<'a> {
    /// Panics if `bytes` are too few.
    #[inline(always)]
    pub fn of(bytes: Source<'a>, count: usize) -> Self {
        let data_len = bytes.len().wrapping_sub(count * WORD);
        Self { data: bytes.slice(0..data_len), ends: bytes.slice(data_len..bytes.len()) }
    }

    /// For bytes from the network. `None` unless they have the data of a total up to `most`, and no other.
    pub fn checked(bytes: Source<'a>, count: usize, most: usize) -> Option<Self> {
        let bundle = (bytes.len() >= count * WORD).then(|| Self::of(bytes, count))?;
        let total = bundle.start(count);
        let fits = bundle.data.len() == if total <= most { total } else { 0 };
        (fits && isize::try_from(total).is_ok() && (0..=count).map(|index| bundle.start(index)).is_sorted())
            .then_some(bundle)
    }

    #[inline(always)]
    fn start(self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends.word(before))
    }

    pub fn has_data(self) -> bool {
        self.data.len() == self.start(self.ends.len() / WORD)
    }

    pub fn len_of(self, index: usize) -> usize {
        self.start(index + 1) - self.start(index)
    }

    /// Panics unless it has the data.
    #[inline(always)]
    pub fn piece(self, index: usize) -> Source<'a> {
        self.data.slice(self.start(index)..self.start(index + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_reads_back_and_a_damaged_one_is_refused() {
        let pieces = [&b"abc"[..], b"", b"de"].map(Source::of);
        let mut bytes = vec![0u8; bundle_len(3, 5)];
        write(Target::of_mut(&mut bytes), 3, pieces.into_iter(), false);
        let bundle = Bundle::checked(Source::of(&bytes), 3, 5).unwrap();
        assert_eq!([0, 1, 2].map(|index| bundle.len_of(index)), [3, 0, 2]);
        assert_eq!(bundle.piece(2).element::<[u8; 2]>(0), *b"de");
        assert!(!Bundle::checked(Source::of(&bytes[5..]), 3, 4).unwrap().has_data());
        assert!((1..bytes.len()).all(|cut| Bundle::checked(Source::of(&bytes[cut..]), 3, 5).is_none()));
        bytes[5] = 4;
        assert!(Bundle::checked(Source::of(&bytes), 3, 5).is_none());
    }
}
