//! Fidelity and diversity from nearest neighbours.

use rayon::prelude::*;

use crate::Points;

const K: usize = 5;

fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// Each point's squared distance to its K-th nearest neighbour, or to the furthest if there are fewer.
fn radii(points: &Points) -> Vec<f32> {
    let radius = |point: &[f32]| {
        let mut distances: Vec<f32> = points.rows().map(|other| squared_distance(point, other)).collect();
        let k = K.min(distances.len() - 1);
        *distances.select_nth_unstable_by(k, f32::total_cmp).1
    };
    points.rows().collect::<Vec<_>>().into_par_iter().map(radius).collect()
}

/// The share of `points` that lie within the neighbourhood of some point of `support` (Kynkäänniemi et al. 2019).
/// Of samples within real rows it is their precision, and of real rows within samples their recall.
pub fn share_within(points: &Points, support: &Points) -> f64 {
    let radii = radii(support);
    let is_within =
        |point: &&[f32]| support.rows().zip(&radii).any(|(centre, &radius)| squared_distance(point, centre) <= radius);
    points.rows().collect::<Vec<_>>().into_par_iter().filter(is_within).count() as f64 / points.rows().len() as f64
}

/// The differential entropy in nats (Kozachenko and Leonenko 1987). In many dimensions only its changes mean much.
pub fn entropy(points: &Points) -> f64 {
    let (count, dim) = (points.rows().len(), points.width());
    // ψ(count) − ψ(K), and the volume of the unit ball by its recurrence over two dimensions.
    let digammas: f64 = (K..count).map(|k| 1.0 / k as f64).sum();
    let log_ball = (2 + dim % 2..=dim).step_by(2).map(|d| (std::f64::consts::TAU / d as f64).ln()).sum::<f64>()
        + (dim % 2) as f64 * 2f64.ln();
    let log_radius =
        radii(points).iter().map(|&radius| f64::from(radius.max(1e-12)).ln() / 2.0).sum::<f64>() / count as f64;
    digammas + log_ball + dim as f64 * log_radius
}
