//! Whether a node's members share a cache, found by timing.
//!
//! The topology cannot tell: a virtual machine reports one cache for cores that share none, and its
//! host moves them while they run. The answer chooses between methods that give the same bits.

use super::{INLINE_BYTES, Seat};
use crate::span::{Source, Target};
use std::hint::black_box;
use std::time::{Duration, Instant};

/// Reading a line that another core wrote took 30 ns with a shared cache, and 130 ns without.
const FAR: Duration = Duration::from_nanos(80);
/// Long calls between two measurements, each of which costs about as much as four barriers.
const CALLS_PER_MEASUREMENT: u32 = 128;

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

    /// The answer is the same for all members, which must all ask.
    pub async fn is_far(&mut self, seat: &mut Seat) -> bool {
        if self.calls_left == 0 {
            self.is_far = measure_is_far(seat).await;
            self.calls_left = CALLS_PER_MEASUREMENT;
        }
        self.calls_left -= 1;
        self.is_far
    }
}

/// Times some reads. The answer is the same for all members, which must all ask.
pub(crate) async fn measure_is_far(seat: &mut Seat) -> bool {
    const TRIES: usize = 3;
    let opposite = (seat.index() + seat.members() / 2) % seat.members();
    let mut far_reads = [0usize];
    for attempt in 0..TRIES {
        seat.post(Source::of(&[0u8; INLINE_BYTES]), None).await;
        seat.meet().await;
        // Away from the stamp and from the last attempt, so that no prefetcher has fetched it.
        let at = INLINE_BYTES - 1 - 130 * attempt;
        let (line, mut byte) = (seat.posted(opposite).slice(at..at + 1), [0u8]);
        let (idle, start) = (Instant::now(), Instant::now());
        Target::of_mut(&mut byte).copy_from(black_box(line));
        black_box(byte);
        far_reads[0] += usize::from(start.elapsed() > (start - idle) + FAR);
    }
    seat.post(Source::of(&far_reads), None).await;
    seat.meet().await;
    // A few members' votes will do, and keep the step short on a wide board.
    let voters = (0..seat.members()).step_by(seat.members().div_ceil(8));
    let votes = voters.clone().map(|voter| {
        Target::of_mut(&mut far_reads).copy_from(seat.posted(voter));
        far_reads[0]
    });
    2 * votes.sum::<usize>() > TRIES * voters.len()
}
