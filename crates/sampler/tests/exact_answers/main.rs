//! Every sampler against a Gaussian mixture, whose answers are known.

mod formula;
mod guidance;
mod likelihood;
mod logic;
mod operators;
mod restore;
mod reward;
mod solvers;

use std::sync::LazyLock;

use burn::tensor::Device;
use tiltflow_kernels::{DeviceChoice, Engine, Purpose, Stream};
use tiltflow_metrics::{Points, sliced_wasserstein};
use tiltflow_model::{Component, EXCLUDED, Given, Mixture, NULL};
use tiltflow_sampler::{Aim, Models, Term};

const SAMPLES: usize = 10_000;
/// Exact samples of this size lie about 0.015 from the truth.
const CLOSE: f64 = 0.03;
const RED: [f32; 2] = [0.0, NULL];
const ANY: [f32; 2] = [NULL, NULL];

/// Weight, mean, standard deviation, and the levels of a colour and a shape.
type Part = (f32, [f32; 2], f32, [usize; 2]);
const PARTS: [Part; 4] = [
    (0.35, [-1.0, 0.2], 0.5, [0, 0]),
    (0.15, [0.6, 1.0], 0.4, [0, 1]),
    (0.3, [0.3, -0.6], 0.6, [1, 0]),
    (0.2, [-0.3, 1.2], 0.5, [1, 1]),
];

fn mixture() -> Mixture {
    let components =
        PARTS.map(|(weight, mean, std, levels)| Component { weight, mean: mean.into(), std, levels: levels.into() });
    Mixture::new(components.into(), &Device::flex())
}

fn streams(count: usize) -> Vec<Stream> {
    (0..count as u64).map(|k| Stream::new(0, Purpose::Sample).child(k)).collect()
}

fn repeated(row: &[f32], count: usize) -> Given {
    std::iter::repeat_n(row, count).collect()
}

fn agrees(part: &Part, given: &[f32]) -> bool {
    part.3.iter().zip(given).all(|(&level, value)| value.is_nan() || *value == level as f32)
}

fn term(given: &[f32], scale: f32) -> Term {
    Term {
        scale,
        given: given.into(),
        event: PARTS.map(|part| if agrees(&part, given) { 0.0 } else { EXCLUDED }).into(),
    }
}

fn aims(given: &[f32], scale: f32, count: usize) -> Vec<Aim> {
    vec![Aim(vec![term(given, scale)]); count]
}

fn models(mixture: &Mixture) -> Models<'_> {
    Models { field: mixture, classifier: Some(mixture) }
}

/// p(x, given), worked out apart from the crates under test.
fn joint(x: &[f32], given: &[f32]) -> f64 {
    let density = |&(weight, mean, std, _): &Part| {
        let squared = f64::from((x[0] - mean[0]).powi(2) + (x[1] - mean[1]).powi(2)) / f64::from(std * std);
        f64::from(weight / (std * std)) * (-squared / 2.0).exp() / std::f64::consts::TAU
    };
    PARTS.iter().filter(|part| agrees(part, given)).map(density).sum()
}

/// Exact draws from p(x)·∏ p(given | x)^scale, by rejection.
fn tilted(terms: &[([f32; 2], f32)]) -> Vec<f32> {
    let (mixture, mut stream) = (mixture(), Stream::new(1, Purpose::Sample));
    let draws = std::iter::repeat_with(|| {
        let x = mixture.component(stream.choose(&PARTS.map(|part| part.0))).draw(&mut stream);
        let chance: f64 =
            terms.iter().map(|(given, scale)| (joint(&x, given) / joint(&x, &ANY)).powf((*scale).into())).product();
        (f64::from(stream.uniform()) < chance).then_some(x)
    });
    draws.flatten().take(5 * SAMPLES).flatten().collect()
}

fn exact(given: &[f32; 2]) -> Vec<f32> {
    tilted(&[(*given, 1.0)])
}

fn gap(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>() / a.len() as f32
}

fn distance(a: Vec<f32>, b: Vec<f32>) -> f64 {
    sliced_wasserstein(&Points::new(a, 2), &Points::new(b, 2))
}

static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(DeviceChoice::Cpu, Some(2)).unwrap());
