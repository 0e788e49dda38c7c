//! Conditions, their null tokens, and the features that a network reads from them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Stands first in a slot that is not given.
pub const NULL: f32 = f32::NAN;

/// A larger category is spelt as two digits in this base, so that its features stay few.
const BASE: usize = 256;

/// One condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// One value: the index of one of this many levels.
    Category(usize),
    /// This many real values. A number is a short vector.
    Vector(usize),
}

impl Slot {
    fn values(self) -> usize {
        match self {
            Self::Category(_) => 1,
            Self::Vector(width) => width,
        }
    }

    fn features(self) -> usize {
        match self {
            Self::Category(levels) if levels > BASE => BASE + levels.div_ceil(BASE),
            Self::Category(width) | Self::Vector(width) => width,
        }
    }
}

/// All of a model's conditions, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions(pub Vec<Slot>);

impl Conditions {
    /// The length of a row of [`Given`].
    pub fn width(&self) -> usize {
        self.0.iter().map(|slot| slot.values()).sum()
    }

    /// Where each slot stands in a row of [`Given`].
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().scan(0, |end, slot| {
            *end += slot.values();
            Some(*end - slot.values()..*end)
        })
    }

    pub(crate) fn feature_count(&self) -> usize {
        1 + self.0.iter().map(|slot| 1 + slot.features()).sum::<usize>()
    }

    /// A constant, then for each slot a null flag and its features. The flag's weights are the learned null token.
    pub(crate) fn features(&self, given: &Given) -> Vec<f32> {
        let count = self.feature_count();
        let mut features = vec![0.0; given.rows() * count];
        for (row, mut out) in given.iter().zip(features.chunks_exact_mut(count)) {
            out[0] = 1.0;
            out = &mut out[1..];
            for (&slot, span) in self.0.iter().zip(self.spans()) {
                let values = &row[span];
                match slot {
                    _ if values[0].is_nan() => out[0] = 1.0,
                    Slot::Vector(width) => out[1..=width].copy_from_slice(values),
                    Slot::Category(levels) => {
                        let level = values[0] as usize;
                        out[1 + level % BASE] = 1.0;
                        if levels > BASE {
                            out[1 + BASE + level / BASE] = 1.0;
                        }
                    }
                }
                out = &mut out[1 + slot.features()..];
            }
        }
        features
    }

    /// The same as several rows for each: one with only the constant, then one with only each slot's part.
    pub(crate) fn tokens(&self, given: &Given) -> Vec<f32> {
        let lengths = || std::iter::once(1).chain(self.0.iter().map(|slot| 1 + slot.features()));
        let owners: Vec<usize> =
            lengths().enumerate().flat_map(|(token, length)| std::iter::repeat_n(token, length)).collect();
        let features = self.features(given);
        let rows =
            features.chunks_exact(owners.len()).flat_map(|row| (0..=self.0.len()).map(move |token| (row, token)));
        rows.flat_map(|(row, token)| {
            row.iter().zip(&owners).map(move |(&value, &owner)| if owner == token { value } else { 0.0 })
        })
        .collect()
    }
}

/// The conditions' values for a batch: each row holds the slots one after another.
#[derive(Clone, Debug, Default)]
pub struct Given {
    rows: usize,
    values: Vec<f32>,
}

impl Given {
    /// `rows` rows in which nothing is given.
    pub fn null(conditions: &Conditions, rows: usize) -> Self {
        Self { rows, values: vec![NULL; rows * conditions.width()] }
    }

    /// Adds a row.
    pub fn push(&mut self, row: &[f32]) {
        self.values.extend_from_slice(row);
        self.rows += 1;
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// One row.
    pub fn row(&self, index: usize) -> &[f32] {
        let width = self.values.len() / self.rows;
        &self.values[index * width..][..width]
    }

    /// The rows in order.
    pub fn iter(&self) -> impl Iterator<Item = &[f32]> {
        (0..self.rows).map(|index| self.row(index))
    }
}

impl<R: AsRef<[f32]>> FromIterator<R> for Given {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut given = Self::default();
        rows.into_iter().for_each(|row| given.push(row.as_ref()));
        given
    }
}
