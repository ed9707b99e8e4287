//! Handing frames to MPI. A thread that finds another at it leaves its frames for that one, and goes on.
//!
//! # Ordering
//! A thread that leaves frames marks their lane in `left`, and then tries the lock once more. The holder
//! unlocks, and then takes the marks. Both change `left` with `AcqRel`, so either the holder sees the mark,
//! or the other thread sees the lock free, or taken by a later holder, for whom the same is true.

use super::frame::Frame;
use super::outgoing::{Outgoing, SPARE_FRAMES};
use super::record::{Head, record_len};
use super::wire::{Channel, Leaving};
use crate::base::span::Source;
use crate::base::sync::{AtomicU32, BriefGuard, BriefMutex, Ordering::AcqRel};
use std::collections::VecDeque;
use std::sync::Arc;

pub(super) struct Injector {
    state: BriefMutex<State>,
    /// A bit for each lane that has frames for the holder.
    left: AtomicU32,
}

struct State {
    /// Of all lanes. Empty once they have closed.
    channels: Vec<Arc<Channel>>,
    /// Oldest first.
    leaving: VecDeque<Leaving>,
    /// For a record that leaves by itself.
    lone: Frame,
    /// The memory of frames that have left.
    returned: Vec<Vec<u8>>,
    /// What the lanes were last told of `leaving`.
    was_sending: bool,
}

/// The lanes that an injector serves.
pub(super) trait Served {
    fn outgoing(&self, lane: usize) -> BriefGuard<'_, Outgoing>;
    /// Learns, under the injector's lock, that it now has frames to reap, or has none any more.
    fn note_sending(&self, is_sending: bool);
    /// Learns that frames are held up, or need their sender to poll.
    fn note_backlog(&self);
}

impl Injector {
    pub fn new(channels: &[Arc<Channel>]) -> Self {
        let (leaving, lone, returned) = Default::default();
        let state = State { channels: channels.to_vec(), leaving, lone, returned, was_sending: false };
        Self { state: BriefMutex::new(state), left: AtomicU32::new(0) }
    }

    /// Has the ready frames of a lane sent. Never waits for MPI.
    pub fn inject(&self, lane: usize, outgoing: BriefGuard<'_, Outgoing>, lanes: &impl Served) {
        let Some(mut state) = self.state.try_lock() else {
            drop(outgoing);
            return self.send_left(1 << lane, lanes);
        };
        state.send_ready(lane, outgoing, lanes);
        self.release(state, lanes);
    }

    /// The same, with one more record. As a rule that has a frame to itself, which no queue need hold.
    #[inline(always)]
    pub fn inject_record(
        &self,
        (lane, node): (usize, usize),
        mut outgoing: BriefGuard<'_, Outgoing>,
        (head, payload): (&impl Head, &[Source<'_>]),
        lanes: &impl Served,
    ) {
        let Some(mut state) = self.state.try_lock() else {
            std::hint::cold_path();
            outgoing.send(node, head, payload);
            return self.inject(lane, outgoing, lanes);
        };
        if let Some(number) = outgoing.number_lone(node, record_len(head, payload)) {
            drop(outgoing);
            let State { channels, lone, .. } = &mut *state;
            lone.clear();
            lone.append(head, payload);
            lone.stamp(number, false);
            if let Some(leaving) = open(channels, lane).send_frame(node, lone.len(), &mut lone.bytes) {
                state.lone = Frame::reusing(state.returned.pop().unwrap_or_default());
                state.await_leaving(leaving, lanes);
            }
        } else {
            std::hint::cold_path();
            outgoing.send(node, head, payload);
            state.send_ready(lane, outgoing, lanes);
        }
        self.release(state, lanes);
    }

    /// Takes back the memory of frames that have left, unless another thread is here.
    pub fn reap(&self, lanes: &impl Served) {
        if let Some(mut state) = self.state.try_lock() {
            state.reap();
            self.release(state, lanes);
        }
    }

    #[inline(always)]
    fn release(&self, state: BriefGuard<'_, State>, lanes: &impl Served) {
        let left = self.unlock(state, lanes);
        if left != 0 {
            self.send_left(left, lanes);
        }
    }

    /// Returns the lanes that were marked meanwhile.
    #[inline(always)]
    fn unlock(&self, mut state: BriefGuard<'_, State>, lanes: &impl Served) -> u32 {
        if state.was_sending == state.leaving.is_empty() {
            state.was_sending = !state.was_sending;
            lanes.note_sending(state.was_sending);
        }
        drop(state);
        self.left.swap(0, AcqRel)
    }

    #[inline(never)]
    fn send_left(&self, mut left: u32, lanes: &impl Served) {
        while left != 0 {
            self.left.fetch_or(left, AcqRel);
            let Some(mut state) = self.state.try_lock() else { return };
            let marked = self.left.swap(0, AcqRel);
            for lane in (0..state.channels.len()).filter(|lane| marked >> lane & 1 == 1) {
                state.send_ready(lane, lanes.outgoing(lane), lanes);
            }
            left = self.unlock(state, lanes);
        }
    }

    /// Follows the end of all traffic.
    pub fn close(&self) {
        self.state.lock().channels.clear();
    }
}

#[inline(always)]
fn open(channels: &[Arc<Channel>], lane: usize) -> &Channel {
    channels.get(lane).expect("the job has ended")
}

impl State {
    /// Sends a lane's ready frames, each with the lane unlocked.
    #[inline(never)]
    fn send_ready<'a>(
        &mut self,
        lane: usize,
        mut outgoing: BriefGuard<'a, Outgoing>,
        lanes: &'a impl Served,
    ) {
        while let Some((node, mut frame)) = outgoing.ready.pop_front() {
            if outgoing.spare.len() < SPARE_FRAMES
                && let Some(bytes) = self.returned.pop()
            {
                outgoing.spare.push(bytes);
            }
            let has_more = !outgoing.ready.is_empty();
            drop(outgoing);
            match open(&self.channels, lane).send_frame(node, frame.len(), &mut frame.bytes) {
                None => self.take_back(frame.bytes),
                Some(leaving) => {
                    lanes.note_backlog();
                    self.await_leaving(leaving, lanes);
                }
            }
            if !has_more {
                return;
            }
            outgoing = lanes.outgoing(lane);
        }
    }

    fn await_leaving(&mut self, leaving: Leaving, lanes: &impl Served) {
        self.leaving.push_back(leaving);
        // An eager frame or two may only be waiting for word that they have been read.
        if self.leaving.len() > 2 {
            lanes.note_backlog();
        }
        // A thread that only sends never polls.
        if self.leaving.len() > SPARE_FRAMES / 2 {
            self.reap();
        }
    }

    #[inline(always)]
    fn take_back(&mut self, bytes: Vec<u8>) {
        if self.returned.len() < SPARE_FRAMES {
            self.returned.push(bytes);
        }
    }

    /// Oldest first, so that the cost does not grow with the backlog.
    #[inline(never)]
    fn reap(&mut self) {
        while let Some(bytes) = self.leaving.front_mut().and_then(Leaving::try_finish) {
            self.leaving.pop_front();
            self.take_back(bytes);
        }
    }
}
