//! Correctly rounded sums: floats become integers, which the ordinary reductions add.

mod digits;

use super::operation::Operation;
use super::operator::{Erased, Max, Operator, Sum};
use crate::base::call::{Call, Kind, OperatorName, Shape};
use crate::base::element::Element;
use crate::base::span::{Source, Target};
use crate::engine::membership::Member;
use digits::Format;

/// Digits that a member reduces at a time, which bounds its memory.
const BATCH_DIGITS: usize = 64 << 10;

/// Adds `f32`s or `f64`s exactly, and rounds once, to the nearest.
///
/// So the result's bits depend on the operands alone: not on their order, the layout or the team's size.
#[derive(Clone, Copy, Debug)]
pub struct ExactSum;

mod sealed {
    pub trait Float: bytemuck::Pod + Into<f64> + Send {
        /// The nearest that this type's precision allows.
        fn round(integer: i64) -> f64;
        fn narrow(value: f64) -> Self;
    }
}
pub(crate) use digits::{WHOLE, WHOLE_LEN, total as exact_digits};
pub(crate) use sealed::Float;

/// What [`Team::exact_total`](crate::Team::exact_total) adds: an `f32` or an `f64`, or a reference to one.
pub trait Term {
    /// The type of the sum.
    type Float: Float;

    /// The number itself. Not collective.
    fn value(self) -> Self::Float;
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Float for $float {
            #[inline(always)]
            fn round(integer: i64) -> f64 {
                (integer as Self).into()
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }
        }

        impl Term for $float {
            type Float = Self;

            #[inline(always)]
            fn value(self) -> Self {
                self
            }
        }

        impl Operator<$float> for ExactSum {
            const NAME: OperatorName = OperatorName::ExactSum;
            const EXACT: bool = true;

            fn apply(&self, left: $float, right: $float) -> $float {
                left + right
            }
        }
    )*};
}

floats!(f32, f64);

impl<T: Term + Copy> Term for &T {
    type Float = T::Float;

    #[inline(always)]
    fn value(self) -> T::Float {
        (*self).value()
    }
}

/// Carries out any reduction or scan by [`ExactSum`].
pub(super) async fn sum(operation: &Operation<'_>, member: &mut Member) {
    match operation.call.element.size {
        4 => sum_of::<f32>(operation, member).await,
        _ => sum_of::<f64>(operation, member).await,
    }
}

async fn sum_of<F: Float>(operation: &Operation<'_>, member: &mut Member) {
    let (size, call) = (size_of::<F>(), operation.call);
    let values =
        |range: std::ops::Range<usize>| range.map(|index| operation.source.element::<F>(index).into());
    // Most data spans few powers of two, so finding out first saves most digits.
    let mut extent = digits::extent(values(0..call.count));
    let everywhere = Call { shape: Shape { kind: Kind::ReduceAll, ..call.shape }, ..call };
    Operation::unchecked(everywhere, &mut extent).move_data(member, Some(&Erased::<i32, _>::new(Max))).await;
    let format = Format::of(extent, member.view.size);

    let (row_len, mut rows) = (format.row_len(), Vec::<i64>::new());
    let has_result = call.shape.kind != Kind::ExclusiveScan || member.view.rank > 0;
    for first in (0..call.count).step_by(BATCH_DIGITS / row_len) {
        let batch = first..call.count.min(first + BATCH_DIGITS / row_len);
        rows.clear();
        rows.resize(batch.len() * row_len, 0);
        values(batch.clone())
            .zip(rows.chunks_exact_mut(row_len))
            .for_each(|(value, row)| format.encode(value, row));

        let (wanted, results) = operation.overlap(batch.start * size..batch.end * size);
        let wanted = wanted.start / size * row_len..wanted.end / size * row_len;
        let (call, all) =
            (Call { element: Element::of::<i64>(), count: rows.len(), ..call }, Target::of_mut(&mut rows));
        let (offset, end) = (wanted.start * size_of::<i64>(), wanted.end * size_of::<i64>());
        let in_digits =
            Operation { call, source: all.source(), target: all.slice(offset..end), offset, inexact: false };
        in_digits.move_data(member, Some(&Erased::<i64, _>::new(Sum))).await;

        for (index, row) in rows[wanted].chunks_exact_mut(row_len).enumerate().filter(|_| has_result) {
            results.block(index, size).copy_from(Source::of(&[F::narrow(format.decode(row, F::round))]));
        }
    }
}
