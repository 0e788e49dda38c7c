//! V(x, t, c) = log E[exp(β·R(x₁)) | x, c], and a network for it.

use burn::tensor::Tensor;

use crate::{Flow, Given, Network, Time, reader::Reader};

/// A value function, up to a constant.
pub trait Value: Send + Sync {
    /// The work that depends on the conditions alone.
    fn embed(&self, given: &Given) -> Tensor<2>;

    /// V for each row, `[rows, 1]`. It is differentiable in `x`.
    fn at(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2>;
}

/// A network that values the rows of a flow.
#[derive(Clone, Debug)]
pub struct TrainedValue {
    network: Network,
    reader: Reader,
    weights: Vec<Tensor<2>>,
}

impl Flow {
    /// A small network of this flow's kind that gives one number for a row and its conditions.
    pub fn value_network(&self) -> Network {
        Network { conditions: self.network.conditions.clone(), ..self.classifier_network(1) }
    }

    /// [`Flow::value_network`] with `weights`, which may be tracked by autodiff.
    pub fn value(&self, weights: Vec<Tensor<2>>) -> TrainedValue {
        TrainedValue { network: self.value_network(), reader: self.reader(&weights), weights }
    }
}

impl Value for TrainedValue {
    fn embed(&self, given: &Given) -> Tensor<2> {
        self.network.embed(&self.weights, given)
    }

    fn at(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2> {
        // The evidence fades at t = 0, where the conditions' own mean tilt is left.
        self.reader.evidence(&self.network, &self.weights, x, t, embedding) + embedding.clone().narrow(1, 0, 1)
    }
}
