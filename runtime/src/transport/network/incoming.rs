//! The receiving side of a lane.

use super::frame::FRAME_BYTES;
use super::order::Order;
use super::record::{MessageHead, is_notice};
use super::wire::{Channel, Listener};
use crate::base::dense::Dense;
use std::sync::Arc;

/// Receives that are kept open, so that frames need no second copy inside MPI.
const LISTENERS: usize = 4;
/// One poll in so many also looks at a listener other than the oldest.
const POLLS_PER_LOOK: usize = 64;

#[derive(Default)]
pub(super) struct Incoming {
    /// `None` if nobody sends here, or once the lane has closed.
    ring: Option<Ring>,
    order: Order,
    /// The last message head that came whole from each node.
    last: Dense<MessageHead>,
    pub frames_read: u64,
    pub notices_read: u64,
}

/// MPI fills it in order, as a rule.
struct Ring {
    listeners: [Listener; LISTENERS],
    oldest: usize,
    polls: usize,
}

/// Who reads a lane.
pub(super) trait Reader {
    /// Takes a frame's records.
    fn read(&mut self, node: usize, records: &[u8], last: &mut Dense<MessageHead>);
    /// Learns of a message that is no frame.
    fn refuse(&mut self, node: usize);
}

impl Incoming {
    pub fn listening_on(channel: &Arc<Channel>) -> Self {
        let mut listeners = std::array::from_fn(|_| channel.listener(FRAME_BYTES));
        listeners.iter_mut().for_each(Listener::start);
        Self { ring: Some(Ring { listeners, oldest: 0, polls: 0 }), ..Self::default() }
    }

    /// Asks MPI for a frame. Returns whether one has come.
    #[inline(always)]
    pub fn poll(&mut self, reader: &mut impl Reader) -> bool {
        let Self { ring: Some(ring), order, last, frames_read, notices_read } = self else { return false };
        let Some((listener, node)) = ring.arrival() else { return false };
        let (mut kept, frame) = (None, listener.buffer());
        let mut next = order.admit(node, frame);
        let is_kept = next.is_none();
        if is_kept && order.keep(node, frame).is_none() {
            reader.refuse(node);
        }
        loop {
            if let Some(records) = next {
                *frames_read += 1;
                *notices_read += u64::from(is_notice(records));
                reader.read(node, records, last);
            }
            if !is_kept {
                return true;
            }
            let Some(records) = order.next_kept(node) else { return true };
            next = Some(kept.insert(records));
        }
    }
}

impl Ring {
    /// The listener that has a new frame, which is now the last of the ring, and the frame's sender.
    #[inline(always)]
    fn arrival(&mut self) -> Option<(&Listener, usize)> {
        let oldest = self.oldest % LISTENERS;
        // Only now, when nobody is waiting for the frame that it brought.
        self.listeners[(oldest + LISTENERS - 1) % LISTENERS].start();
        let node = self.listeners[oldest].arrival().or_else(|| self.look_ahead())?;
        self.oldest = oldest + 1;
        Some((&self.listeners[oldest], node))
    }

    /// Now and then asks a later listener, and makes that the oldest if it has a frame.
    #[inline(never)]
    fn look_ahead(&mut self) -> Option<usize> {
        self.polls = self.polls.wrapping_add(1);
        let ahead =
            self.polls.is_multiple_of(POLLS_PER_LOOK).then_some(self.polls / POLLS_PER_LOOK % LISTENERS)?;
        let (oldest, slot) = (self.oldest, |place| place % LISTENERS);
        let node = self.listeners[slot(oldest + ahead)].arrival()?;
        (0..ahead).rev().for_each(|step| self.listeners.swap(slot(oldest + step), slot(oldest + step + 1)));
        Some(node)
    }
}
