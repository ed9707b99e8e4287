//! Batches: many small items in one active message, so that each costs a store, not a message.

use super::Active;
use super::handlers::Handlers;
use super::port::{Context, MAX_ACTIVE_BYTES, Port};
use crate::base::element::Element;
use crate::base::line::SourceLine;
use crate::base::span::Source;
use crate::engine::{Uncounted, close_block};
use bytemuck::{Pod, Zeroable};
use std::marker::PhantomData;

/// Short enough to stay in the first-level cache, and to let the target start early.
const BATCH_BYTES: usize = 32 << 10;

/// The argument of a message whose payload is a batch of `A`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Batched<A>(PhantomData<A>);

impl<'a, S> Handlers<'a, S> {
    /// Adds the handler of the `A`s that are sent in a [`Batch`]. It runs once for each. Not collective.
    ///
    /// # Panics
    /// If there is one already.
    #[must_use]
    #[track_caller]
    pub fn on_batched<A: Pod>(self, handler: impl Fn(&mut S, &Context<'_>, A) + Sync + 'a) -> Self {
        self.on_payload(move |state, context, _: Batched<A>, items: &[A]| {
            items.iter().for_each(|&item| handler(state, context, item))
        })
    }
}

impl<S: Send> Active<'_, S> {
    /// Runs `body` with a [`Batch`], and then sends what is left in it. Not collective.
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(2).run(|image| {
    /// let handlers = parweave::Handlers::new().on_batched(|seen: &mut Vec<u32>, context, item| {
    ///     if context.source() == 1 {
    ///         seen.push(item);
    ///     }
    /// });
    /// let mut seen = Vec::new();
    /// image.serve(&mut seen, handlers, |active| {
    ///     active.batched(|batch| (0..50_000u32).for_each(|item| batch.send(item as usize % 2, item)));
    /// });
    /// assert!(seen.into_iter().eq((image.rank() as u32..50_000).step_by(2)));
    /// # }).unwrap();
    /// ```
    #[track_caller]
    pub fn batched<A: Pod, R>(&self, body: impl FnOnce(&mut Batch<'_, A>) -> R) -> R {
        const { assert!(size_of::<A>() != 0 && size_of::<A>() <= MAX_ACTIVE_BYTES, "an item has 1 B to 60 KiB") };
        let held = vec![Vec::new(); self.port.actor.runtime.size()];
        let mut batch = Batch { port: self.port, held, on_this_thread: PhantomData };
        let result = body(&mut batch);
        // Starting after itself, so that the images do not all turn to the same target.
        let next = self.port.actor.rank() + 1;
        let (targets, site) = ((next..batch.held.len()).chain(0..next), SourceLine::caller());
        close_block(self.port.actor, &result, || targets.for_each(|to| batch.flush(site, to)));
        result
    }
}

/// Holds items back until 32 KiB are bound for one image. See [`Active::batched`].
pub struct Batch<'a, A> {
    port: Port<'a>,
    held: Vec<Vec<A>>,
    on_this_thread: Uncounted,
}

impl<A: Pod> Batch<'_, A> {
    /// Adds `item` to those for the [`Handlers::on_batched`] handler of the image `to`. Not collective.
    ///
    /// When that fills a message, sends it as [`Active::send`] does.
    #[track_caller]
    #[inline(always)]
    pub fn send(&mut self, to: usize, item: A) {
        match self.held.get_mut(to) {
            Some(held) if held.len() < held.capacity() => held.push(item),
            _ => self.send_without_room(to, item),
        }
    }

    #[track_caller]
    #[cold]
    fn send_without_room(&mut self, to: usize, item: A) {
        let size = self.held.len();
        if to >= size {
            let what = format_args!(
                "send of {} to image {to} at {}",
                Element::of::<A>().name(),
                SourceLine::caller()
            );
            self.port.actor.misuse(&what, format_args!("image {to} is not in a job of {size}"));
        }
        let most = (BATCH_BYTES / size_of::<A>()).max(1);
        if self.held[to].len() >= most {
            self.flush(SourceLine::caller(), to);
        }
        // Whole batches for every image at once would cost a short round more than its messages do.
        let held = &mut self.held[to];
        held.reserve_exact((4 * held.len()).max(64).min(most) - held.len());
        held.push(item);
    }

    fn flush(&mut self, site: SourceLine, to: usize) {
        let held = &mut self.held[to];
        if !held.is_empty() {
            self.port.send(site, to, Batched::<A>(PhantomData), Some((Source::of(held), Element::of::<A>())));
            held.clear();
        }
    }
}
