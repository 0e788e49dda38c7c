//! Typed columns, and how their values are written.

use std::fmt::{self, Display};

use jiff::{Timestamp, tz::Offset};
use serde::{Deserialize, Serialize};

pub(crate) const DAY: f64 = 86_400.0;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Real numbers.
    Number,
    /// Whole numbers.
    Integer,
    /// Text, or codes.
    Category,
    /// True and false, or yes and no.
    Boolean,
    /// Calendar days.
    Date,
    /// Days with a time.
    Datetime,
    /// Times of day.
    Time,
}

impl Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A column's name, and what turns its values back into text.
///
/// Every value is an `f64`: a number, the index of a level, or seconds since 1970 or since midnight. NaN is a missing cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    /// The column's name.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// The spellings of a category's or a boolean's values, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<String>,
    /// Whether times are in UTC because the file gave offsets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub utc: bool,
}

impl Heading {
    /// A heading without levels.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind, levels: Vec::new(), utc: false }
    }

    /// Whether values are indices of levels.
    pub fn has_levels(&self) -> bool {
        matches!(self.kind, Kind::Category | Kind::Boolean)
    }

    /// Whether values are plain numbers.
    pub fn is_numeric(&self) -> bool {
        matches!(self.kind, Kind::Number | Kind::Integer)
    }

    /// A value as text: ISO 8601 for dates and times, and nothing for a missing cell.
    pub fn show(&self, value: f64) -> Format<'_> {
        Format(self, value)
    }
}

/// A value with its heading, ready to be displayed.
#[derive(Clone, Copy, Debug)]
pub struct Format<'a>(&'a Heading, f64);

impl Display for Format<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self(heading, value) = *self;
        let civil =
            || Offset::UTC.to_datetime(Timestamp::from_microsecond((value * 1e6).round() as i64).unwrap_or_default());
        match heading.kind {
            _ if value.is_nan() => Ok(()),
            Kind::Number if value != 0.0 && !(1e-7..1e16).contains(&value.abs()) => write!(out, "{value:e}"),
            // Adding zero turns −0 into 0.
            Kind::Number | Kind::Integer => write!(out, "{}", value + 0.0),
            Kind::Category | Kind::Boolean => out.write_str(&heading.levels[value as usize]),
            Kind::Date => civil().date().fmt(out),
            Kind::Datetime => write!(out, "{}{}", civil(), if heading.utc { "Z" } else { "" }),
            Kind::Time => civil().time().fmt(out),
        }
    }
}

/// A heading and its values.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its name and kind.
    pub heading: Heading,
    /// A value for each row.
    pub values: Vec<f64>,
}

/// Each distinct value that is not missing, in order, with its count.
pub(crate) fn tally(values: impl IntoIterator<Item = f64>) -> Vec<(f64, usize)> {
    // With a negative number's other bits flipped, the bits have the numbers' order, and whole numbers sort faster.
    let flipped = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let known = values.into_iter().filter(|value| !value.is_nan());
    let mut keys: Vec<i64> = known.map(|value| flipped((value + 0.0).to_bits() as i64)).collect();
    keys.sort_unstable();
    keys.chunk_by(|a, b| a == b).map(|run| (f64::from_bits(flipped(run[0]) as u64), run.len())).collect()
}

/// The number of cells in a tally.
pub(crate) fn total(tally: &[(f64, usize)]) -> usize {
    tally.iter().map(|(_, count)| count).sum()
}

/// The position in a tally of the value below which `share` of the cells lie.
pub(crate) fn rank_at(tally: &[(f64, usize)], share: f64) -> usize {
    let mut left = share * total(tally) as f64;
    let passed = tally.iter().position(|&(_, count)| {
        left -= count as f64;
        left < 0.0
    });
    passed.unwrap_or(tally.len() - 1)
}

/// The distance between the tenth and the ninetieth percentile.
pub(crate) fn central_range(tally: &[(f64, usize)]) -> f64 {
    tally[rank_at(tally, 0.9)].0 - tally[rank_at(tally, 0.1)].0
}
