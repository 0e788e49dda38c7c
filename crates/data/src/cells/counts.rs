//! A sparse matrix of counts.

use rayon::prelude::*;

use crate::{Digest, names};

/// Sums are split this many ways whatever the threads, so that their rounding stays the same.
const PARTS: usize = 8;

/// Counts by cell, each row holding only the genes that were seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    /// The genes' names.
    pub genes: Vec<String>,
    /// Where each row starts, and where the last ends.
    pub(super) starts: Vec<usize>,
    pub(super) places: Vec<u32>,
    pub(super) values: Vec<f32>,
}

impl Counts {
    /// With no cells yet.
    pub fn new(genes: Vec<String>) -> Self {
        Self { genes, starts: vec![0], places: Vec::new(), values: Vec::new() }
    }

    /// Adds a cell with a count for every gene.
    pub fn push(&mut self, row: &[f64]) {
        for (place, &count) in (0..).zip(row).filter(|(_, count)| **count != 0.0) {
            self.places.push(place);
            self.values.push(count as f32);
        }
        self.starts.push(self.values.len());
    }

    /// The number of cells.
    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// One cell's genes and their counts.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f32)> + Clone {
        let span = self.starts[row]..self.starts[row + 1];
        self.places[span.clone()].iter().map(|&place| place as usize).zip(self.values[span].iter().copied())
    }

    /// Appends one cell's count of every gene.
    pub fn dense(&self, row: usize, out: &mut Vec<f32>) {
        let start = out.len();
        out.resize(start + self.genes.len(), 0.0);
        self.row(row).for_each(|(gene, count)| out[start + gene] += count);
    }

    /// One cell's total count, or 1 if it has none.
    pub fn depth(&self, row: usize) -> f32 {
        self.row(row).map(|(_, count)| count).sum::<f32>().max(1.0)
    }

    /// The middle one of the cells' totals.
    pub fn median_depth(&self) -> f32 {
        let mut depths: Vec<f32> = (0..self.rows()).map(|row| self.depth(row)).collect();
        *depths.select_nth_unstable_by(self.rows() / 2, f32::total_cmp).1
    }

    /// One cell's genes with log(1 + count), once its counts are scaled to a total of `depth`.
    pub fn logged(&self, row: usize, depth: f32) -> impl Iterator<Item = (usize, f32)> {
        let factor = depth / self.depth(row);
        self.row(row).map(move |(gene, count)| (gene, (1.0 + count * factor).ln()))
    }

    /// Each gene's mean and variance of [`Counts::logged`] over some cells.
    pub fn moments(&self, rows: impl ExactSizeIterator<Item = usize>, depth: f32) -> [Vec<f64>; 2] {
        let rows: Vec<usize> = rows.collect();
        let sum = |rows: &[usize]| {
            let mut sums = vec![[0.0; 2]; self.genes.len()];
            let add = |(gene, value): (usize, f32)| {
                let ([sum, squares], value) = (sums[gene], f64::from(value));
                sums[gene] = [sum + value, squares + value * value];
            };
            rows.iter().flat_map(|&row| self.logged(row, depth)).for_each(add);
            sums
        };
        let parts: Vec<_> = rows.par_chunks(rows.len().div_ceil(PARTS).max(1)).map(sum).collect();
        let mean = |gene: usize, k: usize| parts.iter().map(|sums| sums[gene][k] / rows.len() as f64).sum::<f64>();
        let [means, squares] = [0, 1].map(|k| (0..self.genes.len()).map(|gene| mean(gene, k)).collect::<Vec<_>>());
        let variances = squares.iter().zip(&means).map(|(square, mean)| (square - mean * mean).max(0.0)).collect();
        [means, variances]
    }

    /// Keeps the `most` genes whose logged counts vary most, in their order.
    pub(crate) fn most_variable(self, most: usize) -> Self {
        let [_, variances] = self.moments(0..self.rows(), self.median_depth());
        let mut genes: Vec<usize> = (0..self.genes.len()).collect();
        genes.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
        genes.truncate(most);
        genes.sort_unstable();
        self.select(&genes)
    }

    /// Keeps these genes, in this order. A name that repeats is matched in turn. The error is a cause.
    pub fn named(self, wanted: &[String]) -> Result<Self, String> {
        let mut places = std::collections::HashMap::<&str, Vec<usize>>::new();
        self.genes.iter().enumerate().rev().for_each(|(place, name)| places.entry(name).or_default().push(place));
        let found: Vec<Option<usize>> = wanted.iter().map(|name| places.get_mut(name.as_str())?.pop()).collect();
        let missing: Vec<&String> =
            wanted.iter().zip(&found).filter(|(_, at)| at.is_none()).map(|(name, _)| name).collect();
        if !missing.is_empty() {
            let own = names::list(&self.genes[..self.genes.len().min(3)]);
            let (count, missing) = (missing.len(), names::list(&missing));
            return Err(format!("it lacks {count} of the {} genes: {missing}. Its own begin {own}", wanted.len()));
        }
        Ok(self.select(&found.into_iter().flatten().collect::<Vec<_>>()))
    }

    fn select(mut self, genes: &[usize]) -> Self {
        let (mut places, mut end, mut start) = (vec![None; self.genes.len()], 0, 0);
        (0..).zip(genes).for_each(|(place, &gene)| places[gene] = Some(place));
        for row in 1..self.starts.len() {
            for entry in std::mem::replace(&mut start, self.starts[row])..self.starts[row] {
                if let Some(place) = places[self.places[entry] as usize] {
                    (self.places[end], self.values[end], end) = (place, self.values[entry], end + 1);
                }
            }
            self.starts[row] = end;
        }
        self.places.truncate(end);
        self.values.truncate(end);
        Self { genes: genes.iter().map(|&gene| self.genes[gene].clone()).collect(), ..self }
    }

    /// The matrix by cell, if this one's rows are genes and its places are among `cells`.
    pub(super) fn transposed(self, cells: usize) -> Self {
        let mut starts = vec![0; cells + 1];
        self.places.iter().for_each(|&cell| starts[cell as usize + 1] += 1);
        (0..cells).for_each(|cell| starts[cell + 1] += starts[cell]);
        let (mut next, mut places, mut values) =
            (starts.clone(), vec![0; self.values.len()], vec![0.0; self.values.len()]);
        for (gene, (cell, count)) in (0..self.rows()).flat_map(|gene| self.row(gene).map(move |entry| (gene, entry))) {
            (places[next[cell]], values[next[cell]]) = (gene as u32, count);
            next[cell] += 1;
        }
        Self { genes: self.genes, starts, places, values }
    }

    /// Sorts each row, adds up a gene that it holds twice, and drops zeros. Every layout of a matrix then reads the same.
    pub(super) fn tidied(mut self) -> Self {
        let is_ordered = |span: &[usize]| self.places[span[0]..span[1]].is_sorted_by(|a, b| a < b);
        if self.starts.par_windows(2).all(is_ordered) && !self.values.contains(&0.0) {
            return self;
        }
        let (mut end, mut start, mut entries) = (0, 0, Vec::new());
        for row in 1..self.starts.len() {
            let span = std::mem::replace(&mut start, self.starts[row])..self.starts[row];
            entries.clear();
            entries.extend(span.map(|entry| (self.places[entry], self.values[entry])).filter(|entry| entry.1 != 0.0));
            entries.sort_unstable_by_key(|entry| entry.0);
            for run in entries.chunk_by(|a, b| a.0 == b.0) {
                (self.places[end], self.values[end], end) = (run[0].0, run.iter().map(|entry| entry.1).sum(), end + 1);
            }
            self.starts[row] = end;
        }
        self.places.truncate(end);
        self.values.truncate(end);
        self
    }

    pub(crate) fn digest(&self, digest: &mut Digest) {
        digest.add(
            self.places.iter().zip(&self.values).map(|(&place, &count)| f64::from(place) + 1e7 * f64::from(count)),
        );
    }
}
