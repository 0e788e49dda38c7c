//! Distribution matching for a student's single jump (Yin et al. 2024).
//!
//! A small network cannot follow an image's whole path at once, and regression blurs what it misses. So a critic learns
//! the flow of the student's own samples. Where it and the teacher denoise one differently, the gap is the gradient of
//! the samples' KL divergence from the teacher's, which is zero only when the two distributions agree.

use burn::tensor::Tensor;
use tiltflow_kernels::Stream;
use tiltflow_model::{
    Field, Given, Time,
    path::{denoised, image_time, variance_at},
};
use tiltflow_sampler::noise;

/// The quantiles of the training times that are used. At either end the two denoisers say little.
const QUANTILES: [f32; 2] = [0.15, 0.95];

/// The critic's loss, plus a sum with the student's gradient, `[1, 1]`. Neither reaches the other's weights.
pub(crate) fn matching_loss(
    [student, critic, teacher]: [&dyn Field; 3],
    given: &Given,
    streams: &mut [Stream],
) -> Tensor<2> {
    let jump = student.embed(&given.iter().map(|given| student.with_jump(given, 1.0, 1)).collect());
    let z = noise(teacher, streams);
    let made = student.velocity(z.clone(), &0.0.into(), &jump) + z;

    let quantile = |stream: &mut Stream| QUANTILES[0] + (QUANTILES[1] - QUANTILES[0]) * stream.uniform();
    let t = Time::each(streams.iter_mut().map(|stream| image_time(quantile(stream), teacher.dim())).collect());
    let (x1, epsilon, device) = (made.clone().without_autodiff(), noise(teacher, streams), teacher.device());
    let target = x1.clone() - epsilon.clone();
    let x = target.clone() * t.rows(device, |t| [t]) + epsilon;
    let [own, real] = [critic, teacher].map(|field| field.velocity(x.clone(), &t, &field.embed(given)));
    let learning = (own.clone() - target).square().mean_dim(1) * t.rows(device, |t| [variance_at(t, 1.0)]);

    // Against the teacher's own error, the push has one size at every time.
    let [own, real] = [own.without_autodiff(), real].map(|v| denoised(x.clone(), v, &t));
    let push = (own - real.clone()) / ((real - x1).square().mean_dim(1).sqrt() + 0.01);
    (learning + (made * push).mean_dim(1)).sum().reshape([1, 1])
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use tiltflow_kernels::{Purpose, download, upload};
    use tiltflow_model::{Component, Conditions, Flow, Mixture, initial_weights};

    use super::*;

    /// An untrained student's one jump from z ends at its output's bias, where the critic here is exact.
    #[test]
    fn the_push_leads_to_the_teacher_and_ends_there() {
        let (device, flow) = (Device::flex(), Flow::new(2, Vec::new(), Conditions::default(), 8, 1).student());
        let point = |at: f32| {
            Mixture::new(vec![Component { weight: 1.0, mean: vec![at, 0.0], std: 1e-3, levels: Vec::new() }], &device)
        };
        let slope = |own: f32| {
            let bias = upload(vec![own, 0.0], 1, &device).autodiff().require_grad();
            let mut weights = initial_weights(&flow.network.parameters(), 0, &device);
            *weights.last_mut().unwrap() = bias.clone();
            let mut streams: Vec<_> = (0..64).map(|k| Stream::new(k, Purpose::Training)).collect();
            let given = Given::null(&Conditions::default(), streams.len());
            let loss = matching_loss([&flow.with(weights), &point(own), &point(1.0)], &given, &mut streams);
            download(bias.grad(&loss.backward()).unwrap())[0] / 64.0
        };
        // A gap along one of two axes, over its root mean square, and averaged over the two.
        for (own, expected) in [(-2.0, -1.0), (1.0, 0.0), (4.0, 1.0)] {
            assert!((slope(own) - expected * std::f32::consts::FRAC_1_SQRT_2).abs() < 0.01, "{own}: {}", slope(own));
        }
    }
}
