//! Optimal transport between two sets of the same size.

/// For each of `count` items, the partner with which the total `cost` is least. Every partner is used once.
pub(crate) fn assign(count: usize, cost: impl Fn(usize, usize) -> f32) -> Vec<usize> {
    let costs = (0..count * count).map(|k| f64::from(cost(k / count, k % count).min(f32::MAX))).collect();
    lsap::solve(count, count, &costs, false).expect("the costs are finite").1
}

pub(crate) fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}
