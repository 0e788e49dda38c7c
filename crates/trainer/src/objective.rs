//! What the loop trains: a batch in, a loss out.

use std::ops::Range;

use burn::tensor::Tensor;
use tiltflow_kernels::Stream;
use tiltflow_model::Parameter;

use crate::Error;

/// A batch, described by its randomness. Example k depends only on `stream.child(k)`, however the batch is split.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The batch's own stream.
    pub stream: Stream,
    /// The steps taken before it. For validation it is 0.
    pub step: u64,
    /// The number of examples.
    pub size: usize,
    /// Whether they come from the held-out rows.
    pub held_out: bool,
    /// The running average of the weights, for an objective that needs a slow copy of them.
    pub average: Vec<Tensor<2>>,
}

impl Batch {
    /// A uniform draw for example `k`. One from each slice of equal probability lowers the gradient's variance.
    pub(crate) fn slice(&self, k: usize, stream: &mut Stream) -> f32 {
        (k as f32 + stream.uniform()) / self.size as f32
    }
}

/// A loss on some weights.
pub trait Objective: Sync {
    /// The weights that it takes.
    fn parameters(&self) -> Vec<Parameter>;

    /// See [`Network::tokens`](tiltflow_model::Network::tokens).
    fn tokens(&self) -> usize {
        1
    }

    /// The weights to start from, if not fresh ones.
    fn start(&self) -> Option<Vec<Tensor<2>>> {
        None
    }

    /// The examples of a validation. An image costs and tells far more than a row.
    fn validation_size(&self) -> usize {
        if self.tokens() > 1 { 256 } else { 8192 }
    }

    /// Whether every example is new, so that nothing can be memorised and the latest weights are the best.
    fn is_endless(&self) -> bool {
        false
    }

    /// Whether its batches carry the average of the weights.
    fn needs_average(&self) -> bool {
        false
    }

    /// If it has work to do ahead, the steps that one call of [`Objective::prepare`] serves.
    fn prepares_every(&self) -> Option<u64> {
        None
    }

    /// Gets ready for a later step, on a thread of its own. The loss must be the same without it.
    fn prepare(&self, _step: u64) {}

    /// Whether the best weights are followed by a copy from early in the run.
    fn keeps_early(&self) -> bool {
        false
    }

    /// The loss summed over one part of a batch, `[1, 1]`.
    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error>;
}
