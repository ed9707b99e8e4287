//! The format of what one node tells another.
//!
//! A record is a [`Prefix`], a head whose type the prefix names, and a payload. All nodes run one build,
//! so integers are in native order and there is no version.

use crate::base::element::mix;
use crate::base::envelope::{Class, Content, Envelope, FOUNDING_BITS, RequestToSend};
use crate::base::span::{Source, Target, total_len};
use crate::transport::node::{Arithmetic, SemaphoreId, Update};
use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Prefix {
    kind: u16,
    /// Of the head and the payload.
    len: u16,
}

pub(crate) trait Head: NoUninit {
    const KIND: u16;
}

/// Which group of which team a message is for, and which group sent it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct GroupPair {
    pub team: u64,
    pub to: u32,
    pub from: u32,
}

/// One group's word to another, in a collective call.
///
/// With the frame's head and a prefix it takes 32 bytes, so that MPI fits a word of data in one cache line.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CollectiveHead {
    team: u64,
    /// A hash of the call's index and its signature.
    stamp: u64,
    /// From the top: the low bits of that index, the group that sends, and the group that receives.
    route: u64,
}

/// As many as a world rank has in a team's id: 27, which leaves 10 for the call.
const GROUP_BITS: u32 = u64::BITS - 1 - FOUNDING_BITS;

impl CollectiveHead {
    #[inline(always)]
    pub fn new(GroupPair { team, to, from }: GroupPair, call: u64, signature: u64) -> Self {
        let route = (call << GROUP_BITS | u64::from(from)) << GROUP_BITS | u64::from(to);
        Self { team, stamp: mix(signature, call), route }
    }

    pub fn pair(&self) -> GroupPair {
        let group = |shift| (self.route >> shift) as u32 % (1 << GROUP_BITS);
        GroupPair { team: self.team, to: group(0), from: group(GROUP_BITS) }
    }

    /// How many calls this one is before another of the same pair, or 0. Right if they are within 512.
    pub fn calls_before(&self, other: &Self) -> u64 {
        (other.route.wrapping_sub(self.route) as i64 >> (2 * GROUP_BITS)).max(0) as u64
    }
}

/// The same, with a rendezvous in place of the payload.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct LongCollectiveHead {
    pub head: CollectiveHead,
    pub rts: RequestToSend,
}

/// A receiver's answer to a request to send.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ClearToSend {
    pub request: u64,
    /// The lane that the request took.
    pub lane: u32,
    /// The tag of the receive that has been started, or [`Self::DECLINED`].
    pub tag: u32,
}

impl ClearToSend {
    pub const DECLINED: u32 = u32::MAX;
}

/// The payload is part of a notice for the supervisor, in JSON.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct NoticeHead {
    pub is_last: u32,
}

/// A message from one image to another: the fields of its [`Envelope`], and its receiver.
///
/// They are copied one by one. A wide load of what has just been stored narrow waits for the stores.
#[derive(Clone, Copy, Default, PartialEq, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub(super) struct MessageHead {
    context: u64,
    content: u32,
    /// A world rank.
    pub to: u32,
    origin: u32,
    element: u64,
    tag: u32,
    source: u32,
}

impl MessageHead {
    #[inline(always)]
    pub fn new(&Envelope { content, origin, source, tag, context, element }: &Envelope, to: usize) -> Self {
        Self { context, content: content as u32, to: to as u32, origin, element, tag, source }
    }

    /// `None` if the content is of no kind.
    #[inline(always)]
    pub fn envelope(self) -> Option<Envelope> {
        self.envelope_of(bytemuck::checked::try_cast(self.content).ok()?)
    }

    /// `None` if the content is of another kind.
    #[inline(always)]
    pub fn envelope_of(self, content: Content) -> Option<Envelope> {
        let Self { context, origin, element, tag, source, .. } = self;
        (self.content == content as u32).then_some(Envelope {
            content,
            origin,
            source,
            tag,
            context,
            element,
        })
    }
}

/// A message whose head is that of the last from the same node on the same lane, but for the tag.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct LikeLast {
    pub tag: u32,
}

impl MessageHead {
    /// Gives its short form if it is like the `last` that was sent whole, and otherwise becomes that.
    #[inline(always)]
    pub fn follow(&self, last: &mut Self) -> Option<LikeLast> {
        let is_alike = *self == Self { tag: self.tag, ..*last };
        if !is_alike {
            *last = *self;
        }
        is_alike.then_some(LikeLast { tag: self.tag })
    }
}

/// Takes a message's head off the `body` of a record of this `kind`, given the `last` that came whole.
///
/// That may be repeated for one record.
#[inline(always)]
pub(super) fn take_message(kind: u16, body: &mut &[u8], last: &mut MessageHead) -> Option<MessageHead> {
    match kind {
        LikeLast::KIND => Some(MessageHead { tag: take::<LikeLast>(body)?.tag, ..*last }),
        MessageHead::KIND => take(body).inspect(|head| *last = *head),
        _ => None,
    }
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
            const KIND: u16 = $kind;
        }
    )*};
}

kinds!(CollectiveHead = 1, ClearToSend = 2, NoticeHead = 3, MessageHead = 4, Credit = 5);
kinds!(CopyHead = 6, UpdateHead = 7, SignalHead = 8, Confirm = 9, LongCollectiveHead = 10, LikeLast = 11);

#[derive(PartialEq, Debug)]
pub(super) enum Record<'a> {
    Collective(CollectiveHead, &'a [u8]),
    LongCollective(LongCollectiveHead),
    ClearToSend(ClearToSend),
    Notice(NoticeHead, &'a [u8]),
    Message(MessageHead, &'a [u8]),
    Credit(Credit),
    Copy(CopyHead, &'a [u8]),
    Update(UpdateHead, &'a [u8]),
    Signal(SignalHead),
    Confirm(Confirm),
}

#[inline(always)]
pub(super) fn record_len<H: Head>(_: &H, payload: &[Source<'_>]) -> usize {
    size_of::<Prefix>() + size_of::<H>() + total_len(payload)
}

/// Fills `room`, which has [`record_len`] bytes.
#[inline(always)]
pub(super) fn write_record<H: Head>(room: &mut [u8], head: &H, payload: &[Source<'_>]) {
    let prefix = Prefix { kind: H::KIND, len: (room.len() - size_of::<Prefix>()) as u16 };
    let (for_prefix, body) = room.split_at_mut(size_of::<Prefix>());
    let (for_head, mut rest) = body.split_at_mut(size_of::<H>());
    for_prefix.copy_from_slice(bytemuck::bytes_of(&prefix));
    for_head.copy_from_slice(bytemuck::bytes_of(head));
    for span in payload {
        let place = rest.split_off_mut(..span.len()).expect("it has been counted");
        Target::of_mut(place).copy_from(*span);
    }
}

/// A notice has a frame to itself.
#[inline(always)]
pub(super) fn is_notice(mut frame: &[u8]) -> bool {
    take(&mut frame).is_some_and(|prefix: Prefix| prefix.kind == NoticeHead::KIND)
}

/// Takes the next record off `frame`. `None` if that is malformed. See [`take_message`] for `last`.
#[inline(always)]
pub(super) fn take_record<'a>(frame: &mut &'a [u8], last: &mut MessageHead) -> Option<Record<'a>> {
    let (kind, mut body) = take_body(frame)?;
    Some(match kind {
        CollectiveHead::KIND => Record::Collective(take(&mut body)?, body),
        LongCollectiveHead::KIND => Record::LongCollective(take(&mut body)?),
        ClearToSend::KIND => Record::ClearToSend(take(&mut body)?),
        NoticeHead::KIND => Record::Notice(take(&mut body)?, body),
        MessageHead::KIND | LikeLast::KIND => Record::Message(take_message(kind, &mut body, last)?, body),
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
pub(super) fn take_body<'a>(frame: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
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

    fn append(records: &mut Vec<u8>, head: &impl Head, payload: &[Source<'_>]) {
        let start = records.len();
        records.resize(start + record_len(head, payload), 0);
        write_record(&mut records[start..], head, payload);
    }

    #[test]
    fn a_record_reads_back_whole_and_every_cut_is_refused() {
        let (head, last) = (CollectiveHead { stamp: 7, ..Zeroable::zeroed() }, &mut MessageHead::default());
        let mut frame = Vec::new();
        append(&mut frame, &head, &[Source::of(b"abc")]);
        assert_eq!(take_record(&mut &frame[..], last), Some(Record::Collective(head, b"abc")));
        assert!((0..frame.len()).all(|cut| take_record(&mut &frame[..cut], last).is_none()));
    }

    #[test]
    fn a_collective_head_keeps_the_highest_groups_and_the_distance_between_calls() {
        let pair = GroupPair { team: u64::MAX, to: (1 << GROUP_BITS) - 1, from: 1 << (GROUP_BITS - 1) };
        for call in [3, 1022, u64::MAX / 2] {
            let [earlier, later] = [call, call + 5].map(|call| CollectiveHead::new(pair, call, 0));
            assert!(earlier.pair() == pair && later.pair() == pair);
            assert_eq!([earlier.calls_before(&later), later.calls_before(&earlier)], [5, 0]);
        }
        assert_ne!(CollectiveHead::new(pair, 0, 0), CollectiveHead::new(pair, 1 << 40, 0));
    }

    #[test]
    fn a_message_is_short_only_if_all_but_its_tag_is_like_the_last() {
        let first = MessageHead::new(&Envelope::of_runtime(Content::Eager, 1), 2);
        let others = [
            MessageHead { context: 9, ..first },
            MessageHead { content: 1, ..first },
            MessageHead { to: 9, ..first },
            MessageHead { origin: 9, ..first },
            MessageHead { element: 9, ..first },
            MessageHead { source: 9, ..first },
        ];
        let heads = others.into_iter().flat_map(|other| [first, MessageHead { tag: 9, ..first }, other]);
        let (mut frame, mut sent, mut read) = <(Vec<u8>, MessageHead, MessageHead)>::default();
        heads.clone().for_each(|head| match head.follow(&mut sent) {
            Some(short) => append(&mut frame, &short, &[]),
            None => append(&mut frame, &head, &[]),
        });
        let mut records = &frame[..];
        assert_eq!(records.len(), 6 * (40 + 8 + 40));
        assert!(
            heads
                .map(|head| Record::Message(head, &[]))
                .eq(std::iter::from_fn(|| take_record(&mut records, &mut read)))
        );
    }
}
