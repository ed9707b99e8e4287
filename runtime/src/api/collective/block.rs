//! Running a collective call on the caller's thread. The shortest ones skip the futures.

use crate::api::team::Team;
use crate::base::call::{Kind, OperatorName};
use crate::base::span::{Combine, Source, Target};
use crate::engine::Actor;
use crate::engine::collective::{Alone, Method, Operation, Posted, posts};
use crate::engine::membership::Member;

impl Operation<'_> {
    /// Runs the call to its end on the calling thread.
    #[inline(always)]
    pub fn block<C: Combine>(&self, team: &Team, operator: Option<&C>) {
        let erased = operator.map(|operator| operator as _);
        // Each kind of call gets its own code, but not where that only slows the build.
        if cfg!(debug_assertions) {
            self.block_erased(team, erased)
        } else {
            self.block_as(team, operator, erased)
        }
    }

    #[inline(never)]
    fn block_erased(&self, team: &Team, operator: Option<&dyn Combine>) {
        self.block_as(team, operator, operator);
    }

    #[inline(always)]
    fn block_as<C: Combine + ?Sized>(&self, team: &Team, operator: Option<&C>, erased: Option<&dyn Combine>) {
        let (actor, call) = (&team.actor, &self.call);
        let _observation = actor.observe_call(call, || self.bytes());
        team.in_turn(
            call,
            #[inline(always)]
            |member| {
                let is_plain = !call.synchronises() && call.shape.operator != OperatorName::ExactSum;
                if member.view.is_networked && is_plain {
                    return self.block_across_nodes(actor, member, erased);
                }
                if !is_plain || !self.suits_posts() || !posts(&self.blocks(&member.view), operator.is_some())
                {
                    return self.block_on_future(actor, member, erased);
                }
                member.begin(call, self.inexact);
                actor.note_method(call, Method::Posted.name());

                let tripwire = actor.waiters().tripwire();
                let step = Posted::whole(self.blocks(&member.view), operator);
                actor.wait(
                    call,
                    #[inline(always)]
                    || step.try_send(&mut member.seat),
                );
                actor.wait(
                    call,
                    #[inline(always)]
                    || step.try_receive(&mut member.seat),
                );
                tripwire.disarm();
            },
        );
    }

    /// Inlined, since most of the choice and of the call's signature is known as that is compiled.
    #[inline(always)]
    fn block_across_nodes(&self, actor: &Actor, member: &mut Member, operator: Option<&dyn Combine>) {
        use Kind::*;
        let block_alone = match self.call.shape.kind {
            kind if kind.is_barrier() => Self::block_alone::<{ Barrier as u8 }>,
            Broadcast => Self::block_alone::<{ Broadcast as u8 }>,
            Scatter => Self::block_alone::<{ Scatter as u8 }>,
            Gather => Self::block_alone::<{ Gather as u8 }>,
            GatherAll => Self::block_alone::<{ GatherAll as u8 }>,
            Exchange => Self::block_alone::<{ Exchange as u8 }>,
            Reduce => Self::block_alone::<{ Reduce as u8 }>,
            // A named barrier reduces its name.
            ReduceAll | NamedBarrier => Self::block_alone::<{ ReduceAll as u8 }>,
            _ => return self.block_on_future(actor, member, operator),
        };
        let is_alone = match moves_blocks(self.call.shape.kind) {
            true => self.blocks(&member.view).delivers_alone(),
            false => Alone::may_block(self, &member.view),
        };
        if !is_alone {
            return self.block_on_future(actor, member, operator);
        }
        member.begin(&self.call, self.inexact);
        actor.note_method(&self.call, Method::Network.name());
        block_alone(self, actor, member, operator);
    }

    /// Runs a call that has begun, skips the board, and moves its data as those of `KIND` do.
    #[inline(never)]
    fn block_alone<const KIND: u8>(
        &self,
        actor: &Actor,
        member: &mut Member,
        operator: Option<&dyn Combine>,
    ) {
        let (mut like, kind) = (*self, bytemuck::checked::cast(KIND));
        like.call.shape.kind = kind;
        if kind == Kind::Barrier {
            (like.call.count, like.source, like.target) = (0, Source::EMPTY, Target::EMPTY);
        }
        let operator = operator.filter(|_| matches!(kind, Kind::Reduce | Kind::ReduceAll));
        let (tripwire, wait) = (actor.waiters().tripwire(), actor.waiting_in(&self.call));
        match moves_blocks(kind) {
            true => like.blocks(&member.view).deliver_alone(&wait),
            false => Alone::new(&like, &member.view, &mut member.scratch, operator).block(&wait),
        }
        tripwire.disarm();
    }

    #[inline(never)]
    fn block_on_future(&self, actor: &Actor, member: &mut Member, operator: Option<&dyn Combine>) {
        actor.block_on(&self.call, || self.run(member, operator));
    }
}

/// Whether each pair of members has its own bytes.
#[inline(always)]
fn moves_blocks(kind: Kind) -> bool {
    matches!(kind, Kind::Scatter | Kind::Gather | Kind::GatherAll | Kind::Exchange)
}
