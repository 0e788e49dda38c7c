//! A table's generated columns, each as one or two variables.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Encoded, coder::Coder, scale::Limits};
use crate::{
    Column, Kind,
    column::{DAY, central_range, tally},
};

/// The states that all numeric columns may use between them, which keeps a wide table's rows short.
const STATE_BUDGET: usize = 512;
/// How many earlier date columns are tried as the start that a date follows.
const NEAREST_DATES: usize = 4;

/// What a variable measures of its column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Value,
    /// The midnight before it.
    Day,
    /// The time since that midnight. Apart from the day, the daily rhythm is easy to learn.
    Clock,
    /// The time since an earlier column, as a trip's end follows its start.
    Since(usize),
}

impl Part {
    /// `row` gives the value of any column.
    fn of(self, column: usize, row: impl Fn(usize) -> f64) -> f64 {
        let to_microsecond = |seconds: f64| (seconds * 1e6).round() / 1e6;
        match self {
            Self::Value => row(column),
            Self::Day => (row(column) / DAY).floor() * DAY,
            Self::Clock => to_microsecond(row(column).rem_euclid(DAY)),
            Self::Since(start) => to_microsecond(row(column) - row(start)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Variable {
    column: usize,
    part: Part,
    coder: Coder,
}

/// The variables of a table, in the order that the model holds them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mixed(Vec<Variable>);

impl Mixed {
    /// Fits the `generated` columns, each with its declared limits.
    pub(super) fn fit(columns: &[Column], generated: &[(usize, Limits)]) -> Self {
        let numeric = generated.iter().filter(|(column, _)| !columns[*column].heading.has_levels()).count();
        let most_atoms = (STATE_BUDGET / numeric.max(1)).clamp(2, 32);
        let fit = |(position, &(column, limits)): (usize, &(usize, Limits))| {
            let kind = columns[column].heading.kind;
            let parts = match start_of(column, &generated[..position], columns) {
                Some(start) => vec![Part::Since(start)],
                None if kind == Kind::Datetime => vec![Part::Day, Part::Clock],
                None => vec![Part::Value],
            };
            parts.into_iter().map(move |part| {
                let rows = 0..columns[column].values.len();
                let mut values: Vec<f64> =
                    rows.map(|row| part.of(column, |column| columns[column].values[row])).collect();
                if part == Part::Clock && values.iter().any(|value| !value.is_nan()) {
                    // The day already says whether the cell is missing.
                    values.retain(|value| !value.is_nan());
                }
                let limits = match (kind, part) {
                    (Kind::Time, _) | (_, Part::Clock) => Limits { min: Some(0.0), max: Some(DAY - 1e-6), open: false },
                    // The years 1000 and 9998.
                    (Kind::Date | Kind::Datetime, Part::Value | Part::Day) => {
                        Limits { min: Some(-3.061e10), max: Some(2.533e11), open: false }
                    }
                    _ => limits,
                };
                let coder = if columns[column].heading.has_levels() {
                    Coder::of_levels(&values)
                } else {
                    Coder::of_numbers(&values, most_atoms, limits)
                };
                Variable { column, part, coder }
            })
        };
        Self(generated.par_iter().enumerate().flat_map_iter(fit).collect())
    }

    pub(super) fn reals(&self) -> usize {
        self.0.iter().map(|variable| variable.coder.reals()).sum()
    }

    pub(super) fn shares(&self) -> Vec<Vec<f32>> {
        self.0.iter().flat_map(|variable| variable.coder.shares()).collect()
    }

    pub(super) fn encode(&self, row: impl Fn(usize) -> f64, out: &mut Encoded) {
        for Variable { column, part, coder } in &self.0 {
            coder.encode(part.of(*column, &row), out);
        }
    }

    pub(super) fn log_stretch(&self, row: impl Fn(usize) -> f64) -> f64 {
        self.0.iter().map(|Variable { column, part, coder }| coder.log_stretch(part.of(*column, &row))).sum()
    }

    /// The first column whose value is unlike any in training.
    pub(super) fn unknown(&self, row: impl Fn(usize) -> f64) -> Option<usize> {
        let is_unknown = |variable: &&Variable| {
            variable.part != Part::Clock && !variable.coder.knows(variable.part.of(variable.column, &row))
        };
        self.0.iter().find(is_unknown).map(|variable| variable.column)
    }

    pub(super) fn decode(&self, x: &[f32], row: &mut [f64]) -> bool {
        let mut overshoots = false;
        let (mut reals, mut blocks) = x.split_at(self.reals());
        for Variable { column, part, coder } in &self.0 {
            let (value, is_beyond) = coder.decode(&mut reals, &mut blocks);
            overshoots |= is_beyond;
            row[*column] = match *part {
                Part::Value | Part::Day => value,
                Part::Clock => row[*column] + value,
                Part::Since(start) => row[start] + value,
            };
        }
        overshoots
    }
}

/// The earlier column of the same kind that this date follows most closely, if the gap varies less than the date does.
fn start_of(column: usize, earlier: &[(usize, Limits)], columns: &[Column]) -> Option<usize> {
    let Column { heading, values } = &columns[column];
    if !matches!(heading.kind, Kind::Date | Kind::Datetime) {
        return None;
    }
    let own = tally(values.iter().copied());
    let gap_range = |start: usize| {
        let pairs = || values.iter().zip(&columns[start].values);
        let is_complete = !own.is_empty() && pairs().all(|(end, start)| end.is_nan() || !start.is_nan());
        is_complete.then(|| (start, central_range(&tally(pairs().map(|(end, start)| end - start)))))
    };
    let alike =
        earlier.iter().rev().map(|(start, _)| *start).filter(|&start| columns[start].heading.kind == heading.kind);
    let closest = alike.take(NEAREST_DATES).filter_map(gap_range).min_by(|a, b| a.1.total_cmp(&b.1));
    closest.filter(|(_, range)| *range < central_range(&own)).map(|(start, _)| start)
}
