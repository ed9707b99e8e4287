//! Messages that nobody has received: listed when a job is stuck, and freed once nobody can.
//!
//! An image can start receives on a team for as long as it holds a [`Subscription`]. A message for a team
//! without one is either late, or early, which it can be only while the image is making a team.

use super::arrival::Arrived;
use super::table::Status;
use super::{Clerk, is_in_handler};
use crate::envelope::{Class, Content, INTERNAL, is_built_in};
use crate::network::Unread;
use crate::node::Pressure;
use crate::progress::{Actor, Runtime};
use crate::sync::Ordering::Relaxed;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Weak};

/// Kinds of message that a report lists for one image.
const MOST_LISTED: usize = 4;

/// An image's claim to the messages of one team.
pub(crate) struct Subscription(Actor);

#[derive(Default)]
pub(super) struct Subscriptions {
    by_team: FxHashMap<u64, Weak<Subscription>>,
    /// Calls under way that will add one.
    expected: usize,
}

impl Subscriptions {
    /// Whether a receive could still be started for a message of this team.
    #[inline]
    pub fn may_take(&self, context: u64) -> bool {
        is_built_in(context)
            || match self.by_team.get(&(context & !INTERNAL)) {
                Some(subscription) => subscription.strong_count() != 0,
                None => self.expected != 0,
            }
    }
}

impl Actor {
    pub fn subscribe(&self, team: u64) -> Arc<Subscription> {
        let subscription = Arc::new(Subscription(self.clone()));
        self.with_clerk(|clerk, _| {
            let by_team = &mut clerk.state.subscriptions.by_team;
            // Only when the table is full, so that each team costs the same however many live.
            if by_team.len() == by_team.capacity() {
                by_team.retain(|_, subscription| subscription.strong_count() != 0);
                by_team.reserve(by_team.len());
            }
            by_team.insert(team, Arc::downgrade(&subscription));
        });
        subscription
    }

    /// Says that others may join a team, and send on it, before this image has subscribed.
    pub fn expect_team(&self) {
        self.with_clerk(|clerk, _| clerk.state.subscriptions.expected += 1);
    }

    /// Follows [`Self::expect_team`].
    pub fn has_made_team(&self) {
        self.with_clerk(|clerk, _| {
            clerk.state.subscriptions.expected -= 1;
            clerk.free_unwanted();
        });
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Actor { runtime, image } = &self.0;
        let desk = &runtime.mailboxes[*image].desk;
        // A handler cannot take the lock. The next message that finds no receive then sees the flag.
        desk.has_lapsed.store(true, Relaxed);
        if !is_in_handler() && !runtime.waiters.poison.is_set() {
            runtime.with_clerk(*image, desk.state.lock(), false, |clerk, reader| {
                clerk.drive(reader, |_| false);
                clerk.free_unwanted();
            });
        }
    }
}

impl Clerk<'_> {
    /// Frees the messages that no receive can take any more.
    pub(super) fn free_unwanted(&mut self) {
        self.runtime.mailboxes[self.image].desk.has_lapsed.store(false, Relaxed);
        let subscriptions = &self.state.subscriptions;
        let is_wanted = |arrived: &Arrived| subscriptions.may_take(arrived.envelope.context);
        if !self.state.unmatched.iter().all(is_wanted) {
            let unwanted: std::collections::VecDeque<_>;
            (self.state.unmatched, unwanted) = self.state.unmatched.drain(..).partition(is_wanted);
            for arrived in unwanted {
                self.state.unmatched_bytes -= arrived.footprint();
                self.free(&arrived);
            }
            self.gauge(Pressure::Unmatched, self.state.unmatched_bytes);
        }
    }

    /// Gives back the room of a message that nobody will receive, and lets its sender go on.
    #[cold]
    pub(super) fn free(&mut self, arrived: &Arrived) {
        let (envelope, Status { tag, bytes, .. }) = (&arrived.envelope, arrived.status());
        if envelope.content == Content::Eager {
            self.repay(envelope.origin, Class::Tagged, bytes);
        } else {
            drop(self.take_gift(envelope, &arrived.offer()));
            self.answer(envelope.origin, &arrived.offer(), 0);
        }
        self.has_changed = true;
        let (rank, origin) = (self.runtime.rank_of(self.image), envelope.origin);
        self.runtime.say_unreceived(format_args!(
            "image {rank} dropped a team without receiving a message from image {origin} with tag {tag}; \
             such messages are discarded"
        ));
    }
}

impl Runtime {
    /// The oldest kinds of message that wait for each image, unless a thread is in its mailbox.
    pub fn unread(&self) -> Vec<Unread> {
        let of_image = |image: usize| {
            let mut kinds = Vec::<Unread>::new();
            for Arrived { envelope, .. } in &self.mailboxes[image].desk.state.try_lock()?.1.unmatched {
                let is_alike = |kind: &&mut Unread| {
                    (kind.origin, kind.tag, kind.team, kind.element)
                        == (envelope.origin, envelope.tag, envelope.context, envelope.element)
                };
                if let Some(kind) = kinds.iter_mut().find(is_alike) {
                    kind.count += 1;
                } else if kinds.len() < MOST_LISTED {
                    kinds.push(Unread::one(self.rank_of(image), envelope));
                } else if let Some(last) = kinds.last_mut() {
                    last.others += 1;
                }
            }
            Some(kinds)
        };
        (0..self.images()).filter_map(of_image).flatten().collect()
    }
}
