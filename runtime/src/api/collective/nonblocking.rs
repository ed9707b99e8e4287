//! The non-blocking forms of the collectives: the same futures, parked.
#![allow(unsafe_code)]

use super::arguments::Buffers::{Apart, InPlace};
use super::total::Subtotal;
use crate::api::team::Nonblocking;
#[cfg(doc)]
use crate::api::team::Team;
use crate::base::call::{Call, Kind};
use crate::base::span::Combine;
use crate::engine::collective::{Erased, NO_OPERATOR, Operation, Operator, Sum, Term};
use crate::engine::membership::Member;
use crate::engine::{Awaited, Loaned, Request};
use bytemuck::Pod;

/// Each row gives a method's name, its kind, the source that it takes if not in place, and its root.
macro_rules! moves {
    ($($name:ident, $kind:ident, $($source:ident)?, $($root:ident)?;)*) => {$(
        #[doc = concat!("Starts [`Team::", stringify!($name), "`]. Collective.")]
        #[track_caller]
        pub fn $name<T: Pod>(self, $($source: &'scope [T],)? destination: &'scope mut [T] $(, $root: usize)?) -> Request<'scope, &'scope mut [T]> {
            let (operation, loaned) = self.prepare(Kind::$kind, None$(.or(Some($source)))?, destination, 0 $(+ $root)?);
            // SAFETY: the operation is the last use of the destination.
            unsafe { Request::with_buffer(self.scope.actor(), self.park(operation, NO_OPERATOR), loaned) }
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
            let (operation, loaned) = self.prepare(Kind::$kind, None$(.or(Some($source)))?, destination, 0 $(+ $root)?);
            let awaited = self.park(operation.by(&operator), Some(Erased::with_identity(operator, None$(.or(Some($identity)))?)));
            // SAFETY: the operation is the last use of the destination.
            unsafe { Request::with_buffer(self.scope.actor(), awaited, loaned) }
        }
    )*};
}

impl<'scope> Nonblocking<'_, 'scope, '_> {
    /// Starts [`Team::barrier`]. Collective.
    #[track_caller]
    pub fn barrier(self) -> Request<'scope, ()> {
        Request::bare(self.scope.actor(), self.park(Operation::bare(self.on, Kind::Barrier), NO_OPERATOR))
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

    /// The operation, and the destination to hand back once that has finished with it.
    #[track_caller]
    fn prepare<T: Pod>(
        self,
        kind: Kind,
        source: Option<&'scope [T]>,
        destination: &'scope mut [T],
        root: usize,
    ) -> (Operation<'scope>, Loaned) {
        let (loaned, destination) = Loaned::of(destination);
        let buffers = match source {
            Some(source) => Apart(source, destination),
            None => InPlace(destination),
        };
        (Operation::new(self.on, kind, buffers, root), loaned)
    }

    fn park(self, operation: Operation<'scope>, operator: Option<impl Combine + 'scope>) -> Awaited {
        let run = async move |member: &mut Member| {
            operation.run(member, operator.as_ref().map(|operator| operator as _)).await
        };
        // SAFETY: the spans move into the future. The operator is `Send`, and so is plain data.
        unsafe { self.in_turn(operation.call, operation.bytes(), run) }
    }

    /// Starts `body` as the team's next call, which has so many `bytes`.
    ///
    /// # Safety
    /// All that it holds is `Send`, apart from spans whose every copy is inside it.
    pub(super) unsafe fn in_turn(
        self,
        call: Call,
        bytes: usize,
        body: impl AsyncFnOnce(&mut Member) + 'scope,
    ) -> Awaited {
        let _observation = self.on.actor.observe_call(&call, || bytes);
        let (ticket, receipt) = self.on.own.member.lasting_ticket();
        // SAFETY: promised by the caller, and a member is `Send`.
        unsafe { self.scope.start(&receipt, call, ticket.run(body)) };
        Awaited::Call(Box::new((receipt, call)))
    }

    /// Starts [`Team::exact_total`], having added this member's `values`. Collective.
    #[track_caller]
    pub fn exact_total<T: Term>(
        self,
        values: impl IntoIterator<Item = T>,
        total: &'scope mut T::Float,
    ) -> Request<'scope, &'scope mut T::Float> {
        let (mut subtotal, (loaned, total)) =
            (Subtotal::of(self.on, values), Loaned::of(std::slice::from_mut(total)));
        let call = subtotal.call;
        let run = async move |member: &mut Member| {
            Operation::unchecked(call, &mut subtotal.row)
                .run(member, Some(&Erased::<i64, _>::new(Sum)))
                .await;
            total[0] = subtotal.rounded();
        };
        // SAFETY: it holds only numbers and the total, whose last use it is.
        unsafe { Request::with_value(self.scope.actor(), self.in_turn(call, 0, run), loaned) }
    }
}
