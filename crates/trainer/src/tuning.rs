//! Fine-tuning towards p(x)·exp(β·R(x)).
//!
//! Samples are drawn by the reverse of noising, which forgets where it began. On that chain, the flow with the most
//! β·R less its KL divergence from the base is the tilted flow itself (Domingo-Enrich et al. 2025). The methods
//! differ in how they estimate that objective's gradient.

use std::{ops::Range, str::FromStr};

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use tiltflow_kernels::{Stream, download, upload};
use tiltflow_model::{Field, Flow, Given, Parameter, TrainedFlow, path::denoised};
use tiltflow_sampler::{
    Reward,
    chain::{Chain, Step},
    named, noise,
};

use crate::{Batch, Error, Objective, Prompts};

const STEPS: usize = 20;
/// `refl` and `ddpo` learn from one step in this many.
const STRIDE: usize = 4;

/// A way to fine-tune.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tuner {
    /// The reward's gradient, back through every step (Clark et al. 2024).
    Draft,
    /// The reward's gradient at the one-step estimate (Xu et al. 2023). It is biased.
    Refl,
    /// A policy gradient, which needs only the reward's values (Black et al. 2024). Each draw serves one update.
    Ddpo,
}

impl Tuner {
    /// The samples in an example. `ddpo` judges each against the others.
    pub fn group(self) -> usize {
        if self == Self::Ddpo { 16 } else { 1 }
    }
}

impl FromStr for Tuner {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        named("methods", &[(Self::Draft, "draft"), (Self::Refl, "refl"), (Self::Ddpo, "ddpo")], name)
    }
}

/// Trains a copy of a flow. An example is a group of samples with the same conditions.
pub struct Tuning<'a> {
    /// The flow.
    pub flow: &'a Flow,
    /// Its weights, which training starts from and is held near.
    pub base: &'a [Tensor<2>],
    /// The conditions to train under.
    pub prompts: &'a Prompts,
    /// β·R.
    pub reward: &'a dyn Reward,
    /// Its mean under the base, from which the loss is counted.
    pub origin: f64,
    /// The method.
    pub method: Tuner,
}

/// A flow bound to one batch's conditions.
struct Denoiser(TrainedFlow, Tensor<2>);

impl Denoiser {
    fn at(&self, x: &Tensor<2>, t: f32) -> Tensor<2> {
        denoised(x.clone(), self.0.velocity(x.clone(), &t.into(), &self.1), &t.into())
    }
}

/// One step of a batch's way.
struct Visit {
    step: Step,
    x: Tensor<2>,
    /// The base's estimate.
    plain: Tensor<2>,
    noise: Tensor<2>,
    /// Its KL divergence from the base's step, `[rows, 1]`.
    cost: Tensor<2>,
}

fn advance(step: Step, x: Tensor<2>, estimate: Tensor<2>, noise: Tensor<2>) -> Tensor<2> {
    x * step.keep + estimate * step.pull + noise * step.deviation()
}

/// The step's noise, in the units of the estimate that it follows.
fn reach(step: Step) -> f32 {
    step.deviation() / step.pull
}

/// The KL divergence between the steps that follow two estimates, `[rows, 1]`.
fn divergence(step: Step, a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    (a - b).square().sum_dim(1) / (2.0 * reach(step).powi(2))
}

impl Tuning<'_> {
    fn denoiser(&self, weights: Vec<Tensor<2>>, given: &Given) -> Denoiser {
        let field = self.flow.with(weights);
        let embedding = field.embed(given);
        Denoiser(field, embedding)
    }

    /// The steps and the samples. The last estimate is the base's, since no noise would follow to put a price on it.
    fn walk(tuned: &Denoiser, base: &Denoiser, times: &[f32], streams: &mut [Stream]) -> (Vec<Visit>, Tensor<2>) {
        let (mut x, mut visits) = (noise(&base.0, streams), Vec::new());
        for pair in times.windows(2) {
            let (t, step, noise) = (pair[0], Chain::EVEN.step(pair[0], pair[1]), noise(&base.0, streams));
            let (estimate, plain) = (tuned.at(&x, t), base.at(&x, t));
            let (cost, next) =
                (divergence(step, estimate.clone(), plain.clone()), advance(step, x.clone(), estimate, noise.clone()));
            visits.push(Visit { step, x: std::mem::replace(&mut x, next), plain, noise, cost });
        }
        (visits, base.at(&x, times[times.len() - 1]))
    }

    /// β·R for each row, and a sum with the same gradient if that is wanted. An undefined reward counts as the worst.
    fn score(&self, x: Tensor<2>, given: &Given, with_gradient: bool) -> Result<(Vec<f32>, Option<Tensor<2>>), Error> {
        let scores = self.reward.score(&download(x.clone()), given, with_gradient)?;
        let defined = || scores.values.iter().copied().filter(|value| value.is_finite());
        let worst = defined().reduce(f64::min).unwrap_or(self.origin) - 1.0;
        let values = scores.values.iter().map(|value| (value.max(worst) - self.origin) as f32).collect();
        let device = x.device().without_autodiff();
        Ok((values, with_gradient.then(|| (x * upload(scores.gradient, given.rows(), &device)).sum_dim(1))))
    }

    /// How much better each sample did than the others of its group.
    fn advantages(&self, returns: Tensor<2>) -> Tensor<2> {
        let (rows, group) = (returns.dims()[0], self.method.group());
        let groups = returns.reshape([rows / group, group]);
        ((groups.clone() - groups.mean_dim(1)) * (group as f32 / (group - 1) as f32)).reshape([rows, 1])
    }
}

impl Objective for Tuning<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        self.flow.network.parameters()
    }

    fn start(&self) -> Option<Vec<Tensor<2>>> {
        Some(self.base.into())
    }

    fn is_endless(&self) -> bool {
        true
    }

    fn tokens(&self) -> usize {
        self.flow.network.tokens() * self.method.group() * STRIDE
    }

    fn validation_size(&self) -> usize {
        (if self.flow.network.unet.is_some() { 32 } else { 1024 }) / self.method.group()
    }

    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        let (mut given, mut streams, mut shared) = (Given::default(), Vec::new(), batch.stream.clone());
        for mut stream in part.map(|k| batch.stream.child(k as u64)) {
            let prompt = self.prompts.draw(&mut stream);
            for member in 0..self.method.group() {
                given.push(&prompt);
                streams.push(stream.child(member as u64));
            }
        }
        let times = Chain::EVEN.shifted_times(STEPS + 1, shared.uniform() - 0.5);
        let learned = (shared.uniform() * STRIDE as f32) as usize;
        let is_direct = self.method == Tuner::Draft || batch.held_out;
        let frozen = || self.denoiser(weights.iter().cloned().map(Tensor::without_autodiff).collect(), &given);
        let (tuned, base) = (self.denoiser(weights.clone(), &given), self.denoiser(self.base.into(), &given));
        let (visits, x1) = match is_direct {
            true => Self::walk(&tuned, &base, &times, &mut streams),
            false => Self::walk(&frozen(), &base, &times, &mut streams),
        };

        let (rewards, gain) = self.score(x1, &given, is_direct && !batch.held_out)?;
        let mut returns = upload(rewards, given.rows(), base.0.device());
        let mut terms: Vec<Tensor<2>> = gain.into_iter().map(Tensor::neg).collect();
        for (index, Visit { step, x, plain, noise, cost }) in visits.into_iter().enumerate().rev() {
            if is_direct {
                terms.push(cost.clone());
            } else if index % STRIDE == learned {
                let estimate = tuned.at(&x, times[index]);
                let gain = if self.method == Tuner::Ddpo {
                    (estimate.clone() * noise).sum_dim(1) / reach(step) * self.advantages(returns.clone())
                } else {
                    // The base's estimate a step on keeps only the part of a change that would last.
                    let ahead = base.at(&advance(step, x, estimate.clone(), noise), times[index + 1]);
                    self.score(ahead, &given, true)?.1.expect("a gradient")
                };
                terms.push(divergence(step, estimate, plain) - gain);
            }
            returns = returns - cost.without_autodiff();
        }
        // The terms have the objective's gradient, and the returns its value.
        let surrogate = Tensor::cat(terms, 1).sum();
        Ok(((surrogate.clone() - surrogate.without_autodiff() - returns.sum()) / self.method.group() as f32)
            .reshape([1, 1]))
    }
}
