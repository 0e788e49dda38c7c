//! Operators that keep some values, or means of blocks of them.

use super::{Operator, Shape};

/// Keeps the values at these distinct indices.
#[derive(Clone, Debug)]
pub struct Select(pub Vec<usize>);

impl Operator for Select {
    fn outputs(&self) -> usize {
        self.0.len()
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        self.0.iter().map(|&index| x[index]).collect()
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        let mut spread = vec![0.0; x.len()];
        self.0.iter().zip(u).for_each(|(&index, &value)| spread[index] = value);
        spread
    }

    fn filter(&self, x: &[f32], f: &dyn Fn(f32) -> f32) -> Option<Vec<f32>> {
        let (hidden, seen) = (f(0.0), f(1.0));
        let mut filtered: Vec<f32> = x.iter().map(|value| value * hidden).collect();
        self.0.iter().for_each(|&index| filtered[index] = x[index] * seen);
        Some(filtered)
    }
}

/// The mean of each block.
#[derive(Clone, Debug)]
pub struct Downsample {
    /// The output that each input adds to.
    targets: Vec<usize>,
    block: usize,
}

impl Downsample {
    /// `side` must divide each axis.
    pub fn new(shape: &Shape, side: usize) -> Self {
        let coarse = Shape { axes: shape.axes.iter().map(|length| length / side).collect(), ..*shape };
        let target = |k: usize| {
            coarse.place(shape.position(k / shape.channels).map(|at| (at / side) as isize)) * shape.channels
                + k % shape.channels
        };
        Self {
            targets: (0..shape.places() * shape.channels).map(target).collect(),
            block: shape.places() / coarse.places(),
        }
    }
}

impl Operator for Downsample {
    fn outputs(&self) -> usize {
        self.targets.len() / self.block
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        let mut means = vec![0.0; self.outputs()];
        self.targets.iter().zip(x).for_each(|(&target, value)| means[target] += value / self.block as f32);
        means
    }

    fn pull_back(&self, _: &[f32], u: &[f32]) -> Vec<f32> {
        self.targets.iter().map(|&target| u[target] / self.block as f32).collect()
    }

    fn filter(&self, x: &[f32], f: &dyn Fn(f32) -> f32) -> Option<Vec<f32>> {
        let (means, hidden, seen) = (self.apply(x), f(0.0), f(1.0 / self.block as f32));
        Some(
            self.targets
                .iter()
                .zip(x)
                .map(|(&target, value)| hidden * (value - means[target]) + seen * means[target])
                .collect(),
        )
    }
}
