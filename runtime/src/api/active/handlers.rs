//! A table of handlers, each chosen by the type of its argument.

use super::port::{Context, Types};
use crate::base::element::{Element, mix};
use bytemuck::Pod;

/// Returns false if the bytes do not fit the handler's types.
type Erased<'a, S> = Box<dyn Fn(&mut S, &Context<'_>, &[u8]) -> bool + Sync + 'a>;

/// The handlers of active messages to a state `S`. See [`Image::serve`](crate::Image::serve).
///
/// A message goes to the handler that takes its argument's type. An image runs one handler at a
/// time, inside the runtime's calls, on any thread that acts for it. A handler may send active
/// messages, but must not wait, poll or receive.
pub struct Handlers<'a, S> {
    pub(super) types: Vec<Types>,
    pub(super) bodies: Vec<Erased<'a, S>>,
}

impl<S> Default for Handlers<'_, S> {
    fn default() -> Self {
        Self { types: Vec::new(), bodies: Vec::new() }
    }
}

impl<'a, S> Handlers<'a, S> {
    /// No handlers yet. Not collective.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the handler of messages whose argument is an `A`. Not collective.
    ///
    /// # Panics
    /// If there is one already.
    #[must_use]
    #[track_caller]
    pub fn on<A: Pod>(self, handler: impl Fn(&mut S, &Context<'_>, A) + Sync + 'a) -> Self {
        self.add::<A>(None, move |state, context, bytes| {
            bytemuck::try_pod_read_unaligned(bytes).map(|argument| handler(state, context, argument)).is_ok()
        })
    }

    /// As [`Self::on`], for messages with a payload, which lasts as long as the handler runs.
    ///
    /// # Panics
    /// If `A` has a handler already.
    #[must_use]
    #[track_caller]
    pub fn on_payload<A: Pod, P: Pod>(
        self,
        handler: impl Fn(&mut S, &Context<'_>, A, &[P]) + Sync + 'a,
    ) -> Self {
        self.add::<A>(Some(Element::of::<P>()), move |state, context, bytes| {
            let Some(payload_len) = bytes.len().checked_sub(size_of::<A>()) else { return false };
            let (payload, argument) = bytes.split_at(payload_len);
            let argument = bytemuck::pod_read_unaligned(argument);
            match bytemuck::try_cast_slice(payload) {
                Ok(payload) => handler(state, context, argument, payload),
                // Misaligned.
                Err(_) => handler(state, context, argument, &bytemuck::pod_collect_to_vec(payload)),
            }
            true
        })
    }

    #[track_caller]
    fn add<A: Pod>(
        mut self,
        payload: Option<&'static Element>,
        body: impl Fn(&mut S, &Context<'_>, &[u8]) -> bool + Sync + 'a,
    ) -> Self {
        let argument = Element::of::<A>();
        assert!(
            self.types.iter().all(|other| other.argument != argument),
            "two handlers for {}",
            argument.name()
        );
        self.types.push(Types { argument, payload });
        self.bodies.push(Box::new(body));
        self
    }

    /// The same for tables whose types are, in the same order.
    pub(super) fn fingerprint(&self) -> u64 {
        let words = self
            .types
            .iter()
            .flat_map(|types| [types.argument.fingerprint(), types.payload.map_or(0, Element::fingerprint)]);
        words.fold(0, mix)
    }
}
