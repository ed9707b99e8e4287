//! The small-message rate of any number of threads, on as few as two images.
//!
//! Threads of image 0 send windows, each under its own tag. They are dealt in turn to the other images,
//! whose own threads receive. `benches/threads_peer.c` does the same, step for step, and must change
//! with this file.

use anyhow::{Context, Result};
use parweave::{Handle, Image, Messenger};

use super::SENDER;
use crate::bench::buffer::PageAligned;
use crate::bench::harness::{Harness, median_step_ns, slowest_seconds_with_threads};
use crate::bench::pattern::Payload;
use crate::bench::touch::{WORD_BYTES, consume, produce};
use crate::bench::window::{self, Stream};

pub const SIZES: [usize; 3] = [8, 64, 512];
/// Several of the scheduler's time slices, since the threads may outnumber the cores.
const LEAST_BATCH_SECONDS: f64 = 0.02;
const STEPS_CHECKED: usize = 16;

/// This image's end of one thread's windows.
struct End {
    thread: usize,
    peer: usize,
    window: PageAligned<f64>,
}

impl End {
    fn stream<'a>(&self, handle: &'a Handle<Messenger>) -> Stream<'a> {
        Stream { handle, peer: self.peer, tag: 2 * self.thread as u32 }
    }
}

/// Checks and times windows, and returns the nanoseconds for each message of all threads. Collective.
pub fn message_ns(harness: &mut Harness, threads: usize, bytes: usize, sweep: u64) -> Result<f64> {
    let image = harness.image;
    let mut ends = harness.agree(own_ends(image, threads, bytes))?;
    let step_ns = median_step_ns(image.size(), LEAST_BATCH_SECONDS, |steps| {
        run_batch(
            image,
            &mut ends,
            steps,
            |window, _, step| produce(window, step),
            |window, _, _| consume(window),
        )
    });

    let payload = |thread: usize, step: usize| Payload::of((sweep, threads, bytes, thread, step));
    let mut outcome = Ok(());
    let write = |window: &mut [f64], thread, step| payload(thread, step).fill(window);
    run_batch(image, &mut ends, STEPS_CHECKED, write, |window, thread, step| {
        if outcome.is_ok() {
            outcome = payload(thread, step).check(window).with_context(|| {
                format!("image {}: window {step} of thread {thread}, messages of {bytes} bytes", image.rank())
            });
        }
    });
    harness.agree(outcome)?;
    Ok(step_ns / (threads * window::MESSAGES) as f64)
}

fn own_ends(image: &Image, threads: usize, bytes: usize) -> Result<Vec<End>> {
    let mut ends = Vec::new();
    for thread in 0..threads {
        let receiver = 1 + thread % (image.size() - 1);
        let peer = match image.rank() {
            SENDER => receiver,
            rank if rank == receiver => SENDER,
            _ => continue,
        };
        ends.push(End { thread, peer, window: PageAligned::zeroed(bytes / WORD_BYTES * window::MESSAGES)? });
    }
    Ok(ends)
}

/// Times `steps` windows from each thread. `write` and `read` get a window, its thread and its step.
fn run_batch(
    image: &Image,
    ends: &mut [End],
    steps: usize,
    write: impl Fn(&mut [f64], usize, usize) + Sync,
    mut read: impl FnMut(&[f64], usize, usize),
) -> f64 {
    let write = &write;
    let (sending, receiving) = ends.split_at_mut(if image.rank() == SENDER { ends.len() } else { 0 });
    let jobs = sending.iter_mut().map(|end| {
        // Its own, so that its panic ends the job instead of leaving the receiver waiting.
        let handle = image.world().handle();
        move || {
            for step in 0..steps {
                write(&mut end.window, end.thread, step);
                end.stream(&handle).send(&end.window);
            }
        }
    });
    let handle = image.world().handle();
    slowest_seconds_with_threads(image, jobs, || {
        for step in 0..steps {
            for end in &mut *receiving {
                end.stream(&handle).receive(&mut end.window, |window| read(window, end.thread, step));
            }
        }
    })
}
