//! The one rendezvous between nodes, for the long data of collectives and messages alike.
//!
//! The sender chooses a tag, and starts a synchronous send as its request to send leaves. The receiver
//! starts a receive under that tag, so there is no round trip beyond MPI's own.
//!
//! MPI searches the sends that no receive has matched one by one, and keeps a part of each. So when a lane
//! has too many, or the receiver has no room, only the request leaves. The receiver then chooses the tag,
//! and sends it back in a [`ClearToSend`]. So too for data that takes several of MPI's messages: when
//! sixteen of 256 KiB came ahead of their receives, they took two thirds longer over TCP.

use super::bulk::{BulkEnd, HeldSpans};
use super::record::ClearToSend;
use super::wire::{Channel, Transfers};
use crate::base::envelope::RequestToSend;
use crate::base::span::{Held, unpack};
use crate::base::thresholds::SEPARATE_BYTES;
use bytemuck::{Pod, Zeroable};
use slab::Slab;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

const SENDER_TAGS: RangeInclusive<u32> = 1..=256;
const RECEIVER_TAGS: RangeInclusive<u32> = 257..=512;
/// Longer data waits for clearance, which then costs nothing that shows. A receiver that does not want
/// what has left must still find memory for it.
const MOST_UNCLEARED_BYTES: usize = 64 << 20;
/// A transfer this long needs so many polls that the pauses of an idle node would slow it.
const STREAM_BYTES: usize = 2 << 20;

/// The `place` of a request to send between nodes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Place {
    /// The sender's tag, or one of the constants.
    tag: u32,
    /// The lane on which the sender looks for an answer.
    pub answer_lane: u16,
    /// Whether the sender has used credit for it.
    pub is_paid: u16,
}

impl Place {
    const AWAITS_CLEARANCE: u32 = 0;
    /// The receiver is taking the data into a buffer of its own, and `request` is its key for that.
    const BUFFERED: u32 = u32::MAX;

    pub fn of(rts: &RequestToSend) -> Self {
        bytemuck::cast(rts.place)
    }

    /// Whether a node with so many `lanes` could have sent `rts`.
    pub fn is_credible(rts: &RequestToSend, lanes: usize) -> bool {
        let Self { tag, answer_lane, .. } = Self::of(rts);
        let has_left = SENDER_TAGS.contains(&tag) && rts.len <= MOST_UNCLEARED_BYTES as u64;
        (has_left || tag == Self::AWAITS_CLEARANCE) && usize::from(answer_lane) < lanes
    }
}

/// Who learns that a transfer has finished.
pub(super) struct Owner {
    /// By its index in the node.
    pub image: usize,
    pub call: Caller,
}

pub(super) enum Caller {
    Collective(BulkEnd),
    /// A request in the image's mailbox.
    Message(usize),
}

/// What the network must do for a rendezvous.
pub(super) enum Duty {
    Tell(Owner),
    Answer { node: usize, lane: usize, request: u64, tag: u32 },
}

struct Transfer {
    node: usize,
    /// `None` while it involves no user's buffer.
    owner: Option<Owner>,
    stage: Stage,
    /// Ours, to free.
    tag: Option<u32>,
    /// Whether it is long, and known to be moving.
    is_stream: bool,
    /// How many of its messages MPI has.
    messages: usize,
}

impl Transfer {
    fn new(node: usize, owner: Option<Owner>, stage: Stage) -> Self {
        Self { node, owner, stage, tag: None, is_stream: false, messages: 0 }
    }
}

enum Stage {
    /// A send that awaits clearance, and the name that this must quote.
    Requested(HeldSpans<false>, u64),
    Sending(u64),
    /// A receive that awaits a tag.
    Queued(RequestToSend, Room),
    /// A receive into a user's buffers.
    Receiving,
    /// A receive into a buffer of our own, and what becomes of that.
    Buffering(Fate),
    Buffered(Vec<u8>),
    /// It involves nothing any more: it has been withdrawn, or is between two stages.
    Empty,
}

enum Room {
    Users(HeldSpans<true>),
    Own(Fate),
}

enum Fate {
    Kept,
    Dropped,
    CopiedTo(HeldSpans<true>),
}

/// The transfers of one lane.
pub(super) struct Rendezvous {
    /// Taken when the lane closes.
    channel: Option<Arc<Channel>>,
    transfers: Slab<Transfer>,
    moving: Transfers,
    queued: VecDeque<usize>,
    /// The tags that are free.
    sender_tags: Vec<u32>,
    receiver_tags: Vec<u32>,
    pub duties: Vec<Duty>,
    streams: usize,
    requests_made: u64,
    pub sends_started: u64,
    sends_finished: u64,
    pub receives_started: u64,
    receives_finished: u64,
}

fn len_of<const WRITABLE: bool>(spans: &[Held<WRITABLE>]) -> usize {
    spans.iter().map(|held| held.span().len()).sum()
}

/// The messages of MPI that carry `spans`, in order. Both ends of a transfer list spans of the same lengths.
fn messages<const WRITABLE: bool>(spans: HeldSpans<WRITABLE>) -> impl Iterator<Item = HeldSpans<WRITABLE>> {
    let mut spans = spans.into_iter().peekable();
    std::iter::from_fn(move || {
        let mut message = HeldSpans::from_buf([spans.next()?]);
        if is_short(&message[0]) {
            message.extend(std::iter::from_fn(|| spans.next_if(is_short)));
        }
        Some(message)
    })
}

/// Whether [`messages`] gives only one.
fn is_one_message(spans: &[Held<false>]) -> bool {
    spans.len() == 1 || spans.iter().all(is_short)
}

fn is_short<const WRITABLE: bool>(held: &Held<WRITABLE>) -> bool {
    held.span().len() < SEPARATE_BYTES
}

fn copy_out(bytes: &[u8], targets: &[Held<true>]) {
    unpack(bytes, &Vec::from_iter(targets.iter().map(Held::span)));
}

impl Rendezvous {
    pub fn new(channel: Arc<Channel>) -> Self {
        Self {
            channel: Some(channel),
            transfers: Slab::new(),
            moving: Transfers::default(),
            queued: VecDeque::new(),
            sender_tags: SENDER_TAGS.collect(),
            receiver_tags: RECEIVER_TAGS.collect(),
            duties: Vec::new(),
            streams: 0,
            requests_made: 0,
            sends_started: 0,
            sends_finished: 0,
            receives_started: 0,
            receives_finished: 0,
        }
    }

    /// Whether a long transfer is moving, so that polling should not pause.
    pub fn is_streaming(&self) -> bool {
        self.streams != 0
    }

    /// Whether MPI has any transfer.
    pub fn is_moving(&self) -> bool {
        self.has_sends() || self.receives_started != self.receives_finished
    }

    pub fn has_sends(&self) -> bool {
        self.sends_started != self.sends_finished
    }

    /// `None` while a receive has yet to finish.
    pub fn receives_started_and_sends_finished(&self) -> Option<(u64, u64)> {
        (self.receives_started == self.receives_finished)
            .then_some((self.receives_started, self.sends_finished))
    }

    /// Opens a send to `node`. `request` is given the request to send as paid for and as unpaid. It sends
    /// one, and returns whether that was the first. Even then the data awaits clearance if no tag is free.
    pub fn send(
        &mut self,
        (node, answer_lane): (usize, usize),
        spans: HeldSpans<false>,
        owner: Owner,
        request: impl FnOnce(RequestToSend, RequestToSend) -> bool,
    ) {
        let (key, len) = (self.transfers.vacant_key(), len_of(&spans));
        // A late answer must not find another transfer that has the same key.
        self.requests_made += 1;
        let name = self.requests_made << u32::BITS | key as u64;
        let tag = self
            .sender_tags
            .last()
            .copied()
            .filter(|_| is_one_message(&spans) && len <= MOST_UNCLEARED_BYTES);
        let form = |tag: Option<u32>, is_paid: bool| {
            let place = Place {
                tag: tag.unwrap_or(Place::AWAITS_CLEARANCE),
                answer_lane: answer_lane as u16,
                is_paid: is_paid.into(),
            };
            RequestToSend { request: name, len: len as u64, place: bytemuck::cast(place) }
        };
        let is_paid = request(form(tag, true), form(None, false));
        let stage = Stage::Requested(spans, name);
        self.transfers.insert(Transfer::new(node, Some(owner), stage));
        if let Some(tag) = tag.filter(|_| is_paid) {
            self.transfers[key].tag = self.sender_tags.pop();
            self.start_send(key, tag);
        }
    }

    fn start_send(&mut self, key: usize, tag: u32) {
        let transfer = &mut self.transfers[key];
        let Stage::Requested(spans, name) = std::mem::replace(&mut transfer.stage, Stage::Empty) else {
            unreachable!("a send starts once")
        };
        transfer.stage = Stage::Sending(name);
        self.sends_started += 1;
        let channel = self.channel.as_ref().expect("the job has ended");
        for message in messages(spans) {
            // Under a tag of ours it is synchronous, so that the tag is used again only after it has been matched.
            self.moving.send(key, (channel, transfer.node, tag), message, transfer.tag.is_some());
            transfer.messages += 1;
        }
    }

    /// Acts on an answer from `node`. `None` if it makes no sense.
    pub fn take_answer(&mut self, node: usize, ClearToSend { request, tag, .. }: ClearToSend) -> Option<()> {
        let key = request as u32 as usize;
        let transfer = self.transfers.get(key).filter(|transfer| transfer.node == node);
        match transfer.map(|transfer| &transfer.stage) {
            Some(Stage::Sending(name)) if *name == request && SENDER_TAGS.contains(&tag) => {
                self.mark_stream(key)
            }
            // The send has finished before this news of it came.
            _ if SENDER_TAGS.contains(&tag) => {}
            Some(Stage::Requested(spans, name)) if *name == request && RECEIVER_TAGS.contains(&tag) => {
                if len_of(spans) >= STREAM_BYTES {
                    self.mark_stream(key);
                }
                self.start_send(key, tag);
            }
            Some(Stage::Requested(_, name)) if *name == request && tag == ClearToSend::DECLINED => {
                self.end(key)
            }
            Some(Stage::Empty) => {}
            _ => return None,
        }
        Some(())
    }

    fn mark_stream(&mut self, key: usize) {
        self.streams += usize::from(!std::mem::replace(&mut self.transfers[key].is_stream, true));
    }

    /// Takes the data of `rts` from `node` into `spans`, which it fills exactly.
    pub fn receive(&mut self, node: usize, rts: RequestToSend, spans: HeldSpans<true>, owner: Owner) {
        if Place::of(&rts).tag == Place::BUFFERED {
            return self.settle_buffered(rts.request as usize, Some(owner), Fate::CopiedTo(spans));
        }
        self.open_receive(node, rts, Some(owner), Room::Users(spans));
    }

    /// Takes the data into a buffer of our own, which lets its sender go on. Returns the request for that.
    pub fn buffer(&mut self, node: usize, rts: RequestToSend) -> RequestToSend {
        let key = self.open_receive(node, rts, None, Room::Own(Fate::Kept));
        let place = bytemuck::cast(Place { tag: Place::BUFFERED, ..Place::of(&rts) });
        RequestToSend { request: key as u64, place, ..rts }
    }

    /// Lets the sender go on, for data that nobody wants.
    pub fn decline(&mut self, node: usize, rts: RequestToSend) {
        match Place::of(&rts).tag {
            Place::BUFFERED => self.settle_buffered(rts.request as usize, None, Fate::Dropped),
            Place::AWAITS_CLEARANCE => self.answer(node, &rts, ClearToSend::DECLINED),
            _ => _ = self.open_receive(node, rts, None, Room::Own(Fate::Dropped)),
        }
    }

    fn answer(&mut self, node: usize, rts: &RequestToSend, tag: u32) {
        let lane = Place::of(rts).answer_lane.into();
        self.duties.push(Duty::Answer { node, lane, request: rts.request, tag });
    }

    fn open_receive(&mut self, node: usize, rts: RequestToSend, owner: Option<Owner>, room: Room) -> usize {
        let stage = Stage::Queued(rts, room);
        let key = self.transfers.insert(Transfer::new(node, owner, stage));
        match Place::of(&rts).tag {
            Place::AWAITS_CLEARANCE => {
                self.queued.push_back(key);
                self.start_queued();
            }
            tag => self.start_receive(key, tag),
        }
        key
    }

    fn start_queued(&mut self) {
        while let Some(&tag) = self.receiver_tags.last()
            && let Some(key) = self.queued.pop_front()
        {
            self.transfers[key].tag = self.receiver_tags.pop();
            self.start_receive(key, tag);
        }
    }

    fn start_receive(&mut self, key: usize, tag: u32) {
        let transfer = &mut self.transfers[key];
        let Stage::Queued(rts, room) = std::mem::replace(&mut transfer.stage, Stage::Receiving) else {
            unreachable!("a receive starts once")
        };
        let (node, len) = (transfer.node, rts.len as usize);
        let from = (&**self.channel.as_ref().expect("the job has ended"), node, tag);
        self.receives_started += 1;
        match room {
            Room::Users(spans) => {
                for message in messages(spans) {
                    self.moving.receive(key, from, message);
                    transfer.messages += 1;
                }
            }
            Room::Own(fate) => {
                (transfer.stage, transfer.messages) = (Stage::Buffering(fate), 1);
                self.moving.receive_own(key, from, len);
            }
        }
        if len >= STREAM_BYTES {
            self.mark_stream(key);
        }
        // The sender of a stream must learn that it is moving, even if it needs no clearance.
        if RECEIVER_TAGS.contains(&tag) || len >= STREAM_BYTES {
            self.answer(node, &rts, tag);
        }
    }

    /// Says what becomes of data that is being buffered, or has been.
    fn settle_buffered(&mut self, key: usize, owner: Option<Owner>, fate: Fate) {
        let transfer = &mut self.transfers[key];
        transfer.owner = owner;
        match &mut transfer.stage {
            Stage::Buffering(earlier) | Stage::Queued(_, Room::Own(earlier)) => *earlier = fate,
            Stage::Buffered(bytes) => {
                let bytes = std::mem::take(bytes);
                self.meet_fate(key, bytes, fate);
            }
            _ => unreachable!("only `buffer` makes such a request"),
        }
    }

    fn meet_fate(&mut self, key: usize, bytes: Vec<u8>, fate: Fate) {
        match fate {
            Fate::Kept => return self.transfers[key].stage = Stage::Buffered(bytes),
            Fate::Dropped => {}
            Fate::CopiedTo(spans) => copy_out(&bytes, &spans),
        }
        self.end(key);
    }

    fn end(&mut self, key: usize) {
        self.duties.extend(self.transfers.remove(key).owner.map(Duty::Tell));
    }

    /// Ends the transfers that MPI has finished. Returns whether there were any.
    pub fn reap(&mut self) -> bool {
        let finished = self.moving.reap();
        let any = !finished.is_empty();
        for (key, bytes) in finished {
            let transfer = &mut self.transfers[key];
            transfer.messages -= 1;
            if transfer.messages != 0 {
                continue;
            }
            self.streams -= usize::from(std::mem::take(&mut transfer.is_stream));
            let stage = std::mem::replace(&mut transfer.stage, Stage::Empty);
            let (count, tags) = match stage {
                Stage::Sending(_) => (&mut self.sends_finished, &mut self.sender_tags),
                _ => (&mut self.receives_finished, &mut self.receiver_tags),
            };
            *count += 1;
            tags.extend(transfer.tag.take());
            match stage {
                Stage::Buffering(fate) => self.meet_fate(key, bytes, fate),
                _ => self.end(key),
            }
        }
        self.start_queued();
        any
    }

    /// Takes back an image's buffers, as far as MPI does not have them. Returns whether that is all.
    pub fn withdraw(&mut self, image: usize) -> bool {
        let mut is_all = true;
        for (_, transfer) in &mut self.transfers {
            if matches!(transfer.stage, Stage::Sending(_) | Stage::Receiving) {
                is_all &= transfer.owner.as_ref().is_none_or(|owner| owner.image != image);
            } else if let Some(owner) = transfer.owner.take_if(|owner| owner.image == image) {
                transfer.stage = match transfer.stage {
                    Stage::Buffering(_) => Stage::Buffering(Fate::Dropped),
                    _ => Stage::Empty,
                };
                if let Caller::Collective(end) = owner.call {
                    end.release(false);
                }
            }
        }
        self.queued.retain(|&key| matches!(self.transfers[key].stage, Stage::Queued(..)));
        is_all
    }

    /// Takes data that has left its sender and has no receive, and drops it. For a job that is over.
    pub fn discard_unmatched(&mut self) {
        self.channel.iter().for_each(|channel| channel.discard_unmatched());
    }

    /// Once nothing is being sent. What is left is the messages of leaked handles, whose threads have been
    /// stopped. Handles make no collective calls.
    pub fn close(&mut self) {
        self.moving.cancel_receives();
        self.transfers.clear();
        self.channel = None;
    }
}
