//! The check that a barrier holds every image back, which needs no clock shared between hosts.
//!
//! Each image starts its own clock, and then joins a reduction. The straggler cannot have the sum
//! before all clocks run. It then sleeps, so a sound barrier lets nobody out before their own clock
//! shows the length of that sleep. A slow machine can hide a fault from this, but never invent one.

use std::time::{Duration, Instant};

use parweave::{Sum, Team};

const DELAY: Duration = Duration::from_millis(3);
/// Less than the delay, because the clocks of two hosts run at slightly different rates.
const LEAST_WAIT: Duration = Duration::from_micros(2700);
const MOST_STRAGGLERS: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("left the barrier before rank {straggler} of its team had arrived")]
pub struct LeftEarly {
    straggler: usize,
}

/// Calls `barrier` a few times, with a different image of `team` arriving late each time. Collective.
pub fn check(team: &Team, mut barrier: impl FnMut()) -> Result<(), LeftEarly> {
    let mut outcome = Ok(());
    for straggler in spread_ranks(team.size(), MOST_STRAGGLERS) {
        let start = Instant::now();
        team.reduce_all_in_place(&mut [1_u32], Sum);
        if team.rank() == straggler {
            std::thread::sleep(DELAY);
        }
        barrier();
        if start.elapsed() < LEAST_WAIT {
            outcome = outcome.and(Err(LeftEarly { straggler }));
        }
    }
    outcome
}

/// At most `most` evenly spaced ranks of a team, the first and the last among them.
pub fn spread_ranks(team_size: usize, most: usize) -> impl Iterator<Item = usize> {
    let count = team_size.min(most);
    (0..count).map(move |index| index * (team_size - 1) / (count - 1).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barrier_that_holds_nobody_back_is_caught() {
        let config = parweave::Config::default().threads_per_node(2);
        // On a loaded machine, one attempt may be slow enough to look sound.
        let caught = |_| config.run(|image| check(image.world(), || ()).is_err()).unwrap().contains(&true);
        assert!((0..50).any(caught));
    }

    #[test]
    fn spread_ranks_reach_both_ends() {
        let spread = |size, most| spread_ranks(size, most).collect::<Vec<_>>();
        assert_eq!(spread(1, 3), [0]);
        assert_eq!(spread(3, 8), [0, 1, 2]);
        assert_eq!(spread(64, 3), [0, 31, 63]);
    }
}
