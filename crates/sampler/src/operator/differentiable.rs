//! Any function of tensors as an operator.

use burn::tensor::{Device, Tensor};
use tiltflow_kernels::{download, upload};

use super::Operator;

/// A function from `[1, inputs]` to `[1, outputs]`, which need not be linear. Autodiff gives its gradient.
pub struct Differentiable<F> {
    function: F,
    outputs: usize,
}

impl<F: Fn(Tensor<2>) -> Tensor<2> + Send + Sync> Differentiable<F> {
    /// `outputs` is the width of what `function` returns.
    pub fn new(outputs: usize, function: F) -> Self {
        Self { function, outputs }
    }
}

fn row(values: &[f32]) -> Tensor<2> {
    upload(values.into(), 1, &Device::flex())
}

impl<F: Fn(Tensor<2>) -> Tensor<2> + Send + Sync> Operator for Differentiable<F> {
    fn outputs(&self) -> usize {
        self.outputs
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        download((self.function)(row(x)))
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        let tracked = row(x).autodiff().require_grad();
        let gradient = tracked.grad(&((self.function)(tracked.clone()) * row(u)).backward());
        gradient.map_or_else(|| vec![0.0; x.len()], download)
    }

    fn is_linear(&self) -> bool {
        false
    }

    /// By central differences, since burn has no forward mode.
    fn push_forward(&self, x: &[f32], d: &[f32]) -> Vec<f32> {
        let largest = |values: &[f32]| values.iter().fold(1e-12, |largest, value| value.abs().max(largest));
        let step = 3e-3 * largest(x) / largest(d);
        let [ahead, behind] = [step, -step].map(|step| (self.function)(row(x) + row(d) * step));
        download((ahead - behind) / (2.0 * step))
    }
}
