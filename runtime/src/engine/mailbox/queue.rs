//! A queue whose oldest match is found at a constant cost, however long it is.
//!
//! Traffic that comes in the expected order is found at the front, and a short queue is searched. Items
//! that a long search passes over move into an index, so that no search looks at them again.

use crate::base::envelope::Envelope;
use rustc_hash::FxHashMap;
use slab::Slab;
use std::collections::VecDeque;

/// Passing over this many items costs about what indexing one does.
const MOST_SEARCHED: usize = 32;

/// The messages that a receive takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Pattern {
    pub context: u64,
    pub source: u64,
    pub tag: u64,
}

impl Pattern {
    /// Any source, or any tag.
    pub const ANY: u64 = u64::MAX;

    #[inline(always)]
    pub fn matches(&self, envelope: &Envelope) -> bool {
        let admits = |wanted: u64, given: u32| wanted == u64::from(given) || wanted == Self::ANY;
        self.context == envelope.context
            && admits(self.source, envelope.source)
            && admits(self.tag, envelope.tag)
    }

    /// All that match a message.
    pub fn all_for(envelope: &Envelope) -> [Self; 4] {
        let (source, tag) = (envelope.source.into(), envelope.tag.into());
        [(source, tag), (source, Self::ANY), (Self::ANY, tag), (Self::ANY, Self::ANY)]
            .map(|(source, tag)| Self { context: envelope.context, source, tag })
    }
}

/// A search among items that have `N` patterns each.
pub(crate) trait Search<T, const N: usize> {
    /// An item matches if it has one of these.
    fn wanted(&self) -> impl IntoIterator<Item = Pattern>;
    /// The same, more quickly.
    fn matches(&self, item: &T) -> bool;
    /// Patterns in different places differ.
    fn patterns_of(&self, item: &T) -> [Pattern; N];
}

pub(crate) struct Queue<T, const N: usize> {
    /// Oldest first, and all newer than those in the index.
    recent: VecDeque<T>,
    /// `None` when it would be empty.
    index: Option<Box<Index<T, N>>>,
}

impl<T, const N: usize> Default for Queue<T, N> {
    fn default() -> Self {
        Self { recent: VecDeque::new(), index: None }
    }
}

enum Place {
    Recent(usize),
    Indexed(usize),
}

impl<T, const N: usize> Queue<T, N> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.index.is_none()
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.recent.push_back(item);
    }

    /// Some of the oldest items, in order.
    #[inline(always)]
    pub fn front_run(&self) -> &[T] {
        if self.index.is_none() { self.recent.as_slices().0 } else { &[] }
    }

    /// Removes so many items of [`Self::front_run`].
    #[inline(always)]
    pub fn remove_front(&mut self, count: usize) {
        // Starting afresh keeps the next items in one run.
        if count == self.recent.len() { self.recent.clear() } else { drop(self.recent.drain(..count)) }
    }

    /// Removes the oldest match.
    #[inline(always)]
    pub fn take(&mut self, search: impl Search<T, N>) -> Option<T> {
        if self.index.is_none() && search.matches(self.recent.front()?) {
            return self.recent.pop_front();
        }
        std::hint::cold_path();
        self.take_out_of_order(&{ search })
    }

    #[inline(never)]
    fn take_out_of_order(&mut self, search: &impl Search<T, N>) -> Option<T> {
        match self.find(search)? {
            Place::Recent(position) => self.recent.remove(position),
            Place::Indexed(slot) => {
                let item = self.index.as_mut()?.remove(slot, search);
                self.index.take_if(|index| index.nodes.is_empty());
                Some(item)
            }
        }
    }

    /// The oldest match.
    pub fn peek(&mut self, search: &impl Search<T, N>) -> Option<&T> {
        match self.find(search)? {
            Place::Recent(position) => self.recent.get(position),
            Place::Indexed(slot) => Some(&self.index.as_ref()?.nodes[slot].item),
        }
    }

    /// All items, oldest first.
    pub fn in_order(&self) -> impl Iterator<Item = &T> {
        let mut nodes = Vec::from_iter(self.index.iter().flat_map(|index| &index.nodes));
        nodes.sort_unstable_by_key(|(_, node)| node.serial);
        nodes.into_iter().map(|(_, node)| &node.item).chain(&self.recent)
    }

    fn find(&mut self, search: &impl Search<T, N>) -> Option<Place> {
        if let Some(slot) = self.index.as_ref().and_then(|index| index.oldest(search)) {
            return Some(Place::Indexed(slot));
        }
        let position = self.recent.iter().position(|item| search.matches(item));
        let passed = position.unwrap_or(self.recent.len());
        if passed <= MOST_SEARCHED {
            return position.map(Place::Recent);
        }
        let index = self.index.get_or_insert_with(|| Box::new(Index::new()));
        self.recent.drain(..passed).for_each(|item| index.insert(item, search));
        position.map(|_| Place::Recent(0))
    }
}

/// The items with one pattern form a ring, in order of age.
struct Index<T, const N: usize> {
    nodes: Slab<Node<T, N>>,
    /// The oldest item of each ring.
    firsts: FxHashMap<Pattern, u32>,
    inserted: u64,
}

struct Node<T, const N: usize> {
    item: T,
    serial: u64,
    /// Its neighbours in the ring of each of its patterns.
    previous: [u32; N],
    next: [u32; N],
}

impl<T, const N: usize> Index<T, N> {
    fn new() -> Self {
        Self { nodes: Slab::new(), firsts: FxHashMap::default(), inserted: 0 }
    }

    fn oldest(&self, search: &impl Search<T, N>) -> Option<usize> {
        let firsts = search.wanted().into_iter().filter_map(|pattern| self.firsts.get(&pattern));
        firsts.map(|&slot| slot as usize).min_by_key(|&slot| self.nodes[slot].serial)
    }

    fn insert(&mut self, item: T, search: &impl Search<T, N>) {
        let patterns = search.patterns_of(&item);
        let slot = u32::try_from(self.nodes.vacant_key()).expect("memory runs out first");
        self.nodes.insert(Node { item, serial: self.inserted, previous: [slot; N], next: [slot; N] });
        self.inserted += 1;
        for (ring, pattern) in patterns.into_iter().enumerate() {
            let first = *self.firsts.entry(pattern).or_insert(slot);
            self.link(ring, self.nodes[first as usize].previous[ring], slot);
            self.link(ring, slot, first);
        }
    }

    fn remove(&mut self, slot: usize, search: &impl Search<T, N>) -> T {
        let Node { item, previous, next, .. } = self.nodes.remove(slot);
        for (ring, pattern) in search.patterns_of(&item).into_iter().enumerate() {
            if next[ring] as usize == slot {
                self.firsts.remove(&pattern);
                continue;
            }
            self.link(ring, previous[ring], next[ring]);
            if let Some(first) = self.firsts.get_mut(&pattern).filter(|first| **first as usize == slot) {
                *first = next[ring];
            }
        }
        item
    }

    fn link(&mut self, ring: usize, earlier: u32, later: u32) {
        self.nodes[earlier as usize].next[ring] = later;
        self.nodes[later as usize].previous[ring] = earlier;
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::base::envelope::Content;
    use std::cell::Cell;

    thread_local!(static LOOKS: Cell<usize> = const { Cell::new(0) });

    fn looked<T>(answer: T) -> T {
        LOOKS.set(LOOKS.get() + 1);
        answer
    }

    impl Search<(Envelope, usize), 4> for Pattern {
        fn wanted(&self) -> impl IntoIterator<Item = Pattern> {
            [*self]
        }

        fn matches(&self, message: &(Envelope, usize)) -> bool {
            looked(self.matches(&message.0))
        }

        fn patterns_of(&self, message: &(Envelope, usize)) -> [Pattern; 4] {
            looked(Self::all_for(&message.0))
        }
    }

    impl Search<(Pattern, usize), 1> for Envelope {
        fn wanted(&self) -> impl IntoIterator<Item = Pattern> {
            Pattern::all_for(self)
        }

        fn matches(&self, receive: &(Pattern, usize)) -> bool {
            looked(receive.0.matches(self))
        }

        fn patterns_of(&self, receive: &(Pattern, usize)) -> [Pattern; 1] {
            looked([receive.0])
        }
    }

    fn envelope(context: u64, source: u32, tag: u32) -> Envelope {
        Envelope { content: Content::Eager, origin: 0, source, tag, context, element: 0 }
    }

    /// Takes from both, and checks that the queue agrees with a plain search of the list.
    fn take_both<T: PartialEq + std::fmt::Debug, const N: usize>(
        (queue, list): &mut (Queue<T, N>, Vec<T>),
        search: &(impl Search<T, N> + Copy),
    ) -> bool {
        let oldest = list.iter().position(|item| search.matches(item)).map(|position| list.remove(position));
        assert_eq!(queue.peek(search), oldest.as_ref());
        assert_eq!(queue.take(*search), oldest);
        assert_eq!(queue.is_empty(), list.is_empty());
        oldest.is_some()
    }

    #[test]
    fn matching_agrees_with_a_plain_search() {
        let mut indexed = [0; 2];
        for seed in 0..40 {
            let (mut random, tags) = (fastrand::Rng::with_seed(seed), 1 << (seed % 8));
            let (mut messages, mut receives) = <((Queue<_, 4>, Vec<_>), (Queue<_, 1>, Vec<_>))>::default();
            for serial in 0..2000 {
                let message = envelope(random.u64(..2), random.u32(..3), random.u32(..tags));
                // Each side leads in turn, so that both queues grow long and empty again.
                if random.u8(..10) < [1, 9, 9, 1][serial / 250 % 4] {
                    if !take_both(&mut receives, &message) {
                        messages.0.push((message, serial));
                        messages.1.push((message, serial));
                    }
                } else {
                    let pattern = Pattern::all_for(&message)[random.usize(..4)];
                    if !take_both(&mut messages, &pattern) {
                        receives.0.push((pattern, serial));
                        receives.1.push((pattern, serial));
                    }
                }
                indexed[0] += usize::from(messages.0.index.is_some());
                indexed[1] += usize::from(receives.0.index.is_some());
                assert!(serial % 50 != 0 || messages.0.in_order().eq(&messages.1));
            }
        }
        assert!(indexed.iter().all(|&steps| steps > 10_000), "{indexed:?}");
    }

    #[test]
    fn the_work_for_an_item_does_not_grow_with_the_queue() {
        const ITEMS: usize = 20_000;
        let (mut messages, mut receives) = <(Queue<_, 4>, Queue<_, 1>)>::default();
        let of = |serial: usize| envelope(0, serial as u32 % 3, serial as u32);
        let mut serials = Vec::from_iter(0..ITEMS);
        for &serial in &serials {
            messages.push((of(serial), serial));
            receives.push((Pattern::all_for(&of(serial))[0], serial));
        }
        fastrand::Rng::with_seed(1).shuffle(&mut serials);
        for serial in serials {
            assert_eq!(messages.take(Pattern::all_for(&envelope(1, 0, 0))[3]), None);
            assert_eq!(messages.take(Pattern::all_for(&of(serial))[2]).unwrap().1, serial);
            assert_eq!(receives.take(of(serial)).unwrap().1, serial);
        }
        assert!(LOOKS.get() < 10 * ITEMS && messages.is_empty() && receives.is_empty());
    }
}
