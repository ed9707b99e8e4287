//! The format of the MPI messages that nodes send unasked.
//!
//! A frame is a run of records. A record is a [`Prefix`], a head whose type the prefix names, and a
//! payload. All nodes run one build, so integers are in native order and there is no version.

use bytemuck::{Pod, Zeroable};

/// The longest frame. With MPI's own header it stays under Open MPI's 64 KiB eager limit on TCP.
pub(super) const FRAME_BYTES: usize = 65_000;
/// The longest payload that is sure to fit a frame.
pub(super) const MAX_PAYLOAD: usize = FRAME_BYTES - 128;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Prefix {
    kind: u32,
    /// Of the head and the payload.
    len: u32,
}

pub(super) trait Head: Pod {
    const KIND: u32;
}

/// Which party of which team a letter is for, and which party sent it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Address {
    pub team: u64,
    pub to: u32,
    pub from: u32,
}

/// One party's word to another, in a collective call.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct LetterHead {
    pub address: Address,
    /// Covers the call's index as well.
    pub signature: u64,
    /// If not zero, the payload is this long and comes as a transfer of its own, under `bulk_tag`.
    pub bulk_len: u64,
    pub bulk_tag: u64,
}

/// The receiver is taking a long transfer, so its sender should poll without pause.
#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Taking {
    pub tag: u32,
}

/// The payload is a notice for the supervisor, in JSON.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct NoticeHead;

impl Head for LetterHead {
    const KIND: u32 = 1;
}
impl Head for Taking {
    const KIND: u32 = 2;
}
impl Head for NoticeHead {
    const KIND: u32 = 3;
}

#[derive(PartialEq, Debug)]
pub(super) enum Record<'a> {
    Letter(LetterHead, &'a [u8]),
    Taking(Taking),
    Notice(&'a [u8]),
}

/// Appends the start of a record. The caller appends `payload_len` bytes more.
pub(super) fn begin_record<H: Head>(frame: &mut Vec<u8>, head: &H, payload_len: usize) {
    let prefix = Prefix { kind: H::KIND, len: (size_of::<H>() + payload_len) as u32 };
    frame.extend_from_slice(bytemuck::bytes_of(&prefix));
    frame.extend_from_slice(bytemuck::bytes_of(head));
}

/// Takes the next record off `frame`. `None` if that is malformed.
pub(super) fn take_record<'a>(frame: &mut &'a [u8]) -> Option<Record<'a>> {
    let prefix: Prefix = take(frame)?;
    let mut body = frame.split_off(..prefix.len as usize)?;
    Some(match prefix.kind {
        LetterHead::KIND => Record::Letter(take(&mut body)?, body),
        Taking::KIND => Record::Taking(take(&mut body)?),
        NoticeHead::KIND => Record::Notice(body),
        _ => return None,
    })
}

/// Takes a value off the front of `bytes`, if they are long enough.
pub(super) fn take<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_whole_and_every_cut_is_refused() {
        let head = LetterHead { signature: 7, ..Zeroable::zeroed() };
        let mut frame = Vec::new();
        begin_record(&mut frame, &head, 3);
        frame.extend(b"abc");
        assert_eq!(take_record(&mut &frame[..]), Some(Record::Letter(head, b"abc")));
        assert!((0..frame.len()).all(|cut| take_record(&mut &frame[..cut]).is_none()));
    }
}
