//! One column in both sets of rows.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::index};

use rayon::prelude::*;

use crate::Points;

/// The levels of a category that get a coordinate of their own among [`Points`].
const MOST_AXES: usize = 20;

/// One of the two sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The real rows.
    Real,
    /// The samples.
    Made,
}

/// A column's real values and its sampled values. NaN is a missing cell, and neither side is empty.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Whether the values are indices of levels, which have no order.
    pub is_categorical: bool,
    /// The real values, then the sampled ones.
    pub values: [Vec<f64>; 2],
}

impl Variable {
    /// The same columns with at most `most` rows on each side, chosen at random with a fixed seed.
    pub fn thinned(variables: &[Self], most: usize) -> Vec<Self> {
        let rows = variables[0].values.each_ref().map(|values| choose(values.len(), most));
        variables.par_iter().map(|variable| variable.pick([(Side::Real, &rows[0]), (Side::Made, &rows[1])])).collect()
    }

    /// The same columns with the samples replaced by real rows drawn with replacement: what a perfect model would score.
    pub fn ideal(variables: &[Self]) -> Vec<Self> {
        let ([real, made], mut rng) =
            (variables[0].values.each_ref().map(Vec::len), Xoshiro256PlusPlus::seed_from_u64(1));
        let (all, drawn): (Vec<usize>, Vec<usize>) =
            ((0..real).collect(), (0..made).map(|_| rng.random_range(0..real)).collect());
        variables.par_iter().map(|variable| variable.pick([(Side::Real, &all), (Side::Real, &drawn)])).collect()
    }

    fn pick(&self, sides: [(Side, &[usize]); 2]) -> Self {
        let values = sides.map(|(side, rows)| rows.iter().map(|&row| self.values[side as usize][row]).collect());
        Self { is_categorical: self.is_categorical, values }
    }

    /// The filled values of one side, in order.
    pub(crate) fn sorted(&self, side: Side) -> Vec<f64> {
        let mut values: Vec<f64> = self.values[side as usize].iter().copied().filter(|value| !value.is_nan()).collect();
        radsort::sort(&mut values);
        values
    }

    /// Each value's bin, from 0 for a missing cell to at most `bins`: by the real quantiles, or by how common its level is.
    pub(crate) fn binned(&self, bins: usize) -> [Vec<u8>; 2] {
        let sorted = self.sorted(Side::Real);
        let mut runs: Vec<&[f64]> = sorted.chunk_by(|a, b| a == b).collect();
        let bin: Box<dyn Fn(f64) -> usize> = if self.is_categorical {
            runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
            let mut ranks = vec![bins - 1; sorted.last().map_or(0, |&last| last as usize + 1)];
            runs.iter().take(bins - 1).enumerate().for_each(|(rank, run)| ranks[run[0] as usize] = rank);
            Box::new(move |level| ranks.get(level as usize).copied().unwrap_or(bins - 1))
        } else {
            let mut edges: Vec<f64> = (1..bins).filter_map(|k| sorted.get(k * sorted.len() / bins).copied()).collect();
            edges.dedup();
            Box::new(move |value| edges.partition_point(|&edge| edge < value))
        };
        self.values
            .each_ref()
            .map(|values| values.iter().map(|&value| if value.is_nan() { 0 } else { 1 + bin(value) as u8 }).collect())
    }

    /// Both sides as points: numbers in units of the real deviation, with missing cells at the mean, and categories one-hot.
    pub fn points(variables: &[Self]) -> [Points; 2] {
        let mut axes: Vec<[Vec<f32>; 2]> = Vec::new();
        for variable in variables {
            if variable.is_categorical {
                let bins = variable.binned(MOST_AXES);
                let used = (0..=MOST_AXES as u8).filter(|bin| bins.iter().any(|side| side.contains(bin)));
                axes.extend(used.map(|bin| {
                    bins.each_ref().map(|side| side.iter().map(|&found| f32::from(found == bin)).collect())
                }));
                continue;
            }
            let (mean, deviation) = moments(&variable.sorted(Side::Real));
            let standard = |value: &f64| {
                if value.is_nan() || mean.is_nan() {
                    0.0
                } else {
                    ((value - mean) / if deviation > 0.0 { deviation } else { 1.0 }).clamp(-1e9, 1e9) as f32
                }
            };
            axes.push(variable.values.each_ref().map(|values| values.iter().map(standard).collect()));
        }
        [0, 1].map(|side| {
            Points::new(
                (0..axes[0][side].len()).flat_map(|row| axes.iter().map(move |axis| axis[side][row])).collect(),
                axes.len(),
            )
        })
    }
}

/// At most `most` of `0..count`, in a fixed random order.
pub(crate) fn choose(count: usize, most: usize) -> Vec<usize> {
    index::sample(&mut Xoshiro256PlusPlus::seed_from_u64(count as u64), count, most.min(count)).into_vec()
}

/// The mean and the standard deviation.
pub(crate) fn moments(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
}
