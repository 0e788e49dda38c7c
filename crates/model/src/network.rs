//! Any of the networks. Each is a function of its weights, a batch of rows, the time and the conditions.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use tiltflow_kernels::{Activation, dense, upload};

use crate::{Conditions, Given, Parameter, Role, Time, Unet, calls, mlp, path::progress};

const HARMONICS: usize = 8;

/// A network's sizes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    /// The width of a row of input.
    pub inputs: usize,
    /// The width of a row of output.
    pub outputs: usize,
    /// The width of the residual stream. In a U-Net, that of the finest level.
    pub width: usize,
    /// The number of residual blocks. In a U-Net, those of each coarser level, each way.
    pub depth: usize,
    /// What it can be given.
    pub conditions: Conditions,
    /// The rest of a U-Net's sizes. Without them it is an MLP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unet: Option<Unet>,
}

impl Network {
    /// Its weights, in the order that [`Network::forward`] reads them. The output starts at zero, and its bias is last.
    pub fn parameters(&self) -> Vec<Parameter> {
        let (width, given) = (self.context(), self.conditions.width() + 1);
        let mut all = vec![
            Parameter::new("given", [self.conditions.feature_count(), width], Role::Edge, 1.0 / given as f32),
            Parameter::new("time", [2 * HARMONICS, width], Role::Edge, 0.5),
        ];
        all.extend(self.unet.map_or_else(|| mlp::parameters(self), |unet| unet.parameters(self)));
        all
    }

    /// The width in which time and conditions meet.
    pub(crate) fn context(&self) -> usize {
        self.unet.map_or(self.width, |_| 4 * self.width)
    }

    /// The number of weights.
    pub fn parameter_count(&self) -> usize {
        self.parameters().iter().map(Parameter::count).sum()
    }

    /// The vectors that it holds for each row: one, or a U-Net's patches.
    pub fn tokens(&self) -> usize {
        self.unet.map_or(1, |unet| unet.grid(0).pixels())
    }

    /// The floating-point operations of its matrix products, for one row.
    pub fn cost(&self) -> f64 {
        self.parameters().iter().map(|parameter| 2.0 * (parameter.count() * parameter.uses) as f64).sum()
    }

    /// The part of the work that depends on the conditions alone.
    pub fn embed(&self, weights: &[Tensor<2>], given: &Given) -> Tensor<2> {
        let features = upload(self.conditions.features(given), given.rows(), &weights[0].device().without_autodiff());
        dense(Activation::Identity, features, &weights[0], [])
    }

    /// `[rows, inputs]` to `[rows, outputs]`, plus `skip` if there is one. `embedding` has one row, or one for each.
    pub fn forward(
        &self,
        weights: &[Tensor<2>],
        x: Tensor<2>,
        t: &Time,
        embedding: &Tensor<2>,
        skip: Option<&Tensor<2>>,
    ) -> Tensor<2> {
        calls::note(|| self.clone(), weights, &x);
        let time = dense(Activation::Identity, t.rows(&x.device().without_autodiff(), time_features), &weights[1], []);
        match self.unet {
            Some(unet) => skip
                .into_iter()
                .fold(unet.forward(self, &weights[2..], x, embedding.clone() + time), |y, skip| y + skip.clone()),
            None => mlp::forward(&weights[2..], x, [embedding, &time], skip),
        }
    }
}

/// The last layer.
pub(crate) fn read_out(h: Tensor<2>, [w, bias]: [&Tensor<2>; 2], skip: Option<&Tensor<2>>) -> Tensor<2> {
    match skip {
        Some(skip) => dense(Activation::Norm, h, w, [bias, skip]),
        None => dense(Activation::Norm, h, w, [bias]),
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
