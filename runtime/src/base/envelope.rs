//! What comes before the payload of a message from one image to another, in a node or between nodes.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

/// The id of the team of all images.
pub(crate) const WORLD: u64 = 0;
/// Any other team's id is its founder's world rank plus one, and below that a count of this many bits.
pub(crate) const FOUNDING_BITS: u32 = 36;
/// Set in a team's id for traffic of the runtime's own, which must not meet the user's.
pub(crate) const INTERNAL: u64 = 1 << 63;

/// The id of a team. A node's own is founding 0 of its first image.
pub(crate) fn team_id(founder: usize, founding: u64) -> u64 {
    (founder as u64 + 1) << FOUNDING_BITS | founding
}

/// Whether a team is the world or a node's, which an image is in for as long as it runs.
pub(crate) fn is_built_in(team: u64) -> bool {
    team.trailing_zeros() >= FOUNDING_BITS
}

#[derive(Clone, Copy, PartialEq, Debug, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub(crate) enum Content {
    /// A tagged message with its data.
    Eager,
    /// Opens a rendezvous: a tagged message whose data stays with its sender. The payload is a [`RequestToSend`].
    RequestToSend,
    /// A tagged message whose `Vec` waits among the receiver's owned buffers. The payload is a [`RequestToSend`].
    Owned,
    /// Ends a rendezvous, and comes from the same node. The payload is the number of the request that has finished.
    Finished,
    /// Asks the sender of a rendezvous in the same node to copy part of it, with a [`Push`].
    Push,
    /// An active message: its payload, then its argument.
    Active,
    /// Data for a get or an atomic. The context is its request, and the element the offset in that.
    Reply,
}

#[derive(Clone, Copy, PartialEq, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(crate) struct Envelope {
    pub content: Content,
    /// The sender's world rank.
    pub origin: u32,
    /// The sender's rank in the team.
    pub source: u32,
    /// Or the handler's index.
    pub tag: u32,
    /// The team, or the set of handlers.
    pub context: u64,
    /// The fingerprint of the element type.
    pub element: u64,
}

impl Envelope {
    /// For a word of the runtime's own, from the image `rank`.
    pub fn of_runtime(content: Content, rank: usize) -> Self {
        Self { content, origin: rank as u32, source: 0, tag: 0, context: 0, element: 0 }
    }
}

#[derive(Clone, Copy, PartialEq, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RequestToSend {
    /// The sender's request, or [`RequestToSend::UNAWAITED`]. Between nodes, its transfer, or once
    /// the data is being buffered, the receiver's.
    pub request: u64,
    pub len: u64,
    /// Inside a node, the data's address or the owned buffer's key. Between nodes, where MPI carries it.
    pub place: u64,
}

impl RequestToSend {
    pub const UNAWAITED: u64 = u64::MAX;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Push {
    /// The send's request, and the receive's, which its last word must quote.
    pub request: u32,
    pub receive: u32,
    /// The address of the receive's buffer.
    pub place: u64,
    /// How many bytes the receiver copies itself. If none, the rest go past the caches.
    pub kept: u64,
}

/// Traffic that is bounded separately, so that unread tagged messages never hold up active ones.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub(crate) enum Class {
    Tagged,
    Active,
    /// What MPI keeps of a rendezvous that has no receive, and is too long to be buffered.
    Long,
}

/// An amount for each [`Class`].
pub(crate) type ByClass = [usize; 3];

/// A rendezvous of up to this much is buffered if it finds no receive, and there is room. Programs that
/// come from MPI count on sends of this size not to wait for their receiver.
pub(crate) const BUFFERED_BYTES: usize = 64 << 10;

/// The memory that a message with `len` bytes of payload may take while it waits for its receiver.
pub(crate) fn footprint(len: usize) -> usize {
    len + 96
}
