//! Diffusion posterior sampling (Chung et al. 2023): after each step, one down the gradient of ‖y − A(x̂(x))‖.

use tiltflow_kernels::Stream;

use super::{
    Measurement,
    chain::{Chain, noise},
    prior::{Prior, Rows},
    vector::{norm, plus, unit},
};

/// The length of all the steps together, for each unit of the gradient.
const STRIDE: f32 = 200.0;

pub(super) fn draw(prior: &Prior, step_size: f32, seen: &[&Measurement], grid: &[f32], streams: &mut [Stream]) -> Rows {
    let (mut x, stride) = (noise(streams, prior.dim()), step_size * STRIDE / grid.len() as f32);
    for (index, &t) in grid.iter().enumerate() {
        let mut sizes = Vec::new();
        let (plain, downhill) = prior.pull_back(&x, t, |plain| {
            let along = |(plain, seen): (&Vec<f32>, &&Measurement)| {
                let residual = seen.residual(plain);
                sizes.push(norm(&residual));
                seen.operator.pull_back(plain, &unit(&residual))
            };
            plain.iter().zip(seen).map(along).collect()
        });
        let estimate = prior.steer(&x, t, &plain, plain.clone());
        for (row, (x, stream)) in x.iter_mut().zip(&mut *streams).enumerate() {
            let moved = grid
                .get(index + 1)
                .map_or(estimate[row].clone(), |&next| Chain::EVEN.step(t, next).take(x, &estimate[row], stream));
            // No step goes past where the residual's linear part reaches zero.
            let furthest = sizes[row] / norm(&downhill[row]).powi(2).max(f32::MIN_POSITIVE);
            *x = plus(&moved, stride.min(furthest), &downhill[row]);
        }
    }
    x
}
