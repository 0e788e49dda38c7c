//! Conditions in the form that the network reads.

use serde::{Deserialize, Serialize};

use super::{Affine, curve::Curve};
use crate::{
    Array, Column, Heading, Kind,
    column::{central_range, rank_at, tally, total},
    names,
};

/// A condition of whole numbers with no more distinct values than this is a category.
const MOST_CLASSES: usize = 20;
/// No feature goes beyond this, however far out its value is.
const LARGEST_FEATURE: f64 = 20.0;

/// One condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    /// Its name.
    pub name: String,
    /// Its position among the codec's headings. A vector has none.
    pub column: Option<usize>,
    /// How its values are encoded.
    pub coding: Coding,
}

/// The encoding of a condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coding {
    /// The index of one of these values, in order. `None`, last if at all, is a missing cell.
    Levels(Vec<Option<f64>>),
    /// A nearly linear feature, then perhaps one by rank and a flag for a missing cell.
    Number {
        /// The median.
        centre: f64,
        /// The spread within which the first feature is linear.
        scale: f64,
        /// The feature by rank, for a column whose values crowd too closely for the first to resolve.
        curve: Option<Curve>,
        /// The least and greatest value in training.
        range: [f64; 2],
        /// Whether training had missing cells.
        missing: bool,
    },
    /// A vector, centred and scaled.
    Vector(Affine),
    /// The row here for each of a category's levels.
    Features(Vec<Vec<f32>>),
    /// The state before an intervention: a row of the flow, of this width.
    State(usize),
}

impl Coding {
    /// `declared` says that the user chose the column's kind.
    pub(super) fn fit(column: &Column, declared: bool) -> Self {
        let (tally, missing) = (tally(column.values.iter().copied()), column.values.iter().any(|value| value.is_nan()));
        let is_classes = column.heading.kind == Kind::Integer
            && !declared
            && tally.len() <= MOST_CLASSES
            && total(&tally) >= 2 * tally.len();
        if column.heading.has_levels() || is_classes || tally.len() < 2 {
            return Self::fit_levels(column);
        }
        let range = [tally[0].0, tally[tally.len() - 1].0];
        let scale =
            Some(central_range(&tally) / 2.5).filter(|scale| *scale > 0.0).unwrap_or((range[1] - range[0]) / 4.0);
        let quantiles = [0.1, 0.3, 0.5, 0.7, 0.9].map(|share| tally[rank_at(&tally, share)].0);
        let is_crowded = quantiles.windows(2).any(|pair| pair[1] - pair[0] < scale / 20.0);
        Self::Number { centre: quantiles[2], scale, curve: is_crowded.then(|| Curve::fit(&tally, 0.0)), range, missing }
    }

    pub(crate) fn fit_levels(Column { values, .. }: &Column) -> Self {
        let missing = values.iter().any(|value| value.is_nan());
        Self::Levels(
            tally(values.iter().copied())
                .into_iter()
                .map(|(value, _)| Some(value))
                .chain(missing.then_some(None))
                .collect(),
        )
    }

    /// The values of a category, and none for any other condition.
    pub fn levels(&self) -> &[Option<f64>] {
        if let Self::Levels(levels) = self { levels } else { &[] }
    }

    pub(super) fn fit_vector(array: &Array) -> Self {
        Self::Vector(Affine::fit(array.values.chunks_exact(array.width()), array.width()))
    }

    /// How many values it takes in a row of conditions.
    pub fn width(&self) -> usize {
        match self {
            Self::Levels(_) => 1,
            Self::Number { curve, missing, .. } => 1 + usize::from(curve.is_some()) + usize::from(*missing),
            Self::Vector(affine) => affine.offsets.len(),
            Self::Features(rows) => rows.first().map_or(0, Vec::len),
            Self::State(width) => *width,
        }
    }

    /// Writes the features of one value, or of one vector. The error is the cause, to follow the value in a message.
    pub(crate) fn encode(&self, values: &[f64], heading: Option<&Heading>, out: &mut [f32]) -> Result<(), String> {
        let value = values[0];
        match self {
            Self::Levels(levels) => {
                let at = levels.partition_point(|level| level.is_some_and(|level| level < value || value.is_nan()));
                if levels.get(at) != Some(&Some(value).filter(|value| !value.is_nan())) {
                    let heading = heading.expect("a category is a column");
                    let seen: Vec<String> =
                        levels.iter().flatten().map(|&level| heading.show(level).to_string()).collect();
                    let hint = if heading.is_numeric() {
                        ". For values between them, train with this column as a \"number\" in data.kinds"
                    } else {
                        ""
                    };
                    return Err(format!("was never seen in training. Seen: {}{hint}", names::list(&seen)));
                }
                out[0] = at as f32;
            }
            Self::Number { missing: false, .. } if value.is_nan() => return Err("is not a finite number".into()),
            Self::Number { .. } if value.is_nan() => {
                out.fill(0.0);
                out[out.len() - 1] = 1.0;
            }
            Self::Number { centre, scale, curve, .. } => {
                let by_rank = curve.as_ref().map_or(0.0, |curve| curve.forward(value));
                let features = [2.0 * ((value - centre) / scale / 2.0).asinh(), by_rank, 0.0];
                out.iter_mut()
                    .zip(features)
                    .for_each(|(out, feature)| *out = feature.clamp(-LARGEST_FEATURE, LARGEST_FEATURE) as f32);
            }
            Self::Features(rows) => {
                let known = || names::list(&heading.expect("a treatment is a column").levels);
                let row = rows.get(value as usize).filter(|row| !value.is_nan() && row.len() == out.len());
                out.copy_from_slice(row.ok_or_else(|| format!("was not in data.features, which had {}", known()))?);
            }
            Self::State(_) => return Err("is no state".into()),
            Self::Vector(affine) => {
                out.iter_mut().zip(affine.forward(values)).for_each(|(out, value)| *out = value.clamp(-1e4, 1e4))
            }
        }
        Ok(())
    }

    /// The value that has these features, or NaN if it is missing or not given.
    pub(super) fn decode(&self, features: &[f32]) -> f64 {
        match self {
            _ if features[0].is_nan() => f64::NAN,
            Self::Levels(levels) => levels[features[0] as usize].unwrap_or(f64::NAN),
            Self::Number { missing: true, .. } if features[features.len() - 1] == 1.0 => f64::NAN,
            Self::Number { centre, scale, .. } => centre + 2.0 * scale * (f64::from(features[0]) / 2.0).sinh(),
            Self::Features(rows) => rows.iter().position(|row| row == features).map_or(f64::NAN, |level| level as f64),
            Self::Vector(_) | Self::State(_) => f64::NAN,
        }
    }

    /// The training range, if `value` lies well outside it.
    pub(crate) fn far_from(&self, value: f64) -> Option<[f64; 2]> {
        let Self::Number { range: [least, greatest], .. } = *self else { return None };
        let margin = (greatest - least) / 10.0;
        (value < least - margin || value > greatest + margin).then_some([least, greatest])
    }
}
