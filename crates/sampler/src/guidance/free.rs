//! Classifier-free guidance (Ho and Salimans 2022): each vᵢ is the field given that condition.

use burn::tensor::Tensor;
use tiltflow_model::{Field, Time};

use super::{Terms, Weights, is_idle};
use crate::Aim;

pub(super) struct Free<'a> {
    field: &'a dyn Field,
    /// That of each term, then that of no condition.
    embeddings: Vec<Tensor<2>>,
    /// The same, stacked for one call.
    stacked: Tensor<2>,
}

impl<'a> Free<'a> {
    pub fn new(field: &'a dyn Field, aims: &[Aim]) -> Self {
        let terms = (0..aims[0].0.len()).map(|term| aims.iter().map(|aim| &aim.0[term].given).collect());
        let embeddings: Vec<_> =
            terms.chain([field.unguided(&Aim::conditions(aims))]).map(|given| field.embed(&given)).collect();
        Self { field, stacked: Tensor::cat(embeddings.clone(), 0), embeddings }
    }
}

impl Terms for Free<'_> {
    fn mix(&self, x: Tensor<2>, t: &Time, weights: &[Weights]) -> Vec<Tensor<2>> {
        let (null, rows) = (self.embeddings.len() - 1, x.dims()[0]);
        let share = |weights: Weights, k: usize, t: f32| {
            if k < null { weights(k, t) } else { 1.0 - (0..null).map(|term| weights(term, t)).sum::<f32>() }
        };
        let needed: Vec<usize> =
            (0..=null).filter(|&k| !weights.iter().all(|weights| is_idle(t, |t| share(*weights, k, t)))).collect();
        let embedding = match needed[..] {
            // The shares sum to 1, so a lone field is the answer: scales 0 and 1 cost one plain call.
            [k] => return vec![self.field.velocity(x, t, &self.embeddings[k]); weights.len()],
            _ if needed.len() > null => self.stacked.clone(),
            _ => Tensor::cat(needed.iter().map(|&k| self.embeddings[k].clone()).collect(), 0),
        };
        let all = self.field.velocity(Tensor::cat(vec![x; needed.len()], 0), &t.repeat(needed.len()), &embedding);
        let mix = |weights: &Weights| {
            let part = |(place, &k): (usize, &usize)| {
                all.clone().narrow(0, place * rows, rows) * t.rows(self.field.device(), |t| [share(*weights, k, t)])
            };
            needed.iter().enumerate().map(part).reduce(|sum, part| sum + part).expect("a field is needed")
        };
        weights.iter().map(mix).collect()
    }
}
