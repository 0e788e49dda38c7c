//! Hooks a CPU kernel and its backward pass into burn's autodiff.

use std::fmt::Debug;

use burn::{
    backend::{
        Autodiff, DispatchDevice, Flex,
        autodiff::{
            checkpoint::{base::Checkpointer, strategy::NoCheckpointing},
            grads::Gradients,
            ops::{Backward, Ops, OpsKind},
        },
    },
    tensor::{Device, Tensor},
};

use crate::matrix::Matrix;

/// A differentiable function of matrices, computed on one thread.
pub(crate) trait Kernel: Debug + Send + 'static {
    /// What the backward pass needs from the forward pass.
    type Saved: Clone + Debug + Send + 'static;

    fn forward(&self, inputs: &[Matrix]) -> (Matrix, Self::Saved);

    /// The gradient of each input that is `wanted`.
    fn backward(&self, saved: Self::Saved, dy: Matrix, wanted: &[bool]) -> Vec<Option<Matrix>>;
}

/// Whether the kernels can run on this tensor.
pub(crate) fn on_cpu(tensor: &Tensor<2>) -> bool {
    is_cpu(&tensor.device().without_autodiff())
}

pub(crate) fn is_cpu(device: &Device) -> bool {
    matches!(device.as_dispatch(), DispatchDevice::Flex(_))
}

/// Runs `kernel` on CPU tensors, and records it if any of them is tracked.
pub(crate) fn apply<K: Kernel, const N: usize>(kernel: K, inputs: [Tensor<2>; N]) -> Tensor<2> {
    if !inputs.iter().any(Tensor::is_autodiff) {
        return kernel.forward(&inputs.map(Matrix::from)).0.into();
    }
    let inputs = inputs.map(|input| input.autodiff().try_into_primitive::<Autodiff<Flex>>().expect("a CPU tensor"));
    let (output, saved) = kernel.forward(&inputs.each_ref().map(|input| Matrix::from(input.primitive().clone())));
    let nodes = inputs.each_ref().map(|input| input.node());
    let output = match Step(kernel).prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish(saved, output.into()),
        OpsKind::UnTracked(step) => step.finish(output.into()),
    };
    Tensor::from_primitive::<Autodiff<Flex>>(output)
}

#[derive(Debug)]
struct Step<K>(K);

impl<K: Kernel, const N: usize> Backward<Flex, N> for Step<K> {
    type State = K::Saved;

    fn backward(self, ops: Ops<K::Saved, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let dy = gradients.consume::<Flex>(&ops.node).into();
        let found = self.0.backward(ops.state, dy, &ops.parents.each_ref().map(Option::is_some));
        for (parent, gradient) in ops.parents.into_iter().zip(found) {
            if let (Some(parent), Some(gradient)) = (parent, gradient) {
                gradients.register::<Flex>(parent.id, gradient.into());
            }
        }
    }
}
