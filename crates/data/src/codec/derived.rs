//! Columns that another column determines, as a zone does its borough. A table gets every one right, and a network would not.

use serde::{Deserialize, Serialize};

use super::coder::Coder;

/// The rows that must repeat a state of the parent, so that the agreement is no accident.
const LEAST_REPEATS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Derived {
    pub column: usize,
    /// The position of the variable that determines it.
    pub parent: usize,
    /// Its value in each state of the parent. `None` is a missing cell.
    values: Vec<Option<f64>>,
    /// The log-probability of a row that breaks the rule: as if one more had been seen.
    log_exception: f64,
}

fn same(expected: Option<f64>, value: f64) -> bool {
    expected.map_or(value.is_nan(), |expected| expected == value)
}

impl Derived {
    /// `None` unless each state of the parent, whose coder and values are given, goes with one of `values`.
    pub fn fit(column: usize, values: &[f64], parent: usize, (coder, parent_values): (&Coder, &[f64])) -> Option<Self> {
        let states = coder.states();
        if values.len() < states + states.max(LEAST_REPEATS) {
            return None;
        }
        let mut seen: Vec<Option<Option<f64>>> = vec![None; states];
        for (&value, &parent_value) in values.iter().zip(parent_values) {
            let expected = *seen[coder.state(parent_value)?].get_or_insert(Some(value).filter(|value| !value.is_nan()));
            same(expected, value).then_some(())?;
        }
        Some(Self {
            column,
            parent,
            values: seen.into_iter().collect::<Option<_>>()?,
            log_exception: -(values.len() as f64 + 1.0).ln(),
        })
    }

    pub fn value(&self, coder: &Coder, parent_value: f64) -> f64 {
        coder.state(parent_value).and_then(|state| self.values[state]).unwrap_or(f64::NAN)
    }

    /// Whether the parent's `state` gives this value, or for NaN any value at all.
    pub fn allows(&self, state: usize, value: f64) -> bool {
        self.values[state].is_some_and(|expected| value.is_nan() || expected == value)
    }

    /// Its value in the parent's `state`. Where that is missing, any that it has had.
    pub fn filled(&self, state: usize) -> f64 {
        self.values[state].or_else(|| self.values.iter().flatten().next().copied()).unwrap_or(f64::NAN)
    }

    /// 0 if the row follows the rule.
    pub fn log_probability(&self, coder: &Coder, parent_value: f64, value: f64) -> f64 {
        if coder.state(parent_value).is_some_and(|state| same(self.values[state], value)) {
            0.0
        } else {
            self.log_exception
        }
    }
}
