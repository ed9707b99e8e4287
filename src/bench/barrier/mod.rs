//! `parweave bench barrier`: every kind of barrier, checked and then timed.

mod pollers;

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use parweave::{BarrierId, Image, Mismatch, Team};
use serde::Serialize;

use super::harness::{Benchmark, Harness, MOST_THREADS, Options, slowest_seconds};
use super::straggler;
use super::units::{format_count, microseconds_each, parse_count, parse_count_up_to, round_to};

#[derive(clap::Args)]
#[command(mut_arg("plot", |plot| plot.hide(true).value_parser(refuse_plot)))]
pub struct Barrier {
    /// Timed barriers of each kind
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    #[arg(value_parser = parse_count::<1>, allow_negative_numbers = true)]
    iterations: u32,

    /// Finish each split-phase barrier by polling try_wait, instead of wait
    #[arg(long = "try", conflicts_with = "blocking")]
    polling: bool,

    /// Make one blocking call, instead of notify and wait
    #[arg(long)]
    blocking: bool,

    /// Extra threads of each image that poll for active messages throughout
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = parse_count_up_to::<0, MOST_THREADS>, allow_negative_numbers = true)]
    pollers: u32,

    #[command(flatten)]
    options: Options,

    /// For each kind, how often this node's images have arrived at a warm-up barrier.
    #[arg(skip)]
    arrivals: [AtomicUsize; Kind::ALL.len()],
}

fn refuse_plot(_: &str) -> Result<std::path::PathBuf, &'static str> {
    Err("barriers have no size to draw their time against")
}

#[derive(Clone, Copy)]
enum Kind {
    Named,
    Anonymous,
    Mixed,
    Unnamed,
    Team,
    NonBlocking,
    Node,
}

impl Kind {
    const ALL: [Self; 7] =
        [Self::Named, Self::Anonymous, Self::Mixed, Self::Unnamed, Self::Team, Self::NonBlocking, Self::Node];

    fn name(self) -> &'static str {
        match self {
            Self::Named => "named",
            Self::Anonymous => "anonymous",
            Self::Mixed => "mixed",
            Self::Unnamed => "unnamed",
            Self::Team => "team",
            Self::NonBlocking => "non_blocking",
            Self::Node => "node",
        }
    }

    fn team(self, image: &Image) -> &Team {
        if matches!(self, Self::Node) { image.node_team() } else { image.world() }
    }

    /// What `rank` passes to the barrier, for the kinds that take an id.
    fn id(self, rank: usize, iteration: u32) -> Option<BarrierId> {
        match self {
            Self::Named => Some(BarrierId::Named(iteration)),
            Self::Mixed if rank % 2 != iteration as usize % 2 => Some(BarrierId::Named(iteration)),
            Self::Anonymous | Self::Mixed => Some(BarrierId::Anonymous),
            Self::Unnamed => Some(BarrierId::Unnamed),
            Self::Team | Self::NonBlocking | Self::Node => None,
        }
    }

    fn check_consensus(self, team: &Team, iteration: u32) -> Result<()> {
        if self.id(team.rank(), iteration).is_none() {
            return Ok(());
        }
        let is_named = |rank| matches!(self.id(rank, iteration), Some(BarrierId::Named(_)));
        let (found, expected) = (team.consensus(), (0..team.size()).any(is_named).then_some(iteration));
        ensure!(
            found == expected,
            "the consensus of iteration {iteration} is {found:?}, expected {expected:?}"
        );
        Ok(())
    }
}

#[derive(Serialize)]
struct Timing {
    kind: &'static str,
    iterations: u32,
    total_seconds: f64,
    mean_us: f64,
}

impl Benchmark for Barrier {
    fn name(&self) -> &'static str {
        "barrier"
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn run(&self, harness: &mut Harness) -> Result<()> {
        if self.pollers == 0 {
            return self.run_kinds(harness);
        }
        let threads = format_count(self.pollers, "polling thread");
        harness.report.table_line(format_args!("{threads} for each image"));
        pollers::beside(harness, self.pollers, |harness| self.run_kinds(harness))
    }
}

// An image that sees a failure still makes all the calls of its loop, or the others would wait for it.
impl Barrier {
    fn run_kinds(&self, harness: &mut Harness) -> Result<()> {
        let (image, iterations) = (harness.image, self.iterations);
        let calls = match (self.polling, self.blocking) {
            (true, _) => "notify and try_wait",
            (_, true) => "one blocking call",
            _ => "notify and wait",
        };
        let count = format_count(iterations, "iteration");
        harness.report.table_line(format_args!("{count} of each kind; the first four by {calls}\n"));
        harness.report.table_line(format_args!("{:12} {:>10} {:>10}", "kind", "total s", "mean us"));
        harness.report.expect_steps(Kind::ALL.len());
        for kind in Kind::ALL {
            let name = kind.name();
            let place = || format!("image {}: {name} barrier", image.rank());
            harness.report.begin_step(name);
            harness.agree(self.warm_up(image, kind).with_context(place))?;
            harness.agree(self.check_with_stragglers(image, kind).with_context(place))?;
            let seconds = harness.agree(self.time(image, kind).with_context(place))?;
            let mean_us = microseconds_each(seconds, iterations);
            harness.report.record(&Timing {
                kind: name,
                iterations,
                total_seconds: round_to(seconds, 6),
                mean_us,
            });
            harness.report.table_line(format_args!("{name:12} {seconds:10.3} {mean_us:10.3}  PASS"));
        }
        Ok(())
    }

    /// Runs barriers back to back, checking each one's consensus and that the whole node had arrived.
    fn warm_up(&self, image: &Image, kind: Kind) -> Result<()> {
        let arrivals = &self.arrivals[kind as usize];
        let mut outcome = Ok(());
        // At least two, so that every image takes both parts in the mixed kind.
        for iteration in 0..(self.iterations / 100).clamp(2, 100) {
            // Relaxed, because ordering memory is the barrier's job.
            arrivals.fetch_add(1, Ordering::Relaxed);
            let passed = self.pass(image, kind, iteration);
            let arrived =
                check_arrivals(arrivals.load(Ordering::Relaxed), image.node_team().size(), iteration);
            outcome = outcome.and(passed).and(arrived).and(kind.check_consensus(image.world(), iteration));
        }
        outcome
    }

    fn check_with_stragglers(&self, image: &Image, kind: Kind) -> Result<()> {
        let mut outcome = Ok(());
        straggler::check(kind.team(image), || keep_first_error(&mut outcome, self.pass(image, kind, 0)))?;
        outcome
    }

    fn time(&self, image: &Image, kind: Kind) -> Result<f64> {
        let mut outcome = Ok(());
        let seconds = slowest_seconds(image.world(), || {
            for iteration in 0..self.iterations {
                keep_first_error(&mut outcome, self.pass(image, kind, iteration));
            }
        });
        outcome.map(|()| seconds)
    }

    /// Goes through one barrier.
    fn pass(&self, image: &Image, kind: Kind, iteration: u32) -> Result<()> {
        let team = kind.team(image);
        match (kind.id(team.rank(), iteration), kind) {
            (Some(id), _) => {
                self.pass_with_id(team, id)
                    .map_err(|_| anyhow!("iteration {iteration} reported a false mismatch"))?;
            }
            (None, Kind::NonBlocking) => image.scope(|scope| team.start(scope).barrier().wait()),
            (None, _) => team.barrier(),
        }
        Ok(())
    }

    fn pass_with_id(&self, team: &Team, id: BarrierId) -> Result<(), Mismatch> {
        if self.blocking {
            return team.named_barrier(id);
        }
        let mut phase = team.notify(id);
        if !self.polling {
            return phase.wait(id);
        }
        loop {
            if let Some(outcome) = phase.try_wait(id) {
                return outcome;
            }
        }
    }
}

fn keep_first_error(outcome: &mut Result<()>, next: Result<()>) {
    if outcome.is_ok() {
        *outcome = next;
    }
}

fn check_arrivals(arrivals: usize, node_images: usize, iteration: u32) -> Result<()> {
    let due = node_images * (iteration as usize + 1);
    ensure!(arrivals >= due, "left iteration {iteration} before all images of its node had arrived");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_or_missing_consensus_is_caught() {
        let config = parweave::Config::default().threads_per_node(2);
        let verdicts = config.run(|image| {
            let world = image.world();
            let passes = |kind: Kind, iteration| kind.check_consensus(world, iteration).is_ok();
            world.named_barrier(BarrierId::Named(5)).unwrap();
            let after_named = [passes(Kind::Named, 5), passes(Kind::Named, 6), passes(Kind::Anonymous, 5)];
            world.named_barrier(BarrierId::Anonymous).unwrap();
            (after_named, [passes(Kind::Anonymous, 5), passes(Kind::Mixed, 5)])
        });
        assert_eq!(verdicts.unwrap(), [([true, false, false], [true, false]); 2]);
    }

    #[test]
    fn a_missing_arrival_is_caught() {
        assert!(check_arrivals(12, 4, 2).is_ok());
        assert!(check_arrivals(11, 4, 2).is_err());
    }
}
