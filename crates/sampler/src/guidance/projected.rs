//! Projected guidance (Sadat et al. 2024). The part of the push that lies along the denoised
//! estimate only scales it up, which is the overshoot of a large S, so that part is dropped.

use burn::tensor::Tensor;
use tiltflow_model::{Time, path::denoised};

/// `plain` plus the part of `full − plain` at right angles to the estimate that `plain` gives.
pub(super) fn project(x: Tensor<2>, t: &Time, plain: Tensor<2>, full: Tensor<2>) -> Tensor<2> {
    let estimate = denoised(x, plain.clone(), t);
    let along = ((full.clone() - plain) * estimate.clone()).sum_dim(1) / (estimate.clone().square().sum_dim(1) + 1e-12);
    full - estimate * along
}
