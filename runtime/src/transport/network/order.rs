//! Puts frames back in the order that they were sent.
//!
//! MPI promises no order among the sends of different threads, nor among their receives. So each frame
//! ends with its number, which counts the frames from its sender on that lane.

use rustc_hash::FxHashMap;

pub(super) const NUMBER_BYTES: usize = size_of::<u32>();
/// Just short of wrapping, so that every test crosses the limit.
const FIRST_NUMBER: u32 = u32::MAX - 2;

/// The next number for each node.
#[derive(Default)]
pub(super) struct Numbers(FxHashMap<usize, u32>);

impl Numbers {
    fn of(&mut self, node: usize) -> &mut u32 {
        self.0.entry(node).or_insert(FIRST_NUMBER)
    }

    pub fn stamp(&mut self, node: usize, frame: &mut Vec<u8>) {
        let next = self.of(node);
        frame.extend_from_slice(&next.to_ne_bytes());
        *next = next.wrapping_add(1);
    }
}

#[derive(Default)]
pub(super) struct Order {
    awaited: Numbers,
    early: FxHashMap<(usize, u32), Vec<u8>>,
}

impl Order {
    /// Hands `read` the frames from `node` whose turn has come, without their numbers. `None` if there is no number.
    pub fn take_in(&mut self, node: usize, frame: &[u8], mut read: impl FnMut(&[u8])) -> Option<()> {
        let (frame, number) = frame.split_last_chunk()?;
        let (number, awaited) = (u32::from_ne_bytes(*number), self.awaited.of(node));
        if number != *awaited {
            return self.early.insert((node, number), frame.to_vec()).is_none().then_some(());
        }
        read(frame);
        loop {
            *awaited = awaited.wrapping_add(1);
            let Some(frame) = self.early.remove(&(node, *awaited)) else { return Some(()) };
            read(&frame);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shuffled_frames_are_read_in_order() {
        let (mut numbers, mut order, mut read) = (Numbers::default(), Order::default(), [vec![], vec![]]);
        let mut frames = Vec::from_iter((0..40u8).map(|serial| (usize::from(serial % 2), vec![serial / 2])));
        frames.iter_mut().for_each(|(node, frame)| numbers.stamp(*node, frame));
        fastrand::Rng::with_seed(1).shuffle(&mut frames);
        for (node, frame) in frames {
            order.take_in(node, &frame, |frame| read[node].extend_from_slice(frame)).unwrap();
        }
        assert_eq!(read, [Vec::from_iter(0..20), Vec::from_iter(0..20)]);
        assert!(order.early.is_empty() && order.take_in(0, &[0; 3], |_| ()).is_none());
    }
}
