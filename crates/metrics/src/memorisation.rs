//! Whether samples lie closer to the real rows than a new real row would.

use rayon::prelude::*;
use serde::Serialize;

use crate::{Side, Variable, variable::choose};

/// Cell comparisons to spend on each side. Every real row is searched, so a larger table gets fewer probes.
const BUDGET: usize = 2_000_000_000;

/// A block of real rows stays in cache while this many probes pass over it.
const PROBES_AT_ONCE: usize = 32;
/// A block's distances fit in vector registers.
const BLOCK: usize = 64;

/// Samples against the yardstick of the real rows themselves, each compared with all the others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Memorisation {
    /// The share of samples that equal a real row.
    pub copies: f64,
    /// The share of real rows that equal another.
    pub real_copies: f64,
    /// The chance that a sample is closer to its nearest real row than a real row is to its own.
    /// It is 0.5 for a perfect model, near 1 for one that memorises, and lower for one that blurs.
    pub closer: f64,
}

/// The distance between rows sums the gaps in rank of their numbers, and 1 for each category that differs.
pub fn memorisation(variables: &[Variable]) -> Memorisation {
    let columns: Vec<[Vec<f32>; 2]> = variables.par_iter().map(coordinates).collect();
    let rows = columns[0][0].len();
    let probes = (BUDGET / (rows * columns.len())).clamp(100, 2000);
    let [real, made] = [Side::Real, Side::Made].map(|side| {
        let probes = choose(columns[0][side as usize].len(), probes);
        let search = |probes| pulp::Arch::new().dispatch(Search { columns: &columns, side, probes });
        probes.par_chunks(PROBES_AT_ONCE).flat_map_iter(search).collect::<Vec<f32>>()
    });
    let zeros = |distances: &[f32]| {
        distances.iter().filter(|&&distance| distance == 0.0).count() as f64 / distances.len() as f64
    };
    let wins: usize =
        made.iter().flat_map(|a| real.iter().map(move |b| usize::from(a < b) + usize::from(a <= b))).sum();
    Memorisation {
        copies: zeros(&made),
        real_copies: zeros(&real),
        closer: wins as f64 / (2 * made.len() * real.len()) as f64,
    }
}

/// The arguments of [`nearest`]. A closure would be called through a shim, which keeps to the narrowest vectors.
struct Search<'a> {
    columns: &'a [[Vec<f32>; 2]],
    side: Side,
    probes: &'a [usize],
}

impl pulp::WithSimd for Search<'_> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) -> Vec<f32> {
        nearest(self.columns, self.side, self.probes)
    }
}

/// Each probe's distance to the nearest real row other than itself.
#[inline(always)]
fn nearest(columns: &[[Vec<f32>; 2]], side: Side, probes: &[usize]) -> Vec<f32> {
    let (rows, width) = (columns[0][0].len(), columns.len());
    let values: Vec<f32> =
        probes.iter().flat_map(|&probe| columns.iter().map(move |column| column[side as usize][probe])).collect();
    let (mut least, mut block) = (vec![[f32::MAX; BLOCK]; probes.len()], vec![[0.0; BLOCK]; width]);
    for start in (0..rows).step_by(BLOCK) {
        let end = rows.min(start + BLOCK);
        block
            .iter_mut()
            .zip(columns)
            .for_each(|(part, [real, _])| part[..end - start].copy_from_slice(&real[start..end]));
        for ((least, values), &probe) in least.iter_mut().zip(values.chunks_exact(width)).zip(probes) {
            let (own, mut distances) =
                (if side == Side::Real { probe.wrapping_sub(start) } else { BLOCK }, [0.0; BLOCK]);
            for (value, others) in values.iter().zip(&block) {
                for k in 0..BLOCK {
                    let gap = (value - others[k]).abs();
                    distances[k] += if gap < 1.0 { gap } else { 1.0 };
                }
            }
            for k in 0..BLOCK {
                let is_nearer = (distances[k] < least[k]) & (k != own) & (k < end - start);
                least[k] = if is_nearer { distances[k] } else { least[k] };
            }
        }
    }
    least.into_iter().map(|least| least.into_iter().fold(f32::MAX, f32::min)).collect()
}

/// Levels as they are and numbers by rank among both sides, from 0 to 1. A missing cell is −1, a whole unit from any other.
fn coordinates(variable: &Variable) -> [Vec<f32>; 2] {
    let mut all: Vec<f32> =
        variable.values.iter().flatten().map(|&value| if value.is_nan() { -1.0 } else { value as f32 }).collect();
    if !variable.is_categorical {
        let mut order: Vec<(f64, usize)> =
            variable.values.iter().flatten().copied().zip(0..).filter(|(value, _)| !value.is_nan()).collect();
        radsort::sort_by_key(&mut order, |entry| entry.0);
        let mut below = 0;
        for run in order.chunk_by(|a, b| a.0 == b.0) {
            run.iter().for_each(|&(_, place)| all[place] = (2 * below + run.len()) as f32 / (2 * order.len()) as f32);
            below += run.len();
        }
    }
    let made = all.split_off(variable.values[0].len());
    [all, made]
}
