//! Denoising diffusion restoration (Kawar et al. 2022). Along each singular direction, the measurement takes the
//! estimate's place for as long as it is the less noisy of the two.

use tiltflow_kernels::Stream;
use tiltflow_model::path::k;

use super::{
    Measurement,
    chain::noise,
    prior::{Prior, Rows},
    vector::{plus, times},
};

/// The share of each step's noise that is fresh.
const ETA: f32 = 0.85;
/// A squared singular value below this counts as zero.
const UNSEEN: f32 = 1e-6;

pub(super) fn draw(prior: &Prior, seen: &[&Measurement], grid: &[f32], streams: &mut [Stream]) -> Rows {
    let (mut x, kept) = (noise(streams, prior.dim()), (1.0 - ETA * ETA).sqrt());
    for (index, &t) in grid.iter().enumerate() {
        let plain = prior.estimate(&x, t);
        let (estimates, next) =
            (prior.steer(&x, t, &plain, plain.clone()), grid.get(index + 1).copied().unwrap_or(1.0));
        for (((x, estimate), seen), fresh) in x.iter_mut().zip(estimates).zip(seen).zip(noise(streams, prior.dim())) {
            // For x/t, whose noise is k(t): the factors on its old noise, on Aᵀ·residual and on fresh noise.
            let (level, sigma) = (k(next), seen.noise);
            let factors = |square: f32| match square {
                ..UNSEEN => [kept * level / k(t), 0.0, ETA * level],
                _ if level * square.sqrt() < sigma => [0.0, kept * level / (sigma * square.sqrt()), ETA * level],
                _ => [0.0, 1.0 / square, (level * level - sigma * sigma / square).max(0.0).sqrt()],
            };
            let parts = [
                plus(&times(1.0 / t, x), -1.0, &estimate),
                seen.operator.pull_back(&estimate, &seen.residual(&estimate)),
                fresh,
            ];
            let filtered = |k: usize| {
                seen.operator
                    .filter(&parts[k], &|square| factors(square)[k])
                    .expect("the operator has a singular basis")
            };
            *x = times(next, &(0..3).fold(estimate.clone(), |sum, k| plus(&sum, 1.0, &filtered(k))));
        }
    }
    x
}
