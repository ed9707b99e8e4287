//! The format of the MPI messages that nodes send unasked.
//!
//! A frame is a run of records, and then its number (see `order`).
//! A record is a [`Prefix`], a head whose type the prefix names, and a
//! payload. All nodes run one build, so integers are in native order and there is no version.

use crate::base::envelope::{Class, Envelope};
use crate::base::span::{Source, total_len};
use crate::transport::node::{Arithmetic, SemaphoreId, Update};
use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use std::hash::Hash;

/// The tag of frames. All others belong to bulk transfers.
pub(super) const FRAME_TAG: u32 = 0;
/// The longest frame. With MPI's own header it stays under Open MPI's 64 KiB eager limit on TCP.
pub(super) const FRAME_BYTES: usize = 65_000;
/// The longest payload that is sure to fit a frame.
pub(crate) const MAX_PAYLOAD: usize = FRAME_BYTES - 128;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Prefix {
    kind: u32,
    /// Of the head and the payload.
    len: u32,
}

pub(crate) trait Head: NoUninit {
    const KIND: u32;
}

/// Which group of which team a message is for, and which group sent it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct GroupPair {
    pub team: u64,
    pub to: u32,
    pub from: u32,
}

/// One group's word to another, in a collective call.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CollectiveHead {
    pub pair: GroupPair,
    /// The call's index.
    pub call: u64,
    pub signature: u64,
    /// If not zero, the payload is this long and comes as a transfer of its own, under `bulk_tag`.
    pub bulk_len: u64,
    pub bulk_tag: u64,
}

/// The receiver is taking a long transfer, so its sender should poll without pause.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Taking {
    pub lane: u32,
    pub tag: u32,
}

/// The payload is part of a notice for the supervisor, in JSON.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct NoticeHead {
    pub is_last: u32,
}

/// A message from one image to another.
#[derive(Clone, Copy, PartialEq, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(super) struct MessageHead {
    pub envelope: Envelope,
    /// A world rank.
    pub to: u64,
}

/// The image `rank` has consumed messages, so more may be sent to it.
#[derive(Clone, Copy, PartialEq, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(super) struct Credit {
    pub rank: u32,
    pub class: Class,
    pub bytes: u64,
}

/// A put or a get of `count` runs of `item` bytes. The payload is a get's `ReplyTo`, then any
/// indices, in items, and then a put's data.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CopyHead {
    pub array: u64,
    /// In bytes, as `stride` is. Neither applies with indices.
    pub start: u64,
    pub stride: u64,
    pub item: u32,
    pub count: u32,
    /// A world rank.
    pub to: u32,
    pub is_get: u16,
    pub is_indexed: u16,
}

/// An atomic operation. One that fetches has a payload: a `ReplyTo`, and the value to compare with.
#[derive(Clone, Copy, PartialEq, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(crate) struct UpdateHead {
    pub array: u64,
    /// In bytes.
    pub offset: u64,
    pub operand: u64,
    /// A world rank.
    pub to: u32,
    pub update: Update,
    pub arithmetic: Arithmetic,
    /// The bytes in the word.
    pub width: u16,
}

/// A post to a semaphore.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SignalHead {
    pub id: SemaphoreId,
    pub count: u32,
    /// A world rank.
    pub from: u32,
}

/// Asks whether the first `bytes` of accesses on a lane have been carried out, or says that they have.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Confirm {
    pub bytes: u64,
    /// Who asks.
    pub rank: u32,
    pub lane: u16,
    pub is_answer: u16,
}

macro_rules! kinds {
    ($($head:ty = $kind:literal),*) => {$(
        impl Head for $head {
            const KIND: u32 = $kind;
        }
    )*};
}

kinds!(CollectiveHead = 1, Taking = 2, NoticeHead = 3, MessageHead = 4, Credit = 5);
kinds!(CopyHead = 6, UpdateHead = 7, SignalHead = 8, Confirm = 9);

#[derive(PartialEq, Debug)]
pub(super) enum Record<'a> {
    Collective(CollectiveHead, &'a [u8]),
    Taking(Taking),
    Notice(NoticeHead, &'a [u8]),
    Message(MessageHead, &'a [u8]),
    Credit(Credit),
    Copy(CopyHead, &'a [u8]),
    Update(UpdateHead, &'a [u8]),
    Signal(SignalHead),
    Confirm(Confirm),
}

pub(super) fn record_len<H: Head>(_: &H, payload: &[Source<'_>]) -> usize {
    size_of::<Prefix>() + size_of::<H>() + total_len(payload)
}

#[inline(always)]
pub(super) fn append_record<H: Head>(frame: &mut Vec<u8>, head: &H, payload: &[Source<'_>]) {
    let prefix = Prefix { kind: H::KIND, len: (size_of::<H>() + total_len(payload)) as u32 };
    frame.extend_from_slice(bytemuck::bytes_of(&prefix));
    frame.extend_from_slice(bytemuck::bytes_of(head));
    payload.iter().filter(|span| !span.is_empty()).for_each(|span| span.append_to(frame));
}

/// A notice has a frame to itself.
pub(super) fn is_notice(mut frame: &[u8]) -> bool {
    take(&mut frame).is_some_and(|prefix: Prefix| prefix.kind == NoticeHead::KIND)
}

/// Takes the next record off `frame`. `None` if that is malformed.
#[inline(always)]
pub(super) fn take_record<'a>(frame: &mut &'a [u8]) -> Option<Record<'a>> {
    let (kind, mut body) = take_body(frame)?;
    Some(match kind {
        CollectiveHead::KIND => Record::Collective(take(&mut body)?, body),
        Taking::KIND => Record::Taking(take(&mut body)?),
        NoticeHead::KIND => Record::Notice(take(&mut body)?, body),
        MessageHead::KIND => Record::Message(take(&mut body)?, body),
        Credit::KIND => Record::Credit(take(&mut body)?),
        CopyHead::KIND => Record::Copy(take(&mut body)?, body),
        UpdateHead::KIND => Record::Update(take(&mut body)?, body),
        SignalHead::KIND => Record::Signal(take(&mut body)?),
        Confirm::KIND => Record::Confirm(take(&mut body)?),
        _ => return None,
    })
}

/// As [`take_record`], but gives the record's kind, and its head and payload unread.
#[inline(always)]
pub(super) fn take_body<'a>(frame: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let prefix: Prefix = take(frame)?;
    Some((prefix.kind, frame.split_off(..prefix.len as usize)?))
}

/// Takes a value off the front of `bytes`, if they hold one.
#[inline(always)]
pub(super) fn take<T: CheckedBitPattern>(bytes: &mut &[u8]) -> Option<T> {
    bytemuck::checked::try_pod_read_unaligned(bytes.split_off(..size_of::<T>())?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_whole_and_every_cut_is_refused() {
        let head = CollectiveHead { signature: 7, ..Zeroable::zeroed() };
        let mut frame = Vec::new();
        append_record(&mut frame, &head, &[Source::of(b"abc")]);
        assert_eq!(take_record(&mut &frame[..]), Some(Record::Collective(head, b"abc")));
        assert!((0..frame.len()).all(|cut| take_record(&mut &frame[..cut]).is_none()));
    }
}
