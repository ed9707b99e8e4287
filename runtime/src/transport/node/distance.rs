//! Whether data is far away, found by timing.
//!
//! The topology cannot tell: a virtual machine reports one cache for cores that share none, and its
//! host moves them while they run. The answer chooses between methods that give the same bits.

use super::{FAN_IN, INLINE_BYTES, Seat};
use crate::base::span::Source;
use crate::base::thresholds::FAR;
use std::hint::black_box;
use std::time::Instant;

/// Long calls between two measurements, each of which costs about as much as six barriers.
const CALLS_PER_MEASUREMENT: u32 = 128;
const TRIES: usize = 3;

#[derive(Default)]
pub(crate) struct Distance {
    is_far: bool,
    calls_left: u32,
}

impl Distance {
    /// The latest answer, which is the same for all members.
    pub fn was_far(&self) -> bool {
        self.is_far
    }

    /// Whether members share no cache, and have changed their `source` since the others last read it.
    ///
    /// The answer is the same for all members, which must all ask.
    pub async fn is_far(&mut self, seat: &mut Seat, source: Source<'_>) -> bool {
        if self.calls_left == 0 {
            self.is_far =
                Box::pin(async { measure_is_far(seat).await && is_fresh(seat, source).await }).await;
            self.calls_left = CALLS_PER_MEASUREMENT;
        }
        self.calls_left -= 1;
        self.is_far
    }
}

/// Whether reading the first of these bytes takes as long as from a core that shares no cache.
pub(crate) fn is_far_away(bytes: Source<'_>) -> bool {
    let (idle, start) = (Instant::now(), Instant::now());
    let first = black_box(black_box(bytes).element::<u8>(0));
    // A model must repeat itself exactly, so there the data gives the answer.
    if cfg!(loom) { first == u8::MAX } else { start.elapsed() > (start - idle) + FAR }
}

/// Times some reads. The answer is the same for all members, which must all ask.
pub(crate) async fn measure_is_far(seat: &mut Seat) -> bool {
    let opposite = (seat.index() + seat.members() / 2) % seat.members();
    let mut far_reads = 0;
    for attempt in 0..TRIES {
        seat.post(Source::of(&[0u8; INLINE_BYTES]), None).await;
        seat.meet().await;
        // Away from the stamp and from the last attempt, so that no prefetcher has fetched it.
        far_reads += usize::from(is_far_away(
            seat.posted(opposite).slice(INLINE_BYTES - 1 - 130 * attempt..INLINE_BYTES),
        ));
    }
    vote(seat, [far_reads, TRIES]).await
}

async fn is_fresh(seat: &mut Seat, source: Source<'_>) -> bool {
    let mut counts = [0; 2];
    let read = async |seat: &mut Seat| {
        seat.meet().await;
        let lent = seat.lent_sources().await;
        let mut others = (1..seat.members()).map(|step| lent.of((seat.index() + step) % seat.members(), 0));
        if let Some(other) = others.find(|other| !other.is_empty()) {
            let is_far = |attempt: &usize| {
                is_far_away(other.slice(other.len() * (2 * attempt + 1) / (2 * TRIES)..other.len()))
            };
            counts = [(0..TRIES).filter(is_far).count(), TRIES];
        }
    };
    seat.lend_to_read(&[source], read).await;
    vote(seat, counts).await
}

/// Whether most reads were far, given how many of each member's were, and how many it made.
async fn vote(seat: &mut Seat, counts: [usize; 2]) -> bool {
    seat.post(Source::of(&counts), None).await;
    seat.meet().await;
    // A few members' votes will do, and keep the step short on a wide board.
    let voters = (0..seat.members()).step_by(seat.members().div_ceil(FAN_IN));
    let [far, all] =
        [0, 1].map(|index| voters.clone().map(|voter| seat.posted(voter).word(index)).sum::<usize>());
    2 * far > all
}
