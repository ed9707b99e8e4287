//! Reduction operators, and the vectorised loop that applies one.

use crate::base::call::OperatorName;
use crate::base::span::{Combine, Operands, Source};
use bytemuck::{Pod, Zeroable};
use std::cmp::Ordering;

/// How a reduction combines two elements.
///
/// The built-in operators implement it, and so does every `Fn(T, T) -> T`. It must be associative.
/// It need not commute: `left` always comes from lower ranks than `right`.
pub trait Operator<T> {
    /// Tells the built-in operators apart when images compare their calls.
    #[doc(hidden)]
    const NAME: OperatorName = OperatorName::Custom;
    /// Whether the result's bits are the same however the operands are grouped.
    #[doc(hidden)]
    const EXACT: bool = false;

    /// Combines two elements. Not collective, and must not communicate.
    fn apply(&self, left: T, right: T) -> T;
}

impl<T, F: Fn(T, T) -> T> Operator<T> for F {
    #[inline(always)]
    fn apply(&self, left: T, right: T) -> T {
        self(left, right)
    }
}

macro_rules! built_in {
    ($($(#[$doc:meta])* $name:ident: |$a:ident, $b:ident| $integer:expr $(, $float:expr)?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;
        built_in!(@for $name true, |$a, $b| $integer, i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
        $(built_in!(@for $name false, |$a, $b| $float, f32 f64);)?
    )*};
    (@for $name:ident $exact:literal, |$a:ident, $b:ident| $result:expr, $($number:ty)*) => {$(
        impl Operator<$number> for $name {
            const NAME: OperatorName = OperatorName::$name;
            const EXACT: bool = $exact;

            #[inline(always)]
            fn apply(&self, $a: $number, $b: $number) -> $number {
                $result
            }
        }
    )*};
}

built_in! {
    /// Adds. Integers wrap.
    Sum: |a, b| a.wrapping_add(b), a + b;
    /// Multiplies. Integers wrap.
    Product: |a, b| a.wrapping_mul(b), a * b;
    /// Takes the least. A NaN anywhere gives NaN.
    Min: |a, b| a.min(b), if b < a || b.is_nan() { b } else { a };
    /// Takes the greatest. A NaN anywhere gives NaN.
    Max: |a, b| a.max(b), if b > a || b.is_nan() { b } else { a };
    /// Bitwise and, of integers.
    BitAnd: |a, b| a & b;
    /// Bitwise or, of integers.
    BitOr: |a, b| a | b;
    /// Bitwise exclusive or, of integers.
    BitXor: |a, b| a ^ b;
}

/// A value and where it was found, such as a rank or an index.
///
/// [`Min`] and [`Max`] compare the values, and of equal ones keep the lowest location. A NaN beats any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Located<T> {
    value: T,
    location: usize,
}

impl<T: Copy> Located<T> {
    /// Not collective.
    pub fn new(value: T, location: usize) -> Self {
        Self { value, location }
    }

    /// Not collective.
    pub fn value(self) -> T {
        self.value
    }

    /// Not collective.
    pub fn location(self) -> usize {
        self.location
    }
}

macro_rules! located {
    ($($name:ident: $better:ident;)*) => {$(
        impl<T: Copy + PartialOrd> Operator<Located<T>> for $name {
            const NAME: OperatorName = OperatorName::$name;
            const EXACT: bool = true;

            #[inline(always)]
            fn apply(&self, left: Located<T>, right: Located<T>) -> Located<T> {
                let is_nan = |located: Located<T>| located.value().partial_cmp(&located.value()).is_none();
                let takes_right = match right.value().partial_cmp(&left.value()) {
                    Some(order) if order.is_ne() => order == Ordering::$better,
                    None if is_nan(left) != is_nan(right) => is_nan(right),
                    _ => right.location() < left.location(),
                };
                if takes_right { right } else { left }
            }
        }
    )*};
}

located! {
    Min: Less;
    Max: Greater;
}

/// An operator for the engine, which sees only bytes.
pub(crate) struct Erased<T, O>(O, Option<T>);

pub(crate) const NO_OPERATOR: Option<Erased<u8, Sum>> = None;

impl<T, O> Erased<T, O> {
    pub fn new(operator: O) -> Self {
        Self(operator, None)
    }

    pub fn with_identity(operator: O, identity: Option<T>) -> Self {
        Self(operator, identity)
    }
}

impl<T: Pod, O: Operator<T>> Combine for Erased<T, O> {
    #[inline]
    fn combine(&self, result: &mut [u8], operands: Operands<'_>) {
        match operands {
            Operands::Both(left, right) => combine_apart(&self.0, result, left, right),
            Operands::Left(left) => combine_into(result, left, |mine, left| self.0.apply(left, mine)),
            Operands::Right(right) => combine_into(result, right, |mine, right| self.0.apply(mine, right)),
        }
    }

    fn identity(&self) -> Source<'_> {
        Source::of(self.1.as_slice())
    }
}

#[inline(always)]
fn elements<T: Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

#[multiversion::multiversion(targets(
    "x86_64+avx2+avx512f+avx512bw+avx512dq+avx512vl+avx512vbmi2",
    "x86_64+avx2"
))]
fn combine_apart<T: Pod, O: Operator<T>>(operator: &O, result: &mut [u8], left: &[u8], right: &[u8]) {
    for (result, (left, right)) in
        result.chunks_exact_mut(size_of::<T>()).zip(elements(left).zip(elements(right)))
    {
        result.copy_from_slice(bytemuck::bytes_of(&operator.apply(left, right)));
    }
}

#[multiversion::multiversion(targets(
    "x86_64+avx2+avx512f+avx512bw+avx512dq+avx512vl+avx512vbmi2",
    "x86_64+avx2"
))]
fn combine_into<T: Pod, F: Fn(T, T) -> T>(result: &mut [u8], other: &[u8], apply: F) {
    for (result, other) in result.chunks_exact_mut(size_of::<T>()).zip(elements(other)) {
        let combined = apply(bytemuck::pod_read_unaligned(result), other);
        result.copy_from_slice(bytemuck::bytes_of(&combined));
    }
}
