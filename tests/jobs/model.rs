//! Seeded random collectives, each compared with what one thread would compute.

use fastrand::Rng;
use parweave::{
    BitAnd, BitOr, BitXor, Entry, ExactSum, Exit, Image, Located, Max, Min, Operator, Pieces, Pod, Product,
    Sum, Team,
};
use std::fmt::Debug;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Broadcast,
    Scatter,
    Gather,
    GatherAll,
    Exchange,
    Reduce,
    ReduceAll,
    ReduceScatter,
    Scan,
    ExclusiveScan,
}
use Kind::*;

/// The bits of what the first member gets from an exclusive scan.
const IDENTITY: u64 = 77;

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
    Located<i16>: |bits| Located::new(bits as i16 % 3, (bits >> 32) as usize % 1000);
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

    fn share(&self, rank: usize, size: usize) -> Range<usize> {
        let start = |rank| (0..rank).map(|before| (self.count + size - 1 - before) / size).sum();
        start(rank)..start(rank + 1)
    }

    /// The serial model.
    fn expected<T: Sample>(&self, rank: usize, size: usize, operator: &impl Operator<T>) -> Vec<T> {
        let count = self.count;
        let block = |from, block: usize| {
            (block * count..(block + 1) * count).map(move |index| self.input(from, index))
        };
        let reduced = |ranks: usize| {
            move |index| {
                (0..ranks)
                    .map(|from| self.input(from, index))
                    .reduce(|a, b| operator.apply(a, b))
                    .unwrap_or(T::from_bits(IDENTITY))
            }
        };
        match self.kind {
            Gather | Reduce if rank != self.root => Vec::new(),
            Broadcast => block(self.root, 0).collect(),
            Scatter => block(self.root, rank).collect(),
            Gather | GatherAll => (0..size).flat_map(|from| block(from, 0)).collect(),
            Exchange => (0..size).flat_map(|from| block(from, rank)).collect(),
            Reduce | ReduceAll => (0..count).map(reduced(size)).collect(),
            ReduceScatter => self.share(rank, size).map(reduced(size)).collect(),
            Scan => (0..count).map(reduced(rank + 1)).collect(),
            ExclusiveScan => (0..count).map(reduced(rank)).collect(),
        }
    }

    /// The source, the destination before the call, and the destination after it.
    fn buffers<T: Sample>(&self, team: &Team, operator: &impl Operator<T>) -> (Vec<T>, Vec<T>, Vec<T>) {
        let (rank, size) = (team.rank(), team.size());
        let (source, expected) = (self.source(rank, size), self.expected(rank, size, operator));
        let mut destination = vec![T::from_bits(0xdead); expected.len()];
        if !self.in_place || source.is_empty() {
            (source, destination, expected)
        } else if self.kind == ReduceScatter {
            let mut after = source.clone();
            after[self.share(rank, size)].copy_from_slice(&expected);
            (Vec::new(), source, after)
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
            (ReduceScatter, false) => $on.reduce_scatter($source, $to, $operator),
            (ReduceScatter, true) => $on.reduce_scatter_in_place($to, $operator),
            (Scan, false) => $on.scan($source, $to, $operator),
            (Scan, true) => $on.scan_in_place($to, $operator),
            (ExclusiveScan, false) => $on.exclusive_scan($source, $to, $operator, T::from_bits(IDENTITY)),
            (ExclusiveScan, true) => $on.exclusive_scan_in_place($to, $operator, T::from_bits(IDENTITY)),
        }
    };
}

/// A random team of some members of `parent`, in a random order, and a seed that only they share.
pub fn random_team(parent: &Team, seed: u64) -> Option<(Team, u64)> {
    let (mut rng, rank, size) = (Rng::with_seed(seed), parent.rank(), parent.size());
    let (team, colour) = match rng.u8(..6) {
        0 => {
            let (start, stride) = (rng.usize(..size), rng.choice([-3isize, -2, -1, 1, 2]).unwrap());
            let room = if stride < 0 { start } else { size - 1 - start };
            (parent.strided(start, stride, room / stride.unsigned_abs() + 1)?, 0)
        }
        1 => (parent.one_per_node()?, 0),
        2 => {
            let grid = parent.grid(None, None);
            (grid.column().clone(), grid.position().1)
        }
        _ => {
            let (colours, keys) = (rng.usize(1..=2), rng.choice([1, 2, 1000]).unwrap());
            let (colour, key) =
                std::iter::repeat_with(|| (rng.usize(..colours), rng.usize(..keys))).nth(rank)?;
            (parent.split(colour, key), colour)
        }
    };
    Some((team, Rng::with_seed(seed ^ (colour as u64 + 1) << 20).u64(..1 << 60)))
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
        match self.shared.u8(..18) {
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
            11 => self.batch::<f64>(ExactSum),
            12 => self.batch::<Located<i16>>(Max),
            13 => self.uneven_batch::<u8>(),
            14 => self.uneven_batch::<u64>(),
            15 => self.uneven_batch::<[u8; 3]>(),
            _ => self.batch(compose),
        }
    }

    fn draw(&mut self, element_size: usize) -> Case {
        let (rng, size) = (&mut self.shared, self.team.size());
        let kind = rng
            .choice([
                Broadcast,
                Scatter,
                Gather,
                GatherAll,
                Exchange,
                Reduce,
                ReduceAll,
                ReduceScatter,
                Scan,
                ExclusiveScan,
            ])
            .unwrap();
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

    /// As [`Self::batch`], with the moves of pieces that differ in length.
    fn uneven_batch<T: Sample>(&mut self) {
        let cases = Vec::from_iter((0..self.shared.usize(1..=6)).map(|_| self.draw(size_of::<T>())));
        let (image, team, own) = (self.image, self.team, &mut self.own);
        let (rank, ranks) = (team.rank(), 0..team.size());
        let sent = |case: &Case| {
            Vec::from_iter(
                ranks
                    .clone()
                    .take(if case.is_split() { usize::MAX } else { 1 })
                    .map(|to| case.piece::<T>(rank, to)),
            )
        };
        let sources = Vec::from_iter(cases.iter().map(sent));
        let mut destinations = vec![Pieces::default(); cases.len()];
        image.scope(|scope| {
            for ((case, source), destination) in cases.iter().zip(&sources).zip(&mut destinations) {
                let team = team.with_sync(case.modes.0, case.modes.1);
                macro_rules! call {
                    ($on:expr) => {
                        match case.kind {
                            Gather | Reduce => _ = $on.gather_uneven_into(&source[0], destination, case.root),
                            Scatter | Scan => _ = $on.scatter_uneven_into(source, destination, case.root),
                            _ if case.is_split() => _ = $on.exchange_uneven_into(source, destination),
                            _ => _ = $on.collect_into(&source[0], destination),
                        }
                    };
                }
                if own.bool() { call!(team) } else { call!(team.start(scope)) }
            }
        });
        for (case, got) in cases.iter().zip(destinations) {
            let senders = match case.kind {
                Gather | Reduce if rank != case.root => 0..0,
                Scatter | Scan => case.root..case.root + 1,
                _ => ranks.clone(),
            };
            assert_eq!(got.count(), senders.len(), "{case:?}");
            got.pieces()
                .zip(senders)
                .for_each(|(got, from)| check(case, image, got, &case.piece(from, rank)));
        }
    }
}

/// A case as an uneven call. Each kind that has no such form stands for one that has.
impl Case {
    fn is_split(&self) -> bool {
        matches!(self.kind, Scatter | Scan | Exchange | ReduceScatter | ExclusiveScan)
    }

    /// Many are empty or short, whatever the length of the others.
    fn piece<T: Sample>(&self, from: usize, to: usize) -> Vec<T> {
        let to = if self.is_split() { to } else { 0 };
        let mut rng = Rng::with_seed(self.seed ^ (from as u64) << 32 ^ to as u64);
        let most = rng.choice([0, 3, self.count, self.count]).unwrap();
        (0..rng.usize(..=most)).map(|index| self.input(from, to << 24 ^ index)).collect()
    }
}

fn check<T: Sample>(case: &Case, image: &Image, got: &[T], expected: &[T]) {
    assert_eq!(got.len(), expected.len(), "{case:?}");
    if let Some(at) = got.iter().zip(expected).position(|(got, expected)| got != expected) {
        panic!("{case:?}: image {} has {:?} at {at}, not {:?}", image.rank(), got[at], expected[at]);
    }
}
