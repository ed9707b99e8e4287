//! Puts frames back in the order that they were sent.
//!
//! MPI promises no order among the sends of different threads, nor among their receives. So each frame
//! ends with its number, which counts the frames from its sender on that lane.

use crate::base::dense::Dense;
use rustc_hash::FxHashMap;

pub(super) const NUMBER_BYTES: usize = size_of::<u32>();
/// Just short of wrapping, so that every test crosses the limit.
const FIRST_NUMBER: u32 = u32::MAX - 2;

/// The number of the next frame to or from one node.
pub(super) struct Number(u32);

impl Default for Number {
    fn default() -> Self {
        Self(FIRST_NUMBER)
    }
}

impl Number {
    #[inline(always)]
    pub fn stamp(&mut self, frame: &mut Vec<u8>) {
        frame.extend_from_slice(&self.0.to_ne_bytes());
        self.0 = self.0.wrapping_add(1);
    }
}

#[derive(Default)]
pub(super) struct Order {
    awaited: Dense<Number>,
    early: FxHashMap<(usize, u32), Vec<u8>>,
}

impl Order {
    /// Hands `read` the frames from `node` whose turn has come, without their numbers. `None` if there is no number.
    #[inline(always)]
    pub fn take_in(&mut self, node: usize, frame: &[u8], mut read: impl FnMut(&[u8])) -> Option<()> {
        let (mut frame, number) = frame.split_last_chunk()?;
        let (number, Number(awaited)) = (u32::from_ne_bytes(*number), self.awaited.at(node));
        if number != *awaited {
            return self.early.insert((node, number), frame.to_vec()).is_none().then_some(());
        }
        let mut kept;
        loop {
            read(frame);
            *awaited = awaited.wrapping_add(1);
            let next = (!self.early.is_empty()).then(|| self.early.remove(&(node, *awaited)));
            let Some(next) = next.flatten() else { return Some(()) };
            kept = next;
            frame = &kept;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shuffled_frames_are_read_in_order() {
        let (mut numbers, mut order, mut read) =
            (<[Number; 2]>::default(), Order::default(), [vec![], vec![]]);
        let mut frames = Vec::from_iter((0..40u8).map(|serial| (usize::from(serial % 2), vec![serial / 2])));
        frames.iter_mut().for_each(|(node, frame)| numbers[*node].stamp(frame));
        fastrand::Rng::with_seed(1).shuffle(&mut frames);
        for (node, frame) in frames {
            order.take_in(node, &frame, |frame| read[node].extend_from_slice(frame)).unwrap();
        }
        assert_eq!(read, [Vec::from_iter(0..20), Vec::from_iter(0..20)]);
        assert!(order.early.is_empty() && order.take_in(0, &[0; 3], |_| ()).is_none());
    }
}
