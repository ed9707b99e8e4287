//! The thread that called `run`. It finds out why images are stuck, and ends a job that is broken.
//!
//! Diagnosis lives here so that the calls themselves need none: an image that disagrees with
//! another never sees the post that it waits for, and falls asleep.

use super::census::Waves;
use super::inquiry::{Inquiry, poll_for};
use crate::error::{Error, ErrorKind, say};
use crate::network::{Census, Fabric, Network, Notice, Question};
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
const PATROLS_PER_REMINDER: u64 = 2;
/// How long a broken job may take to end by itself.
const GRACE: Duration = Duration::from_millis(1500);
/// How long nothing may move before a node says what it waits for.
const STALL_REPORT_TIME: Duration = Duration::from_secs(60);
/// The same after a panic that has not ended the job, which is the likely cause.
const SUSPECT_STALL_TIME: Duration = Duration::from_millis(1500);

pub(super) struct Supervisor<'a> {
    runtime: &'a Runtime,
    inquiry: Inquiry<'a>,
    waves: Waves,
    patrols: u64,
    /// Whether the first node has said why the job failed.
    is_reported: bool,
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
        Self {
            runtime,
            inquiry: Inquiry { runtime, registry },
            waves: Waves::default(),
            patrols: 0,
            is_reported: false,
            crews,
            stall_timeout,
            reported_stall: None,
        }
    }

    /// Returns once none of the images' threads is `running`.
    pub fn watch(&mut self, running: &AtomicUsize) {
        let poison = &self.runtime.waiters.poison;
        let mut patrolled = Instant::now();
        loop {
            if let Some(network) = &self.runtime.network {
                network.take_notices().into_iter().for_each(|notice| self.heed(notice));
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
        let (runtime, network) = (self.runtime, self.runtime.network.as_ref());
        if let Some((team, call)) = self.find_disagreement() {
            return self.tell_first_node(Notice::Disagreement { team, call });
        }
        self.patrols += 1;
        network
            .filter(|_| self.patrols.is_multiple_of(PATROLS_PER_REMINDER))
            .inspect(|network| network.send_reminders());
        let sleepers = runtime.waiters.bells.sleepers();
        let is_stuck = self.covers_all(&sleepers, |_| true) && !network.is_some_and(Network::is_streaming);
        let Some(since) = sleepers.iter().map(|sleeper| sleeper.since).max().filter(|_| is_stuck) else {
            return;
        };
        match network {
            None if self.census().is_some() => return self.conclude_deadlock(),
            Some(_) if runtime.node == 0 => {
                self.waves.due(since).into_iter().for_each(|wave| self.heed(Notice::Wave(wave)))
            }
            _ => {}
        }

        let still = since.elapsed();
        let headline = format!("nothing has moved on node {} for {} s", runtime.node, still.as_secs());
        let timed_out = self.stall_timeout.is_some_and(|timeout| still >= timeout);
        let patience = if self.last_panic().is_some() { SUSPECT_STALL_TIME } else { STALL_REPORT_TIME };
        // An image whose other threads sleep may itself be computing.
        if timed_out && self.covers_all(&sleepers, |sleeper| sleeper.is_image) {
            self.tell_first_node(Notice::Stalled(headline));
        } else if (timed_out || still >= patience) && self.reported_stall != Some(since) {
            say(&self.with_panic(&self.inquiry.who_waits(&sleepers).under(&headline)));
            self.reported_stall = Some(since);
        }
    }

    /// Whether every image of the node has a sleeper that `counts`.
    fn covers_all(&self, sleepers: &[Sleeper], counts: fn(&Sleeper) -> bool) -> bool {
        let images = sleepers.iter().filter(|sleeper| counts(sleeper)).map(|sleeper| sleeper.image);
        FxHashSet::from_iter(images).len() == self.runtime.images()
    }

    /// This node's counts, if only traffic from another node could make it act again.
    fn census(&self) -> Option<Census> {
        let bells = &self.runtime.waiters.bells;
        let count = || {
            let traffic = self.runtime.network.as_ref().map_or(Some(Census::default()), Network::census);
            traffic.map(|traffic| Census { naps: bells.naps_taken(), ..traffic })
        };
        let before = count()?;
        let (sleepers, only_images_act) = self.runtime.without_handles(|| bells.sleepers());
        count().filter(|after| {
            *after == before && only_images_act && self.covers_all(&sleepers, |sleeper| sleeper.is_image)
        })
    }

    fn conclude_deadlock(&self) {
        let report = self.inquiry.ask(Question::Waits);
        let headline = match report.any(|what| what.starts_with("return")) {
            true => "deadlock: an image has returned, and every other one waits",
            false => "deadlock: every image waits, and none can act",
        };
        self.conclude(Error::new(ErrorKind::Deadlock, report.under(headline)));
    }

    /// Fails the job for what the supervisor has found.
    fn conclude(&self, finding: Error) {
        self.runtime.waiters.poison.record(Error::new(finding.kind(), self.with_panic(&finding)));
    }

    /// A panic that is still unwinding, or that rayon holds until a join, may be behind a finding.
    fn with_panic(&self, finding: &dyn Display) -> String {
        match self.last_panic() {
            Some(panic) => format!("{finding}\nnote: earlier, {panic}"),
            None => finding.to_string(),
        }
    }

    fn last_panic(&self) -> Option<String> {
        self.crews.iter().find_map(|crew| crew.last_panic())
    }

    fn find_disagreement(&self) -> Option<(u64, u64)> {
        let first = |team: &Charter| {
            Some((team.roster.id, team.boards().find_map(|board| board.first_disagreement())?))
        };
        self.inquiry.registry.charters().iter().find_map(|team| first(team))
    }

    fn tell_first_node(&mut self, notice: Notice) {
        match &self.runtime.network {
            Some(network) => network.notify(0, notice),
            None => self.heed(notice),
        }
    }

    fn heed(&mut self, notice: Notice) {
        let runtime = self.runtime;
        self.is_reported |= matches!(notice, Notice::Reported);
        if runtime.waiters.poison.is_set() {
            return;
        }
        match notice {
            Notice::Failed(cause) => runtime.waiters.poison.record(cause),
            Notice::Disagreement { team, call } => self.conclude_disagreement(Question::Call { team, call }),
            Notice::Stalled(headline) => self
                .conclude(Error::new(ErrorKind::Stall, self.inquiry.ask(Question::Waits).under(&headline))),
            Notice::Inquiry(question) => self.inquiry.answer(runtime.network(), question),
            Notice::Testimony { .. } | Notice::Reported => {}
            Notice::Awaiting { team, call, signature } => {
                let differs = |team: Arc<Charter>| {
                    team.boards()
                        .flat_map(|board| board.calls(call))
                        .any(|(_, own)| own.signature() != signature)
                };
                if self.inquiry.registry.find(team).is_some_and(differs) {
                    self.tell_first_node(Notice::Disagreement { team, call });
                }
            }
            Notice::Wave(wave) => {
                if self.census().is_some_and(|own| self.waves.pass_on(runtime, runtime.network(), wave, own))
                {
                    self.conclude_deadlock();
                }
            }
            Notice::Census(wave, counts) => {
                if self.waves.add(runtime, runtime.network(), wave, counts) {
                    self.conclude_deadlock();
                }
            }
        }
    }

    fn conclude_disagreement(&self, question: Question) {
        let report = self.inquiry.ask(question);
        let headline = if report.any(|call| call.starts_with("return")) {
            "an image returned while others made a collective call"
        } else if report.any(|call| call.starts_with("drop of the team made")) {
            "an image dropped a team, or returned, while others made a collective call on it"
        } else {
            "images disagree on a collective call"
        };
        self.conclude(Error::new(ErrorKind::Disagreement, report.under(headline)));
    }

    fn wind_up(&self, cause: &Error, running: &AtomicUsize) {
        if let Some(network) = &self.runtime.network {
            // The first node speaks for all. Another does so only if that one does not seem to have.
            if self.runtime.node == 0 {
                (1..self.runtime.nodes()).for_each(|node| network.notify(node, Notice::Reported));
            } else {
                network.notify(0, Notice::Failed(cause.clone()));
                poll_for(network, GRACE);
            }
            if !self.is_reported
                && !network.take_notices().iter().any(|notice| matches!(notice, Notice::Reported))
            {
                say(cause);
            }
            // Aborting at once can make the launcher drop the message.
            poll_for(network, Duration::from_millis(100));
            Fabric::abort(1);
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
