//! Running an image's handlers. Only threads that act for the image do so; others set messages aside.
#![allow(unsafe_code)]

use super::Clerk;
use crate::envelope::{Class, Envelope};
use crate::node::{Pressure, Records};
use crate::progress::Actor;
use crate::span::Source;
use crate::sync::{AtomicU64, Ordering::*, thread_local};
use std::cell::Cell;

thread_local! {
    static IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Whether the calling thread runs a user's code under one of our locks, and so must not wait.
#[inline(always)]
pub(crate) fn is_in_handler() -> bool {
    IN_HANDLER.get()
}

#[inline(always)]
pub(crate) fn as_handler<R>(body: impl FnOnce() -> R) -> R {
    struct Leave(bool);
    impl Drop for Leave {
        #[inline(always)]
        fn drop(&mut self) {
            IN_HANDLER.set(self.0);
        }
    }
    let _leave = Leave(IN_HANDLER.replace(true));
    body()
}

/// A set of handlers with their state.
pub(crate) trait Service: Sync {
    /// Returns false if the message fits no handler.
    fn handle(&self, envelope: &Envelope, payload: &[u8]) -> bool;
}

#[derive(Default)]
pub(super) struct Services {
    open: Vec<(u64, &'static dyn Service)>,
    opened: u64,
    deferred: Records,
    handled: u64,
}

impl Services {
    #[inline(always)]
    pub fn has_unhandled(&self) -> bool {
        !self.deferred.is_empty()
    }
}

impl Clerk<'_> {
    #[inline(always)]
    pub(super) fn take_active(&mut self, envelope: &Envelope, payload: &[u8]) {
        if self.runs_handlers {
            return self.handle(envelope, payload);
        }
        self.state.services.deferred.push(envelope, [Source::of(payload), Source::EMPTY]);
        self.gauge(Pressure::Unhandled, self.state.services.deferred.len());
    }

    #[inline(never)]
    pub(super) fn handle_deferred(&mut self) {
        let mut deferred = std::mem::take(&mut self.state.services.deferred);
        while let Some((envelope, payload)) = deferred.pop() {
            self.handle(&envelope, payload);
        }
        self.gauge(Pressure::Unhandled, 0);
        self.has_changed = true;
    }

    #[inline]
    fn handle(&mut self, envelope: &Envelope, payload: &[u8]) {
        let tripwire = self.runtime.waiters.tripwire();
        let service = self.state.services.open.iter().find(|(context, _)| *context == envelope.context);
        if !service.is_some_and(|(_, service)| as_handler(|| service.handle(envelope, payload))) {
            self.runtime.waiters.poison.check();
            self.runtime
                .reject(self.runtime.address_of(envelope.origin as usize), "a message for no handler");
        }
        tripwire.disarm();
        self.state.services.handled += 1;
        self.repay(envelope.origin, Class::Active, payload.len());
    }
}

impl Actor {
    #[inline(always)]
    pub fn check_not_in_handler(&self) {
        if is_in_handler() {
            let problem = format_args!(
                "a handler, an operator, or code that holds the handlers' state made a call that may wait"
            );
            self.misuse(&"only active messages and sends of up to 60 KiB may be made there", problem);
        }
    }

    /// The name that the next set of handlers will have, on every image.
    pub fn next_service(&self) -> u64 {
        self.with_clerk(|clerk, _| clerk.state.services.opened)
    }

    /// Lets `service` handle messages while `body` runs. The job fails if `body` unwinds.
    pub fn with_service<R>(&self, service: &dyn Service, body: impl FnOnce() -> R) -> R {
        struct Close<'a>(&'a Actor, u64);
        impl Drop for Close<'_> {
            fn drop(&mut self) {
                let desk = &self.0.mailbox().desk;
                let open = &mut desk.state.lock().1.services.open;
                open.retain(|(context, _)| *context != self.1);
                desk.is_serving.store(!open.is_empty(), Relaxed);
            }
        }
        let close = Close(self, self.next_service());
        // SAFETY: `close` removes the reference, under the lock that every use of it holds.
        let service = unsafe { std::mem::transmute::<&dyn Service, &'static dyn Service>(service) };
        self.with_clerk(|clerk, _| {
            clerk.state.services.open.push((close.1, service));
            clerk.state.services.opened += 1;
            self.mailbox().desk.is_serving.store(true, Relaxed);
        });
        let tripwire = self.waiters().tripwire();
        let result = body();
        tripwire.disarm();
        result
    }

    /// Whether a send may wait for room. One that did so while the handlers' state is held, by its own
    /// thread or by the parent of a rayon task, could be waiting for that state.
    #[inline(always)]
    pub fn may_wait(&self) -> bool {
        !is_in_handler() && self.mailbox().desk.states_lent.load(Relaxed) == 0
    }

    /// Runs `body`, which holds a state of the image's handlers.
    pub fn lending_state<R>(&self, body: impl FnOnce() -> R) -> R {
        struct Lent<'a>(&'a AtomicU64);
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        let lent = Lent(&self.mailbox().desk.states_lent);
        lent.0.fetch_add(1, Relaxed);
        body()
    }

    /// Whether many active messages wait for this image.
    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        self.mailbox().inbox.is_congested(Class::Active)
    }

    #[inline(always)]
    pub fn count_active_sent(&self) {
        self.mailbox().desk.active_sent.fetch_add(1, Relaxed);
    }

    /// How many active messages the image has sent, and how many it has handled.
    pub fn active_counts(&self) -> [u64; 2] {
        self.with_clerk(|clerk, _| {
            [self.mailbox().desk.active_sent.load(Relaxed), clerk.state.services.handled]
        })
    }

    /// Keeps the image's handlers from running while `body` does.
    pub fn holding_handlers(&self, hold: bool, body: impl FnOnce()) {
        let holds = &self.mailbox().desk.holds_handlers;
        self.with_clerk(|_, _| holds.store(hold, Relaxed));
        body();
        holds.store(false, Relaxed);
        self.waiters().bells.ring(&[self.image]);
    }

    /// Makes waiters look again at the handlers' state.
    pub fn note_change(&self) {
        self.with_clerk(|clerk, _| clerk.has_changed = true);
    }

    /// Changes whenever the mailbox has done something, such as running a handler.
    #[inline(always)]
    pub fn mailbox_changes(&self) -> u64 {
        self.mailbox().desk.changes.load(Acquire)
    }
}
