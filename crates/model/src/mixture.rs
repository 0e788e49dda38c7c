//! A mixture of isotropic Gaussians, whose velocity is known exactly.

use burn::tensor::{Device, Tensor, activation::softmax};
use tiltflow_kernels::{Stream, upload};

use crate::{
    Classifier, Conditions, EXCLUDED, Field, Given, Slot, Time,
    path::{gain, variance_at},
};

/// One Gaussian and its labels.
#[derive(Clone, Debug)]
pub struct Component {
    /// Its weight. The weights need not sum to 1.
    pub weight: f32,
    /// Its mean.
    pub mean: Vec<f32>,
    /// Its standard deviation on every axis.
    pub std: f32,
    /// Its level of each categorical condition.
    pub levels: Vec<usize>,
}

impl Component {
    /// An exact draw.
    pub fn draw(&self, stream: &mut Stream) -> Vec<f32> {
        self.mean.iter().map(|mean| mean + self.std * stream.normal()).collect()
    }

    fn weight_given(&self, given: &[f32]) -> f32 {
        let agrees = self.levels.iter().zip(given).all(|(&level, value)| value.is_nan() || *value as usize == level);
        if agrees { self.weight } else { 0.0 }
    }
}

/// The mixture as a [`Field`]. Conditions select components, and must leave at least one.
#[derive(Clone, Debug)]
pub struct Mixture {
    components: Vec<Component>,
    conditions: Conditions,
    means: Tensor<2>,
    device: Device,
}

impl Mixture {
    /// There must be a component, and all must have the same number of coordinates and of levels.
    pub fn new(components: Vec<Component>, device: &Device) -> Self {
        let levels = |slot: usize| components.iter().map(|component| component.levels[slot] + 1).max().unwrap_or(0);
        let conditions = Conditions((0..components[0].levels.len()).map(|slot| Slot::Category(levels(slot))).collect());
        let means =
            upload(components.iter().flat_map(|component| component.mean.clone()).collect(), components.len(), device);
        Self { components, conditions, means, device: device.clone() }
    }

    /// One of its components.
    pub fn component(&self, index: usize) -> &Component {
        &self.components[index]
    }

    /// A value for each component at each time, from the time and the component's variance.
    fn by_component(&self, t: &Time, f: impl Fn(f32, f32) -> f32 + Copy) -> Tensor<2> {
        t.rows(&self.device, |t| self.components.iter().map(move |component| f(t, component.std * component.std)))
    }

    /// log(weight·density) of each component at x, `[rows, components]`, less the constant dim·log(2π)/2.
    fn log_joint(&self, x: Tensor<2>, t: &Time, log_weights: &Tensor<2>) -> Tensor<2> {
        let centres = t.rows(&self.device, |t| [t]).unsqueeze_dim::<3>(2) * self.means.clone().unsqueeze_dim(0);
        let squared = (x.unsqueeze_dim(1) - centres).square().sum_dim(2).squeeze_dim(2);
        let half_dim = self.dim() as f32 / 2.0;
        squared * self.by_component(t, |t, variance| -0.5 / variance_at(t, variance))
            + self.by_component(t, |t, variance| -half_dim * variance_at(t, variance).ln())
            + log_weights.clone()
    }
}

impl Field for Mixture {
    fn dim(&self) -> usize {
        self.components[0].mean.len()
    }

    fn device(&self) -> &Device {
        &self.device
    }

    fn conditions(&self) -> &Conditions {
        &self.conditions
    }

    fn embed(&self, given: &Given) -> Tensor<2> {
        let log_weights = given
            .iter()
            .flat_map(|row| self.components.iter().map(|component| component.weight_given(row).ln().max(EXCLUDED)));
        upload(log_weights.collect(), given.rows(), &self.device)
    }

    fn velocity(&self, x: Tensor<2>, t: &Time, log_weights: &Tensor<2>) -> Tensor<2> {
        let shares = softmax(self.log_joint(x.clone(), t, log_weights), 1);
        let pull = (shares.clone() * self.by_component(t, |t, variance| 1.0 - t * gain(t, variance)))
            .matmul(self.means.clone());
        pull + x * (shares * self.by_component(t, gain)).sum_dim(1)
    }
}

/// Each component is a class.
impl Classifier for Mixture {
    fn logits(&self, x: Tensor<2>, t: &Time) -> Tensor<2> {
        self.log_joint(x, t, &self.embed(&Given::null(&self.conditions, 1)))
    }
}
