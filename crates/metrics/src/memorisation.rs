//! Whether samples lie closer to the real rows than a new real row would.

use rayon::prelude::*;
use serde::Serialize;

use crate::{Side, Variable, variable::choose};

/// Cell comparisons to spend on each side. Every real row is searched, so a larger table gets fewer probes.
const BUDGET: usize = 2_000_000_000;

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
        let nearest = |probe: usize| {
            let mut distances = vec![0.0f32; rows];
            for column in &columns {
                let value = column[side as usize][probe];
                distances
                    .iter_mut()
                    .zip(&column[0])
                    .for_each(|(distance, other)| *distance += (value - other).abs().min(1.0));
            }
            if side == Side::Real {
                distances[probe] = f32::MAX;
            }
            distances.into_iter().fold(f32::MAX, f32::min)
        };
        choose(columns[0][side as usize].len(), probes).into_par_iter().map(nearest).collect::<Vec<f32>>()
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

/// Levels as they are and numbers by rank among both sides, from 0 to 1. A missing cell is −1, a whole unit from any other.
fn coordinates(variable: &Variable) -> [Vec<f32>; 2] {
    let sorted = [Side::Real, Side::Made].map(|side| variable.sorted(side));
    let below = |value: f64| {
        sorted
            .iter()
            .map(|side| side.partition_point(|&other| other < value) + side.partition_point(|&other| other <= value))
            .sum::<usize>()
    };
    let total = 2 * (sorted[0].len() + sorted[1].len());
    let coordinate = |&value: &f64| match value {
        _ if value.is_nan() => -1.0,
        _ if variable.is_categorical => value as f32,
        _ => below(value) as f32 / total as f32,
    };
    variable.values.each_ref().map(|values| values.iter().map(coordinate).collect())
}
