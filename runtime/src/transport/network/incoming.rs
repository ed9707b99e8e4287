//! The receiving side of a lane.

use super::frame::{FRAME_BYTES, FRAME_TAG, is_notice};
use super::order::{NUMBER_BYTES, Order};
use super::wire::{Channel, Listener};

/// Receives that are kept open, so that frames need no second copy inside MPI.
const LISTENERS: usize = 4;
/// One poll in so many also looks at a listener other than the oldest.
const POLLS_PER_LOOK: usize = 64;

#[derive(Default)]
pub(super) struct Incoming {
    /// A ring, which MPI fills in order, as a rule. Empty if nobody sends here, or once the lane has closed.
    listeners: Vec<Listener>,
    oldest: usize,
    order: Order,
    polls: usize,
    pub frames_read: u64,
    pub notices_read: u64,
}

impl Incoming {
    pub fn listening_on(channel: &Channel) -> Self {
        let listener = |_| channel.listener(FRAME_TAG, FRAME_BYTES + NUMBER_BYTES);
        let mut listeners = Vec::from_iter((0..LISTENERS).map(listener));
        listeners.iter_mut().for_each(Listener::start);
        Self { listeners, ..Self::default() }
    }

    /// Hands `read` what has come and its sender. A frame that is no frame is `None`.
    #[inline(always)]
    pub fn poll(&mut self, mut read: impl FnMut(usize, Option<&[u8]>)) -> bool {
        let Some((slot, node)) = self.arrival() else { return false };
        let count_and_read = |frame: &[u8]| {
            self.frames_read += 1;
            self.notices_read += u64::from(is_notice(frame));
            read(node, Some(frame));
        };
        let frame = self.listeners[slot].message();
        self.order.take_in(node, frame, count_and_read).unwrap_or_else(|| read(node, None));
        true
    }

    /// The listener that has a new frame, which is now the last of the ring, and the frame's sender.
    #[inline(always)]
    fn arrival(&mut self) -> Option<(usize, usize)> {
        let (oldest, slot) = (self.oldest, |place| place % LISTENERS);
        // Only now, when nobody is waiting for the frame that it brought.
        self.listeners.get_mut(slot(oldest + LISTENERS - 1))?.start();
        self.polls = self.polls.wrapping_add(1);
        let node = self.listeners[oldest].arrival().or_else(|| {
            let ahead =
                self.polls.is_multiple_of(POLLS_PER_LOOK).then(|| slot(self.polls / POLLS_PER_LOOK))?;
            let node = self.listeners[slot(oldest + ahead)].arrival()?;
            (0..ahead)
                .rev()
                .for_each(|step| self.listeners.swap(slot(oldest + step), slot(oldest + step + 1)));
            Some(node)
        })?;
        self.oldest = slot(oldest + 1);
        Some((oldest, node))
    }
}
