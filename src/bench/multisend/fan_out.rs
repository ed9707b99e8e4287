//! A thread of image 0 for each target image, all sending at the same moment, round after round.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use parweave::{Image, Status};

use super::SENDER;
use super::completion::{Completion, Waiter};
use crate::bench::buffer::PageAligned;
use crate::bench::harness::{Harness, ThreadBarrier, slowest_seconds_with_threads};
use crate::bench::pattern::Payload;

pub const MOST_TARGETS: usize = 127;

/// From one element to 2 MiB, doubling.
pub fn sizes() -> Vec<usize> {
    (0..20).map(|doublings| size_of::<u32>() << doublings).collect()
}

/// One variant at one number of threads. Thread `t` sends to image `t + 1`.
pub struct FanOut<'a> {
    pub waiter: Waiter,
    pub threads: usize,
    pub sizes: &'a [usize],
    pub rounds: u32,
    pub sweep: u64,
}

/// The rounds of some sizes, with nothing between them that would let a late message catch up.
struct Pass {
    /// Indices into the sizes.
    sizes: Range<usize>,
    /// A timed pass writes and checks only each message's first element, which still shows its order.
    is_timed: bool,
}

/// What one target must get in one round.
struct Message {
    tag: u32,
    bytes: usize,
    payload: Payload,
    checked_len: usize,
}

impl Message {
    fn check(&self, status: Status, buffer: &[u32]) -> Result<()> {
        let found = (status.source, status.tag, status.bytes);
        let expected = (SENDER, self.tag, self.bytes);
        ensure!(found == expected, "the source, tag and bytes are {found:?}, expected {expected:?}");
        self.payload.check(&buffer[..self.checked_len])
    }
}

/// This image's buffers.
#[derive(Default)]
struct Buffers {
    /// For each thread, one of each size, since a request hands back only the part that it sent.
    sources: Vec<Vec<PageAligned<u32>>>,
    /// On a target, room for the largest size, so that a message out of order is received and named.
    result: Option<PageAligned<u32>>,
}

impl FanOut<'_> {
    /// Checks all sizes, then times each: the nanoseconds for each message of all threads. Collective.
    pub fn message_ns(&self, harness: &mut Harness) -> Result<Vec<f64>> {
        let image = harness.image;
        let mut buffers = harness.agree(self.buffers(image.rank()))?;
        let mut run =
            |sizes, is_timed| harness.agree(self.run(image, &Pass { sizes, is_timed }, &mut buffers));
        run(0..self.sizes.len(), false)?;
        let messages = self.threads as f64 * f64::from(self.rounds);
        (0..self.sizes.len()).map(|size| Ok(run(size..size + 1, true)? * 1e9 / messages)).collect()
    }

    fn buffers(&self, rank: usize) -> Result<Buffers> {
        let buffer = |&bytes: &usize| PageAligned::zeroed(bytes / size_of::<u32>());
        let mut buffers = Buffers::default();
        if rank == SENDER {
            let of_each_size = |_| self.sizes.iter().map(buffer).collect();
            buffers.sources = (0..self.threads).map(of_each_size).collect::<Result<_>>()?;
        } else if rank <= self.threads {
            buffers.result = self.sizes.last().map(buffer).transpose()?;
        }
        Ok(buffers)
    }

    fn message(&self, pass: &Pass, target: usize, size: usize, round: u32) -> Message {
        let bytes = self.sizes[size];
        Message {
            tag: size as u32 + 1,
            bytes,
            payload: Payload::of((self.sweep, self.waiter, self.threads, pass.is_timed, target, size, round)),
            checked_len: if pass.is_timed { 1 } else { bytes / size_of::<u32>() },
        }
    }

    /// Returns the slowest image's seconds.
    fn run(&self, image: &Image, pass: &Pass, Buffers { sources, result }: &mut Buffers) -> Result<f64> {
        let handle = &image.world().handle();
        let barrier = &ThreadBarrier::new(self.threads);
        let mut outcome = Ok(());
        // One scope for all threads, so that a request may outlive its thread's part in a round.
        let seconds = image.scope(|scope| {
            let completion = &Completion::new(self.waiter, self.threads, barrier);
            let jobs = sources.iter_mut().enumerate().map(|(thread, sources)| {
                let sized_sources = pass.sizes.clone().zip(&mut sources[pass.sizes.clone()]);
                move || {
                    let _guard = barrier.break_on_panic();
                    let target = thread + 1;
                    for (size, source) in sized_sources {
                        let mut source = &mut source[..];
                        for round in 0..self.rounds {
                            let message = self.message(pass, target, size, round);
                            message.payload.fill(&mut source[..message.checked_len]);
                            barrier.wait();
                            let request = handle.start(scope).send_mut(source, target, message.tag);
                            source = completion.complete(thread, request);
                        }
                    }
                }
            });
            slowest_seconds_with_threads(image, jobs, || {
                if let Some(result) = result {
                    outcome = self.receive(image, pass, result);
                }
            })
        });
        outcome.map(|()| seconds)
    }

    /// Receives every message even after a wrong one, or its sender would wait for ever.
    fn receive(&self, image: &Image, pass: &Pass, result: &mut [u32]) -> Result<()> {
        let rank = image.rank();
        let mut outcome = Ok(());
        for size in pass.sizes.clone() {
            for round in 0..self.rounds {
                let due = self.message(pass, rank, size, round);
                // Any tag, so that the runtime's order decides which message comes.
                let received = image.world().receive(result, SENDER, None);
                let checked = received.map_err(Into::into).and_then(|status| due.check(status, result));
                let place = || format!("image {rank}: round {round} of {} bytes", due.bytes);
                outcome = outcome.and(checked.with_context(place));
            }
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_catches_a_message_that_is_out_of_order_short_or_damaged() {
        let fan_out = FanOut { waiter: Waiter::Owner, threads: 1, sizes: &[8], rounds: 2, sweep: 0 };
        let pass = Pass { sizes: 0..1, is_timed: false };
        let [first, second] = [0, 1].map(|round| {
            let mut data = [0_u32; 2];
            fan_out.message(&pass, 1, 0, round).payload.fill(&mut data);
            data
        });
        let damaged = [second[0], !second[1]];
        let trials: [([&[u32]; 2], u32); 5] = [
            ([&first, &second], 1),
            ([&second, &first], 1),
            ([&first, &second], 2),
            ([&first, &second[..1]], 1),
            ([&first, &damaged], 1),
        ];
        let verdicts = parweave::Config::default().threads_per_node(2).run(|image| {
            trials.map(|(messages, tag)| {
                if image.rank() == SENDER {
                    messages.iter().for_each(|message| image.world().send(message, 1, tag));
                    return true;
                }
                fan_out.receive(image, &pass, &mut [0; 2]).is_ok()
            })
        });
        assert_eq!(verdicts.unwrap()[1], [true, false, false, false, false]);
    }
}
