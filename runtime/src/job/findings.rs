//! Brings all images' profiles and timelines to the first, which prints and writes them.

use crate::config::Config;
use crate::error::{Error, ErrorKind, say};
use crate::image::Image;
use crate::observe::{Observer, Summary};
use crate::team::Team;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Setting, format!("--trace {}: {error}", path.display()))
}

/// Finds out before a long run, and leaves an earlier trace whole until there is a new one.
pub(super) fn check_trace_file(config: &Config) -> Result<(), Error> {
    let check = |path: &Path| {
        File::options()
            .append(true)
            .create(true)
            .open(path)
            .map(drop)
            .map_err(|error| unwritable(path, &error))
    };
    config.trace.as_deref().map_or(Ok(()), check)
}

/// Collective over the world.
pub(super) fn report(image: &Image, observer: &Observer, config: &Config) {
    let (mut summary, events) = observer.conclude(image.actor.image, image.node(), image.rank());
    summary.messages.insert(image.node(), image.network_messages());
    let merge = |team: &Team, summary: Option<Summary>| {
        let json = summary.map_or(Vec::new(), |summary| serde_json::to_vec(&summary).expect("plain data"));
        let all = team.gather_uneven(&json, 0);
        all.pieces().filter_map(|json| serde_json::from_slice(json).ok()).reduce(Summary::merge)
    };
    let of_job = merge(image.world(), merge(image.node_team(), Some(summary)));
    of_job.filter(|_| config.profile).inspect(|summary| say(summary));

    let Some(path) = &config.trace else { return };
    let events = image.world().gather_uneven(events.as_bytes(), 0);
    if let Some(events) = events.strip_suffix(b",\n") {
        let parts = [&b"{\"traceEvents\": [\n"[..], events, b"\n]}\n"];
        let written =
            File::create(path).and_then(|mut file| parts.iter().try_for_each(|part| file.write_all(part)));
        // The program's results are worth more than its trace, so this does not fail the job.
        written.unwrap_or_else(|error| say(&unwritable(path, &error)));
    }
}
