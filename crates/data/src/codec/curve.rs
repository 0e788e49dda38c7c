//! An increasing, piecewise-linear map that makes a column roughly standard normal.

use std::f64::consts::{SQRT_2, TAU};

use serde::{Deserialize, Serialize};
use statrs::function::erf::erfc_inv;

use crate::column::{rank_at, total};

/// A knot is kept where the data departs from a line by this many standard errors.
const SIGNIFICANCE: f64 = 2.0;
/// A nearly empty stretch of this many standard deviations is a gap.
const GAP: f64 = 0.25;
/// The most room that a gap is given.
const WIDEST_GAP: f64 = 2.0;

/// Knots (x, z), increasing in both. Beyond the ends, the outer pieces continue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve(Vec<[f64; 2]>);

impl Curve {
    /// Fits distinct values with counts, each spread over a cell of width `step`. There must be two values, or a step.
    pub(super) fn fit(tally: &[(f64, usize)], step: f64) -> Self {
        let mut knots = simplify(&normal_scores(tally, step));
        widen_gaps(&mut knots, tally, step);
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

    /// A straight line, with unit spread.
    pub(super) fn line(tally: &[(f64, usize)]) -> Self {
        let (mean, spread) = moments(tally, |x| x);
        Self(vec![[mean, 0.0], [mean + spread, 1.0]])
    }

    pub(super) fn forward(&self, x: f64) -> f64 {
        self.map(x, 0).0
    }

    /// [`Curve::forward`] of a cell's two edges, which nearly always share a piece.
    pub(super) fn forward_edges(&self, low: f64, high: f64) -> (f64, f64) {
        let right = self.piece(low, 0);
        let other = if high <= self.0[right][0] { right } else { self.piece(high, 0) };
        (self.along(right, low, 0).0, self.along(other, high, 0).0)
    }

    pub(super) fn backward(&self, z: f64) -> f64 {
        self.map(z, 1).0
    }

    /// x, and dx/dz.
    pub(super) fn backward_with_slope(&self, z: f64) -> (f64, f64) {
        self.map(z, 1)
    }

    /// dz/dx.
    pub(super) fn slope(&self, x: f64) -> f64 {
        self.map(x, 0).1
    }

    fn map(&self, value: f64, from: usize) -> (f64, f64) {
        self.along(self.piece(value, from), value, from)
    }

    /// The knot that ends the piece on which `value` lies.
    fn piece(&self, value: f64, from: usize) -> usize {
        self.0.partition_point(|knot| knot[from] < value).clamp(1, self.0.len() - 1)
    }

    fn along(&self, right: usize, value: f64, from: usize) -> (f64, f64) {
        let (a, b) = (self.0[right - 1], self.0[right]);
        let slope = (b[1 - from] - a[1 - from]) / (b[from] - a[from]);
        (a[1 - from] + (value - a[from]) * slope, slope)
    }
}

/// The mean and standard deviation of `f` over a tally.
pub(super) fn moments(tally: &[(f64, usize)], f: impl Fn(f64) -> f64) -> (f64, f64) {
    let values: Vec<f64> = tally.iter().map(|&(x, _)| f(x)).collect();
    let mean_of = |g: &dyn Fn(f64) -> f64| {
        values.iter().zip(tally).map(|(&value, &(_, count))| g(value) * count as f64).sum::<f64>() / total(tally) as f64
    };
    let mean = mean_of(&|value| value);
    (mean, mean_of(&|value| (value - mean).powi(2)).sqrt())
}

/// The empirical distribution function as [x, normal score, its standard error].
fn normal_scores(tally: &[(f64, usize)], step: f64) -> Vec<[f64; 3]> {
    let n = total(tally) as f64;
    let point = |(x, below): (f64, f64)| {
        let u = (below + 0.5) / (n + 1.0);
        let z = -SQRT_2 * erfc_inv(2.0 * u);
        [x, z, (u * (1.0 - u) / n * TAU).sqrt() * (z * z / 2.0).exp()]
    };
    let (mut points, mut below) = (Vec::new(), 0.0);
    for &(x, count) in tally {
        let count = count as f64;
        if step > 0.0 {
            points.extend([(x - step / 2.0, below), (x + step / 2.0, below + count)]);
        } else {
            points.push((x, below + count / 2.0));
        }
        below += count;
    }
    points.dedup_by(|next, kept| next.0 - kept.0 <= step / 4.0);
    points.into_iter().map(point).collect()
}

/// Douglas–Peucker, with each point's own tolerance: sampling noise would only give the network wrinkles to learn.
fn simplify(points: &[[f64; 3]]) -> Vec<[f64; 2]> {
    let (mut kept, mut pending) = (vec![0], vec![points.len() - 1]);
    while let Some(&end) = pending.last() {
        let start = kept[kept.len() - 1];
        let (a, b) = (points[start], points[end]);
        let slope = (b[1] - a[1]) / (b[0] - a[0]);
        let departure = |k: usize| (k, (a[1] + (points[k][0] - a[0]) * slope - points[k][1]).abs());
        let significant = (start + 1..end).map(departure).filter(|&(k, size)| size > SIGNIFICANCE * points[k][2]);
        match significant.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((worst, _)) => pending.push(worst),
            None => kept.extend(pending.pop()),
        }
    }
    kept.into_iter().map(|k| [points[k][0], points[k][1]]).collect()
}

/// Normal scores close the gap between two modes, and the network's least error would then cross it.
fn widen_gaps(knots: &mut [[f64; 2]], tally: &[(f64, usize)], step: f64) {
    let [low, high] = [0.01, 0.99].map(|share| tally[rank_at(tally, share)].0);
    let spread = moments(tally, |x| x.clamp(low, high)).1.max(step).max(f64::MIN_POSITIVE);
    let mut before = knots[0];
    for k in 1..knots.len() {
        let (rise, run) = (knots[k][1] - before[1], (knots[k][0].min(high) - before[0].max(low)) / spread);
        before = knots[k];
        knots[k][1] =
            knots[k - 1][1] + if run > GAP.max(4.0 * rise) { run.min(WIDEST_GAP).max(rise) } else { rise.max(1e-9) };
    }
}
