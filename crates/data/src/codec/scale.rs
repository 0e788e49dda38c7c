//! The part of a column that is modelled as a real value: its precision, its bounds and its curve.

use serde::{Deserialize, Serialize};

use super::curve::Curve;
use crate::column::{DAY, rank_at, tally, total};

/// An extreme value that this many rows share is a limit, such as an age recorded as "90 and over".
const PILE: usize = 5;
const MOST_CODES: usize = 10_000;
/// The outermost rows, whose spacing tells a sharp edge from a tail.
const EDGE_ROWS: usize = 30;
/// In model units, how far a network blurs an edge that it has learned.
const BLUR: f64 = 0.02;

/// The values that a column can take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Support {
    /// Any real number.
    Real,
    /// (origin + k·step) / 10^decimals for a whole k.
    Grid { origin: f64, step: f64, decimals: i32 },
    /// Only these. They are modelled by their rank.
    Listed(Vec<f64>),
}

/// What the user or the column's kind says of its values.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The user declared a number, so values that were never seen are welcome.
    pub open: bool,
    /// The column may be a parameter drawn from a prior: the table has conditions, and generates only real numbers.
    pub is_parameter: bool,
    /// The values are whole days in seconds, so a density is per day.
    pub is_days: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Scale {
    support: Support,
    /// On the axis of [`Support::position`].
    bounds: [Option<f64>; 2],
    curve: Curve,
    is_days: bool,
}

impl Scale {
    /// Fits at least two distinct values. `whole` is the column with its spikes, which tell its sign and its limits.
    pub fn fit(values: &[(f64, usize)], whole: &[(f64, usize)], limits: Limits) -> Self {
        let support = Support::fit(values, limits.open);
        let mut positions: Vec<_> = values.iter().map(|&(value, count)| (support.position(value), count)).collect();
        positions.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());

        let (least, greatest) = (whole[0], whole[whole.len() - 1]);
        let observed = |inward: f64| {
            let (value, count) = if inward > 0.0 { least } else { greatest };
            if count >= PILE { Some(value) } else { sharp_edge(whole, inward) }.filter(|_| !limits.open)
        };
        // A column that never reaches zero should not start to.
        let short_of_zero = |edge: f64| edge * 1e-3;
        let is_share = least.0 >= 0.0 && greatest.0 <= 1.0;
        let natural_min = (least.0 >= 0.0).then(|| short_of_zero(least.0));
        let natural_max = (greatest.0 <= 0.0).then(|| short_of_zero(greatest.0)).or(is_share.then_some(1.0));
        let min = limits.min.or(observed(1.0).into_iter().chain(natural_min).reduce(f64::max));
        let max = limits.max.or(observed(-1.0).into_iter().chain(natural_max).reduce(f64::min));
        let inside = |bound: f64, inward: f64| {
            let at = support.position(bound);
            if support.cell() > 0.0 && (support.value(at) - bound) * inward < 0.0 { at + inward } else { at }
        };
        let bounds = [min.map(|min| inside(min, 1.0)), max.map(|max| inside(max, -1.0))];
        // Normal scores would stretch both edges of a box without limit, and bend every simple relation with it.
        // A line leaves its shape to the network, which learns it too slowly beside categories.
        let is_box = limits.is_parameter
            && positions.len() > 4 * EDGE_ROWS
            && [1.0, -1.0].iter().all(|&inward| sharp_edge(&positions, inward).is_some())
            && is_level(&positions);
        Self {
            curve: if is_box { Curve::line(&positions) } else { Curve::fit(&positions, support.cell()) },
            support,
            bounds,
            is_days: limits.is_days,
        }
    }

    /// The centre and width of the value's cell, in model units.
    pub fn encode(&self, value: f64) -> (f64, f64) {
        let (at, half) = (self.support.position(value), self.support.cell() / 2.0);
        let (low, high) = self.curve.forward_edges(at - half, at + half);
        ((low + high) / 2.0, high - low)
    }

    /// The outer edges of the first and the last cell, in model units.
    fn edges(&self) -> [f64; 2] {
        let half = self.support.cell() / 2.0;
        let edge = |bound: Option<f64>, outward: f64| {
            bound.map_or(outward * f64::INFINITY, |bound| self.curve.forward(bound + outward * half))
        };
        [edge(self.bounds[0], -1.0), edge(self.bounds[1], 1.0)]
    }

    /// Whether `z` lies further beyond a bound than blur explains.
    pub fn overshoots(&self, z: f64) -> bool {
        let [low, high] = self.edges();
        z < low - BLUR || z > high + BLUR
    }

    /// What lies beyond a bound is reflected in it, which undoes blur and piles nothing up.
    pub fn decode(&self, z: f64) -> f64 {
        let [low, high] = self.edges();
        let at = self.curve.backward(2.0 * z.max(low).min(high) - z);
        self.support.value(at.max(self.bounds[0].unwrap_or(f64::MIN)).min(self.bounds[1].unwrap_or(f64::MAX)))
    }

    /// The value at `z` with no rounding and no bounds, and its slope.
    pub fn smooth(&self, z: f64) -> (f64, f64) {
        let (at, slope) = self.curve.backward_with_slope(z);
        let below = match &self.support {
            Support::Real => return (at, slope),
            Support::Grid { .. } => at.floor(),
            Support::Listed(values) => at.floor().clamp(0.0, values.len() as f64 - 2.0),
        };
        let (value, rise) = (self.support.value(below), self.support.value(below + 1.0) - self.support.value(below));
        (value + (at - below) * rise, rise * slope)
    }

    /// log of the model units that one of the data's units takes up at `value`. For listed values the unit is one value.
    pub fn log_stretch(&self, value: f64) -> f64 {
        match self.support {
            Support::Real => self.curve.slope(value).ln(),
            Support::Grid { step, decimals, .. } => {
                let width = self.encode(value).1;
                let width = if width > 1e-9 { width } else { self.curve.slope(self.support.position(value)) };
                (width / step * 10f64.powi(decimals) * if self.is_days { DAY } else { 1.0 }).ln()
            }
            Support::Listed(_) => self.encode(value).1.ln(),
        }
    }
}

impl Support {
    fn fit(values: &[(f64, usize)], open: bool) -> Self {
        let grid = decimals(values).map_or(Self::Real, |decimals| {
            let units = tally(values.iter().map(|(value, _)| (value * 10f64.powi(decimals)).round()));
            let origin = units[units.len() / 2].0;
            let step = units.iter().fold(0.0, |step, (unit, _)| gcd(step, (unit - origin).abs()));
            Self::Grid { origin, step: if open { 1.0 } else { step.max(1.0) }, decimals }
        });
        // Few values seen once means few not yet seen (Good 1953). If those seen leave holes in their grid, they are codes.
        let is_complete = values.iter().filter(|(_, count)| *count == 1).count() * 50 <= total(values);
        let (low, high) = (rank_at(values, 0.05), rank_at(values, 0.95));
        let cells = grid.position(values[high].0) - grid.position(values[low].0);
        let has_holes = grid == Self::Real || ((high - low) as f64) < 0.9 * cells;
        if !open && is_complete && has_holes && values.len() <= MOST_CODES {
            return Self::Listed(values.iter().map(|(value, _)| *value).collect());
        }
        grid
    }

    /// The width of a value's cell on the axis of positions.
    fn cell(&self) -> f64 {
        if *self == Self::Real { 0.0 } else { 1.0 }
    }

    /// The value itself, or the index of the nearest allowed value.
    fn position(&self, value: f64) -> f64 {
        match self {
            Self::Real => value,
            Self::Grid { origin, step, decimals } => ((value * 10f64.powi(*decimals) - origin) / step).round(),
            Self::Listed(values) => values.partition_point(|&listed| listed < value).min(values.len() - 1) as f64,
        }
    }

    fn value(&self, position: f64) -> f64 {
        match self {
            Self::Real => position,
            Self::Grid { origin, step, decimals } => (origin + position.round() * step) / 10f64.powi(*decimals),
            Self::Listed(values) => values[(position.round() as usize).min(values.len() - 1)],
        }
    }
}

/// Where the column ends, if it ends abruptly as a uniform prior does. `inward` is 1 for the low end and −1 for the high.
/// The outer rows then span a third as much as the next three times as many; in a normal tail they span more than those.
fn sharp_edge(tally: &[(f64, usize)], inward: f64) -> Option<f64> {
    let rows = total(tally) as f64;
    let at = |rank: usize| tally[rank_at(tally, 0.5 + inward * ((rank as f64 + 0.5) / rows - 0.5))].0;
    let (outer, next) = (at(EDGE_ROWS) - at(0), at(4 * EDGE_ROWS) - at(EDGE_ROWS));
    (rows >= 12.0 * EDGE_ROWS as f64 && outer.abs() < 0.55 * next.abs()).then(|| at(0) - 3.0 * outer / EDGE_ROWS as f64)
}

/// Whether each decile lies near that of a uniform distribution.
fn is_level(tally: &[(f64, usize)]) -> bool {
    let (least, greatest) = (tally[0].0, tally[tally.len() - 1].0);
    (1..10)
        .map(|k| f64::from(k) / 10.0)
        .all(|share| ((tally[rank_at(tally, share)].0 - least) / (greatest - least) - share).abs() < 0.05)
}

/// The fewest decimals that spell 98% of the cells, so that a stray 9.5666667 does not set the precision.
fn decimals(values: &[(f64, usize)]) -> Option<i32> {
    let spare = total(values) / 50;
    (0..=15).find(|&decimals| {
        let is_whole = |units: f64| {
            if decimals == 0 {
                units.fract() == 0.0
            } else {
                units.abs() < 1e12 && (units - units.round()).abs() <= 1e-15 * units.abs()
            }
        };
        let power = 10f64.powi(decimals);
        let mut unspelt = values.iter().filter(|(value, _)| !is_whole(value * power)).scan(0, |sum, (_, count)| {
            *sum += count;
            Some(*sum)
        });
        unspelt.all(|sum| sum <= spare) && values.iter().all(|(value, _)| (value * power).abs() < 4e15)
    })
}

/// Of whole numbers. Most columns soon reach 1, which spares the rest their slow remainders.
fn gcd(a: f64, b: f64) -> f64 {
    if b == 0.0 || a == 1.0 { a } else { gcd(b, a % b) }
}
