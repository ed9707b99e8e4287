//! Running a call: choosing a method, and the barriers that its modes ask for.

use super::alone::Alone;
use super::methods::{Method, posts, stream_part};
use super::operation::Operation;
use super::posted::Posted;
use super::{exact, reduce, scan, shared_value};
use crate::base::boxed::boxed;
use crate::base::call::{Call, Entry, Exit, Kind, OperatorName, Shape};
use crate::base::span::Combine;
use crate::engine::membership::Member;

impl Operation<'_> {
    pub async fn run(&self, member: &mut Member, operator: Option<&dyn Combine>) {
        let Shape { kind, operator: name, .. } = self.call.shape;
        let body = async |mut member: &mut Member| {
            if member.view.roster.is_interleaved && (kind.is_scan() || name == OperatorName::Custom) {
                // Calls are compared on the usual board, since only this one goes to the other.
                member.view.barrier(&mut member.seat).await;
                member = member.in_runs();
                member.begin(&self.call, self.inexact);
            }
            if name == OperatorName::ExactSum {
                Box::pin(exact::sum(self, member)).await;
            } else {
                self.move_data(member, operator).await;
            }
            if let Some(operator) = operator.filter(|_| kind == Kind::ExclusiveScan && member.view.rank == 0)
            {
                let identity = operator.identity();
                (0..self.call.count)
                    .for_each(|index| self.target.block(index, identity.len()).copy_from(identity));
            }
        };
        framed(member, &self.call, self.inexact, body).await;
    }

    /// Chooses a method, and moves or combines the data by it.
    pub(super) async fn move_data(&self, member: &mut Member, operator: Option<&dyn Combine>) {
        let Member { view, seat, scratch, distance, .. } = member;
        let (kind, blocks) = (self.call.shape.kind, self.blocks(view));
        let method = match operator {
            _ if view.is_networked => Method::Network,
            _ if posts(&blocks, operator.is_some()) => Method::Posted,
            _ => {
                match stream_part(view, blocks.pattern, blocks.len, operator.map(|_| self.call.element.size))
                {
                    Some(part_len) if self.suits_posts() && distance.is_far(seat, self.source).await => {
                        Method::Streamed(part_len)
                    }
                    _ => Method::Lent,
                }
            }
        };
        view.actor.note_method(&self.call, method.name());
        // Boxed, so that the futures of short calls that stay inside a node are small.
        match (method, operator) {
            (_, Some(operator)) if kind.is_scan() => scan::run(self, view, seat, scratch, operator).await,
            _ if Alone::suits(self, view, operator.is_some()) => {
                boxed(|| Alone::new(self, view, scratch, operator).run()).await
            }
            (Method::Network, None) if kind.is_barrier() => view.barrier(seat).await,
            (Method::Network, None) if kind != Kind::Broadcast => {
                boxed(|| blocks.move_across_nodes(seat, &mut scratch[0])).await
            }
            (Method::Network, _) => {
                boxed(|| shared_value::across_nodes(self, view, seat, scratch, operator)).await
            }
            (_, Some(operator)) if kind == Kind::ReduceScatter => {
                reduce::scatter(self, view, seat, &mut scratch[0], operator).await
            }
            (Method::Posted, _) => Posted::whole(blocks, operator).run(seat).await,
            (Method::Streamed(part_len), _) => Posted::stream(blocks, operator, part_len, seat).await,
            (Method::Lent, Some(operator)) => {
                self.contribution(view).fold_shares(seat, &mut scratch[0], operator).await
            }
            (Method::Lent, None) => blocks.move_by_lending(seat).await,
        }
    }
}

/// Runs `body` as the data's part of `call`: logged, between the barriers that its modes ask for, and
/// failing the job if it is left half done. See [`Member::begin`] for `regular`.
#[inline(always)]
pub(crate) async fn framed(
    member: &mut Member,
    call: &Call,
    regular: bool,
    body: impl AsyncFnOnce(&mut Member),
) {
    member.begin(call, regular);
    let member = Underway(member);
    if call.shape.entry == Entry::All {
        member.0.view.barrier(&mut member.0.seat).await;
    }
    body(member.0).await;
    if call.shape.exit == Exit::All {
        member.0.view.barrier(&mut member.0.seat).await;
    }
    std::mem::forget(member);
}

struct Underway<'a>(&'a mut Member);

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        drop(self.0.view.actor.waiters().tripwire());
    }
}
