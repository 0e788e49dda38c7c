//! Histograms and scatter plots of a few columns.

use std::ops::Range;

use plotters::{coord::Shift, prelude::*};
use tiltflow_data::{Codec, Heading, Kind};
use tiltflow_kernels::{Purpose, Stream};

use super::{COLOURS, Drawn, FONT, Picture, clip, load_font, span, tick};

const MOST_COLUMNS: usize = 4;
const BINS: usize = 30;
const LEGEND_ROW: u32 = 22;

/// Rows of one colour.
pub(crate) struct Series {
    pub label: String,
    pub values: Vec<f64>,
}

/// The first few generated columns, numbers before others.
pub(crate) fn choose_columns(codec: &Codec) -> Vec<usize> {
    let mut columns = codec.generated.clone();
    columns.sort_by_key(|&column| (!codec.headings[column].is_numeric(), codec.headings[column].has_levels()));
    columns.truncate(MOST_COLUMNS);
    columns
}

/// A histogram of each column, with a scatter plot of each pair below. Two columns get the scatter plot alone.
pub(crate) fn pairs(headings: &[Heading], series: &[Series]) -> Picture {
    let width = headings.len();
    let column = |k: usize| -> Vec<Vec<f64>> {
        series.iter().map(|series| series.values.iter().skip(k).step_by(width).copied().collect()).collect()
    };
    let columns: Vec<_> = headings.iter().enumerate().map(|(k, heading)| (heading, column(k))).collect();
    let labels: Vec<&str> =
        series.iter().map(|series| series.label.as_str()).filter(|label| !label.is_empty()).collect();
    let (side, legend) = (if width <= 2 { 640 } else { 280 * width as u32 }, LEGEND_ROW * labels.len() as u32 + 8);
    Picture::draw((side, side + legend), |area| {
        for ((label, colour), row) in labels.iter().zip(COLOURS).zip(0..) {
            let y = (LEGEND_ROW * row + 16) as i32;
            area.draw(&Circle::new((80, y), 5, colour.filled()))?;
            area.draw(&Text::new(clip(label, 60), (92, y - 8), (FONT, 16)))?;
        }
        let area = area.margin(legend, 0, 0, 0);
        if let [x, y] = &columns[..] {
            return scatter(&area, (x.0, &x.1), (y.0, &y.1));
        }
        area.split_evenly((width, width)).iter().enumerate().try_for_each(|(cell, area)| {
            let (x, y) = (&columns[cell % width], &columns[cell / width]);
            match (cell % width).cmp(&(cell / width)) {
                std::cmp::Ordering::Less => scatter(area, (x.0, &x.1), (y.0, &y.1)),
                std::cmp::Ordering::Equal => histogram(area, (x.0, &x.1)),
                std::cmp::Ordering::Greater => Ok(()),
            }
        })
    })
}

/// The histogram of one column or the scatter plot of two, as an SVG element. Its text is escaped.
pub(crate) fn svg(axes: &[Axis]) -> String {
    load_font();
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (360, 250)).into_drawing_area();
    if let [across, up] = *axes { scatter(&area, across, up) } else { histogram(&area, axes[0]) }
        .and_then(|()| area.present())
        .expect("drawing in memory");
    drop(area);
    text
}

/// A column, with its values in each series.
pub(crate) type Axis<'a> = (&'a Heading, &'a [Vec<f64>]);

/// Leaves out the outer 0.2%, which would squeeze the rest into a corner.
fn extent((heading, series): Axis) -> Range<f64> {
    if heading.has_levels() {
        return -0.5..heading.levels.len().max(1) as f64 - 0.5;
    }
    let mut values: Vec<f64> = series.iter().flatten().copied().filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f64::total_cmp);
    let outer = values.len() / 500;
    span(values[outer..values.len() - outer].iter().copied())
}

fn label(heading: &Heading, value: f64, range: &Range<f64>) -> String {
    match heading.kind {
        Kind::Number | Kind::Integer => tick(value, range),
        Kind::Category | Kind::Boolean if value.fract() != 0.0 || value < 0.0 => String::new(),
        Kind::Category | Kind::Boolean => {
            heading.levels.get(value as usize).map_or(String::new(), |level| clip(level, 9))
        }
        Kind::Date | Kind::Datetime => heading.show(value).to_string().chars().take(10).collect(),
        Kind::Time => heading.show(value).to_string().chars().take(5).collect(),
    }
}

type Chart<'a, B> =
    ChartContext<'a, B, Cartesian2d<plotters::coord::types::RangedCoordf64, plotters::coord::types::RangedCoordf64>>;

fn frame<B: DrawingBackend>(
    area: &DrawingArea<B, Shift>,
    axes: [(&Heading, Range<f64>); 2],
    fill: impl FnOnce(&mut Chart<B>) -> Drawn<B>,
) -> Drawn<B> {
    let [(across, x), (up, y)] = axes;
    let mut chart = ChartBuilder::on(area)
        .margin(10)
        .x_label_area_size(36)
        .y_label_area_size(if up.is_numeric() { 62 } else { 92 })
        .build_cartesian_2d(x.clone(), y.clone())?;
    let (x_label, y_label) = (|value: &f64| label(across, *value, &x), |value: &f64| label(up, *value, &y));
    let ticks = if matches!(across.kind, Kind::Date | Kind::Datetime) { 3 } else { 5 };
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh().label_style((FONT, 13)).x_desc(clip(&across.name, 30)).y_desc(clip(&up.name, 30));
    mesh.x_labels(ticks).y_labels(5).x_label_formatter(&x_label).y_label_formatter(&y_label).draw()?;
    fill(&mut chart)
}

fn scatter<B: DrawingBackend>(area: &DrawingArea<B, Shift>, across: Axis, up: Axis) -> Drawn<B> {
    let (x, y, mut stream) = (extent(across), extent(up), Stream::new(0, Purpose::Sample));
    let mut jitter =
        |heading: &Heading| if heading.has_levels() { f64::from(stream.uniform() - 0.5) * 0.6 } else { 0.0 };
    frame(area, [(across.0, x.clone()), (up.0, y.clone())], |chart| {
        across.1.iter().zip(up.1).zip(COLOURS).try_for_each(|((xs, ys), colour)| {
            let points = xs.iter().zip(ys).filter(|&(a, b)| x.contains(a) && y.contains(b));
            chart
                .draw_series(
                    points.map(|(a, b)| {
                        Circle::new((a + jitter(across.0), b + jitter(up.0)), 2, colour.mix(0.45).filled())
                    }),
                )
                .map(drop)
        })
    })
}

fn histogram<B: DrawingBackend>(area: &DrawingArea<B, Shift>, axis: Axis) -> Drawn<B> {
    let (mut x, mut bins) = (extent(axis), BINS);
    if axis.0.has_levels() || axis.0.kind == Kind::Integer {
        // Each bin holds the same number of whole values.
        let (first, count) = (x.start.ceil(), (x.end.floor() - x.start.ceil() + 1.0).max(1.0));
        let each = (count / (2 * BINS) as f64).ceil();
        bins = (count / each).ceil() as usize;
        x = first - 0.5..first - 0.5 + each * bins as f64;
    }
    let step = (x.end - x.start) / bins as f64;
    let shares = |values: &Vec<f64>| {
        let mut shares = vec![0.0; bins];
        values
            .iter()
            .filter(|&value| x.contains(value))
            .for_each(|value| shares[(((value - x.start) / step) as usize).min(bins - 1)] += 1.0 / values.len() as f64);
        shares
    };
    let shares: Vec<Vec<f64>> = axis.1.iter().map(shares).collect();
    let top = shares.iter().flatten().fold(1e-3, |top, &share| share.max(top)) * 1.05;
    frame(area, [(axis.0, x.clone()), (&Heading::new("share", Kind::Number), 0.0..top)], |chart| {
        shares.iter().zip(COLOURS).try_for_each(|(shares, colour)| {
            let bar = |(bin, &share): (usize, &f64)| {
                Rectangle::new(
                    [(x.start + step * bin as f64, 0.0), (x.start + step * (bin + 1) as f64, share)],
                    colour.mix(0.45).filled(),
                )
            };
            chart.draw_series(shares.iter().enumerate().filter(|(_, share)| **share > 0.0).map(bar)).map(drop)
        })
    })
}
