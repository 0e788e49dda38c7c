//! Classifier guidance (Dhariwal and Nichol 2021): vᵢ − v_null = k·∇log p(yᵢ | x, t).

use burn::tensor::Tensor;
use tiltflow_model::{
    Classifier, Field, Given, Time,
    path::{EARLIEST, k},
};

use super::{Terms, Weights, is_idle};
use crate::{Aim, Models};

pub(super) struct Gradient<'a> {
    field: &'a dyn Field,
    classifier: &'a dyn Classifier,
    null: Tensor<2>,
    events: Vec<Tensor<2>>,
}

impl<'a> Gradient<'a> {
    pub fn new(models: Models<'a>, aims: &[Aim]) -> Self {
        let (field, classifier) = (models.field, models.classifier.expect("classifier guidance has a classifier"));
        Self {
            field,
            classifier,
            null: field.embed(&Given::null(field.conditions(), aims.len())),
            events: models.events(aims),
        }
    }
}

impl Terms for Gradient<'_> {
    fn mix(&self, x: Tensor<2>, t: &Time, weights: &[Weights]) -> Vec<Tensor<2>> {
        let (v, device) = (self.field.velocity(x.clone(), t, &self.null), self.field.device());
        let later = t.map(|t| t.max(EARLIEST));
        let mix = |weights: &Weights| {
            if (0..self.events.len()).all(|term| is_idle(t, |t| weights(term, t))) {
                return v.clone();
            }
            let x = x.clone().autodiff().require_grad();
            let log_chances = self.classifier.log_chances(x.clone(), &later, &self.events).into_iter().enumerate();
            let weighted = log_chances
                .map(|(term, log_chance)| log_chance * t.rows(device, |t| [weights(term, t) * k(t.max(EARLIEST))]));
            let tilt = weighted.reduce(|sum, term| sum + term).expect("an aim has a term");
            v.clone() + x.grad(&tilt.backward()).expect("the classifier reads x")
        };
        weights.iter().map(mix).collect()
    }
}
