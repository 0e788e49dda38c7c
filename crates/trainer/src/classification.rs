//! Training a classifier of noisy rows.

use std::{collections::HashMap, ops::Range};

use burn::tensor::Tensor;
use tiltflow_data::Codec;
use tiltflow_model::{Flow, Network, Parameter, TrainedClassifier};

use crate::{Batch, Error, Objective, Rows};

/// The classifier with these weights. Its classes are the codec's combinations.
pub fn classifier(flow: &Flow, network: &Network, codec: &Codec, weights: Vec<Tensor<2>>) -> TrainedClassifier {
    TrainedClassifier::new(
        flow,
        network,
        &codec.combinations.iter().map(|class| class.share as f32).collect::<Vec<_>>(),
        weights,
    )
}

/// Learns p(class | x, t) by cross-entropy.
pub struct Classification<'a> {
    flow: &'a Flow,
    network: &'a Network,
    rows: Rows<'a>,
    clean: bool,
    classes: HashMap<&'a [u32], usize>,
}

impl<'a> Classification<'a> {
    /// With `clean`, it learns only at t = 1. Otherwise it learns at every time.
    pub fn new(flow: &'a Flow, network: &'a Network, rows: Rows<'a>, clean: bool) -> Self {
        let classes = rows.dataset.codec.combinations.iter().map(|class| &class.levels[..]).zip(0..).collect();
        Self { flow, network, rows, clean, classes }
    }
}

impl Objective for Classification<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        self.network.parameters()
    }

    fn tokens(&self) -> usize {
        self.network.tokens()
    }

    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        let (codec, mut examples) =
            (&self.rows.dataset.codec, self.rows.examples(self.network, batch, part, |_, _| {}));
        if self.clean {
            examples.times.fill(1.0);
        }
        let class = |given: &[f32]| self.classes[&codec.levels_of(given).collect::<Vec<_>>()[..]];
        let classes: Vec<usize> = examples.given.iter().map(class).collect();
        Ok(classifier(self.flow, self.network, codec, weights).loss(examples, &classes))
    }
}
