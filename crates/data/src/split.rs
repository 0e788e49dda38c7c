//! The validation split.

use std::collections::{BTreeMap, HashMap};

use rand::{Rng, seq::SliceRandom};

use rayon::prelude::*;

use crate::Dataset;

/// More rows than this would sharpen the validation loss less than they would help training.
const MOST_HELD: usize = 2000;
const MOST_COPIES: usize = 5;
const LEAST_REALS: usize = 4;

/// Rows to train on, and rows held out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// The rows to train on.
    pub train: Vec<usize>,
    /// The rows held out. There are none if no row can be spared.
    pub held: Vec<usize>,
}

impl Dataset {
    /// Each row alone, or with the few rows that repeat it: a held-out copy would reward memorising.
    /// With few real columns, rows repeat by chance and are independent all the same.
    fn copies(&self) -> Vec<Vec<usize>> {
        let mut rows: Vec<usize> = (0..self.rows()).collect();
        if self.codec.reals() < LEAST_REALS {
            return rows.into_iter().map(|row| vec![row]).collect();
        }
        rows.par_sort_by(|&a, &b| self.encoded.compare(a, b));
        let runs = rows.chunk_by(|&a, &b| self.encoded.compare(a, b).is_eq());
        runs.flat_map(|run| run.chunks(if run.len() <= MOST_COPIES { MOST_COPIES } else { 1 })).map(Vec::from).collect()
    }

    /// Holds out about a tenth of the rows, by whole groups, and never the last rows of any level.
    pub fn split(&self, rng: &mut impl Rng) -> Split {
        let rows = self.rows();
        let mut units: Vec<Vec<usize>> = match &self.groups {
            None => self.copies(),
            Some(groups) => {
                let mut members: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
                groups
                    .iter()
                    .enumerate()
                    .for_each(|(row, group)| members.entry(group.to_bits()).or_default().push(row));
                members.into_values().collect()
            }
        };
        units.shuffle(rng);

        let levels = |row: usize| {
            let given = self.codec.levels_of(self.given(row)).map(|level| level as usize);
            given.chain(self.encoded.levels(row).iter().map(|&level| level.into())).enumerate()
        };
        let count = |rows: &mut dyn Iterator<Item = usize>| {
            let mut counts: HashMap<(usize, usize), usize> = HashMap::new();
            rows.flat_map(levels).for_each(|level| *counts.entry(level).or_default() += 1);
            counts
        };
        let (mut left, target) = (count(&mut (0..rows)), rows.div_ceil(10).min(MOST_HELD));
        let mut split = Split { train: Vec::new(), held: Vec::new() };
        for unit in units {
            let has_room = split.held.len() < target && 2 * (split.held.len() + unit.len()) <= rows;
            let taken = has_room.then(|| count(&mut unit.iter().copied()));
            match taken.filter(|taken| taken.iter().all(|(level, count)| left[level] > *count)) {
                Some(taken) => {
                    taken.into_iter().for_each(|(level, count)| *left.entry(level).or_default() -= count);
                    split.held.extend(unit);
                }
                None => split.train.extend(unit),
            }
        }
        split
    }
}
