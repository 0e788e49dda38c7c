//! One training step, which reads nothing back from the device.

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
        // Each lane tracks its own view of the weights, so lanes share no graph.
        let lanes = engine.map(engine.split(batch.size, objective.tokens()), |part| {
            let weights: Vec<_> =
                self.slots.iter().map(|slots| slots.weight.clone().autodiff().require_grad()).collect();
            let loss = objective.loss(weights.clone(), batch, part)?;
            let mut found = loss.backward();
            let gradients: Vec<_> = weights
                .iter()
                .map(|weight| weight.grad_remove(&mut found).expect("the loss uses every weight"))
                .collect();
            Ok((loss.inner(), gradients.into_iter()))
        });
        let mut lanes = lanes.into_iter().collect::<Result<Vec<_>, Error>>()?;
        let work = self.slots.drain(..).zip(&self.parameters).map(|(slots, parameter)| {
            (slots, parameter.role, lanes.iter_mut().filter_map(|(_, gradients)| gradients.next()).collect())
        });
        self.slots = engine.map(work.collect(), |(slots, role, parts)| match (role, self.method) {
            (Role::Hidden, Method::Muon) => muon(slots, parts, rates),
            (Role::Bias, _) => adamw(slots, parts, Rates { decay: 0.0, ..rates }),
            _ => adamw(slots, parts, rates),
        });
        Ok(lanes.into_iter().map(|(loss, _)| loss).reduce(|sum, loss| sum + loss).expect("a batch has a part"))
    }
}
