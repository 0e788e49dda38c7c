//! The conditional flow-matching objective (Lipman et al. 2023), with dropout of conditions.

use std::ops::Range;

use burn::tensor::Tensor;
use rand::RngExt;
use tiltflow_data::{Codec, Coding, Dataset, Split};
use tiltflow_kernels::Stream;
use tiltflow_model::{
    Conditions, Examples, Flow, NULL, Network, Parameter, Slot,
    path::{image_time, training_time},
};

use crate::{Batch, Error, Objective};

/// The slots through which a network reads a codec's conditions.
pub fn conditions(codec: &Codec) -> Conditions {
    let slot = |coding: &Coding| match coding {
        Coding::Levels(levels) => Slot::Category(levels.len()),
        other => Slot::Vector(other.width()),
    };
    Conditions(codec.conditions.iter().map(|condition| slot(&condition.coding)).collect())
}

/// A data set and its split, as a source of examples.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    /// The data.
    pub dataset: &'a Dataset,
    /// Which rows are held out.
    pub split: &'a Split,
}

/// A training time for this network, from a uniform draw.
fn time(network: &Network, draw: f32) -> f32 {
    network.unet.map_or_else(|| training_time(draw), |unet| image_time(draw, unet.shape[0] * unet.shape[1]))
}

impl Rows<'_> {
    /// The row of example `k`, and its stream.
    pub(crate) fn pick(&self, batch: &Batch, k: usize) -> (usize, Stream) {
        let (Split { train, held }, mut stream) = (self.split, batch.stream.child(k as u64));
        let row = if batch.held_out && !held.is_empty() {
            held[k % held.len()]
        } else {
            train[stream.random_range(0..train.len())]
        };
        (row, stream)
    }

    /// That of an objective with little noise of its own, which need see each held-out row only once.
    pub(crate) fn validation_size(&self) -> usize {
        self.split.held.len().clamp(64, 1024)
    }

    /// One part of a batch for `network`. `edit` may change each example's conditions.
    pub(crate) fn examples(
        &self,
        network: &Network,
        batch: &Batch,
        part: Range<usize>,
        edit: impl Fn(&mut [f32], &mut Stream),
    ) -> Examples {
        let (mut examples, mut given) = (Examples::default(), Vec::new());
        for k in part {
            let (row, mut stream) = self.pick(batch, k);
            examples.times.push(time(network, batch.slice(k, &mut stream)));
            self.dataset.draw_example(row, &mut stream, &mut examples.x1);
            self.dataset.given(row).clone_into(&mut given);
            edit(&mut given, &mut stream);
            examples.given.push(&given);
            examples.noise.push(stream);
        }
        examples
    }
}

/// Trains a flow on rows.
#[derive(Clone, Copy, Debug)]
pub struct FlowMatching<'a> {
    /// The flow.
    pub flow: &'a Flow,
    /// The data.
    pub rows: Rows<'a>,
    /// How often all conditions are dropped. Of the other examples, twice that share drops a random subset.
    pub dropout: f32,
}

/// See [`FlowMatching::dropout`].
pub(crate) fn drop_conditions(conditions: &Conditions, dropout: f32, given: &mut [f32], stream: &mut Stream) {
    let chance = if stream.uniform() < dropout {
        1.0
    } else if conditions.0.len() > 1 && stream.uniform() < 2.0 * dropout {
        // A chance drawn afresh makes every size of subset equally likely, down to one condition among many.
        stream.uniform()
    } else {
        return;
    };
    conditions.spans().filter(|_| stream.uniform() < chance).for_each(|span| given[span.start] = NULL);
}

impl Objective for FlowMatching<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        self.flow.network.parameters()
    }

    fn tokens(&self) -> usize {
        self.flow.network.tokens()
    }

    fn keeps_early(&self) -> bool {
        self.flow.extrapolates()
    }

    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        Ok(self.flow.with(weights).loss(self.examples(batch, part)))
    }
}

impl FlowMatching<'_> {
    pub(crate) fn examples(&self, batch: &Batch, part: Range<usize>) -> Examples {
        let network = &self.flow.network;
        self.rows.examples(network, batch, part, |given, stream| {
            drop_conditions(&network.conditions, self.dropout, given, stream)
        })
    }
}
