//! A network as a velocity field, and its flow-matching loss.
//!
//! The network predicts only the departure from a field known in closed form, in which real values
//! are standard normal and categories are independent with their observed shares.
//!
//! A category's velocity is linear in the posterior over its levels,
//! so the network gives logits, trained by cross-entropy (Eijkelboom et al. 2024).

use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};
use tiltflow_kernels::{Layout, Stream, block_softmax, summed_loss, upload};

use crate::{
    Conditions, Field, Given, NULL, Network, Parameter, Time,
    jumps::{self, JUMPS},
    path::{gain, variance_at},
    reader::{RADIUS, Reader, SPREAD},
    with_early,
};

/// A flow's definition, without its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    /// How many real values lead x.
    pub reals: usize,
    /// For each category that follows them, the share of each level.
    pub shares: Vec<Vec<f32>>,
    /// The network.
    pub network: Network,
    /// Whether it was made from another flow, and so has no early weights.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub derived: bool,
    /// Whether its last condition is a row of its own kind: the state before. The network then learns the change from that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anchored: bool,
    /// Whether it is a [`Flow::student`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub distilled: bool,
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
    /// A flow with an MLP of the given size.
    pub fn new(reals: usize, shares: Vec<Vec<f32>>, conditions: Conditions, width: usize, depth: usize) -> Self {
        let dim = reals + shares.iter().map(Vec::len).sum::<usize>();
        Self {
            reals,
            shares,
            network: Network { inputs: dim, outputs: dim, width, depth, conditions, unet: None },
            derived: false,
            anchored: false,
            distilled: false,
        }
    }

    /// Whether it is saved with early weights too, and samples by extrapolating from them.
    ///
    /// A U-Net's training is limited by time, so it errs as it did earlier on, only less. Going on past the difference
    /// removes more of the error (Karras et al. 2024), and changes nothing once both have converged.
    pub fn extrapolates(&self) -> bool {
        self.network.unet.is_some() && !self.derived
    }

    /// The weights that a run of it holds.
    pub fn saved_parameters(&self) -> Vec<Parameter> {
        if self.extrapolates() { with_early(&self.network.parameters()) } else { self.network.parameters() }
    }

    /// This flow with the weights of [`Flow::saved_parameters`].
    pub fn with_saved(&self, mut weights: Vec<Tensor<2>>) -> TrainedFlow {
        let early = self.extrapolates().then(|| weights.split_off(weights.len() / 2));
        TrainedFlow { early, ..self.with(weights) }
    }

    /// This flow with `weights`, which may be tracked by autodiff.
    pub fn with(&self, weights: Vec<Tensor<2>>) -> TrainedFlow {
        let (Self { network, anchored, distilled, .. }, slots) = (self.clone(), &self.network.conditions.0);
        let conditions = Conditions(slots[..slots.len() - usize::from(distilled) * jumps::SLOTS.len()].into());
        TrainedFlow { network, conditions, reader: self.reader(&weights), weights, early: None, anchored, distilled }
    }

    /// The final weights among those of [`Flow::saved_parameters`].
    pub fn final_weights<'a>(&self, saved: &'a [Tensor<2>]) -> &'a [Tensor<2>] {
        &saved[..self.network.parameters().len()]
    }

    pub(crate) fn reader(&self, weights: &[Tensor<2>]) -> Reader {
        let mut reader = Reader::new(self.reals, &self.shares, weights[0].device().without_autodiff());
        // At t = 0 a category's noise is no evidence of its level, but it does decide where a jump lands.
        reader.earliest = if self.distilled { 0.3 } else { 0.0 };
        reader
    }
}

/// A flow with weights.
#[derive(Clone, Debug)]
pub struct TrainedFlow {
    network: Network,
    pub(crate) reader: Reader,
    weights: Vec<Tensor<2>>,
    early: Option<Vec<Tensor<2>>>,
    anchored: bool,
    distilled: bool,
    /// The network's, less those that a student adds.
    conditions: Conditions,
}

/// 1/√q, which gives a noised standard normal value unit variance.
pub(crate) fn unit(t: f32) -> f32 {
    variance_at(t, 1.0).sqrt().recip()
}

/// How far past the final weights to go, as a share of their difference from the early ones.
/// It fades once the shapes in an image are settled, which spares the later steps a second call.
fn extrapolation(t: f32) -> f32 {
    0.75 * (1.0 - (t / 0.8).powi(4)).max(0.0).powi(2)
}

impl TrainedFlow {
    /// How x is divided.
    pub fn layout(&self) -> &Layout {
        &self.reader.layout
    }

    /// The loss summed over the rows, `[1, 1]`: ½‖v − (x₁ − ε)‖², scaled to unit size at each time,
    /// for the real values, and the cross-entropy for the categories.
    pub fn loss(&self, Examples { x1: mut target, times, given, noise }: Examples) -> Tensor<2> {
        if self.anchored {
            target.iter_mut().zip(self.anchors(&given)).for_each(|(x1, anchor)| *x1 -= anchor);
        }
        let x = self
            .reader
            .noised(&mut target, &times, noise, |x1, epsilon, t| *x1 = ((1.0 - t) * *x1 - t * epsilon) * unit(t));
        let target = upload(target, times.len(), self.device());
        summed_loss(self.output(x, &Time::each(times), &self.embed_conditions(&given)), target, self.layout())
    }

    /// For each row, the real values of its state before. All else is 0.
    fn anchors(&self, given: &Given) -> Vec<f32> {
        let states = given.iter().map(|row| &row[self.network.conditions.width() - self.dim()..][..self.dim()]);
        let anchor =
            |state: &[f32], k: usize| if k < self.layout().reals() && !state[0].is_nan() { state[k] } else { 0.0 };
        states.flat_map(|state| (0..state.len()).map(move |k| anchor(state, k))).collect()
    }

    fn embed_conditions(&self, given: &Given) -> Tensor<2> {
        let embedding = self.network.embed(&self.weights, given);
        self.early
            .iter()
            .fold(embedding, |embedding, early| Tensor::cat(vec![embedding, self.network.embed(early, given)], 1))
    }

    /// The velocity of the change from the anchor.
    pub(crate) fn change(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2> {
        let mut output = self.output(x.clone(), t, embedding);
        if !self.layout().blocks().is_empty() {
            output = block_softmax(output, self.layout());
        }
        let narrow = SPREAD * SPREAD;
        output * self.reader.by_kind(t, |t| (unit(t), RADIUS * (1.0 - t * gain(t, narrow))))
            + x * self.reader.by_kind(t, |t| (gain(t, 1.0), gain(t, narrow)))
    }

    /// The real values' departure from the Gaussian velocity, then the categories' logits.
    pub(crate) fn output(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2> {
        let (input, logits) = self.reader.read(x, t, unit);
        let run = |weights: &[Tensor<2>], embedding| {
            self.network.forward(weights, input.clone(), t, embedding, logits.as_ref())
        };
        let Some(early) = &self.early else { return run(&self.weights, embedding) };
        let embeddings = embedding.clone().chunk(2, 1);
        let output = run(&self.weights, &embeddings[0]);
        if t.values().iter().all(|&t| extrapolation(t) == 0.0) {
            return output;
        }
        (output.clone() - run(early, &embeddings[1])) * t.rows(self.device(), |t| [extrapolation(t)]) + output
    }
}

impl Field for TrainedFlow {
    fn dim(&self) -> usize {
        self.network.inputs
    }

    fn tokens(&self) -> usize {
        self.network.tokens()
    }

    fn device(&self) -> &Device {
        &self.reader.device
    }

    fn conditions(&self) -> &Conditions {
        &self.conditions
    }

    fn embed(&self, given: &Given) -> Tensor<2> {
        let embedding = self.embed_conditions(given);
        let further = match self {
            Self { anchored: true, .. } => self.anchors(given),
            Self { distilled: true, .. } => jumps::one_hot(given),
            _ => return embedding,
        };
        Tensor::cat(vec![embedding, upload(further, given.rows(), self.device())], 1)
    }

    fn unguided(&self, given: &Given) -> Given {
        let (width, kept) = (self.conditions().width(), if self.anchored { self.dim() } else { 0 });
        given.iter().map(|row| [&vec![NULL; width - kept], &row[width - kept..width]].concat()).collect()
    }

    fn knots(&self, steps: Option<usize>) -> Option<Vec<f32>> {
        self.distilled.then(|| jumps::knots(steps.unwrap_or(usize::MAX), self.network.unet.is_some()))
    }

    fn with_jump(&self, given: &[f32], scale: f32, steps: usize) -> Vec<f32> {
        [given, &jumps::values(scale, steps)].concat()
    }

    fn lift(&self, row: &mut [f32], stream: &mut Stream) -> f32 {
        let spread = |hot: &mut f32| {
            let noise = stream.normal();
            *hot = RADIUS * *hot + SPREAD * noise;
            -(noise * noise + std::f32::consts::TAU.ln()) / 2.0 - SPREAD.ln()
        };
        row[self.layout().reals()..].iter_mut().map(spread).sum()
    }

    fn velocity(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2> {
        let split = |further: usize| {
            let width = embedding.dims()[1] - further;
            (embedding.clone().narrow(1, 0, width), embedding.clone().narrow(1, width, further))
        };
        if self.anchored {
            let (embedding, anchor) = split(self.dim());
            return self.change(x - anchor.clone() * t.rows(self.device(), |t| [t]), t, &embedding) + anchor;
        }
        if !self.distilled {
            return self.change(x, t, embedding);
        }
        let (embedding, jump) = split(JUMPS.len());
        self.jump(x, t, &embedding, jump)
    }
}
