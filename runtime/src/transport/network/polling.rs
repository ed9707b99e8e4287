//! Reading frames, and handing each record to its user.

use super::access::LastArray;
use super::channel::Network;
use super::frame::{Head, MessageHead, Record, take, take_body, take_record};
use super::lane::{Lane, RECEIVER_TAGS};
use super::notice::Notice;
use super::wire::Fabric;
use crate::base::envelope::{ClearToSend, Content, Envelope, RequestToSend};
use crate::base::span::Source;
use crate::base::sync::Ordering::Relaxed;
use bytemuck::CheckedBitPattern;
use std::time::{Duration, Instant};

/// The start of a frame, from which the thread that has polled may take what it was waiting for.
///
/// That thread holds the lane, so it must not wait, or run the user's code.
pub(crate) struct Fresh<'a, 'frame> {
    network: &'a Network,
    node: usize,
    frame: &'a mut &'frame [u8],
}

impl<'frame> Fresh<'_, 'frame> {
    /// Takes the next record, if it has this kind of head and is `wanted`.
    #[inline(always)]
    pub(super) fn take_if<H: Head + CheckedBitPattern>(
        &mut self,
        wanted: impl FnOnce(&H, &[u8]) -> bool,
    ) -> Option<(H, &'frame [u8])> {
        let mut rest = *self.frame;
        let (kind, mut body) = take_body(&mut rest)?;
        let head = (kind == H::KIND).then(|| take(&mut body))??;
        wanted(&head, body).then(|| *self.frame = rest)?;
        Some((head, body))
    }

    /// Takes the next record, if it is a message for the image `rank`, and is `wanted`.
    #[inline(always)]
    pub fn take_message_if(
        &mut self,
        rank: usize,
        wanted: impl FnOnce(&Envelope) -> bool,
    ) -> Option<(Envelope, &'frame [u8])> {
        let (network, node) = (self.network, self.node);
        let (head, payload) = self.take_if(|MessageHead { envelope, to }, payload| {
            *to == rank as u64 && network.is_credible(node, envelope, payload) && wanted(envelope)
        })?;
        Some((head.envelope, payload))
    }
}

impl Network {
    /// Polls every lane once. Returns whether anything happened.
    pub fn poll(&self) -> bool {
        (0..self.lanes.len()).fold(self.reap(), |moved, lane| self.read_frame(lane, &mut |_| ()) | moved)
    }

    /// Polls for one of this node's images. `claim` has the first look at each frame.
    #[inline]
    pub fn poll_for(&self, rank: usize, claim: &mut dyn FnMut(Fresh<'_, '_>)) -> bool {
        self.poll_lane(self.lane_of(rank), claim)
    }

    #[inline]
    pub(super) fn poll_lane(&self, index: usize, claim: &mut dyn FnMut(Fresh<'_, '_>)) -> bool {
        self.read_frame(index, claim) | self.reap()
    }

    #[inline(always)]
    fn reap(&self) -> bool {
        if !self.attended.load(Relaxed) {
            self.attended.store(true, Relaxed);
        }
        self.lanes.iter().fold(false, |moved, state| state.lane.reap(&self.waiters.bells) | moved)
    }

    fn read_frame(&self, index: usize, claim: &mut dyn FnMut(Fresh<'_, '_>)) -> bool {
        let has_read = self.lanes[index].lane.poll(|node, frame| {
            let Some(mut frame) = frame else { return self.reject(node, "a frame without a fresh number") };
            claim(Fresh { network: self, node, frame: &mut frame });
            if !frame.is_empty() {
                self.dispatch_all(index, node, frame);
            }
        });
        if has_read {
            // Replies to what the frame asked.
            self.flush_own();
        }
        has_read
    }

    #[inline(never)]
    fn dispatch_all(&self, lane: usize, node: usize, mut frame: &[u8]) {
        let mut last_array = None;
        self.prefetch_updates(frame, &mut last_array);
        while !frame.is_empty() {
            let record = take_record(&mut frame);
            if record.and_then(|record| self.dispatch(lane, node, record, &mut last_array)).is_none() {
                return self.reject(node, "a malformed frame");
            }
        }
    }

    /// `None` if the record makes no sense.
    #[inline(always)]
    fn dispatch(
        &self,
        lane: usize,
        node: usize,
        record: Record<'_>,
        last_array: &mut LastArray,
    ) -> Option<()> {
        match record {
            Record::Collective(head, payload) => {
                self.lanes[lane].collectives.deliver(head, payload, &self.waiters.bells)
            }
            Record::Taking(taking) => self.lanes.get(taking.lane as usize)?.lane.mark_stream(taking.tag),
            Record::Notice(head, json) => self.take_notice(node, json, head.is_last != 0)?,
            Record::Credit(credit) => self.take_credit(node, credit)?,
            Record::Message(MessageHead { envelope, to }, payload) => {
                let image = self.image_of(to as usize)?;
                self.is_credible(node, &envelope, payload).then_some(())?;
                self.inboxes[image].push_overflow(&envelope, [Source::of(payload), Source::EMPTY]);
                self.waiters.bells.ring(&[image]);
            }
            access => self.serve(node, access, last_array)?,
        }
        Some(())
    }

    /// Whether `node` could have sent this. A message from this node could carry an address.
    #[inline(always)]
    fn is_credible(&self, node: usize, envelope: &Envelope, payload: &[u8]) -> bool {
        self.remote(node, envelope.origin.into()).is_some()
            && match envelope.content {
                Content::Eager | Content::Active | Content::Reply => true,
                Content::RequestToSend => payload.len() == size_of::<RequestToSend>(),
                Content::Finished => payload.len() == size_of::<u64>(),
                Content::ClearToSend => bytemuck::try_pod_read_unaligned(payload)
                    .is_ok_and(|clearance: ClearToSend| RECEIVER_TAGS.contains(&clearance.bulk_tag)),
                Content::Owned | Content::Push => false,
            }
    }

    /// `None` if the notice is whole, and unreadable.
    #[cold]
    fn take_notice(&self, node: usize, part: &[u8], is_last: bool) -> Option<()> {
        let mut parts = self.notice_parts.lock();
        parts.entry(node).or_default().extend_from_slice(part);
        if is_last {
            self.raise(serde_json::from_slice(&parts.remove(&node)?).ok()?);
        }
        Some(())
    }

    /// Polls until there are notices or it is time to stop `waiting`, since the helper may be stopped.
    pub fn await_notices(&self, waiting: Duration) -> Vec<Notice> {
        let start = Instant::now();
        while self.notices.lock().is_empty() && start.elapsed() < waiting {
            if !self.poll() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.take_notices()
    }

    /// Waits until no frame is on its way, which a later job could mistake for its own. Then lets go
    /// of MPI, even if a user has leaked a handle. Collective, once no thread can start a long transfer.
    pub fn close(&self, fabric: &Fabric) {
        let lanes = || self.lanes.iter().map(|state| &state.lane);
        let mut previous = None;
        loop {
            self.flush_all();
            while self.poll() {}
            let (sent, read) = (
                lanes().map(|lane| lane.outgoing().frames_sent).sum(),
                lanes().map(|lane| lane.frames_read().0).sum(),
            );
            let totals = fabric.sum([sent, read, lanes().any(Lane::has_sends).into()]);
            if totals == [totals[0], totals[0], 0] && previous == Some(totals) {
                return lanes().for_each(Lane::close);
            }
            previous = Some(totals);
        }
    }
}
