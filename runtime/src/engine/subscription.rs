//! How an image says on which teams it could still start a receive.

use super::actor::Actor;
use super::handler::is_in_handler;
use super::matching::with_matcher;
use crate::base::sync::Ordering::Relaxed;
use std::sync::Arc;

/// An image's claim to the messages of one team.
pub(crate) struct Subscription {
    actor: Actor,
    team: u64,
}

impl Subscription {
    pub fn new(actor: &Actor, team: u64) -> Arc<Self> {
        let subscription = Arc::new(Self { actor: actor.clone(), team });
        actor.with_matcher(|matcher, _| {
            let by_team = &mut matcher.state.subscriptions.by_team;
            // Only when the table is full, so that each team costs the same however many live.
            if by_team.len() == by_team.capacity() {
                by_team.retain(|_, subscription| subscription.strong_count() != 0);
                by_team.reserve(by_team.len());
            }
            by_team.insert(team, Arc::downgrade(&subscription) as _);
        });
        subscription
    }

    /// Says that others may join a team, and send on it, before this image has subscribed.
    pub fn expect_team(actor: &Actor) {
        actor.with_matcher(|matcher, _| matcher.state.subscriptions.coming += 1);
    }

    /// Follows [`Self::expect_team`].
    pub fn has_made_team(actor: &Actor) {
        actor.with_matcher(|matcher, _| {
            matcher.state.subscriptions.coming -= 1;
            matcher.free_unwanted();
        });
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Actor { runtime, image, .. } = &self.actor;
        let private = &runtime.mailboxes[*image].private;
        // A handler cannot take the lock. The next message that finds no receive then sees the flag.
        private.lapsed.lock().push(self.team);
        private.has_lapsed.store(true, Relaxed);
        if !is_in_handler() && !runtime.waiters.poison.is_set() {
            with_matcher(runtime, self.actor.mailbox(), private.state.lock(), false, |matcher, reader| {
                matcher.drive(reader, |_| false);
                matcher.free_unwanted();
            });
        }
    }
}
