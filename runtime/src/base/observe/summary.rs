//! What some images did, in a form that can be sent, merged and printed.

use super::call::{Key, Totals};
use super::observer::Observer;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::{Duration, Instant};

/// Rows, and nodes, after which the profile only counts the rest.
const MOST_ROWS: usize = 40;
const MOST_NODES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
struct Row {
    totals: Totals,
    methods: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// By line, and then by operation.
    rows: BTreeMap<String, BTreeMap<String, Row>>,
    images: usize,
    elapsed: Duration,
    /// The image that waited least, and how long: all others were held up by it, directly or not.
    busiest: Option<(Duration, usize)>,
    /// Network messages by node.
    pub messages: BTreeMap<usize, u64>,
}

impl Observer {
    /// What the node's `image`-th image has done, and its events for the trace.
    pub(super) fn conclude(&self, image: usize, node: usize, rank: usize) -> (Summary, String) {
        let (mut record, now) = (self.records[image].lock(), Instant::now());
        // A call that a failure has cut short is most likely one that waits.
        for call in std::mem::take(&mut record.open) {
            let waited = now - call.start;
            record.count(call, self.epoch, now, waited);
        }
        // Naming a line of C reads debug information, so each is named once.
        let lines =
            HashMap::<Key, String>::from_iter(record.totals.keys().map(|&key| (key, key.1.to_string())));
        let mut summary = Summary { images: 1, elapsed: self.epoch.elapsed(), ..Summary::default() };
        for (&key, &totals) in &record.totals {
            let methods = record.methods.iter().filter(|((other, _), _)| *other == key);
            let methods = methods.map(|(&(_, method), &count)| (method.to_owned(), count)).collect();
            summary.add_row(lines[&key].clone(), key.0.to_owned(), Row { totals, methods });
        }
        summary.busiest = Some((summary.waited(), rank));
        (summary, record.timeline.events(node, rank, |key| lines[&key].as_str().into()))
    }
}

impl Summary {
    pub fn merge(mut self, other: Self) -> Self {
        for (line, operations) in other.rows {
            operations.into_iter().for_each(|(operation, row)| self.add_row(line.clone(), operation, row));
        }
        self.images += other.images;
        self.elapsed = self.elapsed.max(other.elapsed);
        self.busiest = self.busiest.into_iter().chain(other.busiest).min();
        self.messages.extend(other.messages);
        self
    }

    fn add_row(&mut self, line: String, operation: String, more: Row) {
        let row = self.rows.entry(line).or_default().entry(operation).or_default();
        row.totals.add(more.totals);
        more.methods.into_iter().for_each(|(method, count)| *row.methods.entry(method).or_default() += count);
    }

    fn rows(&self) -> impl Iterator<Item = (&str, &str, &Row)> {
        self.rows.iter().flat_map(|(line, operations)| {
            operations.iter().map(move |(operation, row)| (&**operation, &**line, row))
        })
    }

    fn waited(&self) -> Duration {
        self.rows().map(|(.., row)| row.totals.waited).sum()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (images, elapsed) = (self.images, self.elapsed);
        writeln!(f, "profile of {images} images over {elapsed:.1?}; figures are sums over the images")?;
        let mut rows = Vec::from_iter(self.rows());
        rows.sort_by_key(|(.., row)| std::cmp::Reverse(row.totals.time));
        let width = rows.iter().take(MOST_ROWS).map(|(_, line, _)| line.chars().count()).max().unwrap_or(0);
        let mut print = |[operation, calls, bytes, time, waited, line, methods]: [&str; 7]| {
            let text = format!(
                "  {operation:<19} {calls:>10} {bytes:>13} {time:>9} {waited:>9}  {line:<width$}  {methods}"
            );
            writeln!(f, "{}", text.trim_end())
        };
        print(["operation", "calls", "bytes", "time", "waiting", "line", "methods"])?;
        for (operation, line, Row { totals, methods }) in rows.iter().take(MOST_ROWS) {
            let name = |(method, count): (&String, _)| {
                if methods.len() == 1 { method.clone() } else { format!("{method} x{count}") }
            };
            let [calls, bytes] = [totals.calls, totals.bytes].map(|count| count.to_string());
            let [time, waited] = [totals.time, totals.waited].map(|time| format!("{time:.1?}"));
            print([
                operation,
                &calls,
                &bytes,
                &time,
                &waited,
                line,
                &Vec::from_iter(methods.iter().map(name)).join(", "),
            ])?;
        }
        if rows.len() > MOST_ROWS {
            writeln!(f, "  and {} more, which took less time", rows.len() - MOST_ROWS)?;
        }
        if let Some((least, image)) = self.busiest.filter(|_| images > 1) {
            let others = (self.waited() - least).div_f64((images - 1) as f64);
            writeln!(
                f,
                "  waited for most: image {image}. It waited {least:.1?}, and the others {others:.1?} each"
            )?;
        }
        let mut nodes = Vec::from_iter(&self.messages);
        nodes.sort_by_key(|&(_, sent)| std::cmp::Reverse(sent));
        let sent = Vec::from_iter(
            nodes.iter().take(MOST_NODES).map(|(node, sent)| format!("{sent} from node {node}")),
        );
        write!(f, "  network messages: {}", sent.join(", "))?;
        match nodes.split_at_checked(MOST_NODES) {
            Some((_, rest @ [.., (_, least)])) => {
                write!(f, ", and at least {least} from each of {} more", rest.len())
            }
            _ => Ok(()),
        }
    }
}
