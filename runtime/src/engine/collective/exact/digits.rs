//! Floating-point numbers as fixed-point integers, whose sums are exact in any order.
//!
//! A number is a row of signed digits. Each has spare bits above it, so rows add up digit by digit
//! with no carries, as any integer reduction does. The exact-sum crates keep their state private, so
//! it could not be sent or added like that.

/// Bit positions count from the least `f64`, which is 2 to this power.
const UNIT_EXPONENT: i32 = -1074;
/// One past the highest position in an `f64`.
const POSITIONS: usize = 2098;
/// Digits that count the terms which are +inf or NaN, -inf or NaN, and not -0.
const TALLIES: usize = 3;

/// The magnitude of a finite number, as an integer and the position of its lowest bit.
#[inline(always)]
fn decompose(value: f64) -> (u64, usize) {
    let (exponent, fraction) = ((value.to_bits() >> 52 & 0x7ff) as usize, value.to_bits() & ((1 << 52) - 1));
    (fraction | u64::from(exponent != 0) << 52, exponent.max(1) - 1)
}

#[inline(always)]
fn is_negative_zero(value: f64) -> bool {
    value.to_bits() == 1 << 63
}

fn tallies(value: f64) -> [i64; TALLIES] {
    let counts = |infinity| value == infinity || value.is_nan();
    [counts(f64::INFINITY), counts(f64::NEG_INFINITY), !is_negative_zero(value)].map(i64::from)
}

/// The positions that some numbers use, and whether any needs the tallies. Extents merge by their maxima.
pub(crate) type Extent = [i32; 3];

pub(crate) fn extent(values: impl Iterator<Item = f64>) -> Extent {
    let (mut low, mut high, mut is_special) = (POSITIONS, 0, false);
    for value in values {
        is_special |= !value.is_finite() || is_negative_zero(value);
        if value.is_finite() && value != 0.0 {
            let (mantissa, position) = decompose(value);
            (low, high) = (low.min(position + mantissa.trailing_zeros() as usize), high.max(position + 53));
        }
    }
    [-(low as i32), high as i32, is_special.into()]
}

/// How numbers are laid out in rows.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    /// The position of the first digit.
    low: usize,
    /// Bits from one digit to the next.
    width: usize,
    digits: usize,
    has_tallies: bool,
}

impl Format {
    /// The shortest that holds any sum of so many `terms` within `extent`.
    pub fn of([negated_low, high, is_special]: Extent, terms: usize) -> Self {
        let (low, width) = (-negated_low as usize, 62 - terms.next_power_of_two().ilog2() as usize);
        let digits = (high as usize).saturating_sub(low).div_ceil(width).max(1);
        Self { low, width, digits, has_tallies: is_special != 0 }
    }

    pub fn row_len(self) -> usize {
        self.digits + if self.has_tallies { TALLIES } else { 0 }
    }

    /// Writes `value`, which is within the extent, to a row of zeroes.
    #[inline(always)]
    pub fn encode(self, value: f64, row: &mut [i64]) {
        if self.has_tallies {
            row[self.digits..].copy_from_slice(&tallies(value));
        }
        if value.is_finite() && value != 0.0 {
            let (mantissa, position) = decompose(value);
            let zeros = mantissa.trailing_zeros();
            let (position, width) = (position as u32 + zeros - self.low as u32, self.width as u32);
            let (mut rest, mut digit) =
                (u128::from(mantissa >> zeros) << (position % width), (position / width) as usize);
            let sign = if value < 0.0 { -1 } else { 1 };
            while rest != 0 {
                row[digit] = sign * (rest as i64 & ((1 << width) - 1));
                (rest, digit) = (rest >> (width % 64), digit + 1);
            }
        }
    }

    /// The float nearest a sum of rows. `round` takes an integer to the nearest of the wanted precision.
    #[inline(always)]
    pub fn decode(self, row: &mut [i64], round: impl Fn(i64) -> f64) -> f64 {
        let (digits, tallies) = row.split_at_mut(self.digits);
        match *tallies {
            [(1..), (1..), _] => return f64::NAN,
            [(1..), _, _] => return f64::INFINITY,
            [_, (1..), _] => return f64::NEG_INFINITY,
            [_, _, 0] => return -0.0,
            _ => {}
        }
        let (width, mut carry) = (self.width % 64, 0);
        for digit in &mut *digits {
            (*digit, carry) = ((*digit + carry) & ((1 << width) - 1), (*digit + carry) >> width);
        }
        // The leading bits, rounded down, and whether that lost any.
        let (mut leading, mut left) = (i128::from(carry), digits.len());
        while left > 0 && leading.unsigned_abs() < 1 << 60 {
            left -= 1;
            leading = leading << width | i128::from(digits[left]);
        }
        let dropped = (128 - leading.unsigned_abs().leading_zeros()).saturating_sub(62);
        let is_inexact = leading.trailing_zeros() < dropped || digits[..left].iter().any(|&digit| digit != 0);
        // An odd last bit stands for all that was lost, so that rounding once more is still right.
        let rounded = round((leading >> dropped) as i64 | i64::from(is_inexact));
        // Sums that small are exact, so scaling loses nothing. The whole factor might not be a float.
        let exponent = (self.low + left * width) as i32 + dropped as i32 + UNIT_EXPONENT;
        let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
        rounded * power(exponent / 2) * power(exponent - exponent / 2)
    }
}

/// Holds the sum of any slice, with room to add 2^30 such rows.
pub(crate) const WHOLE: Format =
    Format { low: 0, width: 32, digits: POSITIONS.div_ceil(32) + 3, has_tallies: true };

pub(crate) const WHOLE_LEN: usize = WHOLE.digits + TALLIES;

/// The sum of `values`, as a row of [`WHOLE`].
pub(crate) fn total(values: impl Iterator<Item = f64>) -> [i64; WHOLE_LEN] {
    // Neighbours tend to be alike, and with one set of bins each would wait for the one before.
    const SETS: usize = 4;
    let mut bins = [[0i128; SETS]; 2048 / WHOLE.width];
    let mut row = [0; WHOLE_LEN];
    let (digits, counts) = row.split_at_mut(WHOLE.digits);
    let mut is_all_negative_zero = true;
    // A term has 85 bits in its bin, which leaves room for more terms than a host can hold.
    values.enumerate().for_each(|(index, value)| {
        is_all_negative_zero &= is_negative_zero(value);
        if value.is_finite() {
            let ((mantissa, position), sign) = (decompose(value), value.to_bits() as i64 >> 63);
            let term =
                i128::from((mantissa as i64 ^ sign) - sign) * i128::from(1i64 << (position % WHOLE.width));
            bins[position / WHOLE.width][index % SETS] += term;
        } else {
            counts.iter_mut().zip(tallies(value)).for_each(|(count, tally)| *count |= tally);
        }
    });
    counts[TALLIES - 1] = (!is_all_negative_zero).into();
    let mut carry = 0;
    for (index, digit) in digits.iter_mut().enumerate() {
        carry += bins.get(index).map_or(0, |sets| sets.iter().sum());
        *digit = if index + 1 == WHOLE.digits { carry as i64 } else { (carry as u32).into() };
        carry >>= WHOLE.width;
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;
    use num_bigint::BigInt;
    use num_rational::BigRational;
    use num_traits::{Float, ToPrimitive};

    /// The sum as a reduction finds it, and as a total does.
    fn both_sums(values: &[f64], round: fn(i64) -> f64) -> [f64; 2] {
        let format = Format::of(extent(values.iter().copied()), values.len());
        let mut sum = vec![0; format.row_len()];
        for &value in values {
            let mut row = vec![0; format.row_len()];
            format.encode(value, &mut row);
            sum.iter_mut().zip(row).for_each(|(sum, digit)| *sum += digit);
        }
        [format.decode(&mut sum, round), WHOLE.decode(&mut total(values.iter().copied()), round)]
    }

    /// Terms that often cancel, or leave a tie to round.
    fn awkward(rng: &mut Rng) -> Vec<f64> {
        let (spread, bits) = (rng.choice([1, 3, 54, 110, 2047]).unwrap(), rng.choice([0, 1, 52]).unwrap());
        let least = rng.choice([0, 2047 - spread, (2047 - spread) / 2]).unwrap();
        let mut values = Vec::from_iter((0..rng.usize(1..40)).map(|_| {
            f64::from_bits(rng.u64(..2) << 63 | (least + rng.u64(..spread)) << 52 | rng.u64(..1 << bits))
        }));
        values.extend(values.clone().into_iter().filter(|_| rng.u8(..4) > 0).map(|value| -value));
        values
    }

    #[test]
    fn sums_of_f64_agree_with_exact_fractions() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..10_000 {
            let values = awkward(&mut rng);
            let units = |value: &f64| {
                let (mantissa, exponent, sign) = value.integer_decode();
                (BigInt::from(mantissa) * sign) << (exponent + 1075)
            };
            let sum = BigRational::new_raw(values.iter().map(units).sum(), BigInt::from(1) << 1075);
            let expected = sum.to_f64().unwrap();
            assert_eq!(both_sums(&values, |integer| integer as f64), [expected; 2], "{values:?}");
        }
    }

    #[test]
    fn sums_of_f32_are_rounded_once() {
        let mut rng = Rng::with_seed(2);
        for _ in 0..20_000 {
            let terms = Vec::from_iter((0..rng.usize(1..9)).map(|_| rng.i128(-3..=3) << rng.u32(..90)));
            let values = Vec::from_iter(terms.iter().map(|&term| term as f64));
            let expected = f64::from(terms.iter().sum::<i128>() as f32);
            assert_eq!(both_sums(&values, |integer| (integer as f32).into()), [expected; 2], "{terms:?}");
        }
    }

    #[test]
    fn special_values_add_as_ieee_754_says() {
        let (infinity, most) = (f64::INFINITY, f64::MAX);
        for (values, expected) in [
            (&[most, most, -most][..], most),
            (&[most, most], infinity),
            (&[-infinity, most, most], -infinity),
            (&[infinity, -infinity], f64::NAN),
            (&[-f64::NAN, 1.0], f64::NAN),
            (&[-0.0, -0.0], -0.0),
            (&[-0.0, 0.0], 0.0),
            (&[-0.0, 1.0, -1.0], 0.0),
            (&[5e-324, 5e-324], 1e-323),
        ] {
            let sums = both_sums(values, |integer| integer as f64);
            assert_eq!(sums.map(f64::to_bits), [expected.to_bits(); 2], "{values:?}");
        }
    }
}
