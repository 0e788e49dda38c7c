//! Counts in model units.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Encoded;
use crate::Counts;

/// A cell is its logged counts at a common depth, centred and on one scale, then the logarithm of its own depth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Depths {
    /// The common depth.
    pub median: f32,
    /// Each gene's mean, on that scale.
    means: Vec<f32>,
    scale: f32,
    /// The mean and the standard deviation of the log-depth.
    pub log_depth: [f32; 2],
    /// The logarithm of each gene's share of all counts.
    pub log_shares: Vec<f32>,
}

impl Depths {
    /// Fits some cells.
    pub fn fit(counts: &Counts) -> Self {
        let (median, rows, mut totals) = (counts.median_depth(), counts.rows(), vec![0.5; counts.genes.len()]);
        let [means, variances] = counts.moments(0..rows, median);
        let scale = (variances.iter().sum::<f64>() / variances.len() as f64).sqrt().max(1e-3);
        (0..rows).flat_map(|row| counts.row(row)).for_each(|(gene, count)| totals[gene] += f64::from(count));
        let (all, logs): (f64, Vec<f64>) =
            (totals.iter().sum(), (0..rows).map(|row| counts.depth(row).ln().into()).collect());
        let centre = logs.iter().sum::<f64>() / rows as f64;
        let spread = (logs.iter().map(|log| (log - centre).powi(2)).sum::<f64>() / rows as f64).sqrt().max(0.01);
        Self {
            median,
            means: means.iter().map(|mean| (mean / scale) as f32).collect(),
            scale: scale as f32,
            log_depth: [centre as f32, spread as f32],
            log_shares: totals.iter().map(|total| (total / all).ln() as f32).collect(),
        }
    }

    /// The cells, which stay sparse until they are drawn.
    pub fn encode(&self, counts: Arc<Counts>) -> Encoded {
        let mut encoded = Encoded::new(counts.rows(), self.means.len() + 1, Vec::new());
        (encoded.cells, encoded.widths) = (Some((counts, self.clone())), vec![0.0; self.means.len() + 1]);
        encoded
    }

    pub(super) fn is_sound(&self, genes: usize) -> bool {
        self.means.len() == genes && self.log_shares.len() == genes
    }

    pub(super) fn draw(&self, counts: &Counts, row: usize, out: &mut Vec<f32>) {
        let start = out.len();
        out.extend(self.means.iter().map(|mean| -mean));
        counts.logged(row, self.median).for_each(|(gene, value)| out[start + gene] += value / self.scale);
        out.push((counts.depth(row).ln() - self.log_depth[0]) / self.log_depth[1]);
    }
}
