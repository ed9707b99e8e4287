//! Ping-pong by signalling puts, straight into the peer's piece of an array.

use anyhow::{Context, Result};
use parweave::bytemuck::{cast_slice, cast_slice_mut};
use parweave::{Image, Shared};

use super::cases::Work;
use super::messages::STEPS_CHECKED;
use super::pair::Pair;
use super::step_ns;
use crate::bench::buffer::allocate_pages;
use crate::bench::pattern::Payload;
use crate::bench::signals::{ONE_TO_ONE, Signals};
use crate::bench::touch::{WORD_BYTES, consume_words, produce};

struct Court {
    inbox: Shared<u64>,
    signals: Signals,
    pair: Option<Pair>,
}

impl Court {
    /// Collective.
    fn new(image: &Image, len: usize) -> Result<Self> {
        let pair = Pair::of(image.world());
        let inbox = allocate_pages(image.world(), len)?;
        let signals = Signals::new(image, ONE_TO_ONE, pair.map_or(image.rank(), |pair| pair.peer));
        Ok(Self { inbox, signals, pair })
    }

    /// One step: the sender calls `write` on its source, and the receiver `read` once the data is there.
    #[inline(always)]
    fn step(&self, step: usize, source: &mut [f64], write: impl FnOnce(&mut [f64]), read: impl FnOnce()) {
        let Some(pair) = self.pair else { return };
        if pair.sends_in(step) {
            write(source);
            self.inbox.put_signal(cast_slice(source), pair.peer, 0, self.signals.peers, 1);
        } else {
            self.signals.own.wait(1);
            read();
        }
    }
}

/// Collective.
pub fn one_way_ns(work: &mut Work, bytes: usize) -> Result<f64> {
    let len = bytes / WORD_BYTES;
    let court = Court::new(work.image, len)?;
    let source = &mut work.source[..len];
    let read = || consume_words(len, court.inbox.own_reader());
    Ok(step_ns(work.world, |step| court.step(step, source, |source| produce(source, step), read)))
}

/// Collective.
pub fn check(work: &mut Work, bytes: usize) -> Result<()> {
    let (rank, len) = (work.world.rank(), bytes / WORD_BYTES);
    let court = Court::new(work.image, len)?;
    let mut failure = None;
    for step in 0..STEPS_CHECKED {
        let payload = Payload::of(work.next_serial());
        let (source, result) = (&mut work.source[..len], &mut work.result[..len]);
        let read = || {
            court.inbox.get(cast_slice_mut(result), rank, 0);
            failure = failure.take().or(payload.check(result).err());
        };
        court.step(step, source, |source| payload.fill(source), read);
    }
    failure.map_or(Ok(()), Err).with_context(|| format!("image {rank}: signal_ping_pong of {bytes} bytes"))
}
