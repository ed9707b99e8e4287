//! An image's calls in time, in bounded memory: once there are too many, the shortest make room.

use super::Key;
use super::summary::Totals;
use serde_json::{Value, json};
use std::time::Duration;

/// Calls that a job's timelines keep in all, which makes a file of about 80 MB.
const CALLS_PER_JOB: usize = 1 << 19;
const CALLS_PER_IMAGE: std::ops::RangeInclusive<usize> = 64..=1 << 16;

pub(super) struct Timeline {
    calls: Vec<(Key, Duration, Totals)>,
    /// Zero if the job is not traced.
    most: usize,
    /// Calls up to this long have been left out.
    cut_off: Option<Duration>,
}

impl Timeline {
    pub fn new(traced_images: Option<usize>) -> Self {
        let most =
            |images: usize| (CALLS_PER_JOB / images).clamp(*CALLS_PER_IMAGE.start(), *CALLS_PER_IMAGE.end());
        Self { calls: Vec::new(), most: traced_images.map_or(0, most), cut_off: None }
    }

    pub fn push(&mut self, key: Key, start: Duration, call: Totals) {
        if self.most == 0 || Some(call.time) <= self.cut_off {
            return;
        }
        self.calls.push((key, start, call));
        if self.calls.len() == self.most {
            let (_, (.., median), _) =
                self.calls.select_nth_unstable_by_key(self.most / 2, |(.., call)| call.time);
            self.cut_off = Some(median.time);
            self.calls.retain(|(.., call)| Some(call.time) > self.cut_off);
        }
    }

    /// Events in the Trace Event format, each followed by a comma. `line_of` names a call's line.
    pub fn events(&mut self, node: usize, rank: usize, line_of: impl Fn(Key) -> Value) -> String {
        if self.most == 0 {
            return String::new();
        }
        let micros = |time: Duration| time.as_nanos() as f64 / 1000.0;
        let name = match self.cut_off {
            Some(cut_off) => format!("image {rank} (calls over {cut_off:.1?})"),
            None => format!("image {rank}"),
        };
        // Viewers treat process and thread 0 as the system's.
        let (pid, tid) = (node + 1, rank + 1);
        let label =
            |what, name| json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}});
        self.calls.sort_unstable_by_key(|&(_, start, _)| start);
        let calls = self.calls.iter().map(|&(key, start, call)| {
            let args = json!({"line": line_of(key), "bytes": call.bytes, "waited_us": micros(call.waited)});
            json!({"ph": "X", "name": key.0, "pid": pid, "tid": tid, "ts": micros(start), "dur": micros(call.time), "args": args})
        });
        let labels = [label("process_name", format!("node {node}")), label("thread_name", name)];
        labels.into_iter().chain(calls).map(|event| format!("{event},\n")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::line::Line;

    #[test]
    fn a_full_timeline_keeps_the_longest_calls_of_the_whole_run() {
        let mut timeline = Timeline::new(Some(usize::MAX));
        for serial in 0..100_000 {
            let time =
                Duration::from_nanos(if serial % 10_000 == 0 { 1 << 20 } else { serial * 7919 % 1000 });
            timeline.push(
                ("call", Line::caller()),
                Duration::from_secs(serial),
                Totals { time, ..Totals::default() },
            );
            assert!(timeline.calls.len() < 64);
        }
        assert_eq!(timeline.calls.iter().filter(|(.., call)| call.time.as_nanos() == 1 << 20).count(), 10);
    }
}
