//! What nodes have observed, in a form that can be sent to the first, which prints and writes it.

use super::observer::Observer;
use super::summary::Summary;
use crate::base::config::Config;
use crate::base::error::{Error, ErrorKind, say};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    summary: Summary,
    /// Each image's events for the trace, with its rank.
    events: Vec<(usize, String)>,
}

impl Findings {
    pub fn add(&mut self, other: Self) {
        self.summary = std::mem::take(&mut self.summary).merge(other.summary);
        self.events.extend(other.events);
    }

    /// How many nodes they come from.
    pub fn nodes(&self) -> usize {
        self.summary.messages.len()
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Setting, format!("--trace {}: {error}", path.display()))
}

/// Finds out before a long run. Leaves an earlier trace whole until there is a new one, and no empty file.
pub(crate) fn check_trace_file(config: &Config) -> Result<(), Error> {
    let Some(path) = &config.trace else { return Ok(()) };
    let checked = match File::create_new(path) {
        Ok(_) => std::fs::remove_file(path),
        Err(_) => File::options().append(true).create(true).open(path).map(drop),
    };
    checked.map_err(|error| unwritable(path, &error))
}

impl Observer {
    /// Those of this `node`, whose images start at `first_rank`, and which has sent so many `messages`.
    pub fn findings(&self, node: usize, first_rank: usize, messages: u64) -> Findings {
        let mut findings = Findings::default();
        findings.summary.messages.insert(node, messages);
        for (image, rank) in (0..self.records.len()).zip(first_rank..) {
            let (summary, events) = self.conclude(image, node, rank);
            findings.add(Findings { summary, events: vec![(rank, events)] });
        }
        findings
    }

    /// Prints the profile and writes the trace, as the settings ask. Once.
    pub fn publish(&self, findings: Findings) {
        self.published.call_once(|| self.write(findings));
    }

    fn write(&self, mut findings: Findings) {
        if self.prints_profile {
            say(&findings.summary);
        }
        if let Some(path) = &self.trace_file {
            findings.events.sort_unstable_by_key(|(rank, _)| *rank);
            let events = String::from_iter(findings.events.into_iter().map(|(_, events)| events));
            let parts = ["{\"traceEvents\": [\n", events.trim_end_matches(",\n"), "\n]}\n"];
            let written = File::create(path)
                .and_then(|mut file| parts.iter().try_for_each(|part| file.write_all(part.as_bytes())));
            // The program's results are worth more than its trace, so this does not fail the job.
            written.unwrap_or_else(|error| say(&unwritable(path, &error)));
        }
    }
}
