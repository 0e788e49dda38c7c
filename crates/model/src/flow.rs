//! A network as a velocity field, and its flow-matching loss.
//!
//! The network predicts only the departure from a field known in closed form, in which real values
//! are standard normal and categories are independent with their observed shares.
//!
//! A category with level k is the point x₁ = RADIUS·eₖ + SPREAD·noise. Its velocity is linear in the
//! posterior over k, so the network gives logits, trained by cross-entropy (Eijkelboom et al. 2024).

use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};
use tiltflow_kernels::{Layout, Stream, block_softmax, summed_loss, upload};

use crate::{
    Conditions, Field, Given, Mlp, Time,
    path::{gain, variance_at},
};

const RADIUS: f32 = 2.0;
/// Eight standard deviations from its corner, a point never decodes to another level.
const SPREAD: f32 = RADIUS / 8.0;

/// Beside categories, the gains of the real inputs and of the posteriors, most of whose entries are near zero.
const INPUT_GAINS: (f32, f32) = (2.0, 4.0);

/// A flow's definition, without its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    /// How many real values lead x.
    pub reals: usize,
    /// For each category that follows them, the share of each level.
    pub shares: Vec<Vec<f32>>,
    /// The network.
    pub network: Mlp,
}

/// Clean rows with their times and conditions, ready to be noised.
#[derive(Debug, Default)]
pub struct Examples {
    /// The data, row-major, with categories one-hot.
    pub x1: Vec<f32>,
    /// A time for each row.
    pub times: Vec<f32>,
    /// The conditions of each row.
    pub given: Given,
    /// Each row's noise.
    pub noise: Vec<Stream>,
}

impl Flow {
    /// A flow with a network of the given size.
    pub fn new(reals: usize, shares: Vec<Vec<f32>>, conditions: Conditions, width: usize, depth: usize) -> Self {
        let dim = reals + shares.iter().map(Vec::len).sum::<usize>();
        Self { reals, shares, network: Mlp { inputs: dim, outputs: dim, width, depth, conditions } }
    }

    /// How x is divided.
    pub fn layout(&self) -> Layout {
        Layout::new(self.reals, &self.shares.iter().map(Vec::len).collect::<Vec<_>>())
    }

    /// This flow with `weights`, which may be tracked by autodiff.
    pub fn with(&self, weights: Vec<Tensor<2>>) -> TrainedFlow {
        let device = weights[0].device().without_autodiff();
        let row = |f: fn(f32) -> f32| {
            upload(
                std::iter::repeat_n(0.0, self.reals).chain(self.shares.iter().flatten().copied().map(f)).collect(),
                1,
                &device,
            )
        };
        let (shares, log_shares) = (row(std::convert::identity), row(f32::ln));
        TrainedFlow { network: self.network.clone(), layout: self.layout(), shares, log_shares, weights, device }
    }
}

/// A flow with weights.
#[derive(Clone, Debug)]
pub struct TrainedFlow {
    network: Mlp,
    layout: Layout,
    shares: Tensor<2>,
    log_shares: Tensor<2>,
    weights: Vec<Tensor<2>>,
    device: Device,
}

impl TrainedFlow {
    /// The loss summed over the rows, `[1, 1]`: ½‖v − (x₁ − ε)‖², scaled to unit size at each time,
    /// for the real values, and the cross-entropy for the categories.
    pub fn loss(&self, examples: Examples) -> Tensor<2> {
        let Examples { x1: mut target, times, given, noise } = examples;
        let (rows, dim, reals) = (times.len(), self.dim(), self.layout.reals());
        let mut x = Vec::with_capacity(rows * dim);
        for ((row, &t), mut noise) in target.chunks_exact_mut(dim).zip(&times).zip(noise) {
            let (scale, blur) = (variance_at(t, 1.0).sqrt().recip(), variance_at(t, SPREAD * SPREAD).sqrt());
            x.extend(row[..reals].iter_mut().map(|value| {
                let (x1, epsilon) = (*value, noise.normal());
                *value = ((1.0 - t) * x1 - t * epsilon) * scale;
                t * x1 + (1.0 - t) * epsilon
            }));
            x.extend(row[reals..].iter().map(|hot| t * RADIUS * hot + blur * noise.normal()));
        }
        let output = self.output(upload(x, rows, &self.device), &Time::each(times), &self.embed(&given));
        summed_loss(output, upload(target, rows, &self.device), &self.layout)
    }

    /// The real values' departure from the Gaussian velocity, then the categories' logits.
    fn output(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2> {
        let z =
            x * self.by_kind(t, |t| (variance_at(t, 1.0).sqrt().recip(), t * RADIUS / variance_at(t, SPREAD * SPREAD)));
        if self.layout.blocks().is_empty() {
            return self.network.forward(&self.weights, z, t, embedding, None);
        }
        // A category is read as its posterior on its own: that holds all its evidence and none of the spare noise.
        let z = z + self.log_shares.clone();
        let logits = z.clone() * self.by_kind(&0.0.into(), |_| (0.0, 1.0));
        let input = (block_softmax(z, &self.layout) - self.shares.clone()) * self.by_kind(&0.0.into(), |_| INPUT_GAINS);
        self.network.forward(&self.weights, input, t, embedding, Some(&logits))
    }

    /// Factors for x: `f` gives that of the real values and that of the categories.
    fn by_kind(&self, t: &Time, f: impl Fn(f32) -> (f32, f32)) -> Tensor<2> {
        let (reals, logits) = (self.layout.reals(), self.dim() - self.layout.reals());
        t.rows(&self.device, |t| {
            let (real, logit) = f(t);
            std::iter::repeat_n(real, reals).chain(std::iter::repeat_n(logit, logits))
        })
    }
}

impl Field for TrainedFlow {
    fn dim(&self) -> usize {
        self.network.inputs
    }

    fn device(&self) -> &Device {
        &self.device
    }

    fn conditions(&self) -> &Conditions {
        &self.network.conditions
    }

    fn embed(&self, given: &Given) -> Tensor<2> {
        self.network.embed(&self.weights, given)
    }

    fn lift(&self, row: &mut [f32], stream: &mut Stream) -> f32 {
        let spread = |hot: &mut f32| {
            let noise = stream.normal();
            *hot = RADIUS * *hot + SPREAD * noise;
            -(noise * noise + std::f32::consts::TAU.ln()) / 2.0 - SPREAD.ln()
        };
        row[self.layout.reals()..].iter_mut().map(spread).sum()
    }

    fn velocity(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2> {
        let mut output = self.output(x.clone(), t, embedding);
        if !self.layout.blocks().is_empty() {
            output = block_softmax(output, &self.layout);
        }
        let narrow = SPREAD * SPREAD;
        output * self.by_kind(t, |t| (variance_at(t, 1.0).sqrt().recip(), RADIUS * (1.0 - t * gain(t, narrow))))
            + x * self.by_kind(t, |t| (gain(t, 1.0), gain(t, narrow)))
    }
}
