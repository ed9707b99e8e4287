//! An image's calls in time, in bounded memory: once there are too many, the shortest make room.

use super::call::{Key, Totals};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Calls that a job's timelines keep in all, which makes a file of about 80 MB.
const CALLS_PER_JOB: usize = 1 << 19;
const CALLS_PER_IMAGE: std::ops::RangeInclusive<usize> = 64..=1 << 16;

pub(super) struct Timeline {
    /// With the thread that made each, and its start.
    calls: Vec<(Key, usize, Duration, Totals)>,
    /// Zero if the job is not traced.
    most: usize,
    /// Calls up to this long have been left out.
    cut_off: Option<Duration>,
}

/// Zero for an image's own thread, and otherwise different for every thread.
pub(super) fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed));
    if crate::base::wait::is_image() { 0 } else { NUMBER.with(|number| *number) }
}

impl Timeline {
    pub fn new(traced_images: Option<usize>) -> Self {
        let most =
            |images: usize| (CALLS_PER_JOB / images).clamp(*CALLS_PER_IMAGE.start(), *CALLS_PER_IMAGE.end());
        Self { calls: Vec::new(), most: traced_images.map_or(0, most), cut_off: None }
    }

    pub fn push(&mut self, key: Key, thread: usize, start: Duration, call: Totals) {
        if self.most == 0 || Some(call.time) <= self.cut_off {
            return;
        }
        self.calls.push((key, thread, start, call));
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
        let note = self.cut_off.map_or(String::new(), |cut_off| format!(" (calls over {cut_off:.1?})"));
        // Viewers treat process and thread 0 as the system's, and drop slices that overlap on one track.
        let (pid, tid) = (node + 1, |thread| if thread == 0 { rank + 1 } else { (1 << 30) + thread });
        let label = |what, thread, name| json!({"ph": "M", "name": what, "pid": pid, "tid": tid(thread), "args": {"name": name}});
        self.calls.sort_unstable_by_key(|&(_, _, start, _)| start);
        let calls = self.calls.iter().map(|&(key, thread, start, call)| {
            let args = json!({"line": line_of(key), "bytes": call.bytes, "waited_us": micros(call.waited)});
            json!({"ph": "X", "name": key.0, "pid": pid, "tid": tid(thread), "ts": micros(start), "dur": micros(call.time), "args": args})
        });
        let threads = BTreeSet::from_iter(self.calls.iter().map(|call| call.1).chain([0]));
        let tracks = threads.into_iter().map(|thread| {
            let whose = if thread == 0 { "" } else { "a thread of " };
            label("thread_name", thread, format!("{whose}image {rank}{note}"))
        });
        let labels = [label("process_name", 0, format!("node {node}"))].into_iter().chain(tracks);
        labels.chain(calls).map(|event| format!("{event},\n")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::line::SourceLine;

    #[test]
    fn a_full_timeline_keeps_the_longest_calls_of_the_whole_run() {
        let mut timeline = Timeline::new(Some(usize::MAX));
        for serial in 0..100_000 {
            let time =
                Duration::from_nanos(if serial % 10_000 == 0 { 1 << 20 } else { serial * 7919 % 1000 });
            timeline.push(
                ("call", SourceLine::caller()),
                0,
                Duration::from_secs(serial),
                Totals { time, ..Totals::default() },
            );
            assert!(timeline.calls.len() < 64);
        }
        assert_eq!(timeline.calls.iter().filter(|(.., call)| call.time.as_nanos() == 1 << 20).count(), 10);
    }
}
