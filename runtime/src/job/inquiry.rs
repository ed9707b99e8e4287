//! Asking the nodes what their images did, so that one message can name them all.

use super::report::Report;
use crate::network::{Network, Notice, Question};
use crate::progress::Runtime;
use crate::team::Registry;
use crate::wait::Sleeper;
use std::thread;
use std::time::{Duration, Instant};

/// How long a node waits for its images to reach a disputed call, so that the message names them too.
const STRAGGLER_TIME: Duration = Duration::from_millis(400);
/// How long the first node listens for the others.
const INQUIRY_TIME: Duration = Duration::from_millis(800);

#[derive(Clone, Copy)]
pub(super) struct Inquiry<'a> {
    pub runtime: &'a Runtime,
    pub registry: &'a Registry,
}

impl Inquiry<'_> {
    /// The answers of all nodes that give one in time. Only the first node asks.
    pub fn ask(self, question: Question) -> Report {
        let Some(network) = &self.runtime.network else { return self.own_answer(question).0 };
        (1..self.runtime.nodes()).for_each(|node| network.notify(node, Notice::Inquiry(question)));
        let start = Instant::now();
        let (mut report, mut expected) = self.own_answer(question);
        while start.elapsed() < INQUIRY_TIME && expected.is_none_or(|expected| report.images() < expected) {
            poll_for(network, Duration::from_millis(5));
            for notice in network.take_notices() {
                match notice {
                    Notice::Testimony { images, deed, concerned } => {
                        report.add(deed, images);
                        expected = concerned;
                    }
                    // What is asked about may be only its effect.
                    Notice::Failed(cause) => self.runtime.waiters.poison.record(cause),
                    _ => {}
                }
            }
        }
        report
    }

    pub fn answer(self, network: &Network, question: Question) {
        let (report, concerned) = self.own_answer(question);
        for (deed, images) in report.into_groups() {
            network.notify(0, Notice::Testimony { images, deed, concerned });
        }
    }

    pub fn who_waits(self, sleepers: &[Sleeper]) -> Report {
        sleepers.iter().map(|sleeper| (self.runtime.rank_of(sleeper.image), sleeper.what.clone())).collect()
    }

    /// What this node's images did, and how many in the whole job are concerned, if it knows.
    fn own_answer(self, question: Question) -> (Report, Option<usize>) {
        let Question::Call { team, call } = question else {
            return (self.who_waits(&self.runtime.waiters.bells.sleepers()), Some(self.runtime.size()));
        };
        // An image that is late may not even have joined the team yet.
        let all_made =
            || self.registry.find(team).is_some_and(|team| team.boards().all(|board| board.all_made(call)));
        let start = Instant::now();
        while start.elapsed() < STRAGGLER_TIME && !all_made() {
            thread::sleep(Duration::from_millis(1));
        }
        let Some(team) = self.registry.find(team) else { return (Report::default(), None) };
        let calls = team.boards().flat_map(|board| board.calls(call));
        (
            calls.map(|(image, call)| (self.runtime.rank_of(image), call.to_string())).collect(),
            Some(team.roster.size()),
        )
    }
}

/// The helper may be stopped, inside a call that has failed.
pub(super) fn poll_for(network: &Network, time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {
        if !network.poll() {
            thread::sleep(Duration::from_millis(1));
        }
    }
}
