//! The thread that called `run`. It finds out why images are stuck.
//!
//! Diagnosis lives here so that the calls themselves need none: an image that disagrees with
//! another never sees the post that it waits for, and falls asleep.

use super::census::Waves;
use super::ending::Ending;
use super::inquiry::Inquiry;
use super::report::Report;
use super::rivals::Rivals;
use super::stillness::Stillness;
use crate::base::error::{Error, ErrorKind, say};
use crate::engine::Runtime;
use crate::engine::membership::{LocalTeam, Registry};
use crate::transport::network::{Census, Notice, Question, Rest};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Acquire;
use std::thread;
use std::time::{Duration, Instant};

const PATROL_PERIOD: Duration = Duration::from_millis(50);
const PATROLS_PER_REMINDER: u64 = 2;
/// How long nothing may move before a node says what it waits for.
const STALL_REPORT_TIME: Duration = Duration::from_secs(60);
/// The same for the whole job, when every thread in it waits for another.
const BLOCKED_REPORT_TIME: Duration = Duration::from_secs(2);
/// How long a wait may hold an error up before that is said. It ends the job sooner if it is sure to be stuck.
const HELD_ERROR_TIME: Duration = Duration::from_secs(5);
/// A node that is alive answers a wave within this time, however busy its host.
const ANSWER_TIME: Duration = Duration::from_secs(5);

pub(super) struct Supervisor<'a> {
    runtime: &'a Runtime,
    registry: &'a Registry,
    stillness: Stillness<'a>,
    rivals: Rivals,
    stall_timeout: Option<Duration>,
    waves: Waves,
    patrols: u64,
    inquiries: u64,
    /// When the latest stall that needs no more reports began.
    reported_stall: Option<Instant>,
    has_noted_error: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        runtime: &'a Runtime,
        registry: &'a Registry,
        stillness: Stillness<'a>,
        rivals: Rivals,
        stall_timeout: Option<Duration>,
    ) -> Self {
        let waves = Waves::default();
        Self {
            runtime,
            registry,
            stillness,
            rivals,
            stall_timeout,
            waves,
            patrols: 0,
            inquiries: 0,
            reported_stall: None,
            has_noted_error: false,
        }
    }

    /// Returns once none of the images' threads is `running`, or the job has failed.
    pub fn watch(&mut self, running: &AtomicUsize, ending: &mut Ending<'_>) {
        let mut patrolled = Instant::now();
        loop {
            for notice in self.runtime.network.iter().flat_map(|network| network.take_notices()) {
                ending.heed(notice).into_iter().for_each(|notice| self.heed(notice));
            }
            if self.runtime.waiters.poison.is_set() || running.load(Acquire) == 0 {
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
        if let Some(panic) = self.stillness.held_panic() {
            return runtime.waiters.poison.record(Error::new(ErrorKind::Panic, panic));
        }
        if let Some((team, call)) = self.find_disagreement() {
            return self.tell_first_node(Notice::Disagreement { team, call });
        }
        if let Some(has_rivals) = runtime.waiters.crowded.then(|| self.rivals.look()).flatten() {
            runtime.waiters.note_rivals(has_rivals);
        }
        self.patrols += 1;
        if !self.has_noted_error
            && runtime.waiters.poison.is_fallible
            && let Some((image, wait)) = self.stillness.held_error(HELD_ERROR_TIME)
        {
            say(&format_args!(
                "image {} has an `Err` to return, but first waits in {wait}",
                runtime.rank_of(image)
            ));
            self.has_noted_error = true;
        }
        network
            .filter(|_| self.patrols.is_multiple_of(PATROLS_PER_REMINDER))
            .inspect(|network| network.send_reminders());
        if network.is_none() && self.stillness.is_deadlocked() {
            return self.conclude_deadlock();
        }
        let still_for = self.stillness.update();
        if runtime.node == 0 && self.waves.is_due(still_for, self.stall_timeout) {
            self.heed(Notice::Wave);
        }
        let unanswered_for = self.waves.unanswered_for().min(still_for);
        if runtime.node == 0
            && self.stall_timeout.is_some_and(|timeout| unanswered_for >= timeout.max(ANSWER_TIME))
        {
            let seconds = unanswered_for.as_secs();
            self.conclude_stall(&format!(
                "some node has not answered for {seconds} s, and the first has not moved"
            ));
        } else if still_for >= STALL_REPORT_TIME && self.is_stall_new() {
            let census = self.stillness.census();
            if census.anyone_waits && census.rest != Rest::Busy {
                let headline =
                    format!("nothing has moved on node {} for {} s", runtime.node, still_for.as_secs());
                say(&Report::from(self.inquiry().answer(Question::Waits)).under(&headline));
            }
        }
    }

    /// True once for each time that this node falls still.
    fn is_stall_new(&mut self) -> bool {
        self.reported_stall.replace(self.stillness.since) != Some(self.stillness.since)
    }

    /// Acts, on the first node, on the census of the whole job.
    fn judge(&mut self, census: Census) {
        let Census { rest, still_for, anyone_waits, has_panic, has_error, .. } = census;
        let headline = format!("nothing has moved for {} s", still_for.as_secs());
        let will_time_out = self.stall_timeout.is_some_and(|timeout| timeout <= STALL_REPORT_TIME);
        match rest {
            Rest::Deadlocked => self.conclude_deadlock(),
            Rest::Blocked if has_panic => {
                let mut report = self.ask(Question::Waits);
                let headline =
                    report.take_panic().unwrap_or_default() + "\nsince then, every thread is blocked";
                self.runtime.waiters.poison.record(Error::new(ErrorKind::Panic, report.under(&headline)));
            }
            Rest::Blocked if has_error => self.conclude_stall("every thread is blocked"),
            _ if rest == Rest::Busy || !anyone_waits => {}
            _ if self.stall_timeout.is_some_and(|timeout| still_for >= timeout) => {
                self.conclude_stall(&headline)
            }
            Rest::Blocked if still_for >= BLOCKED_REPORT_TIME && !will_time_out && self.is_stall_new() => {
                say(&self.ask(Question::Waits).under(&(headline + ", and every thread is blocked")));
            }
            _ => {}
        }
    }

    fn inquiry(&self) -> Inquiry<'_> {
        Inquiry { runtime: self.runtime, registry: self.registry, stillness: &self.stillness }
    }

    fn ask(&mut self, question: Question) -> Report {
        self.inquiries += 1;
        self.inquiry().ask(self.inquiries, question)
    }

    fn conclude_deadlock(&mut self) {
        let report = self.ask(Question::Waits);
        let headline = match report.any(|what| what.starts_with("return")) {
            true => "deadlock: an image has returned, and every other one waits",
            false => "deadlock: every image waits, and none can act",
        };
        self.runtime.waiters.suspect(Error::new(ErrorKind::Deadlock, report.under(headline)));
    }

    fn conclude_stall(&mut self, headline: &str) {
        let message = self.ask(Question::Waits).under(headline);
        self.runtime.waiters.suspect(Error::new(ErrorKind::Stall, message));
    }

    fn conclude_disagreement(&mut self, question: Question) {
        let report = self.ask(question);
        let headline = if report.any(|call| call.starts_with("return")) {
            "an image returned while others made a collective call"
        } else if report.any(|call| call.starts_with("drop of the team made")) {
            "an image dropped a team, or returned, while others made a collective call on it"
        } else {
            "images disagree on a collective call"
        };
        self.runtime.waiters.suspect(Error::new(ErrorKind::Disagreement, report.under(headline)));
    }

    fn find_disagreement(&self) -> Option<(u64, u64)> {
        let first = |team: &LocalTeam| {
            Some((team.roster.id, team.boards().find_map(|board| board.first_disagreement())?))
        };
        self.registry.local_teams().iter().find_map(|team| first(team))
    }

    fn tell_first_node(&mut self, notice: Notice) {
        match &self.runtime.network {
            Some(network) => network.notify(0, notice),
            None => self.heed(notice),
        }
    }

    fn heed(&mut self, notice: Notice) {
        let runtime = self.runtime;
        if runtime.waiters.poison.is_set() {
            return;
        }
        match notice {
            Notice::Disagreement { team, call } => self.conclude_disagreement(Question::Call { team, call }),
            Notice::Inquiry(number, question) => {
                runtime
                    .network()
                    .notify(0, Notice::Testimony(number, self.inquiry().answer(question).into()));
                // The first node reports this stall.
                self.is_stall_new();
            }
            Notice::Awaiting { team, call, signature } => {
                let differs = |team: Arc<LocalTeam>| {
                    team.boards()
                        .flat_map(|board| board.calls(call))
                        .any(|(_, own)| own.signature() != signature)
                };
                if self.registry.find(team).is_some_and(differs) {
                    self.tell_first_node(Notice::Disagreement { team, call });
                }
            }
            Notice::Wave => {
                self.waves
                    .pass_on(runtime, self.stillness.census())
                    .into_iter()
                    .for_each(|all| self.judge(all));
            }
            Notice::Census(subtree) => {
                self.waves.add(runtime, subtree).into_iter().for_each(|all| self.judge(all))
            }
            _ => {}
        }
    }
}
