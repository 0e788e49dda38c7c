//! Line charts.

use plotters::{coord::Shift, prelude::*};
use tiltflow_trainer::Record;

use super::{COLOURS, Drawn, FONT, Picture, span, tick};
use crate::Tradeoff;

/// The training and validation losses, without the first fall, which would flatten the rest.
pub(crate) fn losses(log: &[Record]) -> Picture {
    let shown = &log[log.len() / 10..];
    let line =
        |loss: fn(&Record) -> f32| shown.iter().map(|record| (record.step as f64, f64::from(loss(record)))).collect();
    let series =
        [("training", line(|record| record.train)), ("validation, averaged weights", line(|record| record.validation))];
    Picture::draw((720, 440), |area| lines(area, ["step", "loss"], &series, SeriesLabelPosition::UpperRight))
}

/// Fidelity and diversity against the guidance scale.
pub(crate) fn tradeoffs(rows: &[Tradeoff]) -> Picture {
    let mut rows = rows.to_vec();
    rows.sort_by(|a, b| a.guidance.total_cmp(&b.guidance));
    let line = |figure: fn(&Tradeoff) -> f64| rows.iter().map(|row| (f64::from(row.guidance), figure(row))).collect();
    let shares = [
        ("probability", line(|row| row.probability)),
        ("precision", line(|row| row.precision)),
        ("recall", line(|row| row.recall)),
    ];
    Picture::draw((1040, 440), |area| {
        let (left, right) = area.split_horizontally(520);
        lines(&left, ["guidance", "share"], &shares, SeriesLabelPosition::LowerMiddle)?;
        lines(
            &right,
            ["guidance", "nats"],
            &[("entropy, less the real rows'", line(|row| row.entropy))],
            SeriesLabelPosition::UpperRight,
        )
    })
}

fn lines<B: DrawingBackend>(
    area: &DrawingArea<B, Shift>,
    [across, up]: [&str; 2],
    series: &[(&str, Vec<(f64, f64)>)],
    legend: SeriesLabelPosition,
) -> Drawn<B> {
    let points = || series.iter().flat_map(|(_, points)| points);
    let (x, y) = (span(points().map(|point| point.0)), span(points().map(|point| point.1)));
    let mut chart = ChartBuilder::on(area)
        .margin(14)
        .x_label_area_size(44)
        .y_label_area_size(70)
        .build_cartesian_2d(x.clone(), y.clone())?;
    let (x_label, y_label) = (|value: &f64| tick(*value, &x), |value: &f64| tick(*value, &y));
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).bold_line_style(BLACK.mix(0.08)).label_style((FONT, 15)).x_desc(across).y_desc(up);
    mesh.x_labels(7).y_labels(7).x_label_formatter(&x_label).y_label_formatter(&y_label).draw()?;
    for ((label, points), colour) in series.iter().zip(COLOURS) {
        let line = LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2))
            .point_size(if points.len() < 20 { 3 } else { 0 });
        chart
            .draw_series(line)?
            .label(*label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)));
    }
    chart.configure_series_labels().position(legend).label_font((FONT, 15)).background_style(WHITE.mix(0.8)).draw()
}
