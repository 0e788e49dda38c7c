//! An increasing, piecewise-linear map that makes a column roughly standard normal.

use std::f64::consts::{SQRT_2, TAU};

use serde::{Deserialize, Serialize};
use statrs::function::erf::{erfc, erfc_inv};

use crate::column::{rank_at, total};

/// A knot is kept where the data departs from a line by this many standard errors.
const SIGNIFICANCE: f64 = 2.0;
/// The most room that an empty stretch of the column is given.
const WIDEST_GAP: f64 = 2.0;
/// The most room that crowded values are given for each unit of probability: that of a uniform variable of unit variance.
const MOST_STRETCH: f64 = 3.46;

/// Knots (x, z), increasing in both. Beyond the ends, the outer pieces continue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve(Vec<[f64; 2]>);

impl Curve {
    /// Fits distinct values with counts, each spread over a cell of width `step`. There must be two values, or a step.
    pub(super) fn fit(tally: &[(f64, usize)], step: f64) -> Self {
        let mut knots = simplify(&normal_scores(tally, step));
        temper(&mut knots, tally, step);
        // The tails continue at the slope of the outer unit of z, which is steadier than that of the last piece.
        let (inner, first, last) = (Self(knots.clone()), knots[0], knots[knots.len() - 1]);
        knots.insert(0, [2.0 * first[0] - inner.backward(first[1] + 1.0), first[1] - 1.0]);
        knots.push([2.0 * last[0] - inner.backward(last[1] - 1.0), last[1] + 1.0]);
        knots.dedup_by(|next, kept| next[0] <= kept[0]);

        let mut curve = Self(knots);
        let (mean, spread) = moments(tally, |x| curve.forward(x));
        curve.0.iter_mut().for_each(|knot| knot[1] = (knot[1] - mean) / spread.max(0.5));
        curve
    }

    pub(super) fn forward(&self, x: f64) -> f64 {
        self.map(x, 0).0
    }

    pub(super) fn backward(&self, z: f64) -> f64 {
        self.map(z, 1).0
    }

    /// dz/dx.
    pub(super) fn slope(&self, x: f64) -> f64 {
        self.map(x, 0).1
    }

    fn map(&self, value: f64, from: usize) -> (f64, f64) {
        let right = self.0.partition_point(|knot| knot[from] < value).clamp(1, self.0.len() - 1);
        let (a, b) = (self.0[right - 1], self.0[right]);
        let slope = (b[1 - from] - a[1 - from]) / (b[from] - a[from]);
        (a[1 - from] + (value - a[from]) * slope, slope)
    }
}

/// The mean and standard deviation of `f` over a tally.
pub(super) fn moments(tally: &[(f64, usize)], f: impl Fn(f64) -> f64) -> (f64, f64) {
    let mean_of = |g: &dyn Fn(f64) -> f64| {
        tally.iter().map(|&(x, count)| g(f(x)) * count as f64).sum::<f64>() / total(tally) as f64
    };
    let mean = mean_of(&|value| value);
    (mean, mean_of(&|value| (value - mean).powi(2)).sqrt())
}

/// The empirical distribution function as [x, normal score, its standard error].
fn normal_scores(tally: &[(f64, usize)], step: f64) -> Vec<[f64; 3]> {
    let n = total(tally) as f64;
    let point = |x: f64, below: f64| {
        let u = (below + 0.5) / (n + 1.0);
        let z = -SQRT_2 * erfc_inv(2.0 * u);
        [x, z, (u * (1.0 - u) / n * TAU).sqrt() * (z * z / 2.0).exp()]
    };
    let (mut points, mut below) = (Vec::new(), 0.0);
    for &(x, count) in tally {
        let count = count as f64;
        if step > 0.0 {
            points.extend([point(x - step / 2.0, below), point(x + step / 2.0, below + count)]);
        } else {
            points.push(point(x, below + count / 2.0));
        }
        below += count;
    }
    points.dedup_by(|next, kept| next[0] - kept[0] <= step / 4.0);
    points
}

/// Douglas–Peucker, with each point's own tolerance: sampling noise would only give the network wrinkles to learn.
fn simplify(points: &[[f64; 3]]) -> Vec<[f64; 2]> {
    let (mut kept, mut pending) = (vec![0], vec![points.len() - 1]);
    while let Some(&end) = pending.last() {
        let start = kept[kept.len() - 1];
        let (a, b) = (points[start], points[end]);
        let slope = (b[1] - a[1]) / (b[0] - a[0]);
        let departure = |k: usize| (a[1] + (points[k][0] - a[0]) * slope - points[k][1]).abs();
        let significant = (start + 1..end).filter(|&k| departure(k) > SIGNIFICANCE * points[k][2]);
        match significant.max_by(|&i, &j| departure(i).total_cmp(&departure(j))) {
            Some(worst) => pending.push(worst),
            None => kept.extend(pending.pop()),
        }
    }
    kept.into_iter().map(|k| [points[k][0], points[k][1]]).collect()
}

/// Pulls the curve towards a line where normal scores would bend a simple relation between columns. They close the
/// gap between two modes, which the network's least error would then cross, and they stretch a sharp edge without limit.
fn temper(knots: &mut [[f64; 2]], tally: &[(f64, usize)], step: f64) {
    let [low, centre, high] = [0.01, 0.5, 0.99].map(|share| tally[rank_at(tally, share)].0);
    let spread = moments(tally, |x| x.clamp(low, high)).1.max(step).max(f64::MIN_POSITIVE);
    let linear = |[x, _]: [f64; 2]| ((x - centre) / spread).clamp(-1e300, 1e300);
    let gentle = |knot| 2.0 * (linear(knot) / 2.0).asinh();
    let share = |[_, z]: [f64; 2]| erfc(-z / SQRT_2) / 2.0;
    let mut before = knots[0];
    for k in 1..knots.len() {
        let knot = knots[k];
        let least = (gentle(knot) - gentle(before)).clamp(1e-9, WIDEST_GAP);
        let most = (linear(knot) - linear(before)).max(MOST_STRETCH * (share(knot) - share(before)));
        knots[k][1] = knots[k - 1][1] + (knot[1] - before[1]).min(most).max(least);
        before = knot;
    }
}
