//! Whether a conditional model's intervals cover real rows as often as they claim.

use std::fmt;

use serde::{Deserialize, Serialize};
use tiltflow_data::names;
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_model::Given;
use tiltflow_trainer::Rows;

use crate::{Model, Observer, Result, Scoring, error::require};

/// Samples for each row. With the real value they make 20 ranks, of which 10 and 18 are the central 50% and 90%.
pub(crate) const DRAWS: usize = 19;
const MOST_LISTED: usize = 20;

/// How often one column's real value fell within the model's central intervals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// The column.
    pub column: String,
    /// The rows in which it was filled.
    pub rows: usize,
    /// The share within the 50% interval.
    pub within_50: f64,
    /// The share within the 90% interval.
    pub within_90: f64,
}

impl Coverage {
    /// Which way it errs, if by more than three standard errors.
    fn fault(&self) -> Option<&'static str> {
        let score =
            |found: f64, claimed: f64| (found - claimed) / (claimed * (1.0 - claimed) / self.rows as f64).sqrt();
        let worst = [score(self.within_50, 0.5), score(self.within_90, 0.9)]
            .into_iter()
            .max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        (worst.abs() > 3.0).then_some(if worst < 0.0 { "too narrow or off centre" } else { "too wide" })
    }
}

/// The coverage of each generated column that has an order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration(pub Vec<Coverage>);

impl fmt::Display for Calibration {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "coverage of the 50% and 90% intervals:")?;
        let mut columns: Vec<&Coverage> = self.0.iter().collect();
        columns.sort_by_key(|coverage| coverage.fault().is_none());
        for coverage in columns.iter().take(MOST_LISTED) {
            let (name, half, most) =
                (names::printable(&coverage.column), 100.0 * coverage.within_50, 100.0 * coverage.within_90);
            write!(out, "\n  {name}: {half:.0}% and {most:.0}% of {} rows", coverage.rows)?;
            coverage.fault().map_or(Ok(()), |fault| write!(out, " ({fault})"))?;
        }
        if columns.len() > MOST_LISTED { write!(out, "\n  and {} more", columns.len() - MOST_LISTED) } else { Ok(()) }
    }
}

impl Model<'_> {
    /// Checks the model's intervals against rows that it was not trained on.
    pub fn calibrate(&self, scoring: &Scoring, observer: &dyn Observer) -> Result<Calibration> {
        let columns = self.ordered_columns();
        require(!self.codec.is_counts(), "calibrate is not for counts: use compare")?;
        require(!columns.is_empty(), "the model generates no numbers or dates, so it has no intervals")?;
        let (observed, query) = self.observe(scoring, observer)?;
        let given = (0..observed.rows).map(|row| query.encoded(&self.codec, row)).collect();
        let real: Vec<f64> = (0..observed.rows)
            .flat_map(|row| columns.iter().map(move |&column| (row, column)))
            .map(|(row, column)| observed.value(row, column))
            .collect();
        self.coverage(&given, &real, scoring.seed, observer)
    }

    /// The same check on at most `most` of a run's held-out rows, if it is a conditional model of a table.
    pub(crate) fn calibrate_held_out(&self, Rows { dataset, split }: Rows, most: usize) -> Result<Option<Calibration>> {
        let (columns, held) = (self.ordered_columns(), &split.held[..split.held.len().min(most)]);
        if self.codec.conditions.is_empty() || self.codec.shape.is_some() || columns.is_empty() || held.is_empty() {
            return Ok(None);
        }
        let real = self.decode(&dataset.draw(held, &mut Stream::new(0, Purpose::Validation)), &columns);
        self.coverage(&held.iter().map(|&row| dataset.given(row)).collect(), &real, 0, &crate::Silent).map(Some)
    }

    fn ordered_columns(&self) -> Vec<usize> {
        self.codec.generated.iter().copied().filter(|&column| !self.codec.headings[column].has_levels()).collect()
    }

    /// `real` holds the ordered columns of each row of `given`.
    fn coverage(&self, given: &Given, real: &[f64], seed: u64, observer: &dyn Observer) -> Result<Calibration> {
        let (columns, root) = (self.ordered_columns(), Stream::new(seed, Purpose::Sample));
        let width = columns.len();
        // Each real value's rank among its samples, with ties broken at random, is uniform if the model is right.
        let ranks = |rows: std::ops::Range<usize>| {
            let samples = rows.start * DRAWS..rows.end * DRAWS;
            let made = self.sample_plain(samples, &root, |sample| given.row(sample / DRAWS), &columns)?;
            let rank = |cell: usize, made: &[f64]| {
                let count = |holds: fn(&f64, &f64) -> bool| {
                    made.iter().skip(cell % width).step_by(width).filter(|made| holds(made, &real[cell])).count() as f64
                };
                let (below, equal, above) = (count(f64::lt), count(f64::eq), count(f64::gt));
                let tie = f64::from(Stream::new(seed, Purpose::Validation).child(cell as u64).uniform());
                if real[cell].is_nan() {
                    f64::NAN
                } else {
                    (below + tie * (equal + 1.0)) / (below + equal + above + 1.0)
                }
            };
            Ok(rows
                .zip(made.chunks_exact(DRAWS * width))
                .flat_map(|(row, made)| (row * width..(row + 1) * width).map(move |cell| rank(cell, made)))
                .collect())
        };
        let ranks = self.collect_chunks(
            (given.rows(), (self.engine.chunk_rows(self.field.tokens()) / DRAWS).max(1)),
            observer,
            ranks,
        )?;
        let coverage = columns.iter().enumerate().map(|(k, &column)| {
            let ranks: Vec<f64> = ranks.iter().copied().skip(k).step_by(width).filter(|rank| !rank.is_nan()).collect();
            let within = |mass: f64| {
                ranks.iter().filter(|rank| (*rank - 0.5).abs() < mass / 2.0).count() as f64 / ranks.len() as f64
            };
            Coverage {
                column: self.codec.headings[column].name.clone(),
                rows: ranks.len(),
                within_50: within(0.5),
                within_90: within(0.9),
            }
        });
        Ok(Calibration(coverage.filter(|coverage| coverage.rows > 0).collect()))
    }
}
