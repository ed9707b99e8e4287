//! Atomic operations on one element of a symmetric array, and waiting for one to change.

use super::window::Window;
use crate::base::call::Site;
use crate::base::span::Source;
use crate::engine::{Actor, Keeper, Query, Started, send_access};
use crate::transport::network::{Remote, ReplyTo, UpdateHead};
use crate::transport::node::{Arithmetic, Piece, Update};
use bytemuck::Pod;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

mod sealed {
    pub trait Bits {
        const ARITHMETIC: super::Arithmetic;
        fn to_word(self) -> u64;
        fn from_word(word: u64) -> Self;
    }
}

/// A type with atomic operations: a 32- or 64-bit integer or float.
pub trait Number: Pod + PartialOrd + sealed::Bits {}

/// A [`Number`] that also has compare-and-swap, minimum, maximum and the bitwise operations.
pub trait Integer: Number {}

macro_rules! numbers {
    ($($number:ty: $arithmetic:ident as $word:ty $(, $integer:ident)?;)*) => {$(
        impl sealed::Bits for $number {
            const ARITHMETIC: Arithmetic = Arithmetic::$arithmetic;

            #[inline(always)]
            fn to_word(self) -> u64 {
                bytemuck::cast::<Self, $word>(self) as u64
            }

            #[inline(always)]
            fn from_word(word: u64) -> Self {
                bytemuck::cast(word as $word)
            }
        }
        impl Number for $number {}
        $(impl $integer for $number {})?
    )*};
}

numbers! {
    u32: Unsigned as u32, Integer;
    u64: Unsigned as u64, Integer;
    usize: Unsigned as usize, Integer;
    i32: Signed as u32, Integer;
    i64: Signed as u64, Integer;
    isize: Signed as usize, Integer;
    f32: Float as u32;
    f64: Float as u64;
}

/// How an element must stand to a value for a wait to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    /// `element == value`
    Equal,
    /// `element != value`
    NotEqual,
    /// `element > value`
    Above,
    /// `element >= value`
    AtLeast,
    /// `element < value`
    Below,
    /// `element <= value`
    AtMost,
}

impl Compare {
    /// Whether `element` stands so to `value`. Not collective.
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, element: T, value: T) -> bool {
        match self {
            Self::Equal => element == value,
            Self::NotEqual => element != value,
            Self::Above => element > value,
            Self::AtLeast => element >= value,
            Self::Below => element < value,
            Self::AtMost => element <= value,
        }
    }
}

impl<E: Pod> Window<'_, E> {
    /// The `T` that starts at the element `index`, and covers one or more whole elements.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn word<T>(&self, rank: usize, index: usize) -> Atomic<'_, T> {
        let count = size_of::<T>() / size_of::<E>();
        let owner = match self.near(rank, index.checked_add(count)) {
            Some((piece, image)) => Owner::Local(piece, image),
            None => Owner::Remote(self.remote_word(rank, index, count)),
        };
        let (actor, offset) = (&self.messenger.actor, index * size_of::<E>());
        Atomic { actor, array: self.id, rank, owner, offset, window: PhantomData }
    }

    #[track_caller]
    #[inline(never)]
    fn remote_word(&self, rank: usize, index: usize, count: usize) -> Remote {
        self.remote(&Site::of("atomic"), rank, index.checked_add(count))
    }
}

impl<T: Number> Window<'_, T> {
    /// One element of the piece of `rank`, for atomic operations. Not collective.
    #[track_caller]
    #[inline(always)]
    pub fn atomic(&self, rank: usize, index: usize) -> Atomic<'_, T> {
        self.word(rank, index)
    }

    /// A function that reads an element of this image's piece, and panics for an index out of range.
    ///
    /// Not collective. For loops over what a wait or a barrier has made visible: it costs what indexing
    /// a slice does, and orders nothing.
    #[inline]
    pub fn own_reader(&self) -> impl Fn(usize) -> T + Copy {
        self.check_open();
        let (narrow, wide) = self.own.words();
        move |index| {
            T::from_word(if size_of::<T>() == 4 {
                narrow[index].load(Relaxed).into()
            } else {
                wide[index].load(Relaxed)
            })
        }
    }

    /// Waits until an element of this image's piece meets a comparison, and returns it. Not collective.
    ///
    /// It then sees all that the writer put there before a fence or an atomic. A long wait sleeps.
    #[track_caller]
    pub fn wait_until(&self, index: usize, compare: Compare, value: T) -> T {
        let _observation = self.messenger.actor.observe("wait_until", 0);
        let element = self.atomic(self.messenger.rank(), index);
        let look = || Some(element.own_value()).filter(|&element| compare.holds(element, value));
        element.actor.wait(&Site::of("wait_until"), || look().map_or(Poll::Pending, Poll::Ready))
    }

    /// As [`Self::wait_until`] if the comparison holds now, and otherwise `None`. Not collective.
    #[track_caller]
    pub fn test(&self, index: usize, compare: Compare, value: T) -> Option<T> {
        self.messenger.actor.check_not_in_handler();
        let element = self.atomic(self.messenger.rank(), index).own_value();
        compare.holds(element, value).then_some(element).or_else(|| {
            self.messenger.actor.idle();
            None
        })
    }
}

/// One element of a symmetric array. None of its calls is collective.
///
/// They are atomic among all images, on any node, and those that write land after this image's earlier
/// puts and atomics to the same image. Those that return nothing do not wait for another node: they are packed, and
/// have landed by the next [`quiet`](crate::Image::quiet) or barrier.
pub struct Atomic<'a, T> {
    actor: &'a Actor,
    array: u64,
    rank: usize,
    owner: Owner<'a>,
    offset: usize,
    window: PhantomData<&'a Window<'a, T>>,
}

/// Where a piece is.
#[derive(Clone, Copy)]
enum Owner<'a> {
    /// With its owner's index in the node.
    Local(&'a Piece, usize),
    Remote(Remote),
}

/// Each row gives an operation's two names, its update, and what it does.
macro_rules! updates {
    ($($name:ident, $fetching:ident, $update:ident, $does:literal;)*) => {$(
        #[doc = concat!($does, ". Not collective.")]
        #[track_caller]
        #[inline(always)]
        pub fn $name(&self, value: T) {
            self.apply(Update::$update, [value.to_word(), 0], false);
        }

        #[doc = concat!($does, ", and returns what it held. Not collective.")]
        #[track_caller]
        #[inline(always)]
        pub fn $fetching(&self, value: T) -> T {
            self.apply(Update::$update, [value.to_word(), 0], true)
        }
    )*};
}

impl<T: Number> Atomic<'_, T> {
    /// Reads the element. Not collective.
    #[track_caller]
    #[inline(always)]
    pub fn load(&self) -> T {
        self.apply(Update::Load, [0; 2], true)
    }

    updates! {
        store, swap, Swap, "Sets the element to `value`";
        add, fetch_add, Add, "Adds `value` to the element, wrapping if it is an integer";
    }

    /// A look at an element of this image's, which is no call of the user's.
    #[inline(always)]
    fn own_value(&self) -> T {
        self.apply_near(Update::Load, [0; 2]).expect("an image's own piece is in its node")
    }

    /// The result means nothing unless it `fetches`.
    #[track_caller]
    #[inline(always)]
    fn apply(&self, update: Update, operands: [u64; 2], fetches: bool) -> T {
        let _observation = self.actor.observe("atomic", size_of::<T>());
        match self.apply_near(update, operands) {
            Some(old) => old,
            // A copy, so that only this branch needs it in memory.
            None => Self { ..*self }.apply_remote(update, operands, fetches),
        }
    }

    /// An update inside the node, and what the element held. `None` for one that [`Self::send`] must make.
    #[inline(always)]
    pub(crate) fn apply_near(&self, update: Update, operands: [u64; 2]) -> Option<T> {
        let Owner::Local(piece, image) = self.owner else { return None };
        let old = piece.update(self.offset, size_of::<T>(), update, T::ARITHMETIC, operands);
        let old = old.expect("the index has been checked");
        if update != Update::Load {
            self.actor.waiters().bells.ring(&[image]);
        }
        Some(T::from_word(old))
    }

    #[track_caller]
    fn apply_remote(&self, update: Update, operands: [u64; 2], fetches: bool) -> T {
        let (what, mut old) = (Site::of("atomic"), T::zeroed());
        let landing = fetches.then_some(bytemuck::bytes_of_mut(&mut old));
        Keeper::block(self.actor, 0, |keeper| self.send(keeper, &what, update, operands, landing));
        old
    }

    /// Starts an update on another node, whose result goes to the bytes of `old`.
    #[inline(always)]
    pub(crate) fn send<'call>(
        &self,
        keeper: Keeper<'call, '_>,
        what: &Site,
        update: Update,
        [operand, expected]: [u64; 2],
        old: Option<&'call mut [u8]>,
    ) -> Started<'call> {
        let Owner::Remote(to) = self.owner else { unreachable!("the element is in this node") };
        let (actor, width) = (self.actor, size_of::<T>() as u16);
        let (array, offset, arithmetic) = (self.array, self.offset as u64, T::ARITHMETIC);
        let head = UpdateHead { array, offset, operand, to: to.rank as u32, update, arithmetic, width };
        let Some(old) = old else {
            send_access(actor, what, to, (&head, &[]), None, 0);
            return keeper.finished();
        };
        let (started, request) =
            keeper.fetch(&Query { site: what.1, ..Query::untagged(&"atomic on", self.rank) }, old);
        let (reply_to, expected) = ([ReplyTo { rank: actor.rank() as u64, request, offset: 0 }], [expected]);
        let payload = [Source::of(&reply_to), Source::of(&expected)];
        send_access(actor, what, to, (&head, &payload), None, size_of::<T>());
        started
    }
}

impl<T: Integer> Atomic<'_, T> {
    /// Sets the element to `value` if it holds `expected`, and returns what it held. Not collective.
    #[track_caller]
    #[inline(always)]
    pub fn compare_swap(&self, expected: T, value: T) -> T {
        self.apply(Update::CompareSwap, [value.to_word(), expected.to_word()], true)
    }

    updates! {
        min, fetch_min, Min, "Lowers the element to `value` if it is above";
        max, fetch_max, Max, "Raises the element to `value` if it is below";
        and, fetch_and, And, "Ands `value` into the element";
        or, fetch_or, Or, "Ors `value` into the element";
        xor, fetch_xor, Xor, "Xors `value` into the element";
    }
}
