//! The one owner of units: everything that maps the data's values to the model's, and back.

mod affine;
mod coder;
mod condition;
mod curve;
mod depth;
mod derived;
mod encoded;
mod fit;
mod mixed;
mod partial;
mod scale;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use self::fit::{Inputs, combinations};
pub use self::{
    affine::Affine,
    condition::{Coding, Condition},
    depth::Depths,
    encoded::Encoded,
    partial::{Known, Smooth},
};
use crate::{Column, Counts, Heading, Kind, Values};

/// The rows that a thread encodes at a time.
const ROWS_AT_ONCE: usize = 4096;

/// How the generated columns are encoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Generator {
    /// Each column on its own terms.
    Mixed(mixed::Mixed),
    /// All on one linear scale.
    Affine(Affine),
    /// Counts of genes. They come back through a decoder, so the rows to decode hold counts as they are.
    Counts(Depths),
}

/// Levels of the categorical conditions that occurred together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combination {
    /// A level for each categorical condition, in order.
    pub levels: Vec<u32>,
    /// Their share of the rows.
    pub share: f64,
}

/// The columns of a data set, and their encoding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Codec {
    /// The generated and the given columns, in the file's order.
    pub headings: Vec<Heading>,
    /// The positions of the generated columns.
    pub generated: Vec<usize>,
    /// Their encoding.
    pub generator: Generator,
    /// Height, width and perhaps channels, if they are an image.
    pub shape: Option<Vec<usize>>,
    /// Whether the three axes of the shape are all of space.
    #[serde(default)]
    pub volume: bool,
    /// The conditions, in the order that the network reads them.
    pub conditions: Vec<Condition>,
    /// Every combination of categorical conditions that occurred.
    pub combinations: Vec<Combination>,
}

impl Codec {
    /// How many real values lead a row in model units.
    pub fn reals(&self) -> usize {
        match &self.generator {
            Generator::Mixed(mixed) => mixed.reals(),
            Generator::Affine(affine) => affine.offsets.len(),
            Generator::Counts(_) => self.generated.len() + 1,
        }
    }

    /// For each one-hot block that follows them, the share of each level.
    pub fn shares(&self) -> Vec<Vec<f32>> {
        match &self.generator {
            Generator::Mixed(mixed) => mixed.shares(),
            Generator::Affine(_) | Generator::Counts(_) => Vec::new(),
        }
    }

    /// The length of a row in model units.
    pub fn width(&self) -> usize {
        self.reals() + self.shares().iter().map(Vec::len).sum::<usize>()
    }

    /// Whether the generated columns are counts of genes.
    pub fn is_counts(&self) -> bool {
        matches!(self.generator, Generator::Counts(_))
    }

    /// The names of the generated columns.
    pub fn generated_names(&self) -> Vec<String> {
        self.generated.iter().map(|&column| self.headings[column].name.clone()).collect()
    }

    /// The position of the state before among the conditions, if it is one.
    pub fn state(&self) -> Option<usize> {
        self.conditions.iter().position(|condition| matches!(condition.coding, Coding::State(_)))
    }

    /// Whether its parts refer only to columns that exist. A codec read from a damaged file may not.
    pub fn is_sound(&self) -> bool {
        let given = self.conditions.iter().filter_map(|condition| condition.column);
        let categories = self.categories().count();
        self.generated.iter().copied().chain(given).all(|column| column < self.headings.len())
            && !matches!(&self.generator, Generator::Counts(depths) if !depths.is_sound(self.generated.len()))
            && self.combinations.iter().all(|combination| combination.levels.len() == categories)
            && self.shape.as_ref().is_none_or(|shape| Self::check_shape(shape, self.generated.len()).is_ok())
    }

    /// The height, width and channels, if the generated columns are an image.
    pub fn image(&self) -> Option<[usize; 3]> {
        self.shape.as_ref().map(|shape| [shape[0], shape[1], shape.get(2).copied().unwrap_or(1)])
    }

    /// Whether the generated columns share one linear scale.
    pub fn is_affine(&self) -> bool {
        matches!(self.generator, Generator::Affine(_))
    }

    /// The length of a row of conditions.
    pub fn given_width(&self) -> usize {
        self.conditions.iter().map(|condition| condition.coding.width()).sum()
    }

    /// Each condition, and where it stands in a row of conditions.
    pub fn spans(&self) -> impl Iterator<Item = (&Condition, std::ops::Range<usize>)> {
        self.conditions.iter().scan(0, |end, condition| {
            *end += condition.coding.width();
            Some((condition, *end - condition.coding.width()..*end))
        })
    }

    /// Each categorical condition, and where its level stands in a row of conditions.
    pub fn categories(&self) -> impl Iterator<Item = (&Condition, usize)> {
        self.spans()
            .filter(|(condition, _)| matches!(condition.coding, Coding::Levels(_)))
            .map(|(condition, span)| (condition, span.start))
    }

    /// The level of each categorical condition in a full row of conditions, as a [`Combination`] holds them.
    pub fn levels_of<'a>(&'a self, given: &'a [f32]) -> impl Iterator<Item = u32> {
        self.categories().map(|(_, place)| given[place] as u32)
    }

    /// The position of each categorical condition among the conditions.
    pub fn category_positions(&self) -> impl Iterator<Item = usize> {
        (0..self.conditions.len()).filter(|&index| !self.conditions[index].coding.levels().is_empty())
    }

    /// Fills the columns of the categories that a row of conditions gives.
    pub fn fill_levels(&self, given: &[f32], row: &mut [f64]) {
        for (condition, place) in self.categories().filter(|(_, place)| !given[*place].is_nan()) {
            row[condition.column.expect("a category is a column")] =
                condition.coding.levels()[given[place] as usize].unwrap_or(f64::NAN);
        }
    }

    /// Fills the columns of all that a row of conditions gives. Numbers come back to single precision.
    pub fn fill_conditions(&self, given: &[f32], row: &mut [f64]) {
        for (condition, span) in self.spans() {
            if let Some((column, features)) = condition.column.zip(given.get(span)) {
                let value = condition.coding.decode(features);
                row[column] = if self.headings[column].kind == Kind::Number { value } else { value.round() };
            }
        }
    }

    /// Whether decoding would clip this value of a generated column, so that it has no slope.
    pub fn clips(&self, value: f64) -> bool {
        matches!(self.generator, Generator::Affine(Affine { range: Some([least, greatest]), .. }) if value < least || value > greatest)
    }

    /// Encodes the generated columns. `value(row, column)` gives a cell, by the column's position among the headings.
    pub fn encode(&self, rows: usize, value: impl Fn(usize, usize) -> f64 + Sync) -> Encoded {
        match &self.generator {
            Generator::Mixed(mixed) => {
                let mut encoded = Encoded::new(rows, mixed.reals(), mixed.shares().iter().map(Vec::len).collect());
                let part = |start: usize| {
                    let mut part = encoded.clone();
                    (start..rows.min(start + ROWS_AT_ONCE))
                        .for_each(|row| mixed.encode(|column| value(row, column), &mut part));
                    part
                };
                let parts: Vec<Encoded> = (0..rows).into_par_iter().step_by(ROWS_AT_ONCE).map(part).collect();
                for part in parts {
                    encoded.centres.extend(part.centres);
                    encoded.widths.extend(part.widths);
                    encoded.levels.extend(part.levels);
                }
                encoded
            }
            Generator::Counts(depths) => {
                let mut counts = Counts::new(self.generated_names());
                (0..rows).for_each(|row| {
                    counts.push(&self.generated.iter().map(|&column| value(row, column)).collect::<Vec<_>>())
                });
                depths.encode(counts.into())
            }
            Generator::Affine(affine) => {
                let value = &value;
                affine.encode(Values::F64(
                    (0..rows).flat_map(|row| self.generated.iter().map(move |&column| value(row, column))).collect(),
                ))
            }
        }
    }

    /// Fills the generated columns of `row`, which has a place for each heading, from one row in model units.
    /// Returns whether a value lay well beyond its column's bounds, and was brought back within them.
    pub fn decode(&self, x: &[f32], row: &mut [f64]) -> bool {
        match &self.generator {
            Generator::Mixed(mixed) => mixed.decode(x, row),
            Generator::Counts(_) => {
                self.generated.iter().zip(x).for_each(|(&column, &count)| row[column] = count.into());
                false
            }
            Generator::Affine(affine) => {
                self.generated.iter().zip(affine.decode(x)).for_each(|(&column, value)| row[column] = value);
                false
            }
        }
    }

    /// The log-Jacobian of the encoding at one row: what turns a log-density in model units into one in the data's.
    pub fn log_stretch(&self, row: impl Fn(usize) -> f64) -> f64 {
        match &self.generator {
            Generator::Mixed(mixed) => mixed.log_stretch(row),
            Generator::Counts(_) => 0.0,
            Generator::Affine(affine) => -affine.scale.ln() * affine.offsets.len() as f64,
        }
    }

    /// The first generated column in which this row holds a level, or a missing cell, that training never did.
    pub fn unknown(&self, row: impl Fn(usize) -> f64) -> Option<usize> {
        match &self.generator {
            Generator::Mixed(mixed) => mixed.unknown(row),
            Generator::Affine(_) | Generator::Counts(_) => {
                self.generated.iter().copied().find(|&column| row(column).is_nan())
            }
        }
    }
}

pub(crate) fn headings(columns: &[Column]) -> Vec<Heading> {
    columns.iter().map(|column| column.heading.clone()).collect()
}
