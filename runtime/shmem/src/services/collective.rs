//! Collectives, on teams and active sets alike. They need no `pSync` and no `pWrk`.
#![expect(clippy::too_many_arguments, reason = "the specification's")]

use super::access::Spread;
use crate::abi::*;
use crate::pe::Pe;
use crate::symmetric::{DESTINATION, SOURCE, Use};
use parweave::{BitAnd, BitOr, BitXor, Max, Min, Operator, Pod, Product, Sum, Team, foreign};
use std::ffi::c_int;
use std::ptr::slice_from_raw_parts_mut;

/// Checked symmetric bytes. Until its collective returns, the program leaves a destination alone,
/// and does not write a source.
#[derive(Clone, Copy)]
struct Buffer(*mut [u8]);

impl Buffer {
    #[inline(always)]
    fn read<'a>(self) -> &'a [u8] {
        // SAFETY: as the type says.
        unsafe { &*self.0 }
    }

    #[inline(always)]
    fn write<'a>(self) -> &'a mut [u8] {
        // SAFETY: likewise, and callers make one reference to a destination.
        unsafe { &mut *self.0 }
    }

    #[inline(always)]
    fn start(self) -> usize {
        self.0.addr()
    }

    /// Calls `call` with these bytes, or with a copy if they overlap `dest`.
    #[inline(always)]
    fn apart_from(self, dest: Self, call: impl FnOnce(&[u8])) {
        let overlaps =
            self.start() < dest.start() + dest.0.len() && dest.start() < self.start() + self.0.len();
        let copy;
        call(if overlaps {
            copy = self.copy();
            &copy
        } else {
            self.read()
        });
    }

    #[cold]
    fn copy(self) -> Vec<u8> {
        self.read().to_vec()
    }
}

impl Pe {
    #[inline(always)]
    fn buffer(&self, usage: Use, start: *const u8, len: usize) -> Buffer {
        if len == 0 {
            return Buffer(slice_from_raw_parts_mut(std::ptr::dangling_mut::<u128>().cast(), 0));
        }
        self.place(usage, start, len);
        Buffer(slice_from_raw_parts_mut(start.cast_mut(), len))
    }

    /// Returns the status of a call that has been made.
    #[inline(always)]
    fn collectively(&self, team: TeamId, call: impl FnOnce(&Team)) -> c_int {
        self.on_team(team, call);
        0
    }

    /// Also serves for a sync, which may but need not complete accesses.
    #[inline(always)]
    pub fn barrier(&self, team: TeamId) -> c_int {
        self.delegate.finish_fetches();
        self.collectively(team, Team::barrier)
    }

    #[inline(always)]
    pub fn broadcast(
        &self,
        team: TeamId,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        size: usize,
        root: c_int,
        role: Root,
    ) -> c_int {
        self.collectively(
            team,
            #[inline(always)]
            |team| {
                let (root, len) = (self.check_member(team, root), self.bytes(count, size));
                if team.rank() != root {
                    return team.broadcast_in_place(self.buffer(DESTINATION, dest, len).write(), root);
                }
                let source = self.buffer(SOURCE, source, len);
                if role == Root::Keeps || source.start() == dest.addr() {
                    // The root's buffer is only read.
                    return team.broadcast_in_place(source.write(), root);
                }
                let dest = self.buffer(DESTINATION, dest, len);
                source.apart_from(
                    dest,
                    #[inline(always)]
                    |source| team.broadcast(source, dest.write(), root),
                );
            },
        )
    }

    #[inline(always)]
    pub fn collect(
        &self,
        team: TeamId,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        size: usize,
    ) -> c_int {
        let source = self.buffer(SOURCE, source, self.bytes(count, size));
        // Nobody knows the total yet. The runtime touches only the start of the room that it is given.
        let room = if dest.is_null() && count == 0 { 0 } else { self.place(DESTINATION, dest, 1).room };
        let dest = self.buffer(DESTINATION, dest, room);
        self.collectively(team, |team| _ = team.collect_into(source.read(), dest.write()))
    }

    #[inline(always)]
    pub fn fcollect(
        &self,
        team: TeamId,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        size: usize,
    ) -> c_int {
        self.collectively(
            team,
            #[inline(always)]
            |team| {
                let source = self.buffer(SOURCE, source, self.bytes(count, size));
                let dest = self.buffer(DESTINATION, dest, self.bytes(count, size * team.size()));
                if source.start() == dest.start() + team.rank() * count * size {
                    team.gather_all_in_place(dest.write());
                } else {
                    source.apart_from(
                        dest,
                        #[inline(always)]
                        |source| team.gather_all(source, dest.write()),
                    );
                }
            },
        )
    }

    pub fn alltoall(
        &self,
        team: TeamId,
        dest: *mut u8,
        source: *const u8,
        dest_stride: isize,
        source_stride: isize,
        count: usize,
        size: usize,
    ) -> c_int {
        self.collectively(
            team,
            #[inline(always)]
            |team| {
                let len = self.bytes(count, size * team.size());
                if len == 0 || (dest_stride, source_stride) == (1, 1) {
                    let (source, dest) =
                        (self.buffer(SOURCE, source, len), self.buffer(DESTINATION, dest, len));
                    return source.apart_from(
                        dest,
                        #[inline(always)]
                        |source| team.exchange(source, dest.write()),
                    );
                }
                if dest_stride.min(source_stride) < 1 {
                    self.refuse(format_args!(
                        "the strides are {dest_stride} and {source_stride}, but must be at least 1"
                    ));
                }
                let dest = Spread { first: dest, stride: dest_stride, count: len / size, size };
                let source = Spread { first: source.cast_mut(), stride: source_stride, ..dest };
                self.spread_place(DESTINATION, dest);
                self.spread_place(SOURCE, source);
                // SAFETY: both have been checked.
                unsafe {
                    let mut packed = source.pack();
                    team.exchange_in_place(&mut packed);
                    dest.unpack(&packed);
                }
            },
        )
    }

    #[inline(always)]
    pub fn reduce(
        &self,
        team: TeamId,
        dest: *mut u8,
        source: *const u8,
        count: usize,
        size: usize,
        number: Number,
        reduction: Reduction,
        combiner: Combiner,
    ) -> c_int {
        let len = self.bytes(count, size);
        let buffers = (self.buffer(SOURCE, source, len), self.buffer(DESTINATION, dest, len));
        self.collectively(team, #[inline(always)] |team| {
            macro_rules! by_size {
                ($operator:expr, $($type:ty),*) => {
                    match size {
                        $(size if size == size_of::<$type>() => self.reduce_as::<$type>(team, buffers, $operator),)*
                        _ => unreachable!("no such type has {size} bytes"),
                    }
                };
            }
            match (reduction, number) {
                (_, Number::Other) => {
                    let combiner = combiner.expect("such a type brings its operator");
                    by_size!(Foreign(combiner), [u8; 8], [u8; 16]);
                }
                // Bits combine, and integers wrap, in the same way whatever their sign.
                (Reduction::And, _) => self.reduce_as::<u8>(team, buffers, BitAnd),
                (Reduction::Or, _) => self.reduce_as::<u8>(team, buffers, BitOr),
                (Reduction::Xor, _) => self.reduce_as::<u8>(team, buffers, BitXor),
                (Reduction::Sum, Number::Float) => by_size!(Sum, f32, f64),
                (Reduction::Sum, _) => by_size!(Sum, u8, u16, u32, u64),
                (Reduction::Prod, Number::Float) => by_size!(Product, f32, f64),
                (Reduction::Prod, _) => by_size!(Product, u8, u16, u32, u64),
                (Reduction::Max, Number::Float) => by_size!(Max, f32, f64),
                (Reduction::Max, Number::Signed) => by_size!(Max, i8, i16, i32, i64),
                (Reduction::Max, Number::Unsigned) => by_size!(Max, u8, u16, u32, u64),
                (Reduction::Min, Number::Float) => by_size!(Min, f32, f64),
                (Reduction::Min, Number::Signed) => by_size!(Min, i8, i16, i32, i64),
                (Reduction::Min, Number::Unsigned) => by_size!(Min, u8, u16, u32, u64),
            }
        })
    }

    #[inline(never)]
    fn reduce_as<T: Pod>(&self, team: &Team, (source, dest): (Buffer, Buffer), operator: impl Operator<T>) {
        if !(source.start() | dest.start()).is_multiple_of(align_of::<T>()) {
            self.refuse(format_args!("a buffer is not aligned to {} bytes", align_of::<T>()));
        }
        let target = || bytemuck::cast_slice_mut(dest.write());
        if source.start() == dest.start() {
            return foreign::reduce_all(team, None, target(), operator);
        }
        source.apart_from(dest, |source| {
            foreign::reduce_all(team, Some(bytemuck::cast_slice(source)), target(), operator)
        });
    }
}

/// An operator of C's, on `long double` or a complex type.
struct Foreign(unsafe extern "C" fn(*mut u8, *const u8));

impl<const N: usize> Operator<[u8; N]> for Foreign {
    fn apply(&self, mut left: [u8; N], right: [u8; N]) -> [u8; N] {
        // SAFETY: it was made for a type of this size.
        unsafe { self.0(left.as_mut_ptr(), right.as_ptr()) };
        left
    }
}
