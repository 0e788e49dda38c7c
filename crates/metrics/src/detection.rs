//! A classifier two-sample test (Lopez-Paz and Oquab 2017), with gradient-boosted trees on binned columns.

use rayon::prelude::*;

use crate::{Variable, variable::choose};

const BINS: usize = 63;
const TREES: usize = 80;
const DEPTH: usize = 5;
const RATE: f32 = 0.2;
/// Added to each leaf's curvature, which keeps small leaves from being trusted.
const RIDGE: f32 = 5.0;

/// The area under the ROC curve of telling samples from real rows, on rows that the trees did not see. 0.5 is ideal.
pub fn detection_auc(variables: &[Variable]) -> f64 {
    let counts = variables[0].values.each_ref().map(Vec::len);
    let rows = counts.map(|count| choose(count, counts[0].min(counts[1])));
    // Real and sampled rows alternate, so the label of a row is its parity.
    let interleave =
        |[real, made]: [Vec<u8>; 2]| rows[0].iter().zip(&rows[1]).flat_map(|(&a, &b)| [real[a], made[b]]).collect();
    let columns: Vec<Vec<u8>> = variables.par_iter().map(|variable| interleave(variable.binned(BINS))).collect();
    let (total, half) = (columns[0].len(), columns[0].len() / 4 * 2);
    if half == 0 {
        return 0.5;
    }
    let (a, b) = rayon::join(|| auc(&boost(&columns, 0..half)[half..]), || auc(&boost(&columns, half..total)[..half]));
    (a + b) / 2.0
}

/// Fits the logistic loss on the `train` rows, and returns the score of every row.
fn boost(columns: &[Vec<u8>], train: std::ops::Range<usize>) -> Vec<f32> {
    let mut scores = vec![0.0f32; columns[0].len()];
    for _ in 0..TREES {
        let derivatives = |row: usize| {
            let chance = 1.0 / (1.0 + (-scores[row]).exp());
            [(row % 2) as f32 - chance, chance * (1.0 - chance)]
        };
        let derivatives: Vec<[f32; 2]> = train.clone().map(derivatives).collect();
        let mut nodes = vec![0u8; scores.len()];
        for level in 0..DEPTH {
            // Each node's best (gain, column, last bin on the left).
            let mut best = vec![(0.0, 0, u8::MAX); 1 << level];
            for (index, column) in columns.iter().enumerate() {
                let slots = nodes[train.clone()].iter().zip(&column[train.clone()]);
                let slots = slots.map(|(&node, &bin)| usize::from(node) * (BINS + 1) + usize::from(bin));
                let histograms = sums_by(slots, &derivatives, (BINS + 1) << level);
                for (best, histogram) in best.iter_mut().zip(histograms.chunks_exact(BINS + 1)) {
                    let (gain, bin) = best_cut(histogram);
                    *best = if gain > best.0 { (gain, index, bin) } else { *best };
                }
            }
            for (row, node) in nodes.iter_mut().enumerate() {
                let (_, column, last) = best[usize::from(*node)];
                *node = 2 * *node + u8::from(columns[column][row] > last);
            }
        }
        let leaves = sums_by(nodes[train.clone()].iter().map(|&node| node.into()), &derivatives, 1 << DEPTH);
        let moves: Vec<f32> = leaves.iter().map(|[slope, curvature]| RATE * slope / (curvature + RIDGE)).collect();
        scores.iter_mut().zip(nodes).for_each(|(score, node)| *score += moves[usize::from(node)]);
    }
    scores
}

/// The sum of the rows' derivatives in each of `count` slots.
fn sums_by(slots: impl Iterator<Item = usize>, derivatives: &[[f32; 2]], count: usize) -> Vec<[f32; 2]> {
    let mut sums = vec![[0.0f32; 2]; count];
    for (slot, [slope, curvature]) in slots.zip(derivatives) {
        sums[slot] = [sums[slot][0] + slope, sums[slot][1] + curvature];
    }
    sums
}

fn best_cut(histogram: &[[f32; 2]]) -> (f32, u8) {
    let (add, worth) = (
        |a: [f32; 2], b: &[f32; 2]| [a[0] + b[0], a[1] + b[1]],
        |[slope, curvature]: [f32; 2]| slope * slope / (curvature + RIDGE),
    );
    let (whole, mut left, mut best) = (histogram.iter().fold([0.0; 2], add), [0.0; 2], (0.0, u8::MAX));
    for (bin, sums) in (0..).zip(histogram) {
        left = add(left, sums);
        let gain = worth(left) + worth([whole[0] - left[0], whole[1] - left[1]]) - worth(whole);
        best = if gain > best.0 { (gain, bin) } else { best };
    }
    best
}

/// The chance that an odd row outscores an even one, with ties as half.
fn auc(scores: &[f32]) -> f64 {
    let mut even: Vec<f32> = scores.iter().copied().step_by(2).collect();
    even.sort_unstable_by(f32::total_cmp);
    let wins = |score: &f32| even.partition_point(|other| other < score) + even.partition_point(|other| other <= score);
    scores.iter().skip(1).step_by(2).map(wins).sum::<usize>() as f64 / (2 * even.len() * even.len()) as f64
}
