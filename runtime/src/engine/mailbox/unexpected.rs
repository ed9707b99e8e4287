//! Messages that have found no receive, and which teams could still start one.

use super::queue::{Pattern, Search};
use super::table::Status;
use crate::base::envelope::{Content, Envelope, INTERNAL, RequestToSend, footprint, is_built_in};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::sync::Weak;

/// A message that has found no receive.
pub(crate) struct Arrived {
    pub envelope: Envelope,
    pub payload: SmallVec<[u8; size_of::<RequestToSend>()]>,
    /// What the network keeps of its data.
    pub buffered_bytes: usize,
}

impl Arrived {
    pub fn status(&self) -> Status {
        status_of(&self.envelope, &self.payload)
    }

    /// Panics for an eager message.
    pub fn request_to_send(&self) -> RequestToSend {
        request_to_send_in(&self.payload)
    }

    pub fn footprint(&self) -> usize {
        footprint(self.payload.len() + self.buffered_bytes)
    }
}

impl Search<Arrived, 4> for Pattern {
    fn wanted(&self) -> impl IntoIterator<Item = Pattern> {
        [*self]
    }

    #[inline(always)]
    fn matches(&self, arrived: &Arrived) -> bool {
        self.matches(&arrived.envelope)
    }

    fn patterns_of(&self, arrived: &Arrived) -> [Pattern; 4] {
        Self::all_for(&arrived.envelope)
    }
}

#[inline(always)]
pub(crate) fn status_of(envelope: &Envelope, payload: &[u8]) -> Status {
    let bytes = if envelope.content == Content::Eager {
        payload.len()
    } else {
        request_to_send_in(payload).len as usize
    };
    Status { source: envelope.source as usize, tag: envelope.tag, bytes }
}

pub(crate) fn request_to_send_in(payload: &[u8]) -> RequestToSend {
    bytemuck::pod_read_unaligned(payload)
}

#[derive(Default)]
pub(crate) struct Subscriptions {
    /// Each is alive while the image holds a subscription.
    pub by_team: FxHashMap<u64, Weak<dyn Send + Sync>>,
    /// Calls under way that will add one.
    pub coming: usize,
    /// Teams whose messages are kept only because they may be among those.
    pub doubtful: FxHashSet<u64>,
}

impl Subscriptions {
    /// Whether a receive could still be started for a message of this team. Notes it if that is doubtful.
    #[inline]
    pub fn may_take(&mut self, context: u64) -> bool {
        let team = context & !INTERNAL;
        is_built_in(team)
            || match self.by_team.get(&team) {
                Some(subscription) => subscription.strong_count() != 0,
                None if self.coming == 0 => false,
                None => {
                    self.doubtful.insert(team);
                    true
                }
            }
    }
}
