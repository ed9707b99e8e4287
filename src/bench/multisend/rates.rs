//! A variant's figures, and how they are printed: message rate against the number of threads.

use serde::Serialize;

use crate::bench::harness::Harness;
use crate::bench::units::{format_bytes, format_count, round_to};

pub struct Rates {
    pub variant: &'static str,
    pub sizes: Vec<usize>,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub threads: usize,
    /// For each size, the time divided by the messages of all threads.
    pub message_ns: Vec<f64>,
}

#[derive(Serialize)]
struct Timing {
    variant: &'static str,
    threads: usize,
    bytes: usize,
    ns: f64,
    messages_per_second: f64,
}

impl Rates {
    pub fn print(&self, harness: &mut Harness) {
        let Self { variant, sizes, columns } = self;
        let report = &mut harness.report;
        for &Column { threads, ref message_ns } in columns {
            for (&bytes, &ns) in sizes.iter().zip(message_ns) {
                report.point(variant, format_count(threads, "thread"), bytes, ns);
                let messages_per_second = round_to(per_second(ns), 1);
                report.record(&Timing { variant, threads, bytes, ns: round_to(ns, 1), messages_per_second });
            }
        }
        report.table_line(format_args!("\n{variant}: messages per second  PASS"));
        report.table_line(self.line("size", |column| format_count(column.threads, "thread")));
        for (size, &bytes) in sizes.iter().enumerate() {
            let rate = |column: &Column| format!("{:.0}", per_second(column.message_ns[size]));
            report.table_line(self.line(&format_bytes(bytes), rate));
        }
    }

    fn line(&self, label: &str, cell: impl Fn(&Column) -> String) -> String {
        let cells: String = self.columns.iter().map(|column| format!(" {:>12}", cell(column))).collect();
        format!("{label:>8}{cells}")
    }
}

fn per_second(ns: f64) -> f64 {
    1e9 / ns
}
