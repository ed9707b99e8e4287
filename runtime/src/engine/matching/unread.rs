//! Messages that nobody has received: listed when a job is stuck, and freed once nobody can.
//!
//! An image can start receives on a team for as long as it holds a subscription. A message for a team
//! without one is either late, or early, which it can be only while the image is making a team.

use super::Matcher;
use crate::base::envelope::{Class, Content, INTERNAL, footprint};
use crate::base::sync::Ordering::Relaxed;
use crate::engine::mailbox::{Arrived, Pattern, Status};
use crate::engine::runtime::Runtime;
use crate::transport::network::Unread;
use std::mem::take;

/// Kinds of message that a report lists for one image.
const MOST_LISTED: usize = 4;

impl Matcher<'_> {
    /// Frees the messages that no receive can take any more.
    pub fn free_unwanted(&mut self) {
        let private = &self.runtime.mailboxes[self.image].private;
        let mut teams = {
            let mut lapsed = private.lapsed.lock();
            private.has_lapsed.store(false, Relaxed);
            take(&mut *lapsed)
        };
        teams.extend(take(&mut self.state.subscriptions.doubtful));
        teams.retain(|&team| !self.state.subscriptions.may_take(team));
        for context in teams.into_iter().flat_map(|team| [team, team | INTERNAL]) {
            let all = Pattern { context, source: Pattern::ANY, tag: Pattern::ANY };
            while let Some(arrived) = self.take_unexpected(&all) {
                self.free(&arrived);
            }
        }
    }

    /// Gives back the room of a message that nobody will receive, and lets its sender go on.
    #[cold]
    pub(super) fn free(&mut self, arrived: &Arrived) {
        let (envelope, Status { tag, bytes, .. }) = (&arrived.envelope, arrived.status());
        if envelope.content == Content::Eager {
            self.repay(envelope.origin, Class::Tagged, footprint(bytes));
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
        for Arrived { envelope, .. } in
            runtime.mailboxes[image].private.state.try_lock()?.1.unexpected.in_order()
        {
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
