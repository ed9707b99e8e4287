//! Active messages: each runs a handler on its target's state.

mod batch;
mod handlers;
mod port;

pub use batch::Batch;
pub use handlers::Handlers;
pub use port::{Context, MAX_ACTIVE_BYTES};

use super::image::Image;
use crate::base::call::{Call, Kind};
use crate::base::element::Element;
use crate::base::envelope::Envelope;
use crate::base::line::SourceLine;
use crate::base::span::Source;
use crate::base::sync::Mutex;
use crate::engine::collective::{Erased, NO_OPERATOR, Operation, Sum};
use crate::engine::{Handle, Server, Service, Uncounted, as_handler, close_block, shareable};
use bytemuck::Pod;
use port::Port;
use std::marker::PhantomData;
use std::task::Poll;

/// Active messages.
impl Image {
    /// Runs `body` while `handlers` take active messages for `state`, and then quiesces.
    ///
    /// Collective over the world. All images give handlers for the same types, in the same order.
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(3).run(|image| {
    /// let handlers = parweave::Handlers::new().on(|total: &mut u64, _, term: u64| *total += term);
    /// let mut total = 0;
    /// image.serve(&mut total, handlers, |active| active.send(0, 7u64));
    /// assert_eq!(total, if image.rank() == 0 { 21 } else { 0 });
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn serve<S: Send, R>(
        &self,
        state: &mut S,
        handlers: Handlers<'_, S>,
        body: impl FnOnce(&Active<'_, S>) -> R,
    ) -> R {
        let (start, end) = (Call::bare(Kind::Serve), Call::bare(Kind::Quiesce));
        let start = Call { count: handlers.fingerprint() as usize, ..start };
        let state = Mutex::new(&mut *state);
        let port =
            Port { actor: &self.actor, context: Server(&self.actor).next_service(), types: &handlers.types };
        let active = Active { port, state: &state, uncounted: PhantomData };
        Server(&self.actor).with_service(&Serving { port, state: &state, handlers: &handlers }, || {
            // Nobody sends before everyone can handle.
            Operation::of(&self.world, start).block(&self.world, NO_OPERATOR.as_ref());
            let result = body(&active);
            close_block(&self.actor, &result, || self.quiesce_as(end));
            result
        })
    }

    /// Returns once every active message has been handled, and all that their handlers sent.
    ///
    /// Collective over the world. A message that another image sends after it has returned is not
    /// handled before this image's next call, so the state can be prepared for it, unless
    /// another thread polls for this image.
    #[track_caller]
    pub fn quiesce(&self) {
        self.quiesce_as(Call::bare(Kind::Quiesce));
    }

    /// Sums all images' counts of messages sent and handled, in waves. Counts only grow, so when two
    /// waves in a row give one figure for both, nothing was in flight between them.
    fn quiesce_as(&self, call: Call) {
        self.world.own.check_between_phases(&call);
        let _observation = self.actor.observe_call(&call, || 0);
        let mut settled = None;
        loop {
            while settled.is_none() && self.actor.poll_messages() {}
            let mut counts = Server(&self.actor).active_counts();
            // In what may be the last wave, another image may leave first and send again.
            Server(&self.actor).holding_handlers(settled.is_some(), || {
                Operation::unchecked(call, &mut counts).block(&self.world, Some(&Erased::<u64, _>::new(Sum)));
            });
            let [sent, handled] = counts;
            if sent == handled && settled == Some(sent) {
                return;
            }
            settled = (sent == handled).then_some(sent);
        }
    }
}

struct Serving<'a, 's, S> {
    port: Port<'a>,
    state: &'a Mutex<&'s mut S>,
    handlers: &'a Handlers<'a, S>,
}

impl<S: Send> Service for Serving<'_, '_, S> {
    fn handle(&self, envelope: &Envelope, payload: &[u8]) -> bool {
        let context =
            Context { port: self.port, source: envelope.origin as usize, on_this_thread: PhantomData };
        let body = self.handlers.bodies.get(envelope.tag as usize);
        body.is_some_and(|body| body(&mut self.state.lock(), &context, payload))
    }
}

/// An image's access to a set of handlers and their state. None of its calls is collective.
///
/// A send whose types fit no handler, or whose target is not an image, ends the job.
pub struct Active<'a, S> {
    port: Port<'a>,
    state: &'a Mutex<&'a mut S>,
    uncounted: Uncounted,
}

shareable!([S: Send] Active<'_, S> { port, state } but uncounted);

impl<'a, S: Send> Active<'a, S> {
    /// A handle through which any thread can send and poll for this image. Not collective.
    pub fn handle(&self) -> Handle<Self> {
        Handle::new(self.port.actor, Self { ..*self })
    }

    /// Sends `argument` to its handler on the image `to`. Not collective.
    ///
    /// While `to` has many messages unhandled, waits, and handles this image's.
    #[track_caller]
    pub fn send<A: Pod>(&self, to: usize, argument: A) {
        self.port.send(SourceLine::caller(), to, argument, None);
    }

    /// As [`Self::send`], with a payload, which may be overwritten on return. Not collective.
    #[track_caller]
    pub fn send_with<A: Pod, P: Pod>(&self, to: usize, argument: A, payload: &[P]) {
        self.port.send(SourceLine::caller(), to, argument, Some((Source::of(payload), Element::of::<P>())));
    }

    /// Runs the handlers of messages that have arrived, and sends what is packed. Not collective.
    #[track_caller]
    pub fn poll(&self) {
        let actor = self.port.actor;
        let _observation = actor.observe("poll", 0);
        actor.check_not_in_handler();
        actor.flush();
        if !actor.poll_messages() {
            actor.idle();
        }
    }

    /// Runs `body` on the state while no handler runs. It may do what a handler may. Not collective.
    pub fn with_state<R>(&self, body: impl FnOnce(&mut S) -> R) -> R {
        let result = self.lock_state(|state| Server(self.port.actor).lending_state(|| body(state)));
        Server(self.port.actor).note_change();
        result
    }

    /// Polls until `condition` holds of the state, whichever thread makes it so. Not collective.
    ///
    /// A change by a handler or by [`Self::with_state`] is seen at once. Any other, such as a store to
    /// an atomic, is seen within a sixteenth of the wait so far, and within 50 ms.
    #[track_caller]
    pub fn block_until(&self, mut condition: impl FnMut(&S) -> bool) {
        /// Attempts in which only a change by the runtime is worth taking the state's lock for.
        const BRISK_ATTEMPTS: u32 = 64;
        let (actor, site) = (self.port.actor, SourceLine::caller());
        let (mut seen, mut attempts, _observation) = (None, 0u32, actor.observe("block_until", 0));
        actor.flush();
        actor.watch(&format_args!("block_until at {site}"), || {
            if seen.is_some() {
                actor.poll_messages();
            }
            attempts = attempts.saturating_add(1);
            let changes = Some(Server(actor).mailbox_changes());
            let looks = std::mem::replace(&mut seen, changes) != changes || attempts > BRISK_ATTEMPTS;
            if looks && self.lock_state(|state| condition(state)) { Poll::Ready(()) } else { Poll::Pending }
        });
    }

    #[inline(always)]
    fn lock_state<R>(&self, body: impl FnOnce(&mut S) -> R) -> R {
        self.port.actor.check_not_in_handler();
        as_handler(|| body(&mut self.state.lock()))
    }
}
