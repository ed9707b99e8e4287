//! Asking the nodes what their images did, so that one message can name them all.

use super::report::Report;
use super::stillness::Stillness;
use crate::base::element::Element;
use crate::engine::membership::Registry;
use crate::engine::{Runtime, unread};
use crate::transport::network::{Notice, Question, Testimony};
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
    pub stillness: &'a Stillness<'a>,
}

impl Inquiry<'_> {
    /// The answers of all nodes that give one in time. Only the first node asks, each time under a new `number`.
    pub fn ask(self, number: u64, question: Question) -> Report {
        let Some(network) = &self.runtime.network else { return self.answer(question).into() };
        network.notify_others(|| Notice::Inquiry(number, question));
        let (start, mut others) = (Instant::now(), Vec::new());
        let mut report = Report::from(self.answer(question));
        let mut missing = self.runtime.nodes() - 1;
        while start.elapsed() < INQUIRY_TIME && missing > 0 && !report.is_whole() {
            for notice in network.await_notices(Duration::from_millis(5)) {
                match notice {
                    Notice::Testimony(asked, testimony) if asked == number => {
                        report.add(*testimony);
                        missing -= 1;
                    }
                    // What is asked about may be only its effect.
                    Notice::Failed(cause) => self.runtime.waiters.poison.record(cause),
                    other => others.push(other),
                }
            }
        }
        others.into_iter().for_each(|notice| network.notify(0, notice));
        report
    }

    /// What this node's images did.
    pub fn answer(self, question: Question) -> Testimony {
        let mut testimony = Testimony { panic: self.stillness.last_panic(), ..Testimony::default() };
        let deeds = match question {
            Question::Waits => {
                testimony.unread = unread(self.runtime);
                testimony.type_names = Element::known().map(|(key, name)| (key, name.to_owned())).collect();
                self.stillness.waits()
            }
            Question::Call { team, call } => {
                // An image that is late may not even have joined the team yet.
                let find = || self.registry.find(team);
                let all_made = || find().is_some_and(|team| team.boards().all(|board| board.all_made(call)));
                let start = Instant::now();
                while start.elapsed() < STRAGGLER_TIME && !all_made() {
                    thread::sleep(Duration::from_millis(1));
                }
                let team = find();
                testimony.concerned = team.as_ref().map(|team| team.roster.size());
                let calls = team.iter().flat_map(|team| team.boards()).flat_map(|board| board.calls(call));
                calls.map(|(image, call)| (image, call.to_string())).collect()
            }
        };
        for (image, mut deed) in deeds {
            if deed.starts_with("return") && self.stillness.has_returned_error(image) {
                deed += ", with an `Err` whose text `try_run` would show";
            }
            testimony.deeds.entry(deed).or_default().push(self.runtime.rank_of(image));
        }
        testimony
    }
}
