//! Recursive doubling: who trades with whom, so that all have heard from all in a logarithmic number of rounds.
//!
//! It has a power of two of positions, and in round `n` those trade that differ in bit `n`. Each group
//! left over is an extra, with the group before it as its proxy. So a position, and all that it has
//! heard from, stand for consecutive groups.

#[derive(Clone, Copy)]
pub(super) struct Doubling {
    pub rounds: u32,
    extras: usize,
}

impl Doubling {
    #[inline(always)]
    pub fn new(groups: usize) -> Self {
        let rounds = groups.ilog2();
        Self { rounds, extras: groups - (1 << rounds) }
    }

    /// Runs `schedule`, which is compiled a second time for a power of two, where it is much shorter.
    #[inline(always)]
    pub fn specialise(self, schedule: impl FnOnce(Self)) {
        if self.extras == 0 { schedule(Self { extras: 0, ..self }) } else { schedule(self) }
    }

    /// The position of a group, or of its proxy.
    #[inline(always)]
    pub fn position(self, group: usize) -> usize {
        if group < 2 * self.extras { group / 2 } else { group - self.extras }
    }

    #[inline(always)]
    pub fn group_at(self, position: usize) -> usize {
        position + position.min(self.extras)
    }

    #[inline(always)]
    pub fn proxy_of(self, group: usize) -> Option<usize> {
        (group < 2 * self.extras && group % 2 == 1).then(|| group - 1)
    }

    #[inline(always)]
    pub fn extra_of(self, group: usize) -> Option<usize> {
        self.proxy_of(group + 1).map(|_| group + 1)
    }

    /// The groups that `group` trades with, in order.
    #[inline(always)]
    pub fn partners(self, group: usize) -> impl Iterator<Item = usize> {
        (0..).map_while(move |place| self.partner(group, place))
    }

    /// The one at a place among those.
    #[inline(always)]
    pub fn partner(self, group: usize, place: usize) -> Option<usize> {
        let bit = match (self.proxy_of(group), self.extra_of(group)) {
            (Some(proxy), _) => return (place == 0).then_some(proxy),
            (_, Some(extra)) if place == 0 => return Some(extra),
            (_, extra) => place - usize::from(extra.is_some()),
        };
        (bit < self.rounds as usize).then(|| self.group_at(self.position(group) ^ 1 << bit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partners_are_mutual_and_few() {
        for groups in (2..70).chain([1000, 4096]) {
            let doubling = Doubling::new(groups);
            for group in 0..groups {
                assert!((1..=groups.ilog2() as usize + 1).contains(&doubling.partners(group).count()));
                for other in doubling.partners(group) {
                    assert!(other != group && other < groups);
                    assert!(doubling.partners(other).any(|back| back == group));
                }
            }
        }
    }
}
