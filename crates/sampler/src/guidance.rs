//! Classifier-free guidance (Ho and Salimans 2022): v = v_null + S·(v_c − v_null).

use burn::tensor::Tensor;
use tiltflow_model::{Field, Given, Time};

use crate::Velocity;

/// A field bound to one batch's conditions and a guidance scale.
pub struct Guided<'a> {
    field: &'a dyn Field,
    embedding: Tensor<2>,
    /// The scale, when both fields are needed. They are then stacked in one call.
    mixed: Option<f32>,
}

impl<'a> Guided<'a> {
    /// At scales 0 and 1 a call costs the same as an unguided one.
    pub fn new(field: &'a dyn Field, given: &Given, scale: f32) -> Self {
        let null = Given::null(field.conditions(), given.rows());
        let (embedding, mixed) = match scale {
            0.0 => (field.embed(&null), None),
            1.0 => (field.embed(given), None),
            _ => (field.embed(&given.iter().chain(null.iter()).collect()), Some(scale)),
        };
        Self { field, embedding, mixed }
    }
}

impl Velocity for Guided<'_> {
    fn at(&self, x: Tensor<2>, t: &Time) -> Tensor<2> {
        let Some(scale) = self.mixed else { return self.field.velocity(x, t, &self.embedding) };
        let rows = x.dims()[0];
        let both = self.field.velocity(Tensor::cat(vec![x.clone(), x], 0), &t.repeat(2), &self.embedding);
        both.clone().narrow(0, 0, rows) * scale + both.narrow(0, rows, rows) * (1.0 - scale)
    }
}
