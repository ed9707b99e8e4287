//! Sending active messages, from a handler or from outside one.

use crate::base::call::Site;
use crate::base::element::Element;
use crate::base::envelope::{Class, Content, Envelope};
use crate::base::line::SourceLine;
use crate::base::span::Source;
use crate::engine::{AWAITS_ROOM, Actor, Server, Uncounted};
use crate::transport::network::CreditUse;
use bytemuck::Pod;
use std::fmt;
use std::task::Poll;

/// The most bytes in an active message, its argument and its payload together.
pub const MAX_ACTIVE_BYTES: usize = 60 << 10;

/// The types of a handler's argument, and of its payload's elements.
#[derive(Clone, Copy)]
pub(super) struct Types {
    pub argument: &'static Element,
    pub payload: Option<&'static Element>,
}

/// Sends the messages of one set of handlers.
#[derive(Clone, Copy)]
pub(super) struct Port<'a> {
    pub actor: &'a Actor,
    pub context: u64,
    pub types: &'a [Types],
}

impl Port<'_> {
    #[inline]
    pub fn send<A: Pod>(
        &self,
        site: SourceLine,
        to: usize,
        argument: A,
        payload: Option<(Source<'_>, &'static Element)>,
    ) {
        let (actor, runtime) = (self.actor, &self.actor.runtime);
        let what =
            fmt::from_fn(|f| write!(f, "send of {} to image {to} at {site}", Element::of::<A>().name()));
        let Some(index) = self.types.iter().position(|types| types.argument == Element::of::<A>()) else {
            actor.misuse(&what, format_args!("no handler takes this argument"));
        };
        let (wanted, data) = (self.types[index].payload, payload.map_or(Source::EMPTY, |(data, _)| data));
        if payload.is_some_and(|(_, element)| wanted != Some(element)) {
            let wanted =
                wanted.map_or("no payload".into(), |element| format!("a payload of {}", element.name()));
            actor.misuse(&what, format_args!("the handler takes {wanted}"));
        }
        if to >= runtime.size() {
            actor.misuse(&what, format_args!("image {to} is not in a job of {}", runtime.size()));
        }
        if data.len() + size_of::<A>() > MAX_ACTIVE_BYTES {
            actor.misuse(&what, format_args!("an active message holds at most {MAX_ACTIVE_BYTES} bytes"));
        }

        let _observation = actor.observe_site(&Site("active send", site), data.len() + size_of::<A>());
        let me = actor.rank() as u32;
        let envelope = Envelope {
            content: Content::Active,
            origin: me,
            source: me,
            tag: index as u32,
            context: self.context,
            element: 0,
        };
        let (to, pieces) = (runtime.address_of(to), [data, Source::of(std::slice::from_ref(&argument))]);
        let may_wait = actor.may_wait();
        let credit_use =
            if may_wait { CreditUse::Required(Class::Active) } else { CreditUse::Overdrawn(Class::Active) };
        // Replies never wait for room, so it is the requests that must.
        while may_wait && Server(actor).has_backlog() && actor.poll_messages() {}
        Server(actor).count_active_sent();
        actor.wait(&format_args!("{what}{AWAITS_ROOM}"), || {
            if runtime.send(to, envelope, pieces, credit_use) { Poll::Ready(()) } else { Poll::Pending }
        });
    }
}

/// What a handler knows of its message, and how it sends more. Its sends never wait.
pub struct Context<'a> {
    pub(super) port: Port<'a>,
    pub(super) source: usize,
    pub(super) on_this_thread: Uncounted,
}

impl Context<'_> {
    /// The image that sent the message. Not collective.
    pub fn source(&self) -> usize {
        self.source
    }

    /// As [`Active::send`](crate::Active::send). Not collective.
    #[track_caller]
    pub fn send<A: Pod>(&self, to: usize, argument: A) {
        self.port.send(SourceLine::caller(), to, argument, None);
    }

    /// As [`Active::send_with`](crate::Active::send_with). Not collective.
    #[track_caller]
    pub fn send_with<A: Pod, P: Pod>(&self, to: usize, argument: A, payload: &[P]) {
        self.port.send(SourceLine::caller(), to, argument, Some((Source::of(payload), Element::of::<P>())));
    }

    /// Sends to [`Self::source`]. Not collective.
    #[track_caller]
    pub fn reply<A: Pod>(&self, argument: A) {
        self.send(self.source, argument);
    }

    /// Sends to [`Self::source`], with a payload. Not collective.
    #[track_caller]
    pub fn reply_with<A: Pod, P: Pod>(&self, argument: A, payload: &[P]) {
        self.send_with(self.source, argument, payload);
    }
}
