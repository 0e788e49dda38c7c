//! Every sampler against a Gaussian mixture, whose answers are known.

mod likelihood;
mod solvers;

use burn::tensor::Device;
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_metrics::{Points, sliced_wasserstein};
use tiltflow_model::{Component, Given, Mixture, NULL};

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

fn exact(given: &[f32]) -> Vec<f32> {
    let (mixture, mut stream) = (mixture(), Stream::new(1, Purpose::Sample));
    (0..5 * SAMPLES).flat_map(|_| mixture.draw(given, &mut stream).0).collect()
}

fn distance(a: Vec<f32>, b: Vec<f32>) -> f64 {
    sliced_wasserstein(&Points::new(a, 2), &Points::new(b, 2))
}
