//! The Dormand–Prince 5(4) pair (1980). Each row keeps its own time and step, so its neighbours cannot change its result.

use burn::tensor::Tensor;
use tiltflow_kernels::{download, upload};
use tiltflow_model::Time;

use crate::{Error, Velocity};

const MAX_STEPS: usize = 2000;
const NODES: [f32; 6] = [0.2, 0.3, 0.8, 8.0 / 9.0, 1.0, 1.0];
const STAGES: [&[f32]; 6] = [
    &[0.2],
    &[3.0 / 40.0, 9.0 / 40.0],
    &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
    &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0],
    &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0],
    &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0],
];
/// The fifth-order weights less the fourth-order ones.
const ERROR: [f32; 7] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0];

/// Carries `x` from time `from` to time `to`, in either direction, trying `first_step` first.
pub(crate) fn dormand_prince(
    v: &dyn Velocity,
    mut x: Tensor<2>,
    [from, to]: [f32; 2],
    first_step: f32,
    tolerance: f32,
) -> Result<Tensor<2>, Error> {
    let (rows, device) = (x.dims()[0], x.device());
    let (mut times, mut steps) = (vec![from; rows], vec![first_step; rows]);
    let mut slope = v.at(x.clone(), &from.into());
    for _ in 0..MAX_STEPS {
        for (step, t) in steps.iter_mut().zip(&times) {
            *step = if step.abs() < (to - t).abs() { *step } else { to - t };
        }
        let h = upload(steps.clone(), rows, &device);
        let (mut slopes, mut proposal) = (vec![slope.clone()], x.clone());
        for (node, weights) in NODES.into_iter().zip(STAGES) {
            proposal = combine(&slopes, weights) * h.clone() + x.clone();
            let t = times.iter().zip(&steps).map(|(t, step)| (t + node * step).clamp(0.0, 1.0));
            slopes.push(v.at(proposal.clone(), &Time::each(t.collect())));
        }
        let relative = combine(&slopes, &ERROR) * h / ((proposal.clone().abs() + 1.0) * tolerance);
        let errors = download(relative.square().mean_dim(1).sqrt());
        if errors.iter().any(|error| error.is_nan()) {
            return Err(Error::NotFinite);
        }
        for ((t, step), &error) in times.iter_mut().zip(&mut steps).zip(&errors) {
            if error <= 1.0 {
                *t = if *step == to - *t { to } else { *t + *step };
            }
            // Rounded to half-octaves, so that rounding noise in the error seldom changes the path taken.
            *step *= ((0.8 * error.powf(-0.2)).clamp(0.2, 4.0).log2() * 2.0).floor().exp2().sqrt();
        }
        let accepted = upload(errors, rows, &device).lower_equal_elem(1.0).expand(x.dims());
        x = x.mask_where(accepted.clone(), proposal);
        slope = slope.mask_where(accepted, slopes.swap_remove(6));
        if times.iter().all(|&t| t == to) {
            return Ok(x);
        }
    }
    Err(Error::Stiff(MAX_STEPS))
}

fn combine(slopes: &[Tensor<2>], weights: &[f32]) -> Tensor<2> {
    slopes
        .iter()
        .zip(weights)
        .map(|(slope, &weight)| slope.clone() * weight)
        .reduce(|sum, term| sum + term)
        .expect("a slope")
}
