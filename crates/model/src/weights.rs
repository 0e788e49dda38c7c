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
    /// How many vectors it multiplies for each row of a batch.
    pub uses: usize,
}

impl Parameter {
    pub(crate) fn new(name: impl Into<String>, shape: [usize; 2], role: Role, variance: f32) -> Self {
        Self { name: name.into(), shape, role, spread: variance.sqrt(), uses: 1 }
    }

    /// It starts out keeping the size of its input.
    pub(crate) fn hidden(name: impl Into<String>, shape: [usize; 2]) -> Self {
        Self::new(name, shape, Role::Hidden, 1.0 / shape[0] as f32)
    }

    pub(crate) fn bias(name: impl Into<String>, width: usize) -> Self {
        Self::new(name, [1, width], Role::Bias, 0.0)
    }

    /// The last matrix and its bias.
    pub(crate) fn output(shape: [usize; 2]) -> [Self; 2] {
        [Self::new("output", shape, Role::Edge, 0.0), Self::bias("output_bias", shape[1])]
    }

    /// The same, with `prefix` before its name.
    pub fn prefixed(self, prefix: &str) -> Self {
        Self { name: format!("{prefix}{}", self.name), ..self }
    }

    pub(crate) fn used(self, uses: usize) -> Self {
        Self { uses, ..self }
    }

    /// Its number of values.
    pub fn count(&self) -> usize {
        self.shape[0] * self.shape[1]
    }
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

/// The parameters, then a copy of each from early in training.
pub fn with_early(parameters: &[Parameter]) -> Vec<Parameter> {
    let early = parameters.iter().map(|parameter| parameter.clone().prefixed("early."));
    parameters.iter().cloned().chain(early).collect()
}
