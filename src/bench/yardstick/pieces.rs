//! The steps and checks of the cases whose pieces may differ in length. Their elements have 32 bits.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use parweave::bytemuck::cast_slice_mut;
use parweave::{Pieces, Team};

use super::cases::Work;
use super::step_ns;
use crate::bench::pattern::Payload;
use crate::bench::touch::{consume, produce};
use crate::bench::uneven::{ELEMENT_BYTES, TURNS, check_pieces, piece_len};

/// Used in turn, because OpenSHMEM would need a barrier in each step to reuse a single one.
pub const COLLECT_DESTINATIONS: usize = 2;

/// One step of `collect`: calls `write` on this image's piece, and returns what it received.
#[inline(always)]
fn collect<'a>(work: &'a mut Work, len: usize, step: usize, write: impl FnOnce(&mut [u32])) -> &'a [u32] {
    let total = len * work.team.size();
    let source = &mut cast_slice_mut::<f64, u32>(&mut work.source)[..len];
    let result =
        &mut cast_slice_mut::<f64, u32>(&mut work.result)[step % COLLECT_DESTINATIONS * total..][..total];
    write(source);
    let received = work.team.collect_into(source, result);
    &result[..received]
}

/// Collective.
pub fn collect_ns(work: &mut Work, bytes: usize) -> Result<f64> {
    let len = bytes / ELEMENT_BYTES;
    Ok(step_ns(work.world, |step| consume(collect(work, len, step, |source| produce(source, step)))))
}

/// Collective.
pub fn check_collect(work: &mut Work, bytes: usize) -> Result<()> {
    let (team, len) = (work.team, bytes / ELEMENT_BYTES);
    let mut outcome = Ok(());
    for step in 0..TURNS {
        let serial = work.next_serial();
        let payload = |rank: usize| Payload::of((serial, rank));
        let received = collect(work, len, step, |source| payload(team.rank()).fill(source));
        outcome = outcome.and(check_pieces(received, (0..team.size()).map(|rank| (payload(rank), len))));
    }
    outcome.with_context(|| format!("image {}: collect of {bytes} bytes", work.image.rank()))
}

/// One image's side of `exchange_uneven` at one size.
struct Exchange<'a> {
    team: &'a Team,
    mean_len: usize,
    /// Where the piece for each rank lies in the source.
    sent: Vec<Range<usize>>,
    received: Pieces<u32>,
}

impl<'a> Exchange<'a> {
    fn new(team: &'a Team, bytes: usize) -> Self {
        let sent = vec![0..0; team.size()];
        Self { team, mean_len: bytes / ELEMENT_BYTES, sent, received: Pieces::default() }
    }

    /// Changes with each step, so that a receiver has to be told. A pair's two directions differ.
    fn piece_len(mean_len: usize, from: usize, to: usize, step: usize) -> usize {
        piece_len(mean_len, from + 3 * to + step)
    }

    /// Lays out this step's pieces end to end, calls `write` on them, and exchanges them.
    #[inline(always)]
    fn step(&mut self, buffer: &mut [f64], step: usize, write: impl FnOnce(&mut [u32], &[Range<usize>])) {
        let mut total = 0;
        for (to, place) in self.sent.iter_mut().enumerate() {
            *place = total..total + Self::piece_len(self.mean_len, self.team.rank(), to, step);
            total = place.end;
        }
        let source = &mut cast_slice_mut::<f64, u32>(buffer)[..total];
        write(source, &self.sent);
        let pieces = self.sent.iter().map(|place| &source[place.clone()]);
        self.team.exchange_uneven_into(pieces, &mut self.received);
    }

    fn checked_step(&mut self, buffer: &mut [f64], step: usize, serial: u64) -> Result<()> {
        let (rank, mean_len) = (self.team.rank(), self.mean_len);
        let payload = |from: usize, to: usize| Payload::of((serial, from, to));
        self.step(buffer, step, |source, places| {
            for (to, place) in places.iter().enumerate() {
                payload(rank, to).fill(&mut source[place.clone()]);
            }
        });
        let due = (0..self.team.size())
            .map(|from| (payload(from, rank), Self::piece_len(mean_len, from, rank, step)));
        let found: Vec<_> = self.received.pieces().map(<[u32]>::len).collect();
        let expected: Vec<_> = due.clone().map(|(_, len)| len).collect();
        ensure!(found == expected, "the lengths of the pieces are {found:?}, expected {expected:?}");
        check_pieces(&self.received, due)
    }
}

/// Collective.
pub fn exchange_ns(work: &mut Work, bytes: usize) -> Result<f64> {
    let mut exchange = Exchange::new(work.team, bytes);
    Ok(step_ns(work.world, |step| {
        exchange.step(&mut work.source, step, |source, _| produce(source, step));
        consume(&exchange.received);
    }))
}

/// Collective.
pub fn check_exchange(work: &mut Work, bytes: usize) -> Result<()> {
    let mut exchange = Exchange::new(work.team, bytes);
    let mut outcome = Ok(());
    for step in 0..TURNS {
        let serial = work.next_serial();
        outcome = outcome.and(exchange.checked_step(&mut work.source, step, serial));
    }
    outcome.with_context(|| format!("image {}: exchange_uneven of {bytes} bytes", work.image.rank()))
}
