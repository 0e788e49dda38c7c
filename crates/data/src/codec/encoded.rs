//! Rows in model units, stored compactly.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// In model units no value goes beyond this, so that even a wild one has a finite likelihood.
pub(super) const FURTHEST: f64 = 1e6;

/// The generated part of some rows. A category is held as its level, and expanded only when a row is drawn.
#[derive(Clone, Debug)]
pub struct Encoded {
    rows: usize,
    reals: usize,
    blocks: Vec<usize>,
    /// The centre of each real value's cell. NaN stands for free noise.
    pub(super) centres: Vec<f32>,
    /// The cells' widths: one row for all, or one for each.
    pub(super) widths: Vec<f32>,
    pub(super) levels: Vec<u16>,
}

impl Encoded {
    pub(super) fn new(rows: usize, reals: usize, blocks: Vec<usize>) -> Self {
        Self { rows, reals, blocks, centres: Vec::new(), widths: Vec::new(), levels: Vec::new() }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Whether [`Encoded::draw`] gives all but the same point each time: there are no categories, and every cell is narrow.
    pub fn is_continuous(&self) -> bool {
        self.blocks.is_empty() && self.widths.iter().sum::<f32>() <= 0.01 * self.widths.len() as f32
    }

    pub(crate) fn centres(&self, row: usize) -> &[f32] {
        &self.centres[row * self.reals..][..self.reals]
    }

    /// The level of each block in one row.
    pub fn levels(&self, row: usize) -> &[u16] {
        &self.levels[row * self.blocks.len()..][..self.blocks.len()]
    }

    /// These rows, one after another, each as [`Encoded::draw`] gives it.
    pub fn draw_rows(&self, rows: impl IntoIterator<Item = usize>, rng: &mut impl Rng) -> Vec<f32> {
        let mut x = Vec::new();
        for row in rows {
            self.draw(row, rng, &mut x);
        }
        x
    }

    /// Appends one row to `out`: each real value drawn evenly from its cell, then each category one-hot.
    /// Returns the log-density of the free noise that it drew.
    pub fn draw(&self, row: usize, rng: &mut impl Rng, out: &mut Vec<f32>) -> f32 {
        let centres = self.centres(row);
        let widths = &self.widths[if self.widths.len() > self.reals { row * self.reals } else { 0 }..][..self.reals];
        let mut log_density = 0.0;
        out.extend(centres.iter().zip(widths).map(|(&centre, &width)| {
            if centre.is_nan() {
                let noise: f32 = rng.sample(StandardNormal);
                log_density -= (noise * noise + std::f32::consts::TAU.ln()) / 2.0;
                noise
            } else if width > 0.0 {
                centre + width * (rng.random::<f32>() - 0.5)
            } else {
                centre
            }
        }));
        for (&size, &level) in self.blocks.iter().zip(self.levels(row)) {
            let start = out.len();
            out.resize(start + size, 0.0);
            out[start + usize::from(level)] = 1.0;
        }
        log_density
    }
}
