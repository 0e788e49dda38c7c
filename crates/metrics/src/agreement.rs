//! Errors in single columns and in pairs of columns, each from 0 to 1.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::{Side, Variable, variable::moments};

/// Bins for a number, and for a category, in a table of two columns.
const BINS: [usize; 2] = [10, 50];

/// The Kolmogorov–Smirnov distance for numbers, or the total variation for categories. Missing cells count as a least value.
pub fn marginal_error(variable: &Variable) -> f64 {
    let sides = [Side::Real, Side::Made].map(|side| variable.sorted(side));
    let (counts, mut rest) = (variable.values.each_ref().map(Vec::len), sides.each_ref().map(Vec::as_slice));
    let gap = |[real, made]: [usize; 2]| real as f64 / counts[0] as f64 - made as f64 / counts[1] as f64;
    let next = || {
        let least = rest.iter().filter_map(|side| side.first().copied()).reduce(f64::min)?;
        Some(rest.each_mut().map(|side| {
            let run = side.iter().take_while(|&&value| value == least).count();
            *side = &side[run..];
            run
        }))
    };
    let gaps = std::iter::once([0, 1].map(|k| counts[k] - sides[k].len())).chain(std::iter::from_fn(next)).map(gap);
    if variable.is_categorical {
        return gaps.map(f64::abs).sum::<f64>() / 2.0;
    }
    gaps.fold((0.0, 0.0), |(sum, most): (f64, f64), gap| (sum + gap, most.max((sum + gap).abs()))).1
}

/// For each pair (i, j) with i < j: half the gap in correlation if both are numbers, or else the total variation of their binned table.
pub fn pair_error(variables: &[Variable]) -> BTreeMap<(usize, usize), f64> {
    let bins: Vec<_> =
        variables.par_iter().map(|variable| variable.binned(BINS[usize::from(variable.is_categorical)])).collect();
    let error = |(i, j): (usize, usize)| {
        if !variables[i].is_categorical && !variables[j].is_categorical {
            let [real, made] = [Side::Real, Side::Made]
                .map(|side| correlation(&variables[i].values[side as usize], &variables[j].values[side as usize]));
            return ((i, j), (real - made).abs() / 2.0);
        }
        let mut gaps = vec![0.0f64; (BINS[1] + 1).pow(2)];
        for ((a, b), sign) in bins[i].iter().zip(&bins[j]).zip([1.0, -1.0]) {
            a.iter()
                .zip(b)
                .for_each(|(&x, &y)| gaps[usize::from(x) * (BINS[1] + 1) + usize::from(y)] += sign / a.len() as f64);
        }
        ((i, j), gaps.iter().map(|gap| gap.abs()).sum::<f64>() / 2.0)
    };
    (0..variables.len()).into_par_iter().flat_map_iter(|j| (0..j).map(move |i| (i, j))).map(error).collect()
}

/// Pearson's, over the rows where both are filled. It is 0 if either is constant.
fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let (a, b): (Vec<f64>, Vec<f64>) = a.iter().zip(b).filter(|(a, b)| !a.is_nan() && !b.is_nan()).unzip();
    if a.iter().all(|x| *x == a[0]) || b.iter().all(|y| *y == b[0]) {
        return 0.0;
    }
    let ((mean_a, spread_a), (mean_b, spread_b)) = (moments(&a), moments(&b));
    a.iter().zip(&b).map(|(x, y)| (x - mean_a) / spread_a * ((y - mean_b) / spread_b)).sum::<f64>() / a.len() as f64
}
