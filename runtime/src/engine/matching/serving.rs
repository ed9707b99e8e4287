//! Running an image's handlers. Only threads that act for the image do so; others set messages aside.

use super::Matcher;
use crate::base::envelope::{Class, Envelope, footprint};
use crate::base::span::Source;
use crate::engine::handler::as_handler;
use crate::transport::node::Pressure;

impl Matcher<'_> {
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
        self.repay(envelope.origin, Class::Active, footprint(payload.len()));
    }
}
