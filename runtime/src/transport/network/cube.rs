//! The hypercube on which parties trade letters, in a logarithmic number of rounds.
//!
//! Its corners are a power of two. Each party left over is the guest of the party before it, so a
//! corner, and any face of the cube, stands for consecutive parties.

#[derive(Clone, Copy)]
pub(super) struct Cube {
    pub dimensions: u32,
    guests: usize,
}

impl Cube {
    pub fn new(parties: usize) -> Self {
        let dimensions = parties.ilog2();
        Self { dimensions, guests: parties - (1 << dimensions) }
    }

    /// The corner of a party, or of its host.
    pub fn corner(self, party: usize) -> usize {
        if party < 2 * self.guests { party / 2 } else { party - self.guests }
    }

    pub fn party_at(self, corner: usize) -> usize {
        corner + corner.min(self.guests)
    }

    pub fn host_of(self, party: usize) -> Option<usize> {
        (party < 2 * self.guests && party % 2 == 1).then(|| party - 1)
    }

    pub fn guest_of(self, party: usize) -> Option<usize> {
        self.host_of(party + 1).map(|_| party + 1)
    }

    /// The parties that `party` trades with, in order.
    pub fn neighbours(self, party: usize) -> impl Iterator<Item = usize> + Clone {
        let host = self.host_of(party);
        let dimensions = if host.is_some() { 0 } else { self.dimensions };
        let across = (0..dimensions).map(move |bit| self.party_at(self.corner(party) ^ 1 << bit));
        host.into_iter().chain(self.guest_of(party)).chain(across)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_mutual_and_few() {
        for parties in (2..70).chain([1000, 4096]) {
            let cube = Cube::new(parties);
            for party in 0..parties {
                assert!((1..=parties.ilog2() as usize + 1).contains(&cube.neighbours(party).count()));
                for other in cube.neighbours(party) {
                    assert!(other != party && other < parties);
                    assert!(cube.neighbours(other).any(|back| back == party));
                }
            }
        }
    }
}
