//! The checks that run before any timing, under every setting of a semaphore's options.

use anyhow::{Context, Result, ensure};
use parweave::{Image, SemaphoreKind, SemaphoreOptions, Shared};

use super::link::{Link, Put};
use super::{MOST_COUNT, Semaphores};
use crate::bench::harness::Harness;
use crate::bench::pattern::Payload;
use crate::bench::signals::{ONE_TO_ONE, Signals};

/// The image that all others signal to.
const COLLECTOR: usize = 0;

/// Collective.
pub fn run(harness: &mut Harness, link: &mut Link, suite: &Semaphores) -> Result<()> {
    let image = harness.image;
    let slots = harness.agree(image.world().allocate::<u32>(image.size()))?;
    let settings = settings();
    harness.report.expect_steps(settings.len());
    for (name, options) in settings {
        harness.report.begin_step(&name);
        let mut agree = |check: &str, outcome: Result<()>| {
            harness.agree(outcome.with_context(|| format!("image {}: {name}: {check}", image.rank())))
        };
        agree("own posts", own_posts(image, options, suite.count))?;
        agree("own puts", own_puts(link, options, suite.max_bytes.min(size_of::<u32>())))?;
        agree("partner's puts", partner_puts(link, options, suite))?;
        if !options.single_producer {
            agree("many producers", many_producers(image, options, &slots, suite.untimed_iterations_at(0)))?;
        }
        harness.report.table_line(format_args!("{name:42}  PASS"));
    }
    link.reconnect(ONE_TO_ONE);
    Ok(())
}

/// Every combination of options, and then the defaults.
fn settings() -> Vec<(String, SemaphoreOptions)> {
    let mut settings = Vec::new();
    for (kind, kind_name) in [(SemaphoreKind::Boolean, "boolean"), (SemaphoreKind::Counting, "counting")] {
        for (single_producer, producers) in [(false, "many producers"), (true, "one producer")] {
            for (single_consumer, consumers) in [(false, "many consumers"), (true, "one consumer")] {
                let options = SemaphoreOptions { kind, single_producer, single_consumer };
                settings.push((format!("{kind_name}, {producers}, {consumers}"), options));
            }
        }
    }
    settings.push(("default options".into(), SemaphoreOptions::default()));
    settings
}

fn counts(options: SemaphoreOptions) -> bool {
    matches!(options.kind, SemaphoreKind::Counting)
}

/// Each check makes its own semaphore, so that one with a single producer never has a second.
fn own_posts(image: &Image, options: SemaphoreOptions, count: u32) -> Result<()> {
    let semaphore = image.semaphore(options);
    let post = |amount| image.world().post(semaphore.id(), amount);
    ensure!(!semaphore.try_wait(1), "a new semaphore is not at zero");
    let amounts: &[u32] = if counts(options) { &[1, 5, count, MOST_COUNT] } else { &[1] };
    for &amount in amounts {
        post(amount);
        semaphore.wait(amount);
        ensure!(!semaphore.try_wait(1), "wait({amount}) left something behind");
        post(amount);
        ensure!(semaphore.try_wait(amount), "try_wait({amount}) failed after a post of as much");
        ensure!(!semaphore.try_wait(amount), "try_wait({amount}) took one post twice");
    }
    post(1);
    post(1);
    let held = if counts(options) { 2 } else { 1 };
    ensure!(!counts(options) || !semaphore.try_wait(3), "try_wait(3) succeeded after two posts");
    ensure!(semaphore.try_wait(held) && !semaphore.try_wait(1), "two posts did not leave {held}");
    Ok(())
}

fn own_puts(link: &mut Link, options: SemaphoreOptions, bytes: usize) -> Result<()> {
    let semaphore = link.image.semaphore(options);
    Put::SIGNALLING.into_iter().try_for_each(|put| {
        link.renew_source(bytes);
        link.send_to_self(&semaphore, put, bytes);
        semaphore.wait(1);
        link.check_inbox(bytes, link.image.rank()).context(put.name())
    })
}

/// Whole round trips, so that no put can land on data that is still being checked. Collective.
fn partner_puts(link: &mut Link, options: SemaphoreOptions, suite: &Semaphores) -> Result<()> {
    link.reconnect(options);
    let mut sizes: Vec<_> = [0].into_iter().chain(suite.sizes()).chain([suite.max_bytes]).collect();
    sizes.dedup();
    // The trips go on after a failure: the partner is waiting for them.
    let mut outcome = Ok(());
    for bytes in sizes {
        let trips = suite.untimed_iterations_at(bytes).div_ceil(2) as usize;
        for put in Put::SIGNALLING.into_iter().cycle().take(trips.max(Put::SIGNALLING.len())) {
            link.renew_source(bytes);
            if link.leads {
                link.send(put, bytes, 1);
            }
            link.receive(put);
            let checked = link.check_inbox(bytes, link.partner);
            outcome = outcome.and(checked.with_context(|| format!("{} of {bytes} bytes", put.name())));
            if !link.leads {
                link.send(put, bytes, 1);
            }
        }
    }
    outcome
}

/// All images signal to one: together if its semaphore counts, and otherwise in turn. Collective.
fn many_producers(image: &Image, options: SemaphoreOptions, slots: &Shared<u32>, rounds: u32) -> Result<()> {
    let (rank, images) = (image.rank(), image.size());
    let signals = Signals::new(image, options, COLLECTOR);
    let mut outcome = Ok(());
    for round in 0..rounds as usize {
        let producers = if counts(options) { 0..images } else { round % images..round % images + 1 };
        let payload = |producer: usize| Payload::of((round, producer));
        let mut value = [0];
        if producers.contains(&rank) {
            payload(rank).fill(&mut value);
            slots.put_signal(&value, COLLECTOR, rank, signals.peers, 1);
        }
        if rank == COLLECTOR {
            signals.own.wait(producers.len() as u32);
            for producer in producers {
                slots.get(&mut value, COLLECTOR, producer);
                let checked = payload(producer).check(&value);
                outcome =
                    outcome.and(checked.with_context(|| format!("round {round}, from image {producer}")));
            }
            slots.fill(0, COLLECTOR, 0..images);
        }
        image.world().barrier();
    }
    outcome
}
