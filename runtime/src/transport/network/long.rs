//! Long data between nodes: how collectives and messages enter the rendezvous, and learn of its end.

use super::bulk::{Bulk, HeldSpans};
use super::channel::{Network, Remote};
use super::record::{ClearToSend, CollectiveHead, LongCollectiveHead, MessageHead};
use super::rendezvous::{Caller, Duty, Owner, Place, Rendezvous};
use crate::base::envelope::{BUFFERED_BYTES, Class, Content, Envelope, RequestToSend};
use crate::base::span::{Held, Source, Target};
use crate::base::sync::{MutexGuard, Ordering::Relaxed};
use std::time::Duration;

/// The credit that a rendezvous from another node has used, as the length of a payload.
pub(crate) fn credit_of(rts: &RequestToSend) -> Option<(Class, usize)> {
    (Place::of(rts).is_paid != 0).then(|| price(rts.len as usize))
}

fn price(len: usize) -> (Class, usize) {
    if len <= BUFFERED_BYTES { (Class::Tagged, len) } else { (Class::Long, BUFFERED_BYTES) }
}

impl Network {
    /// The lane on which an image of this node receives.
    fn own_lane(&self, image: usize) -> usize {
        self.lane_of(self.rank_of(image))
    }

    fn with_rendezvous<R>(&self, lane: usize, work: impl FnOnce(&mut Rendezvous) -> R) -> R {
        self.in_rendezvous(lane, self.lanes[lane].rendezvous.lock(), work)
    }

    fn in_rendezvous<R>(
        &self,
        lane: usize,
        mut rendezvous: MutexGuard<'_, Rendezvous>,
        work: impl FnOnce(&mut Rendezvous) -> R,
    ) -> R {
        let was_moving = rendezvous.is_moving();
        let result = work(&mut rendezvous);
        if was_moving != rendezvous.is_moving() {
            self.note_moving(lane, !was_moving);
        }
        self.lanes[lane].is_streaming.store(rendezvous.is_streaming(), Relaxed);
        // Under the lock, so that the proof of a deadlock sees no transfer end without its effects.
        rendezvous.duties.drain(..).for_each(|duty| self.carry_out(lane, duty));
        result
    }

    fn carry_out(&self, lane: usize, duty: Duty) {
        match duty {
            Duty::Answer { node, lane: answer_lane, request, tag } => {
                let answer = ClearToSend { request, lane: lane as u32, tag };
                self.send_record(answer_lane, node, &answer, &[]);
            }
            Duty::Tell(Owner { image, call }) => {
                match call {
                    Caller::Collective(end) => end.release(true),
                    Caller::Message(request) => {
                        let envelope = Envelope::of_runtime(Content::Finished, self.rank_of(image));
                        self.inboxes[image].push(envelope, [Source::of(&[request as u64]), Source::EMPTY]);
                    }
                }
                self.waiters.bells.ring(&[image]);
            }
        }
    }

    /// Ends a lane's transfers that have finished, unless another thread is at it. Returns whether there were any.
    pub(super) fn reap_transfers(&self, lane: usize) -> bool {
        let rendezvous = self.lanes[lane].rendezvous.try_lock();
        rendezvous.is_some_and(|rendezvous| self.in_rendezvous(lane, rendezvous, Rendezvous::reap))
    }

    /// `None` if it makes no sense.
    pub(super) fn take_answer(&self, node: usize, answer: ClearToSend) -> Option<()> {
        let lane = Some(answer.lane as usize).filter(|&lane| lane < self.lanes.len())?;
        self.with_rendezvous(lane, |rendezvous| rendezvous.take_answer(node, answer))
    }

    /// Starts sending a collective's long message to a node's lane, for the `image`-th image.
    pub(super) fn send_bulk<'a>(
        &self,
        (image, own_lane): (usize, usize),
        (node, lane): (usize, usize),
        head: CollectiveHead,
        spans: &[Source<'a>],
    ) -> Bulk<'a> {
        let (bulk, spans, end) = Bulk::of(spans);
        let request = |rts, _| {
            self.send_record(lane, node, &LongCollectiveHead { head, rts }, &[]);
            true
        };
        let owner = Owner { image, call: Caller::Collective(end) };
        self.with_rendezvous(lane, |rendezvous| rendezvous.send((node, own_lane), spans, owner, request));
        bulk
    }

    /// Starts receiving one, which has come by `lane` and fills `spans`.
    pub(super) fn receive_bulk<'a>(
        &self,
        (image, lane): (usize, usize),
        node: usize,
        rts: RequestToSend,
        spans: &[Target<'a>],
    ) -> Bulk<'a> {
        let (bulk, spans, end) = Bulk::of(spans);
        let owner = Owner { image, call: Caller::Collective(end) };
        self.with_rendezvous(lane, |rendezvous| rendezvous.receive(node, rts, spans, owner));
        bulk
    }

    /// Starts the send that is the `request` of the `image`-th image, whose inbox learns when it has finished.
    pub fn send_long(
        &self,
        (image, request): (usize, usize),
        to: Remote,
        envelope: Envelope,
        data: Held<false>,
    ) {
        let (lane, own_lane) = (self.lane_of(to.rank), self.own_lane(image));
        let head = MessageHead::new(&Envelope { content: Content::RequestToSend, ..envelope }, to.rank);
        let send_request = |paid: RequestToSend, unpaid| {
            self.write(lane, |outgoing| {
                let (class, len) = price(paid.len as usize);
                let has_room = self.spend(outgoing, to, class, len, true);
                let rts = [if has_room { paid } else { unpaid }];
                match head.follow(&mut outgoing.peers.at(to.node).last_message) {
                    Some(short) => outgoing.send(to.node, &short, &[Source::of(&rts)]),
                    None => outgoing.send(to.node, &head, &[Source::of(&rts)]),
                }
                has_room
            })
        };
        let (spans, owner) = (HeldSpans::from_buf([data]), Owner { image, call: Caller::Message(request) });
        self.with_rendezvous(lane, |rendezvous| {
            rendezvous.send((to.node, own_lane), spans, owner, send_request)
        });
    }

    /// As [`Self::send_long`], for a receive into `room`, which the data fills.
    pub fn receive_long(
        &self,
        (image, request): (usize, usize),
        from: Remote,
        rts: RequestToSend,
        room: Held<true>,
    ) {
        let (spans, owner) = (HeldSpans::from_buf([room]), Owner { image, call: Caller::Message(request) });
        self.with_rendezvous(self.own_lane(image), |rendezvous| {
            rendezvous.receive(from.node, rts, spans, owner)
        });
    }

    /// Lets the sender of a message for the `image`-th image go on. Returns the request that stands for it now.
    pub fn buffer_long(&self, image: usize, from: Remote, rts: RequestToSend) -> RequestToSend {
        self.with_rendezvous(self.own_lane(image), |rendezvous| rendezvous.buffer(from.node, rts))
    }

    /// The same, for a message whose data nobody wants.
    pub fn decline_long(&self, image: usize, from: Remote, rts: RequestToSend) {
        self.with_rendezvous(self.own_lane(image), |rendezvous| rendezvous.decline(from.node, rts));
    }

    /// Returns once no transfer has a buffer of the `image`-th image. For a job that has failed.
    ///
    /// What has left ends only when its receiver's node learns of the failure, and discards it.
    pub fn withdraw(&self, image: usize) {
        let is_free = |lane| self.with_rendezvous(lane, |rendezvous| rendezvous.withdraw(image));
        while !(0..self.lanes.len()).all(is_free) {
            if !self.poll() {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }

    /// Ends the sends of other nodes that have no receive here, if the job has failed or ended.
    pub(super) fn discard_unmatched(&self) {
        if self.waiters.poison.is_set() {
            self.lanes.iter().for_each(|lane| lane.rendezvous.lock().discard_unmatched());
        }
    }
}
