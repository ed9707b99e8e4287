//! Test data for collectives and messages, and the check of what arrives.
//!
//! Every source counts up from a number that depends on its image and on the call. So a result that
//! is stale, shifted, from the wrong image, or short of one image's share of a sum is a wrong value.

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::operation::{Call, Operation};

/// The same number on every image.
pub fn hash_of(identity: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    hasher.finish()
}

/// A number type that the suites send.
pub trait Element: parweave::Pod + PartialEq + Display {
    /// Converts so that sums carry over: integers wrap, and the pattern's sums are exact as `f64`.
    fn from_count(count: u64) -> Self;
}

impl Element for u8 {
    fn from_count(count: u64) -> Self {
        // Folded, so that a block of bytes that lands a multiple of 256 away is still wrong.
        (count ^ (count >> 8) ^ (count >> 16)) as u8
    }
}

impl Element for u32 {
    fn from_count(count: u64) -> Self {
        count as u32
    }
}

impl Element for f64 {
    fn from_count(count: u64) -> Self {
        count as f64
    }
}

#[derive(Debug, thiserror::Error)]
#[error("image {image}: {operation} of {bytes} bytes: element {element} is {found}, expected {expected}")]
pub struct WrongValue {
    image: usize,
    operation: &'static str,
    bytes: usize,
    element: usize,
    found: String,
    expected: String,
}

/// The data of one call. All images give a call the same `serial`, and give no other call that one.
#[derive(Clone, Copy)]
pub struct Pattern {
    pub call: Call,
    pub serial: u64,
}

/// The values `first`, `first + stride`, and so on.
#[derive(Clone, Copy)]
struct Progression {
    first: u64,
    stride: u64,
}

impl Progression {
    /// Counts up from a number that depends on all of `identity`.
    fn counting_from(identity: impl Hash) -> Self {
        Self { first: hash_of(identity) >> 32, stride: 1 }
    }

    fn fill<T: Element>(self, values: &mut [T]) {
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.at(index);
        }
    }

    fn at<T: Element>(self, index: usize) -> T {
        T::from_count(self.first + self.stride * index as u64)
    }

    fn first_difference<T: Element>(self, values: &[T]) -> Option<usize> {
        let mut differences = values.iter().enumerate().map(|(index, &value)| value != self.at(index));
        // A pass with no early exit is vectorised; the search runs only on a failure.
        let any_differs = differences.clone().fold(false, |any, differs| any | differs);
        if any_differs { differences.position(|differs| differs) } else { None }
    }
}

impl Pattern {
    /// Fills this image's source, and blanks its result.
    pub fn prepare<T: Element>(&self, source: &mut [T], result: &mut [T]) {
        self.block_of(self.call.rank, 0).fill(source);
        result.fill(T::zeroed());
    }

    /// Compares every element of this image's result with what the call must deliver.
    pub fn check<T: Element>(&self, result: &[T]) -> Result<(), WrongValue> {
        let Call { operation, block_len, rank, .. } = self.call;
        for (block, values) in result.chunks(block_len).enumerate() {
            let expected = self.expected_block(block);
            if let Some(index) = expected.first_difference(values) {
                return Err(WrongValue {
                    image: rank,
                    operation: operation.name(),
                    bytes: block_len * size_of::<T>(),
                    element: block * block_len + index,
                    found: values[index].to_string(),
                    expected: expected.at::<T>(index).to_string(),
                });
            }
        }
        Ok(())
    }

    fn expected_block(&self, block: usize) -> Progression {
        let Call { operation, root, rank, images, .. } = self.call;
        match operation {
            Operation::Broadcast => self.block_of(root, 0),
            Operation::Scatter => self.block_of(root, rank),
            Operation::Gather | Operation::GatherAll => self.block_of(block, 0),
            Operation::Exchange => self.block_of(block, rank),
            Operation::Reduce | Operation::ReduceAll => Progression {
                first: (0..images).map(|image| self.block_of(image, 0).first).sum(),
                stride: images as u64,
            },
        }
    }

    /// The values in one block of `image`'s source.
    fn block_of(&self, image: usize, block: usize) -> Progression {
        let source = Progression::counting_from((self.serial, image as u64));
        Progression { first: source.first + (block * self.call.block_len) as u64, ..source }
    }
}

/// The data of one message, or of one window of messages.
#[derive(Clone, Copy)]
pub struct Payload(Progression);

impl Payload {
    /// Sender and receiver give a message the same `identity`, and give no other message that one.
    pub fn of(identity: impl Hash) -> Self {
        Self(Progression::counting_from(identity))
    }

    pub fn fill<T: Element>(self, source: &mut [T]) {
        self.0.fill(source);
    }

    pub fn check<T: Element>(self, result: &[T]) -> anyhow::Result<()> {
        let Some(index) = self.0.first_difference(result) else { return Ok(()) };
        anyhow::bail!("element {index} is {}, expected {}", result[index], self.0.at::<T>(index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IMAGES: usize = 3;
    const BLOCK_LEN: usize = 5;
    const ROOT: usize = 1;

    fn pattern(operation: Operation, rank: usize, serial: u64) -> Pattern {
        Pattern { call: Call { operation, block_len: BLOCK_LEN, root: ROOT, rank, images: IMAGES }, serial }
    }

    fn sources(operation: Operation, serial: u64) -> Vec<Vec<u32>> {
        let source_of = |rank| {
            let pattern = pattern(operation, rank, serial);
            let mut source = vec![0; pattern.call.source_len()];
            pattern.prepare(&mut source, &mut []);
            source
        };
        (0..IMAGES).map(source_of).collect()
    }

    /// What the root receives, worked out serially from the sources.
    fn delivered(operation: Operation, sources: &[Vec<u32>]) -> Vec<u32> {
        let roots_block = |source: &Vec<u32>| source[ROOT * BLOCK_LEN..][..BLOCK_LEN].to_vec();
        let sum_at =
            |index| sources.iter().fold(0_u32, |sum, source: &Vec<u32>| sum.wrapping_add(source[index]));
        match operation {
            Operation::Broadcast => sources[ROOT].clone(),
            Operation::Scatter => roots_block(&sources[ROOT]),
            Operation::Gather | Operation::GatherAll => sources.concat(),
            Operation::Exchange => sources.iter().flat_map(roots_block).collect(),
            Operation::Reduce | Operation::ReduceAll => (0..BLOCK_LEN).map(sum_at).collect(),
        }
    }

    #[test]
    fn a_right_result_passes_and_any_flipped_bit_is_located() {
        for operation in Operation::ALL {
            let pattern = pattern(operation, ROOT, 7);
            let right = delivered(operation, &sources(operation, 7));
            assert_eq!(right.len(), pattern.call.result_len());
            pattern.check(&right).unwrap();
            for element in 0..right.len() {
                let mut wrong = right.clone();
                wrong[element] ^= 1;
                let (name, found, expected) = (operation.name(), wrong[element], right[element]);
                assert_eq!(
                    pattern.check(&wrong).unwrap_err().to_string(),
                    format!("image 1: {name} of 20 bytes: element {element} is {found}, expected {expected}")
                );
            }
        }
    }

    #[test]
    fn the_result_of_an_earlier_call_fails() {
        for operation in Operation::ALL {
            let stale = delivered(operation, &sources(operation, 6));
            assert!(pattern(operation, ROOT, 7).check(&stale).is_err(), "{operation:?}");
        }
    }

    #[test]
    fn one_image_standing_in_for_another_fails() {
        for operation in [Operation::Gather, Operation::GatherAll, Operation::Exchange, Operation::Reduce] {
            let mut sources = sources(operation, 7);
            sources[2] = sources[0].clone();
            assert!(
                pattern(operation, ROOT, 7).check(&delivered(operation, &sources)).is_err(),
                "{operation:?}"
            );
        }
    }

    #[test]
    fn a_result_left_untouched_fails() {
        let pattern = pattern(Operation::Broadcast, ROOT, 7);
        let (mut source, mut result) = ([0.0; BLOCK_LEN], [0.0; BLOCK_LEN]);
        pattern.prepare(&mut source, &mut result);
        pattern.check(&source).unwrap();
        assert!(pattern.check(&result).is_err());
    }
}
