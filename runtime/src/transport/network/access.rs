//! One-sided accesses between nodes. Whoever polls the target's lane carries them out, in order.
//!
//! A node asks now and then for its accesses to be confirmed. That bounds the bytes on their way,
//! and is how a quiet knows that they are done.

use super::channel::{Network, Remote};
use super::frame::MAX_PAYLOAD;
use super::ledger::ask;
use super::packs::{CreditUse, mark_used};
use super::record::{Confirm, CopyHead, Head, Record, SignalHead, UpdateHead, record_len, take, take_record};
use crate::base::envelope::{Content, Envelope};
use crate::base::error::{Error, ErrorKind};
use crate::base::span::{Source, Target};
use crate::base::sync::Ordering::Relaxed;
use crate::transport::node::{Piece, SemaphoreId, Served};
use bytemuck::{Pod, Zeroable};
use std::sync::OnceLock;

/// Bytes that may be on their way, unconfirmed, over one lane to one node.
const WINDOW_BYTES: u64 = 1 << 20;
/// The most data, with its indices, in one record.
pub(crate) const ACCESS_BYTES: usize = 60 << 10;

/// In place of an array's id: the bytes are for the target node's [`READER`], with `start` as their subject.
pub(crate) const TO_READER: u64 = u64::MAX;
/// How another language's part of this process takes bytes from other nodes.
pub(crate) static READER: OnceLock<fn(u64, &[u8])> = OnceLock::new();

/// Starts the payload of an access that returns data.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ReplyTo {
    pub rank: u64,
    pub request: u64,
    /// Where the data goes in the request's buffer.
    pub offset: u64,
}

/// What a quiet waits for: a lane, a node, and a count of bytes.
pub(crate) type Mark = (usize, usize, u64);

/// The array that the last access of a frame named, since the next is likely to name it too.
pub(super) type LastArray = Option<(u64, Served)>;

impl Network {
    /// Sends an access for the image `from`, with a post to follow it in the same message.
    ///
    /// `reply_len` is what it brings back. If it `may_wait`, returns false, having sent nothing,
    /// while the window is full.
    pub fn access(
        &self,
        (from, to): (usize, Remote),
        (head, payload): (&impl Head, &[Source<'_>]),
        signal: Option<SignalHead>,
        reply_len: usize,
        may_wait: bool,
    ) -> bool {
        let index = self.lane_of(to.rank);
        mark_used(index);
        self.write(index, |outgoing| {
            let ledger = &mut outgoing.peers.at(to.node).ledger;
            if may_wait && ledger.issued - ledger.confirmed >= WINDOW_BYTES {
                return false;
            }
            if ledger.issued == ledger.confirmed {
                ledger.place = outgoing.unconfirmed.len();
                outgoing.unconfirmed.push(to.node);
                self.lanes[index].has_unconfirmed.store(true, Relaxed);
            }
            ledger.issued += (record_len(head, payload) + reply_len) as u64;
            let ask = (ledger.issued - ledger.asked >= WINDOW_BYTES / 2).then(|| ask(ledger, index, from));
            outgoing.add(to.node, head, payload);
            signal.iter().for_each(|signal| outgoing.add(to.node, signal, &[]));
            ask.iter().for_each(|ask| outgoing.add(to.node, ask, &[]));
            if outgoing.mark_busy(to.node) {
                outgoing.seal(to.node);
            }
            true
        })
    }

    /// Whether any access of this node may be on its way.
    #[inline]
    pub fn has_unconfirmed(&self) -> bool {
        self.lanes.iter().any(|lane| lane.has_unconfirmed.load(Relaxed))
    }

    /// Asks, for the image `from`, that all of this node's accesses so far be confirmed.
    pub fn ask_confirmation(&self, from: usize) -> Vec<Mark> {
        let mut marks = Vec::new();
        for index in (0..self.lanes.len()).filter(|&index| self.lanes[index].has_unconfirmed.load(Relaxed)) {
            self.write(index, |outgoing| {
                for place in 0..outgoing.unconfirmed.len() {
                    let node = outgoing.unconfirmed[place];
                    let ask = ask(&mut outgoing.peers.at(node).ledger, index, from);
                    outgoing.keep(node, &ask);
                    marks.push((index, node, ask.bytes));
                }
                outgoing.flush();
            });
        }
        marks
    }

    pub fn is_confirmed(&self, &(lane, node, bytes): &Mark) -> bool {
        self.lanes[lane].outgoing.lock().peers.at(node).ledger.confirmed >= bytes
    }

    /// Starts fetching the words that a frame updates. An atomic that misses the cache stalls the core,
    /// so otherwise they would come from memory one at a time.
    pub(super) fn prefetch_updates(&self, mut frame: &[u8], last: &mut LastArray) {
        while let Some(Record::Update(head, _)) = take_record(&mut frame, &mut Default::default()) {
            self.piece(last, head.array, head.to).inspect(|piece| piece.prefetch(head.offset as usize));
        }
    }

    /// Carries out a record from `node`. `None` if it makes no sense.
    #[inline(always)]
    pub(super) fn serve(&self, node: usize, record: Record<'_>, last: &mut LastArray) -> Option<()> {
        match record {
            Record::Copy(CopyHead { array: TO_READER, start, .. }, payload) => {
                READER.get().map(|read| read(start, payload))
            }
            Record::Copy(head, payload) => {
                self.copy(node, head, payload, self.piece(last, head.array, head.to)?)
            }
            Record::Update(head, payload) => {
                self.update(node, head, payload, self.piece(last, head.array, head.to)?)
            }
            Record::Signal(SignalHead { id, count, from }) => {
                let image = self.image_of(id.owner as usize)?;
                match self.exposed.counters[image].find(id) {
                    Some(counter) => counter.post(count, id.is_boolean != 0),
                    None => self
                        .waiters
                        .poison
                        .record(no_such_semaphore(id, &format_args!("image {from}: a post"))),
                }
                self.waiters.bells.ring(&[image]);
                Some(())
            }
            Record::Confirm(ask) if ask.is_answer == 0 => {
                let index = self.lane_of(self.remote(node, ask.rank.into())?.rank);
                // Behind the replies to what it confirms.
                self.write(index, |outgoing| outgoing.keep(node, &Confirm { is_answer: 1, ..ask }));
                mark_used(index);
                Some(())
            }
            Record::Confirm(answer) => {
                let lane = self.lanes.get(usize::from(answer.lane))?;
                let mut sender = lane.outgoing.lock();
                let outgoing = &mut *sender;
                let ledger = &mut outgoing.peers.at(node).ledger;
                (answer.bytes <= ledger.issued).then_some(())?;
                let (is_last, place) =
                    (ledger.confirmed < answer.bytes && answer.bytes == ledger.issued, ledger.place);
                ledger.confirmed = ledger.confirmed.max(answer.bytes);
                if is_last {
                    outgoing.unconfirmed.swap_remove(place);
                    if let Some(&moved) = outgoing.unconfirmed.get(place) {
                        outgoing.peers.at(moved).ledger.place = place;
                    }
                    lane.has_unconfirmed.store(!outgoing.unconfirmed.is_empty(), Relaxed);
                }
                drop(sender);
                if self.waiters.bells.anyone_asleep() {
                    self.waiters.bells.ring_all();
                }
                Some(())
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn piece<'a>(&self, last: &'a mut LastArray, array: u64, rank: u32) -> Option<&'a Piece> {
        if last.as_ref().is_none_or(|(id, _)| *id != array) {
            *last = Some((array, Served::of(self.exposed.arrays.lock().get(&array)?.clone()?)?));
        }
        last.as_ref()?.1.piece(self.image_of(rank as usize)?)
    }

    #[inline(never)]
    fn copy(&self, node: usize, head: CopyHead, mut payload: &[u8], piece: &Piece) -> Option<()> {
        let (item, count) = (head.item as usize, head.count as usize);
        (item != 0 && item * count <= MAX_PAYLOAD).then_some(())?;
        let reply_to = if head.is_get != 0 { Some(take::<ReplyTo>(&mut payload)?) } else { None };
        let mut indices =
            payload.split_off(..if head.is_indexed != 0 { count * size_of::<usize>() } else { 0 })?;
        let mut offset = |index: usize| match head.is_indexed {
            0 => index.checked_mul(head.stride as usize)?.checked_add(head.start as usize),
            _ => take::<usize>(&mut indices)?.checked_mul(item),
        };
        let Some(reply_to) = reply_to else {
            (payload.len() == item * count).then_some(())?;
            // A put that follows a fence must not be seen before those in front of it.
            std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
            for (index, data) in payload.chunks_exact(item).enumerate() {
                piece.write(offset(index)?, Source::of(data))?;
            }
            self.waiters.bells.ring(&[self.image_of(head.to as usize)?]);
            return Some(());
        };
        let mut data = vec![0u8; item * count];
        for (index, data) in data.chunks_exact_mut(item).enumerate() {
            piece.read(offset(index)?, Target::of_mut(data))?;
        }
        self.reply(node, head.to, reply_to, &data)
    }

    #[inline(always)]
    fn update(&self, node: usize, head: UpdateHead, mut payload: &[u8], piece: &Piece) -> Option<()> {
        let reply = if payload.is_empty() {
            None
        } else {
            Some((take::<ReplyTo>(&mut payload)?, take(&mut payload)?))
        };
        let operands = [head.operand, reply.map_or(0, |(_, expected)| expected)];
        let (offset, width) = (head.offset as usize, usize::from(head.width));
        let old = piece.update(offset, width, head.update, head.arithmetic, operands)?;
        self.waiters.bells.ring(&[self.image_of(head.to as usize)?]);
        let (narrow, wide) = ((old as u32).to_ne_bytes(), old.to_ne_bytes());
        let old: &[u8] = if width == narrow.len() { &narrow } else { &wide };
        reply.map_or(Some(()), |(reply_to, _)| self.reply(node, head.to, reply_to, old))
    }

    fn reply(&self, node: usize, from: u32, to: ReplyTo, data: &[u8]) -> Option<()> {
        let envelope = Envelope {
            context: to.request,
            element: to.offset,
            ..Envelope::of_runtime(Content::Reply, from as usize)
        };
        self.send(self.remote(node, to.rank)?, envelope, [Source::of(data), Source::EMPTY], CreditUse::None);
        Some(())
    }
}

/// The error of `culprit`, which has posted to a semaphore that does not exist.
pub(crate) fn no_such_semaphore(id: SemaphoreId, culprit: &dyn std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Misuse,
        format!("image {} has no such semaphore, or has dropped it\n  {culprit}", id.owner),
    )
}
