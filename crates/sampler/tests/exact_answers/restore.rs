//! Each way to restore, against a posterior that is known.

use std::sync::Arc;

use tiltflow_sampler::{
    Covariance, Measurement, Restoration, Restorer, Sampler, Twisted,
    operator::{Dense, Differentiable, Operator, Select},
    survivors,
};

use super::*;

fn seen(operator: impl Operator + 'static, y: f32, noise: f32) -> Measurement {
    Measurement { operator: Arc::new(operator), values: vec![y], noise }
}

fn restore(
    prior: &Mixture,
    method: Restorer,
    seen: &Measurement,
    (given, scale): (&[f32], f32),
    count: usize,
) -> Vec<f32> {
    let sampler = Sampler::default();
    let restoration = Restoration {
        models: models(prior),
        sampler: &sampler,
        method,
        step_size: 1.0,
        is_learned: method == Restorer::Pigdm,
    };
    let aims = vec![Aim::given(given, scale); count];
    if method != Restorer::Particles {
        return restoration.draw(&aims, &vec![seen; count], &mut streams(count)).unwrap();
    }
    let (covariance, aim) =
        (Covariance::of(&sampler.draw(models(prior), &aims, &mut streams(count)).unwrap(), 2), |_: &mut Stream| {
            aims[0].clone()
        });
    let process = Twisted::new(&restoration, &covariance, seen, &aim);
    let islands = streams(count / 250)
        .into_iter()
        .flat_map(|stream| survivors(&ENGINE, &process, 250, &stream, &|| false).unwrap().samples);
    islands.flat_map(|walker| walker.particle.x).collect()
}

fn gaussian(std: f32) -> Mixture {
    Mixture::new(vec![Component { weight: 1.0, mean: vec![0.0, 0.5], std, levels: Vec::new() }], &Device::flex())
}

/// The mean and the standard deviation of each axis.
fn moments(x: &[f32]) -> [f32; 4] {
    let mean = |axis: usize, f: &dyn Fn(f32) -> f32| {
        x[axis..].iter().step_by(2).map(|&value| f(value)).sum::<f32>() / (x.len() / 2) as f32
    };
    let [a, b] = [0, 1].map(|axis| mean(axis, &|value| value));
    [a, b, mean(0, &|value| (value - a).powi(2)).sqrt(), mean(1, &|value| (value - b).powi(2)).sqrt()]
}

#[track_caller]
fn assert_moments(x: &[f32], expected: [f32; 4], tolerance: f32) {
    assert!(
        moments(x).iter().zip(expected).all(|(found, expected)| (found - expected).abs() < tolerance),
        "{:?} against {expected:?}",
        moments(x)
    );
}

#[test]
fn gaussian_methods_give_a_gaussians_posterior_at_any_noise() {
    for (method, std) in
        [(Restorer::Moments, 1.0), (Restorer::Moments, 0.4), (Restorer::Pigdm, 1.0), (Restorer::Particles, 0.6)]
    {
        for noise in [0.0, 0.5] {
            let x = restore(&gaussian(std), method, &seen(Dense::new(&[0.6, 0.8], 1), 1.4, noise), (&[], 1.0), 4000);
            let gain = std * std / (std * std + noise * noise);
            let deviation = |weight: f32| std * (1.0 - gain * weight * weight).sqrt();
            assert_moments(&x, [0.6 * gain, 0.5 + 0.8 * gain, deviation(0.6), deviation(0.8)], 0.04 * std);
            assert!(noise > 0.0 || x.chunks(2).all(|x| (0.6 * x[0] + 0.8 * x[1] - 1.4).abs() < 1e-4));
        }
    }
}

#[test]
fn the_approximate_methods_fit_what_is_seen_and_leave_the_rest_to_the_prior() {
    // DDRM's steps lose spread. Where nothing is seen each is linear, so the variance of x/t follows from its noise levels.
    let levels: Vec<f32> = (0..100).map(|step| (3.5 - 8.5 * step as f32 / 99.0).exp()).collect();
    let ddrm = levels.windows(2).fold(1.0 + levels[0] * levels[0], |variance, k| {
        let gain = (1.0 + (1.0 - 0.85f32.powi(2)).sqrt() * k[0] * k[1]) / (1.0 + k[0] * k[0]);
        gain * gain * variance + (0.85 * k[1]).powi(2)
    });
    let draw = |method| restore(&gaussian(1.0), method, &seen(Select(vec![0]), 1.5, 0.0), (&[], 1.0), 3000);
    assert_moments(&draw(Restorer::Dps), [1.5, 0.5, 0.0, 1.0], 0.06);
    assert_moments(&draw(Restorer::Ddrm), [1.5, 0.5, 0.0, ddrm.sqrt()], 0.04);
    // RED-diff's estimates centre on the mode. Their spread is only its optimiser's noise.
    let [seen, hidden, misfit, _] = moments(&draw(Restorer::RedDiff));
    assert!((seen - 1.5).abs() < 0.02 && (hidden - 0.5).abs() < 0.04 && misfit < 0.02);
}

/// Exact draws given a measurement, by rejection.
fn posterior(prior: Vec<f32>, seen: &Measurement) -> Vec<f32> {
    let mut stream = Stream::new(2, Purpose::Sample);
    let chance = |x: &[f32]| (-0.5 * ((seen.operator.apply(x)[0] - seen.values[0]) / seen.noise).powi(2)).exp();
    prior.chunks(2).filter(|x| stream.uniform() < chance(x)).flatten().copied().collect()
}

#[test]
fn particles_find_every_mode_through_linear_and_non_linear_operators() {
    let ring = Differentiable::new(1, |x| (x.square().sum_dim(1) + 0.1).sqrt());
    for (seen, given, count) in [
        (seen(Select(vec![0]), -0.2, 0.2), ANY, 4000),
        (seen(Dense::new(&[0.6, -0.8], 1), -0.5, 0.2), RED, 4000),
        (seen(ring, 1.0, 0.2), ANY, 2000),
    ] {
        let found = distance(
            restore(&mixture(), Restorer::Particles, &seen, (&given, 1.0), count),
            posterior(exact(&given), &seen),
        );
        assert!(found < 1.5 * CLOSE, "{found}");
    }
}

#[test]
fn guidance_stacks_with_a_measurement() {
    let seen = seen(Select(vec![0]), 0.0, 0.3);
    let redness = |scale: f32| {
        let x = restore(&mixture(), Restorer::Moments, &seen, (&RED, scale), 2000);
        assert!(moments(&x)[0].abs() < 0.35);
        x.chunks(2).map(|x| joint(x, &RED) / joint(x, &ANY)).sum::<f64>() / 2000.0
    };
    assert!(redness(0.0) + 0.1 < redness(1.0) && redness(1.0) + 0.05 < redness(3.0));
}

/// The decoder spreads the first axis over two values, of which one is seen. So that axis is known, and the other is free.
#[test]
fn psld_finds_the_latent_behind_an_exact_measurement() {
    let (decoder, encoder) =
        (Dense::new(&[0.6, 0.0, 0.8, 0.0, 0.0, 1.0], 3), Dense::new(&[0.6, 0.8, 0.0, 0.0, 0.0, 1.0], 2));
    let seen = seen(Select(vec![0]), 0.9, 0.0).of_latent(Arc::new(decoder), Some(Arc::new(encoder)));
    assert_moments(&restore(&gaussian(1.0), Restorer::Psld, &seen, (&[], 1.0), 4000), [1.5, 0.5, 0.0, 1.0], 0.05);
}
