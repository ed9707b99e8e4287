//! Safe code that makes the hashes of different calls collide. It must gain no access by that.

use crate::harness::{fails, outcomes};
use parweave::Sum;
use std::any::TypeId;
use std::hash::{Hash, Hasher};
use std::thread::sleep;
use std::time::Duration;

const ADDEND: u64 = 0x2545_f491_4f6c_dd1d;
const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
/// The runtime's numbers for the kinds of call.
const BROADCAST: u64 = 2;
const REDUCE_ALL: u64 = 8;
const LOCAL: u64 = 23;
/// And for the operators.
const SUM: u64 = 1;
const CUSTOM: u64 = 9;

fn mix(hash: u64, word: u64) -> u64 {
    let mixed = (hash ^ word).wrapping_add(ADDEND).wrapping_mul(FACTOR);
    mixed ^ (mixed >> 32)
}

/// The word that mixes into zero to give `hash`.
fn unmix(hash: u64) -> u64 {
    let inverse = (0..6).fold(FACTOR, |x, _| x.wrapping_mul(2u64.wrapping_sub(FACTOR.wrapping_mul(x))));
    (hash ^ (hash >> 32)).wrapping_mul(inverse).wrapping_sub(ADDEND)
}

struct Mixer(u64);

impl Hasher for Mixer {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = mix(self.0, word);
    }
}

/// The hash of a call with the default modes, on `count` elements of `T`.
fn signature<T: 'static>(kind: u64, operator: u64, root: usize, count: u64) -> u64 {
    let mut mixer = Mixer(0);
    TypeId::of::<T>().hash(&mut mixer);
    mix(mix(mixer.0, kind | operator << 8 | 1 << 16 | 1 << 24 | (root as u64) << 32), count)
}

/// So many elements of no size that this call on them has the hash `wanted`.
fn nothings(kind: u64, operator: u64, root: usize, wanted: u64) -> &'static mut [()] {
    let len = unmix(signature::<()>(kind, operator, root, 0)) ^ unmix(wanted);
    &mut Box::leak(Box::new([(); usize::MAX]))[..len as usize]
}

#[test]
fn a_piece_that_is_lent_takes_no_put() {
    for job in outcomes(&["1x2", "2x1"], |image| {
        let mut array = image.world().allocate::<u64>(1).unwrap();
        if image.rank() == 0 {
            return array.local(|piece| {
                sleep(Duration::from_millis(500));
                println!("the slice holds {}", std::hint::black_box(piece)[0]);
            });
        }
        // This passes for the barrier of `local`, but leaves the window open.
        let (world, forged) = (image.world(), signature::<()>(LOCAL, 0, 0, 0));
        world.reduce_all_in_place(nothings(REDUCE_ALL, CUSTOM, 0, forged), |(), ()| ());
        sleep(Duration::from_millis(100));
        array.put(&[7], 0, 0);
        image.quiet();
    }) {
        let refusal = if job.layout == "1x2" { "some of them: local" } else { "malformed frame from node 1" };
        job.assert_failure(&[refusal]);
        assert!(!job.stdout.contains("the slice holds 7"), "{job:#?}");
    }
}

#[test]
fn members_that_would_divide_lent_buffers_differently_touch_none() {
    const BYTES: u64 = 1 << 20;
    fails(&["1x2"], &["images disagree", "some of them: reduce_all("], |image| {
        // A root waits for nobody, so each first call can make up for the difference between the second ones.
        let second =
            [signature::<u8>(REDUCE_ALL, SUM, 0, BYTES), signature::<u8>(REDUCE_ALL, SUM, 0, 2 * BYTES)];
        let (world, rank) = (image.world(), image.rank());
        world.broadcast_in_place(nothings(BROADCAST, 0, rank, unmix(second[rank])), rank);
        world.reduce_all_in_place(&mut vec![0u8; (BYTES as usize) << rank], Sum);
    });
}
