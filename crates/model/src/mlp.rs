//! A residual MLP of gated blocks. Time and conditions are added to the residual stream at its start.

use burn::tensor::Tensor;
use tiltflow_kernels::{
    Activation::{Gate, Identity, Norm},
    dense,
};

use crate::{Network, Parameter, Role, network::read_out};

pub(crate) fn parameters(&Network { inputs, outputs, width, depth, .. }: &Network) -> Vec<Parameter> {
    let mut all = vec![Parameter::new("input", [inputs, width], Role::Edge, 1.0 / inputs as f32)];
    all.extend((0..depth).flat_map(|k| block_parameters(k, width)));
    all.extend(Parameter::output([width, outputs]));
    all
}

pub(crate) fn forward(
    weights: &[Tensor<2>],
    x: Tensor<2>,
    context: [&Tensor<2>; 2],
    skip: Option<&Tensor<2>>,
) -> Tensor<2> {
    let [input, blocks @ .., output, output_bias] = weights else { panic!("the weights are not an MLP's") };
    let mut h = dense(Identity, x, input, context);
    for [up, up_bias, down] in blocks.as_chunks().0 {
        h = block(h, [up, up_bias, down]);
    }
    read_out(h, [output, output_bias], skip)
}

pub(crate) fn block_parameters(k: usize, width: usize) -> [Parameter; 3] {
    [
        Parameter::hidden(format!("block{k}.up"), [width, 2 * width]),
        Parameter::bias(format!("block{k}.up_bias"), 2 * width),
        Parameter::hidden(format!("block{k}.down"), [width, width]),
    ]
}

pub(crate) fn block(h: Tensor<2>, [up, up_bias, down]: [&Tensor<2>; 3]) -> Tensor<2> {
    dense(Gate, dense(Norm, h.clone(), up, [up_bias]), down, [&h])
}
