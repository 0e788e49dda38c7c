//! RED-diff (Mardani et al. 2023): Adam on one estimate μ, whose regulariser is the denoiser at falling noise.

use tiltflow_kernels::Stream;

use super::{
    Measurement,
    chain::noise,
    prior::{Prior, Rows},
    vector::{plus, times},
};

const RATE: f32 = 0.3;
/// The weight of the prior's pull, μ − x̂, beside the measurement's.
const LAMBDA: f32 = 0.25;
const BETAS: (f32, f32) = (0.9, 0.99);

pub(super) fn draw(prior: &Prior, step_size: f32, seen: &[&Measurement], grid: &[f32], streams: &mut [Stream]) -> Rows {
    let mut means: Rows = seen.iter().map(|seen| seen.least_squares(prior.dim())).collect();
    let mut moments = vec![vec![(0.0f32, 0.0f32); prior.dim()]; means.len()];
    for (step, &t) in (1..).zip(grid) {
        let x = means
            .iter()
            .zip(noise(streams, prior.dim()))
            .map(|(mean, noise)| plus(&times(t, mean), 1.0 - t, &noise))
            .collect();
        let plain = prior.estimate(&x, t);
        let estimates = prior.steer(&x, t, &plain, plain.clone());
        // The rate falls to zero, or the estimate would end wherever its last step left it.
        let rate = step_size * RATE * (1.0 - (step - 1) as f32 / grid.len() as f32) / (1.0 - BETAS.0.powi(step));
        for (((mean, estimate), seen), moments) in means.iter_mut().zip(estimates).zip(seen).zip(&mut moments) {
            let downhill =
                plus(&seen.operator.pull_back(mean, &seen.residual(mean)), LAMBDA, &plus(&estimate, -1.0, mean));
            for ((mean, slope), (first, second)) in mean.iter_mut().zip(downhill).zip(moments) {
                *first += (1.0 - BETAS.0) * (slope - *first);
                *second += (1.0 - BETAS.1) * (slope * slope - *second);
                *mean += rate * *first / ((*second / (1.0 - BETAS.1.powi(step))).sqrt() + 1e-8);
            }
        }
    }
    means
}
