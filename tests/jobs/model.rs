//! Seeded random collectives, each compared with what one thread would compute.

use fastrand::Rng;
use parweave::{BitAnd, BitOr, BitXor, Entry, Exit, Image, Max, Min, Operator, Pod, Product, Sum, Team};
use std::fmt::Debug;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Broadcast,
    Scatter,
    Gather,
    GatherAll,
    Exchange,
    Reduce,
    ReduceAll,
}
use Kind::*;

#[derive(Clone, Copy, Debug)]
struct Case {
    seed: u64,
    kind: Kind,
    count: usize,
    root: usize,
    in_place: bool,
    modes: (Entry, Exit),
}

/// An element type, and how to make one from random bits.
trait Sample: Pod + PartialEq + Debug + Send + Sync {
    fn from_bits(bits: u64) -> Self;
}

macro_rules! samples {
    ($($type:ty: |$bits:ident| $value:expr;)*) => {$(
        impl Sample for $type {
            fn from_bits($bits: u64) -> Self {
                $value
            }
        }
    )*};
}

samples! {
    u8: |bits| bits as u8;
    i16: |bits| bits as i16;
    i32: |bits| bits as i32;
    u64: |bits| bits;
    i128: |bits| i128::from(bits as i64) << (bits % 60);
    // Sums and products of these are exact in any order.
    f32: |bits| [1.0, -1.0][bits as usize % 2];
    f64: |bits| (bits % 2001) as f64 - 1000.0;
    [u8; 3]: |bits| [bits as u8, (bits >> 8) as u8, (bits >> 16) as u8];
    [u32; 2]: |bits| [bits as u32 | 1, (bits >> 32) as u32];
}

/// Composes maps `x -> a x + b`, which does not commute.
fn compose([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

impl Case {
    fn input<T: Sample>(&self, rank: usize, index: usize) -> T {
        let bits = (self.seed ^ (rank as u64) << 40 ^ index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        T::from_bits(bits ^ bits >> 29)
    }

    fn source<T: Sample>(&self, rank: usize, size: usize) -> Vec<T> {
        let blocks = match self.kind {
            Broadcast | Scatter if rank != self.root => 0,
            Scatter | Exchange => size,
            _ => 1,
        };
        (0..blocks * self.count).map(|index| self.input(rank, index)).collect()
    }

    /// The serial model.
    fn expected<T: Sample>(&self, rank: usize, size: usize, operator: &impl Operator<T>) -> Vec<T> {
        let count = self.count;
        let block = |from, block: usize| {
            (block * count..(block + 1) * count).map(move |index| self.input(from, index))
        };
        let reduced =
            |index| (0..size).map(|from| self.input(from, index)).reduce(|a, b| operator.apply(a, b));
        match self.kind {
            Gather | Reduce if rank != self.root => Vec::new(),
            Broadcast => block(self.root, 0).collect(),
            Scatter => block(self.root, rank).collect(),
            Gather | GatherAll => (0..size).flat_map(|from| block(from, 0)).collect(),
            Exchange => (0..size).flat_map(|from| block(from, rank)).collect(),
            Reduce | ReduceAll => (0..count).filter_map(reduced).collect(),
        }
    }

    /// The source, the destination before the call, and the destination after it.
    fn buffers<T: Sample>(&self, team: &Team, operator: &impl Operator<T>) -> (Vec<T>, Vec<T>, Vec<T>) {
        let (rank, size) = (team.rank(), team.size());
        let (source, expected) = (self.source(rank, size), self.expected(rank, size, operator));
        let mut destination = vec![T::from_bits(0xdead); expected.len()];
        if !self.in_place || source.is_empty() {
            (source, destination, expected)
        } else if source.len() < expected.len() {
            destination[rank * self.count..][..self.count].copy_from_slice(&source);
            (Vec::new(), destination, expected)
        } else if source.len() > expected.len() {
            (Vec::new(), source.clone(), source)
        } else {
            (Vec::new(), source, expected)
        }
    }
}

/// Makes the call on a `Team` or on a `Nonblocking`, whose methods have the same names.
macro_rules! call {
    ($on:expr, $case:expr, $source:expr, $to:expr, $operator:expr) => {
        match ($case.kind, $case.in_place) {
            (Broadcast, false) => $on.broadcast($source, $to, $case.root),
            (Broadcast, true) => $on.broadcast_in_place($to, $case.root),
            (Scatter, false) => $on.scatter($source, $to, $case.root),
            (Scatter, true) => $on.scatter_in_place($to, $case.root),
            (Gather, false) => $on.gather($source, $to, $case.root),
            (Gather, true) => $on.gather_in_place($to, $case.root),
            (GatherAll, false) => $on.gather_all($source, $to),
            (GatherAll, true) => $on.gather_all_in_place($to),
            (Exchange, false) => $on.exchange($source, $to),
            (Exchange, true) => $on.exchange_in_place($to),
            (Reduce, false) => $on.reduce($source, $to, $operator, $case.root),
            (Reduce, true) => $on.reduce_in_place($to, $operator, $case.root),
            (ReduceAll, false) => $on.reduce_all($source, $to, $operator),
            (ReduceAll, true) => $on.reduce_all_in_place($to, $operator),
        }
    };
}

/// Draws the same calls on every member of a team.
pub struct Model<'a> {
    image: &'a Image,
    team: &'a Team,
    shared: Rng,
    /// Choices on which members need not agree.
    own: Rng,
    /// The most bytes in a buffer.
    budget: usize,
}

impl<'a> Model<'a> {
    pub fn new(image: &'a Image, team: &'a Team, seed: u64, budget: usize) -> Self {
        Self {
            image,
            team,
            shared: Rng::with_seed(seed),
            own: Rng::with_seed(seed + 1 + image.rank() as u64),
            budget,
        }
    }

    /// Makes one to six calls of one element type, with no barrier between them.
    pub fn step(&mut self) {
        match self.shared.u8(..12) {
            0 => self.batch::<u8>(Sum),
            1 => self.batch::<u8>(BitAnd),
            2 => self.batch::<i16>(Min),
            3 => self.batch::<i32>(Product),
            4 => self.batch::<i32>(BitOr),
            5 => self.batch::<u64>(BitXor),
            6 => self.batch::<i128>(Max),
            7 => self.batch::<f32>(Product),
            8 => self.batch::<f64>(Sum),
            9 => self.batch::<f64>(Min),
            10 => self.batch(|a: [u8; 3], b: [u8; 3]| [a[0] ^ b[0], a[1], b[2]]),
            _ => self.batch(compose),
        }
    }

    fn draw(&mut self, element_size: usize) -> Case {
        let (rng, size) = (&mut self.shared, self.team.size());
        let kind = rng.choice([Broadcast, Scatter, Gather, GatherAll, Exchange, Reduce, ReduceAll]).unwrap();
        // The model of a reduction costs every member the whole team's data.
        let most = self.budget / element_size / if kind == Broadcast { 1 } else { size };
        let count = ((most as f64 + 2.0).powf(rng.f64()) - 1.0) as usize;
        let entry = rng.choice([Entry::No, Entry::My, Entry::My, Entry::My, Entry::All]).unwrap();
        let exit = rng.choice([Exit::No, Exit::My, Exit::My, Exit::My, Exit::All]).unwrap();
        Case {
            seed: rng.u64(..),
            kind,
            count,
            root: rng.usize(..size),
            in_place: rng.bool(),
            modes: (entry, exit),
        }
    }

    fn batch<T: Sample>(&mut self, operator: impl Operator<T> + Copy + Send) {
        let cases = Vec::from_iter((0..self.shared.usize(1..=6)).map(|_| self.draw(size_of::<T>())));
        let mut buffers = Vec::from_iter(cases.iter().map(|case| case.buffers::<T>(self.team, &operator)));
        let (image, team, own) = (self.image, self.team, &mut self.own);
        image.scope(|scope| {
            let mut requests = Vec::new();
            for (case, (source, destination, expected)) in cases.iter().zip(&mut buffers) {
                let team = team.with_sync(case.modes.0, case.modes.1);
                if own.bool() {
                    call!(team, case, source, destination, operator);
                    check(case, image, destination, expected);
                } else {
                    requests.push((
                        case,
                        call!(team.start(scope), case, source, destination, operator),
                        expected,
                    ));
                }
            }
            own.shuffle(&mut requests);
            for (case, request, expected) in requests {
                while own.bool() && !request.test() {}
                check(case, image, request.wait(), expected);
            }
        });
    }
}

fn check<T: Sample>(case: &Case, image: &Image, got: &[T], expected: &[T]) {
    assert_eq!(got.len(), expected.len());
    if let Some(at) = got.iter().zip(expected).position(|(got, expected)| got != expected) {
        panic!("{case:?}: image {} has {:?} at {at}, not {:?}", image.rank(), got[at], expected[at]);
    }
}
