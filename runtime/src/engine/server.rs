//! An image's side of active messages: opening sets of handlers, holding them back, and counting.
#![allow(unsafe_code)]

use super::actor::Actor;
use super::handler::Service;
use crate::base::envelope::Class;
use crate::base::sync::{AtomicU64, Ordering::*};

/// An image, as the owner of handlers.
#[derive(Clone, Copy)]
pub(crate) struct Server<'a>(pub &'a Actor);

impl Server<'_> {
    /// The name that the next set of handlers will have, on every image.
    pub fn next_service(self) -> u64 {
        self.0.with_matcher(|matcher, _| matcher.state.services.opened)
    }

    /// Lets `service` handle messages while `body` runs. The job fails if `body` unwinds.
    pub fn with_service<R>(self, service: &dyn Service, body: impl FnOnce() -> R) -> R {
        struct Close<'a>(&'a Actor, u64);
        impl Drop for Close<'_> {
            fn drop(&mut self) {
                let private = &self.0.mailbox().private;
                let open = &mut private.state.lock().1.services.open;
                open.retain(|(context, _)| *context != self.1);
                private.is_serving.store(!open.is_empty(), Relaxed);
            }
        }
        let close = Close(self.0, self.next_service());
        // SAFETY: `close` removes the reference, under the lock that every use of it holds.
        let service = unsafe { std::mem::transmute::<&dyn Service, &'static dyn Service>(service) };
        self.0.with_matcher(|matcher, _| {
            matcher.state.services.open.push((close.1, service));
            matcher.state.services.opened += 1;
            self.0.mailbox().private.is_serving.store(true, Relaxed);
        });
        let tripwire = self.0.waiters().tripwire();
        let result = body();
        tripwire.disarm();
        result
    }

    /// Runs `body`, which holds a state of the image's handlers.
    pub fn lending_state<R>(self, body: impl FnOnce() -> R) -> R {
        struct Lent<'a>(&'a AtomicU64);
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        let lent = Lent(&self.0.mailbox().private.states_lent);
        lent.0.fetch_add(1, Relaxed);
        body()
    }

    /// Whether many active messages wait for this image.
    #[inline(always)]
    pub fn has_backlog(self) -> bool {
        self.0.mailbox().inbox.is_congested(Class::Active)
    }

    #[inline(always)]
    pub fn count_active_sent(self) {
        self.0.mailbox().private.active_sent.fetch_add(1, Relaxed);
    }

    /// How many active messages the image has sent, and how many it has handled.
    pub fn active_counts(self) -> [u64; 2] {
        self.0.with_matcher(|matcher, _| {
            [self.0.mailbox().private.active_sent.load(Relaxed), matcher.state.services.handled]
        })
    }

    /// Keeps the image's handlers from running while `body` does.
    pub fn holding_handlers(self, hold: bool, body: impl FnOnce()) {
        let holds = &self.0.mailbox().private.holds_handlers;
        self.0.with_matcher(|_, _| holds.store(hold, Relaxed));
        body();
        holds.store(false, Relaxed);
        self.0.waiters().bells.ring(&[self.0.image]);
    }

    /// Makes waiters look again at the handlers' state.
    pub fn note_change(self) {
        self.0.with_matcher(|matcher, _| matcher.has_changed = true);
    }

    /// Changes whenever the mailbox has done something, such as running a handler.
    #[inline(always)]
    pub fn mailbox_changes(self) -> u64 {
        self.0.mailbox().private.changes.load(Acquire)
    }
}
