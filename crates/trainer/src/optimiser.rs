//! One training step, which reads nothing back from the device.

use std::collections::BTreeMap;

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use tiltflow_kernels::{Engine, Rates, Slots, adamw, muon};
use tiltflow_model::{Parameter, Role};

use crate::{Batch, Error, Objective};

/// How hidden matrices are updated. All other weights use AdamW.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Orthogonalised momentum.
    #[default]
    Muon,
    /// Adam with decoupled weight decay.
    Adamw,
}

/// The weights of an objective, with their moments and their running average.
#[derive(Clone, Debug)]
pub struct Optimiser {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) slots: Vec<Slots>,
    method: Method,
}

impl Optimiser {
    /// Starts from `weights`.
    pub fn new(parameters: Vec<Parameter>, weights: Vec<Tensor<2>>, method: Method) -> Self {
        Self { parameters, slots: weights.into_iter().map(Slots::new).collect(), method }
    }

    /// The averaged weights.
    pub fn average(&self) -> Vec<Tensor<2>> {
        self.slots.iter().map(|slots| slots.average.clone()).collect()
    }

    /// Takes one step, and returns the batch's summed loss, `[1, 1]`.
    pub fn step(
        &mut self,
        engine: &Engine,
        objective: &dyn Objective,
        batch: &Batch,
        rates: Rates,
    ) -> Result<Tensor<2>, Error> {
        // Each lane tracks its own view of the weights, so lanes share no graph. It gives each gradient, then the loss.
        let lanes = engine.map(engine.split(batch.size, objective.tokens()), |part| {
            let weights: Vec<_> =
                self.slots.iter().map(|slots| slots.weight.clone().autodiff().require_grad()).collect();
            let loss = objective.loss(weights.clone(), batch, part)?;
            let mut found = loss.backward();
            let gradients =
                weights.iter().map(|weight| weight.grad_remove(&mut found).expect("the loss uses every weight"));
            Ok(gradients.chain([loss.inner()]).collect::<Vec<_>>().into_iter())
        });
        let mut lanes = lanes.into_iter().collect::<Result<Vec<_>, Error>>()?;
        if engine.world().ranks() > 1 {
            let shapes = self.parameters.iter().map(|parameter| parameter.shape).chain([[1, 1]]);
            let own = shapes.map(|shape| total(&mut lanes).unwrap_or_else(|| Tensor::zeros(shape, engine.device())));
            lanes = vec![engine.world().sum_matrices(own.collect()).into_iter()];
        }
        let mut groups = BTreeMap::<_, (Vec<usize>, Vec<_>)>::new();
        for (index, (slots, Parameter { role, shape, .. })) in self.slots.drain(..).zip(&self.parameters).enumerate() {
            let is_muon = (*role, self.method) == (Role::Hidden, Method::Muon);
            // A CPU's lanes share out single parameters. A GPU is spared launches by taking like ones together.
            let key = (is_muon, if is_muon && engine.is_gpu() { shape[0].min(shape[1]) } else { index });
            let (indices, group) = groups.entry(key).or_default();
            indices.push(index);
            group.push((slots, lanes.iter_mut().filter_map(Iterator::next).collect()));
        }
        let updated = engine.map(groups.into_iter().collect(), |((is_muon, _), (indices, group))| {
            let decay = if self.parameters[indices[0]].role == Role::Bias { 0.0 } else { rates.decay };
            let slots = match is_muon {
                true => muon(group, rates),
                false => {
                    group.into_iter().map(|(slots, parts)| adamw(slots, parts, Rates { decay, ..rates })).collect()
                }
            };
            indices.into_iter().zip(slots)
        });
        self.slots = updated.into_iter().flatten().collect::<BTreeMap<_, _>>().into_values().collect();
        Ok(total(&mut lanes).expect("a batch has a part"))
    }
}

/// The sum of what each lane gives next.
fn total(lanes: &mut [impl Iterator<Item = Tensor<2>>]) -> Option<Tensor<2>> {
    lanes.iter_mut().filter_map(Iterator::next).reduce(|sum, part| sum + part)
}
