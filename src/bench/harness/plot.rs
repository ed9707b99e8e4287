//! `--plot`: a suite's times against size, as an SVG picture.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::bench::units::format_bytes;

const PANEL_WIDTH: u32 = 820;
const PANEL_HEIGHT: u32 = 460;
const LEGEND_WIDTH: u32 = 230;
const TITLE_HEIGHT: u32 = 44;
const FONT: &str = "sans-serif";
/// Dark enough for white paper. Further lines take them again, with other marks.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 100, 180),
    RGBColor(220, 90, 0),
    RGBColor(0, 150, 100),
    RGBColor(190, 60, 160),
    RGBColor(30, 30, 30),
    RGBColor(210, 170, 0),
    RGBColor(80, 185, 230),
    RGBColor(140, 80, 40),
];

/// Bytes and nanoseconds.
type Points = Vec<(usize, f64)>;
/// Things with names, in the order that they first came.
type Named<T> = Vec<(String, T)>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Panels of lines, to be written to a file.
pub struct Plot {
    file: PathBuf,
    title: String,
    panels: Named<Named<Points>>,
}

pub fn parse_file(text: &str) -> Result<PathBuf, &'static str> {
    let file = PathBuf::from(text);
    let is_svg = file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg"));
    if is_svg { Ok(file) } else { Err("only SVG is drawn, so the name must end in .svg") }
}

fn unwritable(file: &Path) -> String {
    format!("cannot write the plot to {}", file.display())
}

impl Plot {
    /// Fails now, rather than after a long run, if `file` cannot be written. It is left as it was.
    pub fn new(file: &Path, title: String) -> Result<Self> {
        let tried = match File::create_new(file) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                File::options().append(true).open(file).map(drop)
            }
            created => created.and_then(|_| fs::remove_file(file)),
        };
        tried.with_context(|| unwritable(file))?;
        Ok(Self { file: file.to_owned(), title, panels: Vec::new() })
    }

    /// Adds a point. Work without data has 0 `bytes`, and is drawn as a level line.
    pub fn add(&mut self, panel: String, line: String, bytes: usize, ns: f64) {
        // A logarithmic axis has no place for a time that the clock did not resolve.
        if ns > 0.0 && ns.is_finite() {
            entry(entry(&mut self.panels, panel), line).push((bytes, ns));
        }
    }

    pub fn write(&self) -> Result<()> {
        let points = || self.panels.iter().flat_map(|(_, lines)| lines).flat_map(|(_, points)| points);
        let sizes = || points().map(|&(bytes, _)| bytes).filter(|&bytes| bytes > 0);
        ensure!(sizes().next().is_some(), "nothing to plot: no work with a size was timed");
        let columns = self.panels.len().min(2);
        let rows = self.panels.len().div_ceil(columns);
        let mut svg = String::new();
        {
            let size = (PANEL_WIDTH * columns as u32, TITLE_HEIGHT + PANEL_HEIGHT * rows as u32);
            let picture = SVGBackend::with_string(&mut svg, size).into_drawing_area();
            picture.fill(&WHITE)?;
            let (title, body) = picture.split_vertically(TITLE_HEIGHT);
            title.draw_text(&self.title, &(FONT, 26).into(), (16, 12))?;
            // All panels have the same axes, so that the eye can compare them.
            let axes =
                (bounds(sizes().map(|bytes| bytes as f64), 2.0), bounds(points().map(|&(_, ns)| ns), 10.0));
            for (area, (name, lines)) in body.split_evenly((rows, columns)).iter().zip(&self.panels) {
                draw_panel(area, name, lines, axes)?;
            }
            picture.present()?;
        }
        fs::write(&self.file, svg).with_context(|| unwritable(&self.file))
    }
}

fn entry<T: Default>(named: &mut Named<T>, name: String) -> &mut T {
    let index = named.iter().position(|(other, _)| *other == name).unwrap_or_else(|| {
        named.push((name, T::default()));
        named.len() - 1
    });
    &mut named[index].1
}

/// The exponents of two different powers of `base` that enclose the values.
fn bounds(values: impl Iterator<Item = f64>, base: f64) -> (i32, i32) {
    let exponents = values.map(|value| value.log2() / base.log2());
    let (low, high) = exponents.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
    (low.floor() as i32, (high.ceil() as i32).max(low.floor() as i32 + 1))
}

/// Writes 10 to the power `exponent` nanoseconds.
fn format_decade(exponent: i32) -> String {
    let unit = exponent.clamp(0, 9) / 3;
    format!("{} {}", 10_f64.powi(exponent - 3 * unit), ["ns", "µs", "ms", "s"][unit as usize])
}

fn draw_panel(
    area: &Area,
    name: &str,
    lines: &Named<Points>,
    (x, y): ((i32, i32), (i32, i32)),
) -> Result<()> {
    let (area, legend) = area.split_horizontally(PANEL_WIDTH - LEGEND_WIDTH);
    // The axes are linear in the exponents, so that labels fall on whole powers.
    let (left, right) = (f64::from(x.0), f64::from(x.1));
    let mut chart = ChartBuilder::on(&area)
        .caption(name, (FONT, 20))
        .margin(12)
        .margin_right(30)
        .x_label_area_size(48)
        .y_label_area_size(76)
        .build_cartesian_2d(left..right, f64::from(y.0)..f64::from(y.1))?;
    let whole = |exponent: f64, format: fn(i32) -> String| match exponent.fract() == 0.0 {
        true => format(exponent as i32),
        false => String::new(),
    };
    chart
        .configure_mesh()
        .x_labels((x.1 - x.0 + 1).min(9) as usize)
        .y_labels((y.1 - y.0 + 1) as usize)
        .x_label_formatter(&|&exponent| whole(exponent, |exponent| format_bytes(1 << exponent)))
        .y_label_formatter(&|&exponent| whole(exponent, format_decade))
        .max_light_lines(0)
        .x_desc("size")
        .y_desc("time")
        .label_style((FONT, 16))
        .draw()?;

    for (index, (name, points)) in lines.iter().enumerate() {
        let colour = COLOURS[index % COLOURS.len()];
        let marks = [(4, colour.filled()), (4, colour.into()), (7, colour.into())];
        let (stroke, (radius, mark)) = (colour.stroke_width(2), marks[index / COLOURS.len() % marks.len()]);
        let row = 50 + 20 * index as i32;
        legend.draw(&PathElement::new([(0, row), (28, row)], stroke))?;
        let label = if let [(0, ns)] = points[..] {
            chart.draw_series(LineSeries::new([left, right].map(|x| (x, ns.log10())), stroke))?;
            format!("{name} (0 B)")
        } else {
            let places = points.iter().map(|&(bytes, ns)| ((bytes as f64).log2(), ns.log10()));
            chart.draw_series(LineSeries::new(places.clone(), stroke))?;
            chart.draw_series(places.map(|place| Circle::new(place, radius, mark)))?;
            legend.draw(&Circle::new((14, row), radius, mark))?;
            name.clone()
        };
        legend.draw_text(&label, &(FONT, 16).into(), (36, row - 6))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_enclose_the_values_and_have_a_length() {
        assert_eq!(bounds([8.0, 4096.0].into_iter(), 2.0), (3, 12));
        assert_eq!(bounds([8.0].into_iter(), 2.0), (3, 4));
        assert_eq!(bounds([0.5, 1001.0].into_iter(), 10.0), (-1, 4));
        assert_eq!([-1, 2, 3, 7, 10].map(format_decade), ["0.1 ns", "100 ns", "1 µs", "10 ms", "10 s"]);
    }
}
