//! Rows in model units, stored compactly.

use std::{borrow::Cow, cmp::Ordering, sync::Arc};

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::{Affine, Depths};
use crate::{Counts, Values};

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
    /// In place of those, pixels as their file had them, and their scale.
    pub(crate) pixels: Option<(Arc<Values>, Affine)>,
    /// Or counts, and theirs.
    pub(super) cells: Option<(Arc<Counts>, Depths)>,
    /// The cells' widths: one row for all, or one for each.
    pub(super) widths: Vec<f32>,
    pub(super) levels: Vec<u16>,
}

impl Encoded {
    pub(super) fn new(rows: usize, reals: usize, blocks: Vec<usize>) -> Self {
        Self {
            rows,
            reals,
            blocks,
            centres: Vec::new(),
            pixels: None,
            cells: None,
            widths: Vec::new(),
            levels: Vec::new(),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Whether [`Encoded::draw`] gives all but the same point each time: there are no categories, and every cell is narrow.
    pub fn is_continuous(&self) -> bool {
        self.blocks.is_empty() && self.widths.iter().sum::<f32>() <= 0.01 * self.widths.len() as f32
    }

    fn centres(&self, row: usize, place: impl Fn(usize) -> usize) -> Cow<'_, [f32]> {
        let span = row * self.reals..(row + 1) * self.reals;
        let Some((values, affine)) = &self.pixels else { return self.centres[span].into() };
        let values = values.get(span);
        affine.offsets.iter().enumerate().map(|(k, &offset)| affine.standard(values[place(k)], offset)).collect()
    }

    /// An order in which rows that repeat each other are equal.
    pub(crate) fn compare(&self, a: usize, b: usize) -> Ordering {
        if let Some(counts) = self.counts() {
            return counts.row(a).partial_cmp(counts.row(b)).unwrap_or(Ordering::Equal);
        }
        let Some((values, affine)) = &self.pixels else {
            let bits =
                |row: usize| self.centres[row * self.reals..][..self.reals].iter().map(|centre| centre.to_bits());
            return bits(a).cmp(bits(b)).then(self.levels(a).cmp(self.levels(b)));
        };
        let [a, b] = [a, b].map(|row| row * self.reals);
        values.mismatch(a, b, self.reals).map_or(Ordering::Equal, |k| {
            let bits =
                |start: usize| affine.standard(values.get(start + k..start + k + 1)[0], affine.offsets[k]).to_bits();
            bits(a).cmp(&bits(b))
        })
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

    /// The same, each with a generator of its own.
    pub fn draw_fixed<R: Rng>(&self, rows: &[usize], rng: impl Fn(usize) -> R) -> Vec<f32> {
        let mut x = Vec::with_capacity(rows.len() * self.reals);
        for &row in rows {
            self.draw(row, &mut rng(row), &mut x);
        }
        x
    }

    /// The counts, if it holds cells.
    pub fn counts(&self) -> Option<&Counts> {
        self.cells.as_ref().map(|(counts, _)| counts.as_ref())
    }

    /// Appends one row to `out`: each real value drawn evenly from its cell, then each category one-hot.
    /// Returns the log-density of the free noise that it drew.
    pub fn draw(&self, row: usize, rng: &mut impl Rng, out: &mut Vec<f32>) -> f32 {
        self.draw_from(row, |k| k, rng, out)
    }

    /// The same, with pixel k taken from `place(k)`.
    pub(crate) fn draw_from(
        &self,
        row: usize,
        place: impl Fn(usize) -> usize,
        rng: &mut impl Rng,
        out: &mut Vec<f32>,
    ) -> f32 {
        if let Some((counts, depths)) = &self.cells {
            depths.draw(counts, row, out);
            return 0.0;
        }
        let centres = self.centres(row, place);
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
