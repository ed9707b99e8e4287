//! Messages that nobody has received: listed when a job is stuck, and freed once nobody can.
//!
//! An image can start receives on a team for as long as it holds a subscription. A message for a team
//! without one is either late, or early, which it can be only while the image is making a team.

use super::Matcher;
use crate::base::envelope::{Class, Content};
use crate::base::sync::Ordering::Relaxed;
use crate::engine::mailbox::{Arrived, Status};
use crate::engine::runtime::Runtime;
use crate::transport::network::Unread;
use crate::transport::node::Pressure;

/// Kinds of message that a report lists for one image.
const MOST_LISTED: usize = 4;

impl Matcher<'_> {
    /// Frees the messages that no receive can take any more.
    pub fn free_unwanted(&mut self) {
        self.runtime.mailboxes[self.image].private.has_lapsed.store(false, Relaxed);
        let subscriptions = &self.state.subscriptions;
        let is_wanted = |arrived: &Arrived| subscriptions.may_take(arrived.envelope.context);
        if !self.state.unexpected.iter().all(is_wanted) {
            let unwanted: std::collections::VecDeque<_>;
            (self.state.unexpected, unwanted) = self.state.unexpected.drain(..).partition(is_wanted);
            for arrived in unwanted {
                self.state.unexpected_bytes -= arrived.footprint();
                self.free(&arrived);
            }
            self.gauge(Pressure::Unexpected, self.state.unexpected_bytes);
        }
    }

    /// Gives back the room of a message that nobody will receive, and lets its sender go on.
    #[cold]
    pub(super) fn free(&mut self, arrived: &Arrived) {
        let (envelope, Status { tag, bytes, .. }) = (&arrived.envelope, arrived.status());
        if envelope.content == Content::Eager {
            self.repay(envelope.origin, Class::Tagged, bytes);
        } else {
            drop(self.take_owned(envelope, &arrived.request_to_send()));
            self.release(envelope.origin, &arrived.request_to_send());
        }
        self.has_changed = true;
        let (rank, origin) = (self.runtime.rank_of(self.image), envelope.origin);
        self.runtime.say_unreceived(format_args!(
            "image {rank} dropped a team without receiving a message from image {origin} with tag {tag}; \
             such messages are discarded"
        ));
    }
}

/// The oldest kinds of message that wait for each image, unless a thread is in its mailbox.
pub(crate) fn unread(runtime: &Runtime) -> Vec<Unread> {
    let of_image = |image: usize| {
        let mut kinds = Vec::<Unread>::new();
        for Arrived { envelope, .. } in &runtime.mailboxes[image].private.state.try_lock()?.1.unexpected {
            let is_alike = |kind: &&mut Unread| {
                (kind.origin, kind.tag, kind.team, kind.element)
                    == (envelope.origin, envelope.tag, envelope.context, envelope.element)
            };
            if let Some(kind) = kinds.iter_mut().find(is_alike) {
                kind.count += 1;
            } else if kinds.len() < MOST_LISTED {
                kinds.push(Unread::one(runtime.rank_of(image), envelope));
            } else if let Some(last) = kinds.last_mut() {
                last.others += 1;
            }
        }
        Some(kinds)
    };
    (0..runtime.images()).filter_map(of_image).flatten().collect()
}
