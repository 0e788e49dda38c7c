//! p(class | x, t), and a network for it.

use burn::tensor::{Tensor, activation::log_softmax};
use tiltflow_kernels::{Layout, summed_loss, upload};

use crate::{Conditions, Examples, Flow, Given, Network, Time, Unet, reader::Reader};

/// The log-weight of what is ruled out. It is finite so that GPUs do no arithmetic on infinities.
pub const EXCLUDED: f32 = -1e30;

/// A classifier of noisy rows. Its classes are combinations of categorical conditions, so any logic on them is a sum.
pub trait Classifier: Send + Sync {
    /// log p(class | x, t) up to a constant for each row, `[rows, classes]`. It is differentiable in `x`.
    fn logits(&self, x: Tensor<2>, t: &Time) -> Tensor<2>;

    /// log p(event | x, t) for each event, `[rows, 1]`. An event holds 0 for its classes and [`EXCLUDED`] for the others.
    fn log_chances(&self, x: Tensor<2>, t: &Time, events: &[Tensor<2>]) -> Vec<Tensor<2>> {
        let log_shares = log_softmax(self.logits(x, t), 1);
        let log_chance = |event: &Tensor<2>| {
            let allowed = log_shares.clone() + event.clone();
            let peak = allowed.clone().detach().max_dim(1);
            (allowed - peak.clone()).exp().sum_dim(1).log() + peak
        };
        events.iter().map(log_chance).collect()
    }
}

/// A network that classifies the rows of a flow.
#[derive(Clone, Debug)]
pub struct TrainedClassifier {
    network: Network,
    reader: Reader,
    log_priors: Tensor<2>,
    weights: Vec<Tensor<2>>,
}

impl Flow {
    /// A small network of this flow's kind that reads its rows and tells `classes` apart.
    pub fn classifier_network(&self, classes: usize) -> Network {
        let Network { inputs, width, unet, .. } = self.network;
        let (width, depth) = if unet.is_some() { (width.min(16), 1) } else { (width.max(64), 3) };
        let unet = unet.map(|unet| Unet { classifies: true, ..unet });
        Network { inputs, outputs: classes, width, depth, conditions: Conditions::default(), unet }
    }
}

impl TrainedClassifier {
    /// `priors` holds the share of each class. The weights may be tracked by autodiff.
    pub fn new(flow: &Flow, network: &Network, priors: &[f32], weights: Vec<Tensor<2>>) -> Self {
        let reader = flow.reader(&weights);
        let log_priors = upload(priors.iter().map(|share| share.ln()).collect(), 1, &reader.device);
        Self { network: network.clone(), reader, log_priors, weights }
    }

    /// The cross-entropy summed over the rows, `[1, 1]`.
    pub fn loss(&self, Examples { mut x1, times, noise, .. }: Examples, classes: &[usize]) -> Tensor<2> {
        let (x, count) = (self.reader.noised(&mut x1, &times, noise, |_, _, _| {}), self.network.outputs);
        let target = classes.iter().flat_map(|&class| (0..count).map(move |other| f32::from(other == class))).collect();
        summed_loss(
            self.logits(x, &Time::each(times)),
            upload(target, classes.len(), &self.reader.device),
            &Layout::new(0, &[count]),
        )
    }
}

impl Classifier for TrainedClassifier {
    fn logits(&self, x: Tensor<2>, t: &Time) -> Tensor<2> {
        let embedding = self.network.embed(&self.weights, &Given::null(&self.network.conditions, 1));
        self.reader.evidence(&self.network, &self.weights, x, t, &embedding) + self.log_priors.clone()
    }
}
