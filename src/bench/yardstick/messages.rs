//! The steps and checks of the cases that send tagged messages.

use anyhow::{Context, Result};

use super::cases::Work;
use super::pair::Pair;
use crate::bench::pattern::Payload;
use crate::bench::touch::{WORD_BYTES, consume, produce};
use crate::bench::window::{self, Stream};

const TAG: u32 = 0;
/// Even, so that ping-pong is checked in both directions.
pub const STEPS_CHECKED: usize = 4;

#[derive(Clone, Copy)]
pub enum Traffic {
    /// One message a step, its direction alternating.
    PingPong,
    /// A window a step from the leader, and one answer.
    Flood,
}

impl Traffic {
    pub const fn name(self) -> &'static str {
        match self {
            Self::PingPong => "ping_pong",
            Self::Flood => "flood",
        }
    }

    pub const fn messages_per_step(self) -> usize {
        match self {
            Self::PingPong => 1,
            Self::Flood => window::MESSAGES,
        }
    }
}

impl Work<'_> {
    #[inline(always)]
    pub fn message_step(&mut self, traffic: Traffic, bytes: usize, step: usize) {
        self.transfer(traffic, bytes, step, |source| produce(source, step), consume);
    }

    pub fn check_messages(&mut self, traffic: Traffic, bytes: usize) -> Result<()> {
        let rank = self.world.rank();
        let mut outcome = Ok(());
        for step in 0..STEPS_CHECKED {
            let serial = self.next_serial();
            let Some(Pair { peer, .. }) = self.pair else { continue };
            let (sent, due) = (Payload::of((serial, rank)), Payload::of((serial, peer)));
            let checked =
                self.transfer(traffic, bytes, step, |source| sent.fill(source), |got| due.check(got));
            outcome = outcome.and(checked.unwrap_or(Ok(())));
        }
        outcome.with_context(|| format!("image {rank}: {} of {bytes} bytes", traffic.name()))
    }

    /// One step: the sender calls `write` on its source, and the receiver `read` on its result.
    #[inline(always)]
    fn transfer<R>(
        &mut self,
        traffic: Traffic,
        bytes: usize,
        step: usize,
        write: impl FnOnce(&mut [f64]),
        read: impl FnOnce(&[f64]) -> R,
    ) -> Option<R> {
        let pair = self.pair?;
        let len = bytes / WORD_BYTES * traffic.messages_per_step();
        let (source, result) = (&mut self.source[..len], &mut self.result[..len]);
        let stream = Stream { handle: &self.handle, peer: pair.peer, tag: TAG };
        match traffic {
            Traffic::PingPong if pair.sends_in(step) => {
                write(source);
                self.world.send(source, pair.peer, TAG);
                None
            }
            Traffic::PingPong => {
                self.world.receive(result, pair.peer, TAG).expect("both ends use one size");
                Some(read(result))
            }
            Traffic::Flood if pair.leads => {
                write(source);
                stream.send(source);
                None
            }
            Traffic::Flood => Some(stream.receive(result, read)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receiver_catches_the_data_of_another_step() {
        let failures = parweave::Config::default().threads_per_node(2).run(|image| {
            let mut work = Work::new(image, 8 * window::MESSAGES).unwrap();
            if image.rank() == 0 {
                work.next_serial();
            }
            [Traffic::PingPong, Traffic::Flood].map(|traffic| work.check_messages(traffic, 8).is_err())
        });
        assert_eq!(failures.unwrap(), [[true, false], [true, true]]);
    }
}
