//! Elements are plain data. Atomics are for 32 and 64 bits, and the bitwise ones for integers.

use parweave::{Shared, Team};

fn main() {}

fn allocate_what_is_not_plain_data(team: &Team) {
    team.allocate::<bool>(1);
}

fn use_an_atomic_of_16_bits(array: &Shared<u16>) {
    array.atomic(0, 0);
}

fn use_a_bitwise_atomic_on_a_float(array: &Shared<f64>) {
    array.atomic(0, 0).xor(1.0);
}
