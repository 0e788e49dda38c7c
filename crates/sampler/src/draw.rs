//! One batch of samples, from noise that belongs to each sample.

use burn::tensor::Tensor;
use tiltflow_kernels::{Stream, normals};
use tiltflow_model::{Field, Given, path::grid};

use crate::{Aim, Error, Guided, Method, Models, Solver, Velocity, finite};

/// How to sample.
#[derive(Clone, Debug)]
pub struct Sampler {
    /// Where guidance comes from.
    pub method: Method,
    /// The times at which guidance goes beyond the plain conditional.
    pub interval: [f32; 2],
    /// Whether that part is projected, against overshoot.
    pub projected: bool,
    /// The solver.
    pub solver: Solver,
    /// Its steps, if not [`Solver::default_steps`], or half that for a U-Net.
    pub steps: Option<usize>,
    /// The error that the adaptive solver allows a step.
    pub tolerance: f32,
}

impl Default for Sampler {
    fn default() -> Self {
        Self {
            method: Method::default(),
            interval: [0.0, 1.0],
            projected: false,
            solver: Solver::default(),
            steps: None,
            tolerance: 1e-4,
        }
    }
}

impl Sampler {
    /// One sample for each aim and its stream, row-major, in model units.
    pub fn draw(&self, models: Models, aims: &[Aim], streams: &mut [Stream]) -> Result<Vec<f32>, Error> {
        self.carry(models, aims, noise(models.field, streams), &self.times(models.field), streams)
    }

    pub(crate) fn times(&self, field: &dyn Field) -> Vec<f32> {
        // A network of images errs far more than a solver does, and each call costs more.
        let steps = self.steps.unwrap_or(self.solver.default_steps() / if field.tokens() > 1 { 2 } else { 1 });
        field.knots(self.steps).unwrap_or_else(|| grid(steps))
    }

    /// Carries `x` along `times`, and reads it back.
    pub(crate) fn carry(
        &self,
        models: Models,
        aims: &[Aim],
        x: Tensor<2>,
        times: &[f32],
        streams: &mut [Stream],
    ) -> Result<Vec<f32>, Error> {
        finite(self.follow(models.field, &Guided::new(models, aims, self), x, times, streams)?)
    }

    /// Carries `x` along `times` by any velocity on the field's rows.
    pub(crate) fn follow(
        &self,
        field: &dyn Field,
        v: &dyn Velocity,
        x: Tensor<2>,
        times: &[f32],
        streams: &mut [Stream],
    ) -> Result<Tensor<2>, Error> {
        let solver = if field.knots(None).is_some() { Solver::Euler } else { self.solver };
        solver.solve(v, x, times, self.tolerance, &mut || noise(field, streams))
    }

    /// Whether the unguided field nearest to this aim is the conditional one.
    fn is_conditional(&self, aim: &Aim) -> bool {
        self.method == Method::Cfg && aim.0[0].scale > 0.5
    }

    /// Whether guidance adds nothing to that field.
    pub(crate) fn is_plain(&self, aim: &Aim) -> bool {
        aim.0.len() == 1 && aim.0[0].scale == f32::from(self.is_conditional(aim))
    }

    /// The conditions of that field. Unlike a guided field's, its x̂ is a mean and its Jacobian a covariance.
    pub(crate) fn plain_given(&self, field: &dyn Field, aims: &[Aim]) -> Given {
        if self.is_conditional(&aims[0]) { Aim::conditions(aims) } else { field.unguided(&Aim::conditions(aims)) }
    }
}

/// A standard normal row from each stream.
pub fn noise(field: &dyn Field, streams: &mut [Stream]) -> Tensor<2> {
    normals(streams, field.dim(), field.device())
}
