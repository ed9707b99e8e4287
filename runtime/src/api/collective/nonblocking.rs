//! The non-blocking forms of the collectives: the same futures, parked.

use super::plan::Plan;
use super::total::Subtotal;
use crate::api::team::Nonblocking;
#[cfg(doc)]
use crate::api::team::Team;
use crate::base::call::{Call, Kind};
use crate::base::span::Combine;
use crate::engine::collective::{Erased, NO_OPERATOR, Operation, Operator, Sum, Term};
use crate::engine::membership::Member;
use crate::engine::{Keeper, Request, Started};
use bytemuck::{Pod, bytes_of, cast_slice_mut, pod_read_unaligned};
use smallvec::SmallVec;

/// Each row gives a method's name, its kind, the source that it takes if not in place, and its root.
macro_rules! moves {
    ($($name:ident, $kind:ident, $($source:ident)?, $($root:ident)?;)*) => {$(
        #[doc = concat!("Starts [`Team::", stringify!($name), "`]. Collective.")]
        #[track_caller]
        pub fn $name<T: Pod>(self, $($source: &'scope [T],)? destination: &'scope mut [T] $(, $root: usize)?) -> Request<'scope, &'scope mut [T]> {
            let plan = Plan::new(self.on, Kind::$kind, (None$(.or(Some($source)))?, destination), 0 $(+ $root)?, |operation| operation);
            self.park(plan, destination, || NO_OPERATOR)
        }
    )*};
}

/// As for [`moves`], and then the identity, if it takes one.
macro_rules! reductions {
    ($($name:ident, $kind:ident, $($source:ident)?, $($root:ident)? $(, $identity:ident)?;)*) => {$(
        #[doc = concat!("Starts [`Team::", stringify!($name), "`]. Collective. Any thread may run the operator.")]
        #[track_caller]
        pub fn $name<T: Pod>(
            self,
            $($source: &'scope [T],)?
            destination: &'scope mut [T],
            operator: impl Operator<T> + Send + 'scope
            $(, $root: usize)?
            $(, $identity: T)?
        ) -> Request<'scope, &'scope mut [T]> {
            let plan = Plan::new(self.on, Kind::$kind, (None$(.or(Some($source)))?, destination), 0 $(+ $root)?, |operation| operation.by(&operator));
            // As bytes, because `T` need not be `Send`.
            $(let $identity = SmallVec::<[u8; 16]>::from_slice(bytes_of(&$identity));)?
            self.park(plan, destination, move || {
                Some(Erased::<T, _>::with_identity(operator, None$(.or(Some(pod_read_unaligned(&$identity))))?))
            })
        }
    )*};
}

impl<'scope> Nonblocking<'_, 'scope, '_> {
    /// Starts [`Team::barrier`]. Collective.
    #[track_caller]
    pub fn barrier(self) -> Request<'scope, ()> {
        let call = Operation::bare(self.on, Kind::Barrier).call;
        let run = async move |member: &mut Member| Operation::empty(call).run(member, None).await;
        Request::bare(self.scope, |keeper| self.in_turn(keeper, &call, 0, run))
    }

    moves! {
        broadcast, Broadcast, source, root;
        broadcast_in_place, Broadcast, , root;
        scatter, Scatter, source, root;
        scatter_in_place, Scatter, , root;
        gather, Gather, source, root;
        gather_in_place, Gather, , root;
        gather_all, GatherAll, source, ;
        gather_all_in_place, GatherAll, , ;
        exchange, Exchange, source, ;
        exchange_in_place, Exchange, , ;
    }

    reductions! {
        reduce, Reduce, source, root;
        reduce_in_place, Reduce, , root;
        reduce_all, ReduceAll, source, ;
        reduce_all_in_place, ReduceAll, , ;
        reduce_scatter, ReduceScatter, source, ;
        reduce_scatter_in_place, ReduceScatter, , ;
        scan, Scan, source, ;
        scan_in_place, Scan, , ;
        exclusive_scan, ExclusiveScan, source, , identity;
        exclusive_scan_in_place, ExclusiveScan, , , identity;
    }

    #[inline(always)]
    fn park<T: Pod, C: Combine>(
        self,
        plan: Plan<'scope>,
        destination: &'scope mut [T],
        operator: impl FnOnce() -> Option<C> + Send + 'scope,
    ) -> Request<'scope, &'scope mut [T]> {
        Request::start(self.scope, destination, |keeper, destination| {
            let (call, bytes) = (plan.call, plan.bytes());
            let destination = cast_slice_mut(destination);
            self.in_turn(keeper, &call, bytes, async move |member: &mut Member| {
                let operator = operator();
                plan.operation(destination).run(member, operator.as_ref().map(|operator| operator as _)).await
            })
        })
    }

    /// Starts `body` as the team's next call, which has so many `bytes`.
    #[inline(always)]
    pub(super) fn in_turn<'call>(
        self,
        keeper: Keeper<'call, '_>,
        call: &Call,
        bytes: usize,
        body: impl AsyncFnOnce(&mut Member) + Send + 'call,
    ) -> Started<'call> {
        let _observation = self.on.actor.observe_call(call, || bytes);
        keeper.park(&self.on.own.member, call, body)
    }

    /// Starts [`Team::exact_total`], having added this member's `values`. Collective.
    #[track_caller]
    pub fn exact_total<T: Term>(
        self,
        values: impl IntoIterator<Item = T>,
        total: &'scope mut T::Float,
    ) -> Request<'scope, &'scope mut T::Float> {
        let mut subtotal = Subtotal::of(self.on, values);
        let call = subtotal.call;
        Request::start(self.scope, std::slice::from_mut(total), |keeper, total| {
            self.in_turn(keeper, &call, 0, async move |member: &mut Member| {
                Operation::unchecked(call, &mut subtotal.row)
                    .run(member, Some(&Erased::<i64, _>::new(Sum)))
                    .await;
                total[0] = subtotal.rounded();
            })
        })
    }
}
