//! What the model leaves out: destinations, limits, faults, and the bits of exact sums.

use crate::harness::{fails, succeeds};
use fastrand::Rng;
use parweave::{ExactSum, Located, Max, Min, Pieces, Sum};
use std::collections::BTreeSet;

#[test]
fn every_destination_can_be_used_again() {
    succeeds(&["1x3", "2x2,1"], |image| {
        let (world, rank) = (image.world(), image.rank());
        let (mut pieces, mut values, mut slice) = (Pieces::default(), vec![], vec![9; 300_001]);
        for scale in [100_000, 1, 0, 700] {
            let (mine, expected) = (vec![rank; rank * scale], [vec![1; scale], vec![2; 2 * scale]].concat());
            assert_eq!(world.collect_into(&mine, &mut pieces), 3 * scale);
            assert_eq!(world.collect_into(&mine, &mut values), 3 * scale);
            assert_eq!(world.collect_into(&mine, &mut slice[..]), 3 * scale);
            assert!(*pieces == expected && values == expected && slice.starts_with(&expected));
            assert_eq!((pieces.range_of(2), slice[300_000]), (scale..3 * scale, 9));
            assert!(world.scatter_uneven(pieces.pieces(), 1) == mine);
            assert_eq!(world.gather_uneven(&mine, 2).into_vec().len(), if rank == 2 { 3 * scale } else { 0 });
            assert!(*world.exchange_uneven(pieces.pieces()) == mine.repeat(3));
        }
    });
}

#[test]
fn totals_above_two_gibibytes_arrive() {
    succeeds(&["1x2", "2x1"], |image| {
        // Untouched zeroes cost nothing, so only the ends are marked.
        let mut mine = vec![0u64; [3, (1 << 28) + 5][image.rank()]];
        let last = mine.len() - 1;
        (mine[0], mine[last]) = (1, 2);
        let all = image.world().gather_uneven(&mine, 0);
        if image.rank() == 0 {
            assert_eq!((all.len(), &all[..5], all.last()), ((1 << 28) + 8, &[1, 0, 2, 1, 0][..], Some(&2)));
        }
    });
}

#[test]
fn bad_uneven_calls_are_named() {
    fails(
        &["1x3"],
        &["a team of 3 needs 3 pieces, not 2", "exchange_uneven(u8) at tests/jobs/uneven.rs"],
        |image| {
            image.world().exchange_uneven([&[0u8], &[1]]);
        },
    );
    fails(&["1x2", "2x1"], &["the destination holds 9999 elements, but 10000 have come"], |image| {
        image.world().collect_into(&[0u32; 5000], &mut [0; 9999][..]);
    });
    fails(&["1x2", "2x1"], &["image 0: collect(u32)", "image 1: collect(f32)"], |image| match image.rank() {
        0 => drop(image.world().collect(&[0u32; 5000])),
        _ => drop(image.world().collect(&[0f32])),
    });
    fails(
        &["1x2"],
        &["the destination holds 2 elements, but must hold 1", "image 1: reduce_scatter(3 x"],
        |image| {
            image.world().reduce_scatter(&[0; 3], &mut [0; 2], Sum);
        },
    );
}

#[test]
fn extremes_come_with_their_lowest_location() {
    succeeds(&["1x4", "2x2"], |image| {
        let (team, rank) = (image.world().split(0, [3, 1, 2, 0][image.rank()]), image.rank());
        let mine =
            [[2.0, 1.0, 1.0, 2.0], [0.0, f32::NAN, 5.0, f32::NAN]].map(|row| Located::new(row[rank], rank));
        let (mut least, mut most) = (mine, mine);
        team.reduce_all(&mine, &mut least, Min);
        team.reduce_all(&mine, &mut most, Max);
        assert_eq!([least[0], most[0]], [Located::new(1.0, 1), Located::new(2.0, 0)]);
        assert!([least[1], most[1]].iter().all(|found| found.value().is_nan() && found.location() == 1));
    });
}

#[test]
fn exact_sums_have_the_same_bits_on_any_layout() {
    let outcomes = succeeds(&["1x1", "1x2", "1x11", "3x1", "2x3,1"], |image| {
        // Terms over 400 binades, which cancel but for the last.
        let mut rng = Rng::with_seed(3);
        let mut terms = Vec::from_iter((0..5000).map(|_| rng.f64() * 2f64.powi(rng.i32(-200..200))));
        terms.extend(terms.clone().iter().map(|term| -term).chain([0.1]));
        rng.shuffle(&mut terms);
        let (world, mine) = (image.world(), terms.iter().skip(image.rank()).step_by(image.size()));
        assert_eq!(world.exact_total(mine.clone()), 0.1);
        let mut total = 0.0;
        let tenths = mine.clone().map(|&term| (term.abs().log2() / 10.0) as f32);
        image.scope(|scope| println!("exact {}", world.start(scope).exact_total(tenths, &mut total).wait()));
        let mut plain = [mine.sum::<f64>()];
        world.reduce_all_in_place(&mut plain, Sum);
        println!("plain {}", plain[0]);

        // Enough elements for several batches of long rows.
        let term = |rank: usize, index: usize| terms[(index * 31 + rank * 977) % terms.len()];
        let operands = Vec::from_iter((0..30_000).map(|index| term(image.rank(), index)));
        let (mut sums, mut narrow) = (operands.clone(), [[f32::MAX, f32::MAX, -f32::MAX][image.rank() % 3]]);
        world.reduce_all(&operands, &mut sums, ExactSum);
        let alone = world.split(image.rank(), 0);
        for index in (0..30_000).step_by(97) {
            assert_eq!(sums[index], alone.exact_total((0..image.size()).map(|rank| term(rank, index))));
        }
        world.scan_in_place(&mut narrow, ExactSum);
        assert!(image.rank() != 2 || narrow == [f32::MAX]);
    });
    let distinct =
        |label| BTreeSet::from_iter(outcomes.iter().flat_map(|outcome| outcome.printed(label))).len();
    assert!(distinct("exact ") == 1 && distinct("plain ") > 1);
}
