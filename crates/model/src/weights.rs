//! A network is a function of a list of matrices, which makes averaging, saving and threading them plain.

use burn::tensor::{Device, Tensor};
use tiltflow_kernels::{Purpose, Stream, upload};

/// What a parameter does, which decides how it is optimised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A matrix between hidden layers.
    Hidden,
    /// A matrix that reads the input or writes the output.
    Edge,
    /// A bias.
    Bias,
}

/// The description of one matrix of weights.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in a saved file.
    pub name: String,
    /// Rows and columns.
    pub shape: [usize; 2],
    /// What it does.
    pub role: Role,
    /// The standard deviation of its initial values.
    pub spread: f32,
}

/// Fresh weights, the same on every device.
pub fn initial_weights(parameters: &[Parameter], seed: u64, device: &Device) -> Vec<Tensor<2>> {
    let root = Stream::new(seed, Purpose::Weights);
    let draw = |(index, parameter): (u64, &Parameter)| {
        let [rows, columns] = parameter.shape;
        upload(root.child(index).normals(rows * columns).map(|z| z * parameter.spread).collect(), rows, device)
    };
    (0..).zip(parameters).map(draw).collect()
}
