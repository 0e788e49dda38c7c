//! A residual MLP of gated blocks. Time and conditions are added to the residual stream at its start.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use tiltflow_kernels::{
    Activation::{Gate, Identity, Norm},
    dense, upload,
};

use crate::{Conditions, Given, Parameter, Role, Time, path::progress};

const HARMONICS: usize = 8;

/// The network's sizes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mlp {
    /// The width of the input.
    pub inputs: usize,
    /// The width of the output.
    pub outputs: usize,
    /// The width of the residual stream.
    pub width: usize,
    /// The number of residual blocks.
    pub depth: usize,
    /// What it can be given.
    pub conditions: Conditions,
}

impl Mlp {
    /// Its weights, in the order that [`Mlp::forward`] reads them. The output starts at zero.
    pub fn parameters(&self) -> Vec<Parameter> {
        let width = self.width;
        let matrix = |name: &str, shape, role, variance: f32| Parameter {
            name: name.into(),
            shape,
            role,
            spread: variance.sqrt(),
        };
        let bias = |name: &str, width| matrix(name, [1, width], Role::Bias, 0.0);
        let given: usize = self.conditions.width() + 1;
        let mut all = vec![
            matrix("given", [self.conditions.feature_count(), width], Role::Edge, 1.0 / given as f32),
            matrix("time", [2 * HARMONICS, width], Role::Edge, 0.5),
            matrix("input", [self.inputs, width], Role::Edge, 1.0 / self.inputs as f32),
        ];
        for k in 0..self.depth {
            all.extend([
                matrix(&format!("block{k}.up"), [width, 2 * width], Role::Hidden, 1.0 / width as f32),
                bias(&format!("block{k}.up_bias"), 2 * width),
                matrix(&format!("block{k}.down"), [width, width], Role::Hidden, 1.0 / width as f32),
            ]);
        }
        all.extend([matrix("output", [width, self.outputs], Role::Edge, 0.0), bias("output_bias", self.outputs)]);
        all
    }

    /// The number of weights.
    pub fn parameter_count(&self) -> usize {
        self.parameters().iter().map(|parameter| parameter.shape[0] * parameter.shape[1]).sum()
    }

    /// The conditions' share of the residual stream.
    pub fn embed(&self, weights: &[Tensor<2>], given: &Given) -> Tensor<2> {
        let features = upload(self.conditions.features(given), given.rows(), &weights[0].device().without_autodiff());
        dense(Identity, features, &weights[0], [])
    }

    /// `[rows, inputs]` to `[rows, outputs]`, plus `skip` if there is one.
    pub fn forward(
        &self,
        weights: &[Tensor<2>],
        x: Tensor<2>,
        t: &Time,
        embedding: &Tensor<2>,
        skip: Option<&Tensor<2>>,
    ) -> Tensor<2> {
        let [_, time, input, blocks @ .., output, output_bias] = weights else {
            panic!("the weights are not an MLP's")
        };
        let time = dense(Identity, t.rows(&x.device().without_autodiff(), time_features), time, []);
        let mut h = dense(Identity, x, input, [embedding, &time]);
        for [up, up_bias, down] in blocks.as_chunks().0 {
            h = dense(Gate, dense(Norm, h.clone(), up, [up_bias]), down, [&h]);
        }
        match skip {
            Some(skip) => dense(Norm, h, output, [output_bias, skip]),
            None => dense(Norm, h, output, [output_bias]),
        }
    }
}

/// cos(kπu)/k and sin(kπu)/k of the progress u. Damping the harmonics keeps the field smooth for the solvers.
fn time_features(t: f32) -> [f32; 2 * HARMONICS] {
    let (sin, cos) = (std::f32::consts::PI * progress(t)).sin_cos();
    let (mut features, mut wave) = ([0.0; 2 * HARMONICS], [1.0, 0.0]);
    for (k, pair) in features.as_chunks_mut().0.iter_mut().enumerate() {
        wave = [wave[0] * cos - wave[1] * sin, wave[0] * sin + wave[1] * cos];
        *pair = wave.map(|value| value / (k + 1) as f32);
    }
    features
}
