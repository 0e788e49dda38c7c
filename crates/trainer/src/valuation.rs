//! Training a value function on a model's own samples.
//!
//! The loss exp(V) − w·V, with w = exp(β·R), is least at V = log E[w | x]. Squared error would learn E[log w | x].

use std::ops::Range;

use burn::tensor::Tensor;
use rand::{RngExt, distr::weighted::WeightedIndex};
use tiltflow_kernels::upload;
use tiltflow_model::{Flow, Given, Parameter, Time, Value, path::time_at};

use crate::{Batch, Error, Objective};

/// One sample in this many is held out.
const HELD: usize = 16;
/// Beyond this exp(V) goes on as a line, so that one wild value cannot overflow the loss.
const LARGEST: f32 = 12.0;

/// Learns log E[exp(β·R) | x, t] from scored samples.
pub struct Valuation<'a> {
    flow: &'a Flow,
    x1: &'a [f32],
    given: &'a Given,
    /// exp(β·R), with a mean of 1.
    weights: Vec<f32>,
    /// For the training and the held-out samples. Half of the picks follow the weights, which keeps the loss's terms small.
    pickers: [WeightedIndex<f32>; 2],
}

impl<'a> Valuation<'a> {
    /// `x1` holds at least two of the flow's samples, and `shares` their normalised exp(β·R).
    pub fn new(flow: &'a Flow, x1: &'a [f32], given: &'a Given, shares: &[f64]) -> Self {
        let weights: Vec<f32> = shares.iter().map(|share| (share * shares.len() as f64) as f32).collect();
        let picker = |held: bool| {
            let chance = |(row, weight): (usize, &f32)| f32::from((row % HELD == 0) == held) * (1.0 + weight);
            WeightedIndex::new(weights.iter().enumerate().map(chance)).expect("a sample on each side")
        };
        Self { flow, x1, given, pickers: [false, true].map(picker), weights }
    }
}

impl Objective for Valuation<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        self.flow.value_network().parameters()
    }

    fn tokens(&self) -> usize {
        self.flow.network.tokens()
    }

    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        let (dim, rows, device) = (self.flow.network.inputs, part.len(), weights[0].device().without_autodiff());
        let (mut x, mut times, mut given, mut tilts) = (Vec::new(), Vec::new(), Given::default(), Vec::new());
        for k in part {
            let mut stream = batch.stream.child(k as u64);
            let row = stream.sample(&self.pickers[usize::from(batch.held_out)]);
            let t = time_at(batch.slice(k, &mut stream).powf(1.5));
            x.extend(self.x1[row * dim..][..dim].iter().map(|x1| t * x1 + (1.0 - t) * stream.normal()));
            times.push(t);
            given.push(self.given.row(row));
            tilts.push(self.weights[row]);
        }
        let (value, w) = (self.flow.value(weights), upload(tilts, rows, &device));
        let v = value.at(upload(x, rows, &device), &Time::each(times), &value.embed(&given));
        let capped = v.clone().clamp_max(LARGEST);
        let rising = capped.clone().exp() * (v.clone() - capped + 1.0);
        Ok(((rising - v * w.clone()) * 2.0 / (w + 1.0)).sum().reshape([1, 1]))
    }
}
