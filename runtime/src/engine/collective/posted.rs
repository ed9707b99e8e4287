//! Any call inside a node, by posting: senders copy data to the board, and receivers copy it out.
//!
//! Short calls are most calls, and a future would double their cost. So a step is two plain
//! attempts, which a blocking call repeats itself and a parked one awaits.

use super::blocks::Pattern;
use crate::base::span::{Source, Target};
use crate::engine::membership::View;
use crate::transport::node::Seat;
use std::future::poll_fn;
use std::ops::Range;
use std::task::{Poll, ready};

/// What one step carries of a member's blocks or pieces, and how that lies in a post.
pub(crate) trait Part {
    fn parties(&self) -> (&View, Pattern);

    /// How long a sender's post is likely to be.
    fn post_len(&self) -> usize;

    /// Posts what this member has for the others, if there is room.
    fn try_post(&self, seat: &mut Seat) -> Poll<()>;

    /// What this member copies to itself, and where that goes.
    fn own(&self) -> Option<(Source<'_>, Target<'_>)>;

    /// Copies out what the post of the rank `from` holds for this member.
    fn take(&self, post: Source<'_>, from: usize);

    #[inline(always)]
    fn take_each(&self, seat: &Seat) {
        for (sender, from) in self.parties().0.own_group().others(seat.index()) {
            self.take(seat.posted(sender), from);
        }
    }

    /// Takes from all members' posts. A reduction folds them instead.
    #[inline(always)]
    fn take_all(&self, seat: &Seat) {
        self.take_each(seat);
    }
}

/// One step.
pub(crate) struct Posted<P>(pub(super) P);

impl<P: Part> Posted<P> {
    pub async fn run(&self, seat: &mut Seat) {
        poll_fn(|_| self.try_send(seat)).await;
        poll_fn(|_| self.try_receive(seat)).await;
    }

    /// Posts, and copies what this member keeps while the others read.
    #[inline(always)]
    pub fn try_send(&self, seat: &mut Seat) -> Poll<()> {
        ready!(self.0.try_post(seat));
        let (view, pattern) = self.0.parties();
        if pattern.from == Some(view.rank) {
            seat.wake_members();
        }
        if let Some((source, target)) = self.0.own() {
            target.copy_from(source);
        }
        Poll::Ready(())
    }

    /// Takes what this member receives from the others in its node.
    #[inline(always)]
    pub fn try_receive(&self, seat: &mut Seat) -> Poll<()> {
        let (view, pattern) = self.0.parties();
        if let Some(root) = pattern.from {
            if let Some(sender) = view.seat_of(root).filter(|_| root != view.rank) {
                seat.expect(sender..sender + 1, self.0.post_len());
                self.0.take(ready!(seat.try_hear_from(sender)), root);
            }
        } else if pattern.receives(view.rank) {
            ready!(seat.try_hear(None, self.0.post_len()));
            self.0.take_all(seat);
        }
        Poll::Ready(())
    }
}

/// Runs a long call as a stream of steps through main memory. For cores that share no cache.
///
/// The last `part` has no end, since what a member keeps may be longer than the `longest` that is sent.
pub(super) async fn stream<P: Part>(
    seat: &mut Seat,
    longest: usize,
    part_len: usize,
    part: impl Fn(Range<usize>) -> P,
) {
    for start in (0..longest).step_by(part_len) {
        let end = if start + part_len < longest { start + part_len } else { usize::MAX };
        Posted(part(start..end)).run(seat).await;
    }
}
