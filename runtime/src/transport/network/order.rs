//! Puts frames back in the order that they were sent, and joins those that were cut.
//!
//! MPI promises no order among the sends of different threads, nor among their receives. So each frame
//! has a number, which counts the frames from its sender on that lane, in steps of two. It wraps, since one
//! thread at a time sends on a lane, and one receives, so that few frames can overtake one.

use super::frame::{FRAME_BYTES, FrameHead};
use super::record::take;
use crate::base::dense::Dense;
use rustc_hash::FxHashMap;

/// Just short of wrapping, so that every test crosses the limit.
const FIRST_NUMBER: u16 = u16::MAX - 5;

/// The number of the next frame to or from one node.
pub(super) struct Number(u16);

impl Default for Number {
    fn default() -> Self {
        Self(FIRST_NUMBER)
    }
}

impl Number {
    #[inline(always)]
    pub fn draw(&mut self) -> u16 {
        let next = self.0.wrapping_add(2);
        std::mem::replace(&mut self.0, next)
    }
}

#[derive(Default)]
pub(super) struct Order {
    awaited: Dense<Number>,
    /// Frames that cannot be read yet, by node and number, and whether each was cut.
    kept: FxHashMap<(usize, u16), (Vec<u8>, bool)>,
}

impl Order {
    /// The records of a frame from `node`, if they are whole, and all that can be read now.
    #[inline(always)]
    pub fn admit<'a>(&mut self, node: usize, mut frame: &'a [u8]) -> Option<&'a [u8]> {
        let (head, awaited) = (take::<FrameHead>(&mut frame)?, self.awaited.at(node));
        let records = frame.get(..head.len.into())?;
        (head.number() == awaited.0 && !head.is_cut() && self.kept.is_empty()).then(|| {
            awaited.draw();
            records
        })
    }

    /// Keeps a frame that was not admitted. `None` if it is no frame, or its number is not fresh.
    pub fn keep(&mut self, node: usize, mut frame: &[u8]) -> Option<()> {
        let head: FrameHead = take(&mut frame)?;
        // Further ahead, numbers could come round to the one that is awaited.
        (head.number().wrapping_sub(self.awaited.at(node).0) <= u16::MAX / 2).then_some(())?;
        let mut records =
            Vec::with_capacity((usize::from(head.len) << u32::from(head.is_cut())).min(FRAME_BYTES));
        records.extend_from_slice(frame.get(..head.len.into())?);
        self.kept.insert((node, head.number()), (records, head.is_cut())).is_none().then_some(())
    }

    /// The records from `node` whose turn has come, out of those that were kept.
    pub fn next_kept(&mut self, node: usize) -> Option<Vec<u8>> {
        let awaited = self.awaited.at(node);
        let (_, is_cut) = *self.kept.get(&(node, awaited.0))?;
        let rest = if is_cut { Some(self.kept.remove(&(node, awaited.0.wrapping_add(2)))?) } else { None };
        let (mut records, _) = self.kept.remove(&(node, awaited.draw()))?;
        if let Some((rest, _)) = rest {
            awaited.draw();
            records.extend_from_slice(&rest);
        }
        Some(records)
    }
}

#[cfg(test)]
mod tests {
    use super::super::frame::Frame;
    use super::*;

    #[test]
    fn shuffled_frames_are_read_whole_and_in_order() {
        let (mut numbers, mut order, mut frames) = (<[Number; 2]>::default(), Order::default(), Vec::new());
        for serial in 0..40u8 {
            let (node, is_cut) = (usize::from(serial % 2), serial % 3 == 0);
            let mut frame = Frame::default();
            frame.extend(3).fill(serial / 2);
            let rest = is_cut.then(|| frame.cut(Vec::new()));
            frame.stamp(numbers[node].draw(), is_cut);
            frames.push((node, frame));
            if let Some(mut rest) = rest {
                rest.stamp(numbers[node].draw(), false);
                frames.push((node, rest));
            }
        }
        fastrand::Rng::with_seed(1).shuffle(&mut frames[5..]);
        let mut read = [vec![], vec![]];
        for (node, Frame { bytes, .. }) in frames {
            match order.admit(node, &bytes) {
                Some(records) => read[node].push(records.to_vec()),
                None => order.keep(node, &bytes).unwrap(),
            }
            read[node].extend(std::iter::from_fn(|| order.next_kept(node)));
        }
        assert!(read.iter().all(|read| read.iter().cloned().eq((0..20).map(|serial| vec![serial; 3]))));
        assert!(order.kept.is_empty() && order.keep(0, &[0; 3]).is_none());
    }
}
