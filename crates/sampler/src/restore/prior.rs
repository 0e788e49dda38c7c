//! The field as a denoiser of rows on the host.
//!
//! A guided field's Jacobian need not be a covariance, so the measurement is weighed under the plain conditional,
//! and guidance adds its own pull beside that.

use burn::tensor::Tensor;
use tiltflow_kernels::{download, upload};
use tiltflow_model::{Field, path::denoised};

use super::{
    Restoration,
    vector::{norm, plus, times},
};
use crate::{Aim, Guided, Velocity};

/// One row for each sample.
pub(super) type Rows = Vec<Vec<f32>>;

pub(super) struct Prior<'a> {
    field: &'a dyn Field,
    embedding: Tensor<2>,
    guided: Option<Guided<'a>>,
}

impl<'a> Prior<'a> {
    pub fn new(&Restoration { models, sampler, .. }: &Restoration<'a>, aims: &[Aim]) -> Self {
        let (field, guided) = (models.field, (!sampler.is_plain(&aims[0])).then(|| Guided::new(models, aims, sampler)));
        Self { field, embedding: field.embed(&sampler.plain_given(field, aims)), guided }
    }

    pub fn dim(&self) -> usize {
        self.field.dim()
    }

    /// Whether a call costs so much that few can be spent on a step.
    pub fn is_costly(&self) -> bool {
        self.field.tokens() > 1
    }

    fn up(&self, rows: &Rows) -> Tensor<2> {
        upload(rows.concat(), rows.len(), self.field.device())
    }

    fn down(&self, rows: Tensor<2>) -> Rows {
        download(rows).chunks_exact(self.dim()).map(Vec::from).collect()
    }

    fn denoised(&self, x: Tensor<2>, t: f32) -> Tensor<2> {
        denoised(x.clone(), self.field.velocity(x, &t.into(), &self.embedding), &t.into())
    }

    /// x̂ under the plain conditional.
    pub fn estimate(&self, x: &Rows, t: f32) -> Rows {
        self.down(self.denoised(self.up(x), t))
    }

    /// x̂, and uᵀ·∂x̂/∂x for the u that `along` makes of it.
    pub fn pull_back(&self, x: &Rows, t: f32, along: impl FnOnce(&Rows) -> Rows) -> (Rows, Rows) {
        let x = self.up(x).autodiff().require_grad();
        let tracked = self.denoised(x.clone(), t);
        let estimate = self.down(tracked.clone().inner());
        let gradient = x.grad(&(tracked * self.up(&along(&estimate))).backward()).expect("the estimate depends on x");
        (estimate, self.down(gradient))
    }

    /// ∂x̂/∂x·d, given x̂. A finite difference costs half of what autodiff does, and smooths a network's wrinkles.
    pub fn push_forward(&self, x: &Rows, t: f32, estimate: &Rows, d: &Rows) -> Rows {
        let length = if self.is_costly() { 1.0 } else { 0.1 };
        let steps: Vec<f32> = d.iter().map(|d| length * (1.0 - t) / norm(d).max(1e-20)).collect();
        let moved = self.estimate(&x.iter().zip(d).zip(&steps).map(|((x, d), &step)| plus(x, step, d)).collect(), t);
        moved
            .iter()
            .zip(estimate)
            .zip(steps)
            .map(|((moved, estimate), step)| times(step.recip(), &plus(moved, -1.0, estimate)))
            .collect()
    }

    /// `bent` plus what guidance adds to the `plain` estimate.
    pub fn steer(&self, x: &Rows, t: f32, plain: &Rows, bent: Rows) -> Rows {
        let Some(guided) = &self.guided else { return bent };
        self.down(denoised(self.up(x), guided.at(self.up(x), &t.into()), &t.into()) - self.up(plain) + self.up(&bent))
    }
}
