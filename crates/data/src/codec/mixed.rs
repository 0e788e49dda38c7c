//! A table's generated columns, each as one or two variables.

use std::cmp::Reverse;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Encoded, coder::Coder, derived::Derived, scale::Limits};
use crate::{
    Column, Kind,
    column::{DAY, central_range, tally},
};

/// The states that all numeric columns may use between them, which keeps a wide table's rows short.
const STATE_BUDGET: usize = 512;
/// How many earlier date columns are tried as the start that a date follows.
const NEAREST_DATES: usize = 4;
/// How many columns are tried as the one that determines another, which keeps the search linear in a wide table.
const MOST_PARENTS: usize = 64;

/// What a variable measures of its column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Part {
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
    pub(super) fn of(self, column: usize, row: impl Fn(usize) -> f64) -> f64 {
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
pub(super) struct Variable {
    pub(super) column: usize,
    pub(super) part: Part,
    pub(super) coder: Coder,
}

impl Variable {
    /// Whether it is a whole column with several states and no real value.
    fn is_discrete(&self) -> bool {
        self.part == Part::Value && self.coder.reals() == 0 && self.coder.states() > 1
    }
}

/// The variables of a table, in the order that the model holds them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mixed {
    pub(super) variables: Vec<Variable>,
    pub(super) derived: Vec<Derived>,
}

impl Mixed {
    /// Fits the `generated` columns, each with its declared limits.
    pub(super) fn fit(columns: &[Column], generated: &[(usize, Limits)]) -> Self {
        let numeric = generated.iter().filter(|(column, _)| !columns[*column].heading.has_levels()).count();
        let most_atoms = (STATE_BUDGET / numeric.max(1)).clamp(2, 40);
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
                    (Kind::Time, _) | (_, Part::Clock) => {
                        Limits { min: Some(0.0), max: Some(DAY - 1e-6), ..Limits::default() }
                    }
                    // The years 1000 and 9998.
                    (Kind::Date | Kind::Datetime, Part::Value | Part::Day) => {
                        Limits { min: Some(-3.061e10), max: Some(2.533e11), ..Limits::default() }
                    }
                    _ => limits,
                };
                let limits = Limits { is_days: kind == Kind::Date || part == Part::Day, ..limits };
                let coder = if columns[column].heading.has_levels() {
                    Coder::of_levels(&values)
                } else {
                    Coder::of_numbers(&values, most_atoms, limits)
                };
                Variable { column, part, coder }
            })
        };
        let mut fitted: Vec<Variable> = generated.par_iter().enumerate().flat_map_iter(fit).collect();
        // A column can be determined only by one with at least as many states, so those come first.
        fitted
            .sort_by_key(|variable| Reverse(if variable.is_discrete() { variable.coder.states() } else { usize::MAX }));
        let mut mixed = Self { variables: Vec::new(), derived: Vec::new() };
        for variable in fitted {
            let values = |variable: &Variable| &columns[variable.column].values[..];
            let parents =
                mixed.variables.iter().enumerate().filter(|(_, parent)| parent.is_discrete() && variable.is_discrete());
            let rule = |(k, parent): (usize, &Variable)| {
                Derived::fit(variable.column, values(&variable), k, (&parent.coder, values(parent)))
            };
            match parents.take(MOST_PARENTS).find_map(rule) {
                Some(derived) => mixed.derived.push(derived),
                None => mixed.variables.push(variable),
            }
        }
        mixed
    }

    /// The log-probability that each derived column has its value in this row.
    fn rules(&self, row: impl Fn(usize) -> f64) -> impl Iterator<Item = (usize, f64)> {
        self.derived.iter().map(move |derived| {
            let parent = &self.variables[derived.parent];
            (derived.column, derived.log_probability(&parent.coder, row(parent.column), row(derived.column)))
        })
    }

    pub(super) fn reals(&self) -> usize {
        self.variables.iter().map(|variable| variable.coder.reals()).sum()
    }

    pub(super) fn shares(&self) -> Vec<Vec<f32>> {
        self.variables.iter().flat_map(|variable| variable.coder.shares()).collect()
    }

    pub(super) fn encode(&self, row: impl Fn(usize) -> f64, out: &mut Encoded) {
        for Variable { column, part, coder } in &self.variables {
            coder.encode(part.of(*column, &row), out);
        }
    }

    pub(super) fn log_stretch(&self, row: impl Fn(usize) -> f64) -> f64 {
        let stretches =
            self.variables.iter().map(|Variable { column, part, coder }| coder.log_stretch(part.of(*column, &row)));
        stretches.chain(self.rules(&row).map(|(_, log_probability)| log_probability)).sum()
    }

    /// The first column whose value is unlike any in training.
    pub(super) fn unknown(&self, row: impl Fn(usize) -> f64) -> Option<usize> {
        let is_unknown = |variable: &&Variable| {
            variable.part != Part::Clock && !variable.coder.knows(variable.part.of(variable.column, &row))
        };
        self.variables
            .iter()
            .find(is_unknown)
            .map(|variable| variable.column)
            .or_else(|| self.rules(&row).find(|(_, log_probability)| *log_probability < 0.0).map(|(column, _)| column))
    }

    pub(super) fn decode(&self, x: &[f32], row: &mut [f64]) -> bool {
        let mut overshoots = false;
        let (mut reals, mut blocks) = x.split_at(self.reals());
        for Variable { column, part, coder } in &self.variables {
            let (value, is_beyond) = coder.decode(&mut reals, &mut blocks);
            overshoots |= is_beyond;
            row[*column] = if *part == Part::Clock { row[*column] + value } else { value };
        }
        for derived in &self.derived {
            let parent = &self.variables[derived.parent];
            row[derived.column] = derived.value(&parent.coder, row[parent.column]);
        }
        // These keep the file's order, so each start is complete before it is used.
        for Variable { column, part, .. } in &self.variables {
            if let Part::Since(start) = *part {
                row[*column] += row[start];
            }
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
