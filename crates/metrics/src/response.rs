//! How well a predicted population of cells agrees with the treated one.

use rayon::prelude::*;
use serde::Serialize;

use crate::Points;

/// The genes that respond most, on which means are compared again.
const TOP: usize = 100;

/// Cells, as logged counts.
#[derive(Clone, Debug)]
pub struct Population {
    /// How many there are.
    pub count: usize,
    /// Each gene's mean.
    pub means: Vec<f64>,
    /// Each gene's variance.
    pub variances: Vec<f64>,
    /// Some of them, in a few principal components.
    pub points: Points,
}

/// The figures of one prediction. One that is undefined is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Agreement {
    /// The squared correlation of the genes' means.
    pub r2: f64,
    /// The same on the 100 genes with the surest true change.
    pub r2_top100: f64,
    /// The correlation of the genes' changes from the controls.
    pub delta_pearson: f64,
    /// The squared correlation of the genes' variances.
    pub variance_r2: f64,
    /// The energy distance between the two clouds (Székely and Rizzo 2013). It is about 0 if they are alike.
    pub energy: f64,
}

impl Agreement {
    /// The figures in order.
    pub fn values(&self) -> [f64; 5] {
        [self.r2, self.r2_top100, self.delta_pearson, self.variance_r2, self.energy]
    }

    /// Each figure's mean, where it is defined.
    pub fn mean(all: &[Self]) -> Self {
        let [r2, r2_top100, delta_pearson, variance_r2, energy] = std::array::from_fn(|k| {
            let defined = all.iter().map(|figures| figures.values()[k]).filter(|value| value.is_finite());
            defined.clone().sum::<f64>() / defined.count() as f64
        });
        Self { r2, r2_top100, delta_pearson, variance_r2, energy }
    }
}

impl Population {
    /// Each gene's change from the controls.
    pub fn changes(&self, control: &Self) -> Vec<f64> {
        self.means.iter().zip(&control.means).map(|(after, before)| after - before).collect()
    }

    /// Each of those over the two populations' pooled standard deviation: Cohen's d.
    pub fn effects(&self, control: &Self) -> Vec<f64> {
        let spreads = self.variances.iter().zip(&control.variances).map(|(a, b)| ((a + b) / 2.0 + 1e-12).sqrt());
        self.changes(control).into_iter().zip(spreads).map(|(change, spread)| change / spread).collect()
    }

    /// How this prediction agrees with the `treated` cells.
    pub fn agreement(&self, treated: &Self, control: Option<&Self>) -> Agreement {
        let on_top = |control: &Self| {
            let noise =
                |k: usize| control.variances[k] / control.count as f64 + treated.variances[k] / treated.count as f64;
            let sureness = |k: usize| (treated.means[k] - control.means[k]).abs() / (noise(k) + 1e-12).sqrt();
            let mut genes: Vec<usize> = (0..self.means.len()).collect();
            genes.sort_by(|&a, &b| sureness(b).total_cmp(&sureness(a)));
            let [a, b] = [self, treated].map(|side| genes.iter().take(TOP).map(|&k| side.means[k]).collect::<Vec<_>>());
            correlation(&a, &b).powi(2)
        };
        let (a, b) = (&self.points, &treated.points);
        Agreement {
            r2: correlation(&self.means, &treated.means).powi(2),
            r2_top100: control.map_or(f64::NAN, on_top),
            delta_pearson: control
                .map_or(f64::NAN, |control| correlation(&self.changes(control), &treated.changes(control))),
            variance_r2: correlation(&self.variances, &treated.variances).powi(2),
            energy: 2.0 * mean_distance(a, b, 0) - mean_distance(a, a, 1) - mean_distance(b, b, 1),
        }
    }
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let [mean_a, mean_b] = [a, b].map(|side| side.iter().sum::<f64>() / side.len() as f64);
    let sum = |f: fn(f64, f64) -> f64| a.iter().zip(b).map(|(a, b)| f(a - mean_a, b - mean_b)).sum::<f64>();
    sum(|a, b| a * b) / (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt()
}

/// `own` is 1 if each point also meets itself, which is not counted.
fn mean_distance(a: &Points, b: &Points, own: usize) -> f64 {
    let distance =
        |x: &[f32], y: &[f32]| f64::from(x.iter().zip(y).map(|(x, y)| (x - y) * (x - y)).sum::<f32>().sqrt());
    let sums: Vec<f64> =
        a.rows().collect::<Vec<_>>().par_iter().map(|x| b.rows().map(|y| distance(x, y)).sum()).collect();
    sums.iter().sum::<f64>() / (sums.len() * (b.rows().len() - own)) as f64
}
