//! Pieces of unequal length, and the check of what arrives.

use anyhow::{Context, Result, ensure};

use super::pattern::Payload;

pub const ELEMENT_BYTES: usize = size_of::<u32>();
/// The lengths repeat after so many turns.
pub const TURNS: usize = 4;
/// How many times the mean the longest piece is.
pub const LONGEST: usize = 2;

/// 0, 2/3, 4/3 and 2 times `mean` in turn, rounded so that their mean is exact.
#[inline]
pub fn piece_len(mean: usize, turn: usize) -> usize {
    (mean * LONGEST * (turn % TURNS) + 1) / (TURNS - 1)
}

/// Checks that `received` is each rank's piece end to end. `due` gives their data and lengths.
pub fn check_pieces(received: &[u32], due: impl Iterator<Item = (Payload, usize)> + Clone) -> Result<()> {
    let total: usize = due.clone().map(|(_, len)| len).sum();
    ensure!(received.len() == total, "received {} elements, expected {total}", received.len());
    let mut rest = received;
    for (rank, (payload, len)) in due.enumerate() {
        let piece;
        (piece, rest) = rest.split_at(len);
        payload.check(piece).with_context(|| format!("the piece of rank {rank}"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lengths_run_from_empty_to_the_longest_and_keep_their_mean() {
        for mean in 1..100 {
            let lens: [usize; TURNS] = std::array::from_fn(|turn| piece_len(mean, turn));
            assert_eq!((lens[0], lens[TURNS - 1], lens.iter().sum()), (0, LONGEST * mean, TURNS * mean));
        }
    }

    #[test]
    fn a_wrong_element_or_length_is_located() {
        let due = [3, 0, 2].into_iter().enumerate().map(|(rank, len)| (Payload::of(rank), len));
        let mut received = [0; 5];
        Payload::of(0_usize).fill(&mut received[..3]);
        Payload::of(2_usize).fill(&mut received[3..]);
        check_pieces(&received, due.clone()).unwrap();
        let complaint = |received: &[u32]| format!("{:#}", check_pieces(received, due.clone()).unwrap_err());
        assert_eq!(complaint(&received[..4]), "received 4 elements, expected 5");
        received[4] ^= 1;
        assert!(complaint(&received).starts_with("the piece of rank 2: element 1 is"));
    }
}
