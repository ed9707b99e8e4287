//! Running a collective call on the caller's thread. A short one inside a node, or a lone member's, needs no future.

use crate::api::team::Team;
use crate::base::call::OperatorName;
use crate::base::span::Combine;
use crate::engine::Actor;
use crate::engine::collective::{Alone, Operation, Posted, posts};
use crate::engine::membership::Member;

impl Operation<'_> {
    /// Runs the call to its end on the calling thread.
    #[inline(always)]
    pub fn block<C: Combine>(&self, team: &Team, operator: Option<&C>) {
        // Each kind of call gets its own code, but not where that only slows the build.
        if cfg!(debug_assertions) {
            self.block_erased(team, operator.map(|operator| operator as _));
        } else {
            self.block_as(team, operator, operator.map(|operator| operator as _));
        }
    }

    #[inline(never)]
    fn block_erased(&self, team: &Team, operator: Option<&dyn Combine>) {
        self.block_as(team, operator, operator);
    }

    #[inline(always)]
    fn block_as<C: Combine + ?Sized>(&self, team: &Team, operator: Option<&C>, erased: Option<&dyn Combine>) {
        let (actor, call) = (&team.actor, &self.call);
        if actor.runtime.observer.is_some() {
            return self.block_observed(team, erased);
        }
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

    /// Apart, so that a call that nobody observes pays for one test.
    #[cold]
    fn block_observed(&self, team: &Team, operator: Option<&dyn Combine>) {
        let _observation = team.actor.observe_call(&self.call, || self.bytes());
        team.in_turn(&self.call, |member| self.block_on_future(&team.actor, member, operator));
    }

    #[inline(never)]
    fn block_across_nodes(&self, actor: &Actor, member: &mut Member, operator: Option<&dyn Combine>) {
        if member.view.roster.is_interleaved || !Alone::suits(self, &member.view, operator.is_some()) {
            return self.block_on_future(actor, member, operator);
        }
        member.begin(&self.call, self.inexact);
        let tripwire = actor.waiters().tripwire();
        let mut call = Alone::new(self, &member.view, &mut member.scratch, operator);
        actor.wait(
            &self.call,
            #[inline(always)]
            || call.advance(),
        );
        tripwire.disarm();
    }

    #[inline(never)]
    fn block_on_future(&self, actor: &Actor, member: &mut Member, operator: Option<&dyn Combine>) {
        actor.block_on(&self.call, || self.run(member, operator));
    }
}
