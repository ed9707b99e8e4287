//! A suite's output. Every image makes the same calls, and only image 0's have an effect.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use parweave::Image;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::plot::Plot;
use super::progress;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for reading
    Table,
    /// A header, then one line for each result
    Csv,
    /// One object, printed at the end
    Json,
}

/// Where results go as they arrive.
enum Sink {
    Silent,
    Table,
    Csv { has_header: bool },
    Json(Document),
}

#[derive(Serialize)]
struct Document {
    suite: &'static str,
    nodes: usize,
    images: usize,
    passed: bool,
    results: Vec<Box<RawValue>>,
}

pub struct Report {
    sink: Sink,
    pub(super) plot: Option<Plot>,
    bar: ProgressBar,
    steps_begun: u64,
    /// Kept until all images can stop together.
    error: Option<io::Error>,
}

impl Report {
    pub(super) fn new(image: &Image, suite: &'static str, format: Format) -> Self {
        let (nodes, images) = (image.nodes(), image.size());
        let sink = match format {
            _ if image.rank() != 0 => Sink::Silent,
            Format::Table => Sink::Table,
            Format::Csv => Sink::Csv { has_header: false },
            Format::Json => Sink::Json(Document { suite, nodes, images, passed: false, results: Vec::new() }),
        };
        Self { sink, plot: None, bar: ProgressBar::hidden(), steps_begun: 0, error: None }
    }

    /// Shows a new progress bar, for work that is divided by `steps` calls of [`Self::begin_step`].
    pub fn expect_steps(&mut self, steps: usize) {
        if !matches!(self.sink, Sink::Silent) {
            self.bar.finish_and_clear();
            self.bar = progress::bar(steps);
            self.steps_begun = 0;
        }
    }

    /// Moves the bar. It is drawn only from calls on this type, so never during a measurement.
    pub fn begin_step(&mut self, label: impl Display) {
        self.bar.set_position(self.steps_begun);
        self.bar.set_message(label.to_string());
        self.steps_begun += 1;
    }

    /// Prints a line in the table format, and nothing in the others.
    pub fn table_line(&mut self, line: impl Display) {
        if matches!(self.sink, Sink::Table) {
            self.print(format!("{line}\n").as_bytes());
        }
    }

    /// Adds a flat struct to the CSV or JSON results, and nothing to a table.
    pub fn record(&mut self, result: &impl Serialize) {
        const FLAT: &str = "a result is a struct of numbers and words";
        match &mut self.sink {
            Sink::Silent | Sink::Table => {}
            Sink::Csv { has_header } => {
                let needs_header = !std::mem::replace(has_header, true);
                let mut writer = csv::WriterBuilder::new().has_headers(needs_header).from_writer(Vec::new());
                writer.serialize(result).expect(FLAT);
                self.print(&writer.into_inner().expect(FLAT));
            }
            Sink::Json(document) => document.results.push(to_raw_value(result).expect(FLAT)),
        }
    }

    /// Adds a point to a line in a panel of the plot, if there is a plot.
    pub fn point(&mut self, panel: impl Display, line: impl Display, bytes: usize, ns: f64) {
        if let Some(plot) = &mut self.plot {
            plot.add(panel.to_string(), line.to_string(), bytes, ns);
        }
    }

    /// Tells the user, on standard error, that the run differs from what was asked for.
    pub fn warn(&self, message: impl Display) {
        if !matches!(self.sink, Sink::Silent) {
            self.bar.suspend(|| eprintln!("warning: {message}"));
        }
    }

    pub(super) fn take_error(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err).context("cannot print the results")
    }

    pub(super) fn finish(mut self, passed: bool) -> Result<()> {
        self.bar.finish_and_clear();
        if let Sink::Json(document) = &mut self.sink {
            document.passed = passed;
            let text = serde_json::to_string_pretty(document)? + "\n";
            self.print(text.as_bytes());
        }
        self.take_error()?;
        self.plot.filter(|_| passed).map_or(Ok(()), |plot| plot.write())
    }

    fn print(&mut self, text: &[u8]) {
        if let Err(error) = self.bar.suspend(|| io::stdout().write_all(text)) {
            self.error.get_or_insert(error);
        }
    }
}
