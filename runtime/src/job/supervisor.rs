//! The thread that called `run`. It finds out why images are stuck, and ends a job that is broken.
//!
//! Diagnosis lives here so that the calls themselves need none: an image that disagrees with
//! another never sees the post that it waits for, and falls asleep.

use super::report::{Report, say};
use crate::error::{Error, ErrorKind};
use crate::network::{Fabric, Network, Notice};
use crate::progress::Runtime;
use crate::team::{Charter, Registry};
use crate::wait::{Crew, Sleeper};
use rustc_hash::FxHashSet;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};
use std::thread;
use std::time::{Duration, Instant};

const PATROL_PERIOD: Duration = Duration::from_millis(50);
/// How long a node waits for its images to reach a disputed call, so that the message names them too.
const STRAGGLER_TIME: Duration = Duration::from_millis(400);
/// How long the first node listens for what the others' images called.
const INQUIRY_TIME: Duration = Duration::from_millis(800);
/// How long a broken job may take to end by itself.
const GRACE: Duration = Duration::from_millis(1500);
/// How long nothing may move before a node says what it waits for.
const STALL_REPORT_TIME: Duration = Duration::from_secs(60);

pub(super) struct Supervisor<'a> {
    runtime: &'a Runtime,
    registry: &'a Registry,
    crews: &'a [Arc<Crew>],
    stall_timeout: Option<Duration>,
    /// When the stall that was last reported began.
    reported_stall: Option<Instant>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        runtime: &'a Runtime,
        registry: &'a Registry,
        crews: &'a [Arc<Crew>],
        stall_timeout: Option<Duration>,
    ) -> Self {
        Self { runtime, registry, crews, stall_timeout, reported_stall: None }
    }

    /// Returns once none of the images' threads is `running`.
    pub fn watch(&mut self, running: &AtomicUsize) {
        let poison = &self.runtime.waiters.poison;
        let mut patrolled = Instant::now();
        loop {
            if let Some(network) = &self.runtime.network {
                network.take_notices().into_iter().for_each(|notice| self.heed(network, notice));
            }
            if let Some(cause) = poison.cause() {
                return self.wind_up(&cause, running);
            }
            if running.load(Acquire) == 0 {
                return;
            }
            if patrolled.elapsed() >= PATROL_PERIOD {
                self.patrol();
                patrolled = Instant::now();
            }
            thread::park_timeout(PATROL_PERIOD);
        }
    }

    fn patrol(&mut self) {
        let network = self.runtime.network.as_ref();
        if let Some((team, call)) = self.find_disagreement() {
            return match network {
                Some(network) => network.notify(0, Notice::Disagreement { team, call }),
                None => self.conclude(disagreement(self.testimony(team, call).0)),
            };
        }
        let (sleepers, only_images_act) =
            self.runtime.without_handles(|| self.runtime.waiters.bells.sleepers());
        let all_images = |counts: fn(&Sleeper) -> bool| {
            let images = FxHashSet::from_iter(
                sleepers.iter().filter(|sleeper| counts(sleeper)).map(|sleeper| sleeper.image),
            );
            images.len() == self.runtime.images()
        };
        let stuck = |headline: &str| self.who_waits(&sleepers).under(headline);
        if network.is_none() && only_images_act && all_images(|sleeper| sleeper.is_image) {
            return self.conclude(Error::new(
                ErrorKind::Deadlock,
                stuck("deadlock: every image waits, and none can act"),
            ));
        }

        let is_stuck = all_images(|_| true) && !network.is_some_and(Network::is_streaming);
        let Some(since) = sleepers.iter().map(|sleeper| sleeper.since).max().filter(|_| is_stuck) else {
            return;
        };
        let still = since.elapsed();
        let stall =
            || stuck(&format!("nothing has moved on node {} for {} s", self.runtime.node, still.as_secs()));
        let timed_out = self.stall_timeout.is_some_and(|timeout| still >= timeout);
        // An image whose other threads sleep may itself be computing.
        if timed_out && all_images(|sleeper| sleeper.is_image) {
            self.conclude(Error::new(ErrorKind::Stall, stall()));
        } else if (timed_out || still >= STALL_REPORT_TIME) && self.reported_stall != Some(since) {
            say(&self.with_panic(&stall()));
            self.reported_stall = Some(since);
        }
    }

    /// Fails the job for what the supervisor has found.
    fn conclude(&self, finding: Error) {
        self.runtime.waiters.poison.record(Error::new(finding.kind(), self.with_panic(&finding)));
    }

    /// A panic that is still unwinding, or that rayon holds until a join, may be behind a finding.
    fn with_panic(&self, finding: &dyn Display) -> String {
        match self.crews.iter().find_map(|crew| crew.last_panic()) {
            Some(panic) => format!("{finding}\nnote: earlier, {panic}"),
            None => finding.to_string(),
        }
    }

    fn who_waits(&self, sleepers: &[Sleeper]) -> Report {
        sleepers.iter().map(|sleeper| (self.runtime.rank_of(sleeper.image), sleeper.what.clone())).collect()
    }

    fn find_disagreement(&self) -> Option<(u64, u64)> {
        let first = |team: &Charter| {
            Some((team.roster.id, team.boards().find_map(|board| board.first_disagreement())?))
        };
        self.registry.charters().iter().find_map(|team| first(team))
    }

    /// What this node's images made of one call, and the size of their team, if it is here.
    fn testimony(&self, team: u64, call: u64) -> (Report, Option<usize>) {
        let Some(team) = self.registry.charters().into_iter().find(|charter| charter.roster.id == team)
        else {
            return (Report::default(), None);
        };
        let start = Instant::now();
        while start.elapsed() < STRAGGLER_TIME && !team.boards().all(|board| board.all_made(call)) {
            thread::sleep(Duration::from_millis(1));
        }
        let calls = team.boards().flat_map(|board| board.calls(call));
        (
            calls.map(|(image, call)| (self.runtime.rank_of(image), call.to_string())).collect(),
            Some(team.roster.size()),
        )
    }

    fn heed(&self, network: &Network, notice: Notice) {
        match notice {
            Notice::Failed(cause) => self.runtime.waiters.poison.record(cause),
            Notice::Disagreement { team, call } => self.conclude(self.inquire(network, team, call)),
            Notice::Inquiry { team, call } => {
                let (report, team_size) = self.testimony(team, call);
                for (call, images) in report.into_groups() {
                    network.notify(0, Notice::Testimony { images, call, team_size });
                }
            }
            Notice::Testimony { .. } => {}
        }
    }

    /// Asks every node about a call, so that one message can name all images.
    fn inquire(&self, network: &Network, team: u64, call: u64) -> Error {
        if let Some(cause) = self.runtime.waiters.poison.cause() {
            return cause;
        }
        (1..self.runtime.nodes()).for_each(|node| network.notify(node, Notice::Inquiry { team, call }));
        let start = Instant::now();
        let (mut report, mut size) = self.testimony(team, call);
        while start.elapsed() < INQUIRY_TIME && size.is_none_or(|size| report.images() < size) {
            poll_for(network, Duration::from_millis(5));
            for notice in network.take_notices() {
                if let Notice::Testimony { images, call, team_size } = notice {
                    size = team_size;
                    report.add(call, images);
                }
            }
        }
        disagreement(report)
    }

    fn wind_up(&self, cause: &Error, running: &AtomicUsize) {
        if let Some(network) = &self.runtime.network {
            // The first node speaks for all. Another does so only if that one does not abort.
            if self.runtime.node != 0 {
                network.notify(0, Notice::Failed(cause.clone()));
                poll_for(network, GRACE);
            }
            say(cause);
            // Aborting at once can make the launcher drop the message.
            thread::sleep(Duration::from_millis(100));
            Fabric::abort();
        }
        self.runtime.waiters.bells.ring_all();
        let (mut left, mut since) = (usize::MAX, Instant::now());
        while left != 0 {
            if std::mem::replace(&mut left, running.load(Acquire)) != left {
                since = Instant::now();
            } else if since.elapsed() >= GRACE {
                // Images that compute, or wait outside the runtime, cannot be unwound.
                say(cause);
                std::process::exit(1);
            } else {
                thread::park_timeout(PATROL_PERIOD);
            }
        }
    }
}

/// The helper may be stopped, inside a call that has failed.
fn poll_for(network: &Network, time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        if !network.poll() {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn disagreement(report: Report) -> Error {
    let headline = if report.any(|call| call.starts_with("return")) {
        "an image returned while others made a collective call"
    } else if report.any(|call| call.starts_with("drop of the team made")) {
        "an image dropped a team, or returned, while others made a collective call on it"
    } else {
        "images disagree on a collective call"
    };
    Error::new(ErrorKind::Disagreement, report.under(headline))
}
