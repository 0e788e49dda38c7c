//! Guidance that a distilled field has learned, with the scale as an input (Meng et al. 2023). It costs one call.

use burn::tensor::Tensor;
use tiltflow_model::{Field, Time};

use super::{Terms, Weights};
use crate::Aim;

pub(super) struct Learned<'a> {
    field: &'a dyn Field,
    embedding: Tensor<2>,
}

impl<'a> Learned<'a> {
    /// Each aim must have one term.
    pub fn new(field: &'a dyn Field, aims: &[Aim], steps: usize) -> Self {
        let given = aims.iter().map(|aim| field.with_jump(&aim.0[0].given, aim.0[0].scale, steps));
        Self { field, embedding: field.embed(&given.collect()) }
    }
}

impl Terms for Learned<'_> {
    fn mix(&self, x: Tensor<2>, t: &Time, weights: &[Weights]) -> Vec<Tensor<2>> {
        vec![self.field.velocity(x, t, &self.embedding); weights.len()]
    }
}
