//! Collectives whose pieces differ in length.

use super::arguments::checked_call;
use super::destination::{Destination, Pieces};
use crate::api::team::{Nonblocking, Team};
use crate::base::call::{Call, Kind};
use crate::base::span::{Source, Target, total_len};
use crate::engine::collective::{List, Pattern, Sink, UnevenMove, framed};
use crate::engine::membership::{Member, View};
use crate::engine::{Actor, Request};
use bytemuck::{Pod, cast_slice};
use std::marker::PhantomData;

/// A call with its arguments checked and its types erased. Its pieces are spans, or slices, which are `Send`.
struct UnevenCall<Piece> {
    call: Call,
    pattern: Pattern,
    pieces: List<Piece>,
}

struct Typed<'a, T, D: ?Sized>(&'a mut D, PhantomData<fn(T)>);

impl<T: Pod, D: Destination<T> + ?Sized> Sink for Typed<'_, T, D> {
    #[inline(always)]
    fn make_room(&mut self, lens: &mut dyn Iterator<Item = usize>) -> Target<'_> {
        Target::of_mut(self.0.make_room(lens.map(|len| len / size_of::<T>())))
    }
}

impl<Piece> UnevenCall<Piece> {
    /// Ends the job if the arguments do not fit the team.
    #[track_caller]
    #[inline(always)]
    fn new<'a, T: Pod, P: AsRef<[T]> + ?Sized + 'a>(
        team: &Team,
        kind: Kind,
        pieces: impl IntoIterator<Item = &'a P>,
        root: usize,
        erase: impl Fn(&'a [T]) -> Piece,
    ) -> Self {
        const { assert!(size_of::<T>() != 0, "elements without bytes cannot be counted") };
        let (call, pattern) = (checked_call::<T>(team, kind, 0, root), Pattern::of(kind, root));
        let mut uneven = Self { call, pattern, pieces: List::new() };
        if pattern.sends(team.rank()) {
            let size = team.size();
            pieces.into_iter().take(size + 1).for_each(|piece| uneven.pieces.push(erase(piece.as_ref())));
            if pattern.split_source && uneven.pieces.len() != size {
                let given = if uneven.pieces.len() > size {
                    "more".to_owned()
                } else {
                    uneven.pieces.len().to_string()
                };
                team.actor.misuse(&call, format_args!("a team of {size} needs {size} pieces, not {given}"));
            }
        }
        uneven
    }
}

impl UnevenCall<Source<'_>> {
    #[inline(always)]
    fn moving<'b>(&'b self, view: &'b View) -> UnevenMove<'b> {
        UnevenMove { call: &self.call, view, pattern: self.pattern, pieces: &self.pieces }
    }

    /// Returns how many bytes this member got.
    async fn run(&self, member: &mut Member, sink: &mut dyn Sink) -> usize {
        let mut bytes = 0;
        let body = async |member: &mut Member| {
            bytes = self.moving(&member.view).run(&mut member.seat, &mut member.distance, sink).await
        };
        framed(member, &self.call, false, body).await;
        bytes
    }

    /// As [`Operation::block`](crate::engine::collective::Operation::block), a short call needs no future.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn block<T: Pod>(&self, team: &Team, destination: &mut (impl Destination<T> + ?Sized)) -> usize {
        let (actor, call, mut sink) = (&team.actor, &self.call, Typed(destination, PhantomData));
        let _observation = actor.observe_call(call, || total_len(&self.pieces));
        let bytes = team.in_turn(
            call,
            #[inline(always)]
            |member| {
                if call.synchronises() || !self.moving(&member.view).is_short() {
                    return self.block_on_future(actor, member, &mut sink, false);
                }
                member.begin(call, false);
                let (tripwire, moving) = (actor.waiters().tripwire(), self.moving(&member.view));
                actor.wait(
                    call,
                    #[inline(always)]
                    || moving.try_send_short(&mut member.seat),
                );
                let bytes = actor.wait(
                    call,
                    #[inline(always)]
                    || moving.try_receive_short(&mut member.seat, &mut sink),
                );
                let bytes = bytes.unwrap_or_else(|| self.block_on_future(actor, member, &mut sink, true));
                tripwire.disarm();
                bytes
            },
        );
        bytes / size_of::<T>()
    }

    #[inline(never)]
    fn block_on_future(
        &self,
        actor: &Actor,
        member: &mut Member,
        sink: &mut dyn Sink,
        has_posted: bool,
    ) -> usize {
        match has_posted {
            true => {
                let moving = self.moving(&member.view);
                actor.block_on(&self.call, || moving.run_long(&mut member.seat, &mut member.distance, sink))
            }
            false => actor.block_on(&self.call, || self.run(member, sink)),
        }
    }
}

impl<'a> UnevenCall<&'a [u8]> {
    fn start<T: Pod, D: Destination<T> + Send>(
        self,
        on: Nonblocking<'_, 'a, '_>,
        destination: &'a mut D,
    ) -> Request<'a, &'a mut D> {
        let Self { call, pattern, pieces } = self;
        let bytes = pieces.iter().map(|piece| piece.len()).sum();
        Request::start(on.scope, std::slice::from_mut(destination), |keeper, destination| {
            on.in_turn(keeper, &call, bytes, async move |member: &mut Member| {
                let uneven =
                    UnevenCall { call, pattern, pieces: pieces.into_iter().map(Source::of).collect() };
                uneven.run(member, &mut Typed(&mut destination[0], PhantomData)).await;
            })
        })
    }
}

/// Each row gives a call's docs, its two names, its kind, what it returns, its source, and its root.
macro_rules! uneven {
    ($($(#[$doc:meta])* $name:ident, $into:ident, $kind:ident, $result:ident, $(one $piece:ident)? $(each $pieces:ident: &$life:lifetime $each:ident)?, $($root:ident)?;)*) => {
        /// Uneven collectives. Nobody passes a count: each piece brings its length, and may be empty.
        impl Team {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name<$($life,)? T: Pod $(, $each: AsRef<[T]> + ?Sized + $life)?>(
                &self,
                $($piece: &[T],)?
                $($pieces: impl IntoIterator<Item = &$life $each>,)?
                $($root: usize)?
            ) -> $result<T> {
                let mut result = $result::default();
                self.$into($($piece,)? $($pieces,)? &mut result $(, $root)?);
                result
            }

            #[doc = concat!("As [`Self::", stringify!($name), "`], into `destination`. Returns how many elements came. Collective.")]
            #[track_caller]
            pub fn $into<$($life,)? T: Pod $(, $each: AsRef<[T]> + ?Sized + $life)?>(
                &self,
                $($piece: &[T],)?
                $($pieces: impl IntoIterator<Item = &$life $each>,)?
                destination: &mut (impl Destination<T> + ?Sized),
                $($root: usize)?
            ) -> usize {
                UnevenCall::new::<T, _>(self, Kind::$kind, $([$piece])? $($pieces)?, 0 $(+ $root)?, Source::of).block(self, destination)
            }
        )*}

        impl<'scope> Nonblocking<'_, 'scope, '_> {$(
            #[doc = concat!("Starts [`Team::", stringify!($into), "`]. Collective.")]
            #[track_caller]
            pub fn $into<T: Pod, D: Destination<T> + Send $(, $each: AsRef<[T]> + ?Sized + 'scope)?>(
                self,
                $($piece: &'scope [T],)?
                $($pieces: impl IntoIterator<Item = &'scope $each>,)?
                destination: &'scope mut D,
                $($root: usize)?
            ) -> Request<'scope, &'scope mut D> {
                UnevenCall::new::<T, _>(self.on, Kind::$kind, $([$piece])? $($pieces)?, 0 $(+ $root)?, cast_slice).start(self, destination)
            }
        )*}
    };
}

uneven! {
    /// Every member's `piece`, in rank order, on every member. Collective.
    ///
    /// ```
    /// # parweave::Config::default().threads_per_node(3).run(|image| {
    /// let all = image.world().collect(&vec![image.rank(); image.rank()]);
    /// assert_eq!(*all, [1, 2, 2]);
    /// assert_eq!(all.piece(2), [2, 2]);
    /// # }).unwrap();
    /// ```
    collect, collect_into, Collect, Pieces, one piece, ;
    /// Every member's `piece`, in rank order, on the root. The others get no pieces. Collective.
    gather_uneven, gather_uneven_into, GatherUneven, Pieces, one piece, root;
    /// On member `i`, the `i`-th of the root's `pieces`. Those of the others are ignored. Collective.
    scatter_uneven, scatter_uneven_into, ScatterUneven, Vec, each pieces: &'a P, root;
    /// On member `i`, the `i`-th of every member's `pieces`, in rank order. Collective.
    exchange_uneven, exchange_uneven_into, ExchangeUneven, Pieces, each pieces: &'a P, ;
}
