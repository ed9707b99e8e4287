//! Reading frames, and handing each record to its user.

use super::access::LastArray;
use super::channel::{MAX_LANES, Network};
use super::incoming::Reader;
use super::notice::Notice;
use super::record::{
    self, CollectiveHead, Head, LikeLast, LongCollectiveHead, MessageHead, Record, take, take_body,
    take_message, take_record,
};
use super::rendezvous::Place;
use super::wire::Fabric;
use crate::base::dense::Dense;
use crate::base::envelope::{Content, Envelope};
use crate::base::error::{Error, ErrorKind};
use crate::base::span::Source;
use crate::base::sync::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

/// The start of a frame, from which the thread that has polled may take what it was waiting for.
///
/// That thread holds the lane, so it must not wait, or run the user's code.
pub(crate) struct Fresh<'a, 'frame> {
    network: &'a Network,
    node: usize,
    frame: &'a mut &'frame [u8],
    last: &'a mut Dense<MessageHead>,
}

impl<'frame> Fresh<'_, 'frame> {
    /// Takes the next record, if it has this very head.
    #[inline(always)]
    pub(super) fn take_collective(&mut self, head: &CollectiveHead) -> Option<&'frame [u8]> {
        let mut rest = *self.frame;
        let (kind, mut payload) = take_body(&mut rest)?;
        (kind == CollectiveHead::KIND && take::<CollectiveHead>(&mut payload)? == *head)
            .then(|| *self.frame = rest)?;
        Some(payload)
    }

    /// Offers `take` the next records, for as long as they are eager messages for the image `rank`, and it takes them.
    #[inline(always)]
    pub fn take_eager(&mut self, rank: usize, mut take: impl FnMut(&Envelope, &[u8]) -> bool) -> Option<()> {
        let (senders, last, mut rest) =
            (self.network.senders_on(self.node), self.last.at(self.node), *self.frame);
        let (mut kind, mut payload) = take_body(&mut rest)?;
        loop {
            let head = take_message(kind, &mut payload, last)?;
            let mut envelope = head.envelope_of(Content::Eager)?;
            (head.to as usize == rank && senders.contains(&(envelope.origin as usize))).then_some(())?;
            // Those that differ only in their tags need no more checks.
            loop {
                take(&envelope, payload).then(|| *self.frame = rest)?;
                (kind, payload) = take_body(&mut rest)?;
                if kind != LikeLast::KIND {
                    break;
                }
                envelope.tag = record::take::<LikeLast>(&mut payload)?.tag;
            }
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.frame.is_empty()
    }

    /// Takes the next record, if it is a message for the image `rank`, and is `wanted`.
    #[inline(always)]
    pub fn take_message_if(
        &mut self,
        rank: usize,
        wanted: impl FnOnce(&Envelope) -> bool,
    ) -> Option<(Envelope, &'frame [u8])> {
        let mut rest = *self.frame;
        let (kind, mut payload) = take_body(&mut rest)?;
        let head = take_message(kind, &mut payload, self.last.at(self.node))?;
        let envelope = head.envelope().filter(|_| head.to as usize == rank)?;
        (wanted(&envelope) && self.network.is_credible(self.node, &envelope, payload))
            .then(|| *self.frame = rest)?;
        Some((envelope, payload))
    }
}

/// Reads a lane's frames, at each of which `claim` has the first look.
struct Polling<'a, C> {
    network: &'a Network,
    lane: usize,
    claim: C,
}

impl<C: FnMut(Fresh<'_, '_>)> Reader for Polling<'_, C> {
    #[inline(always)]
    fn read(&mut self, node: usize, mut frame: &[u8], last: &mut Dense<MessageHead>) {
        (self.claim)(Fresh { network: self.network, node, frame: &mut frame, last });
        if !frame.is_empty() {
            self.network.dispatch_all(self.lane, node, frame, last.at(node));
        }
    }

    fn refuse(&mut self, node: usize) {
        self.network.reject(node, "a frame without a fresh number");
    }
}

impl Network {
    /// Polls every lane once. Returns whether anything happened.
    pub fn poll(&self) -> bool {
        (0..self.lanes.len()).fold(self.reap(), |moved, lane| self.read_frame(lane, |_| ()) | moved)
    }

    /// Polls for one of this node's images. `claim` has the first look at each frame.
    #[inline(always)]
    pub fn poll_for(&self, rank: usize, claim: impl FnMut(Fresh<'_, '_>)) -> bool {
        self.poll_lane(self.lane_of(rank), claim)
    }

    #[inline(always)]
    pub(super) fn poll_lane(&self, lane: usize, claim: impl FnMut(Fresh<'_, '_>)) -> bool {
        let has_read = self.read_frame(lane, claim);
        self.attend();
        has_read || self.reap()
    }

    #[inline(always)]
    fn attend(&self) {
        if !self.attended.load(Relaxed) {
            self.attended.store(true, Relaxed);
        }
    }

    /// Ends what MPI has finished sending or receiving. Returns whether that included a long transfer.
    #[inline(never)]
    fn reap(&self) -> bool {
        self.attend();
        let (mut unreaped, mut has_moved) = (self.unreaped.load(Relaxed), false);
        while unreaped != 0 {
            match unreaped.trailing_zeros() as usize {
                injector @ ..MAX_LANES => self.reap_frames(injector),
                bit => has_moved |= self.reap_transfers(bit - MAX_LANES),
            }
            unreaped &= unreaped - 1;
        }
        has_moved
    }

    /// Does nothing while another thread polls the lane.
    #[inline(always)]
    fn read_frame(&self, lane: usize, claim: impl FnMut(Fresh<'_, '_>)) -> bool {
        let Some(mut incoming) = self.lanes[lane].incoming.try_lock() else { return false };
        let has_read = incoming.poll(&mut Polling { network: self, lane, claim });
        if has_read {
            self.lanes[lane].frames_read.store(incoming.frames_read - incoming.notices_read, Release);
        }
        drop(incoming);
        // Replies to what the frame asked.
        if has_read {
            self.flush_own();
        }
        has_read
    }

    #[inline(never)]
    fn dispatch_all(&self, lane: usize, node: usize, mut frame: &[u8], last: &mut MessageHead) {
        let mut last_array = None;
        self.prefetch_updates(frame, &mut last_array);
        while !frame.is_empty() {
            let record = take_record(&mut frame, last);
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
                self.lanes[lane].collectives.deliver(head, payload, None, &self.waiters.bells)
            }
            Record::LongCollective(LongCollectiveHead { head, rts }) => {
                Place::is_credible(&rts, self.lanes.len()).then_some(())?;
                self.lanes[lane].collectives.deliver(head, &[], Some(rts), &self.waiters.bells)
            }
            Record::ClearToSend(answer) => self.take_answer(node, answer)?,
            Record::Notice(head, json) => self.take_notice(node, json, head.is_last != 0)?,
            Record::Credit(credit) => self.take_credit(node, credit)?,
            Record::Message(head, payload) => {
                let (image, envelope) = (self.image_of(head.to as usize)?, head.envelope()?);
                self.is_credible(node, &envelope, payload).then_some(())?;
                self.inboxes[image].push_overflow(&envelope, &[Source::of(payload), Source::EMPTY]);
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
                Content::RequestToSend => bytemuck::try_pod_read_unaligned(payload)
                    .is_ok_and(|rts| Place::is_credible(&rts, self.lanes.len())),
                Content::Owned | Content::Finished | Content::Push => false,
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
        while self.notices.is_empty() && start.elapsed() < waiting {
            if !self.poll() {
                self.discard_unmatched();
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.take_notices()
    }

    /// Waits until no frame is on its way, which a later job could mistake for its own. Then lets go
    /// of MPI, even if a user has leaked a handle. Collective, once no thread can start a long transfer.
    pub fn close(&self, fabric: &Fabric) {
        let mut previous = None;
        loop {
            self.flush_all();
            while self.poll() {}
            self.discard_unmatched();
            let mut counts = [0, 0, u64::from(self.has_frames_leaving())];
            for lane in &self.lanes {
                counts[0] += lane.outgoing.lock().frames_sent;
                counts[1] += lane.incoming.lock().frames_read;
                counts[2] += u64::from(lane.rendezvous.lock().has_sends());
            }
            let totals = fabric.sum(counts);
            if totals == [totals[0], totals[0], 0] && previous == Some(totals) {
                self.report_unread();
                return self.lanes.iter().for_each(|lane| lane.close());
            }
            previous = Some(totals);
        }
    }

    /// If no member takes itself for the root of a call, all only send, and nobody waits to find that out.
    fn report_unread(&self) {
        if self.lanes.iter().any(|lane| lane.collectives.keeps_any()) {
            let message = format!(
                "images disagree on a collective call\n  node {} got data for a root that none of its images took itself for",
                self.node
            );
            self.waiters.poison.record(Error::new(ErrorKind::Disagreement, message));
        }
    }
}
