//! One batch of samples, from noise that belongs to each sample.

use burn::tensor::Tensor;
use tiltflow_kernels::{Stream, download, upload};
use tiltflow_model::{Field, Given, path::grid};

use crate::{Error, Guided, Solver};

/// How to sample.
#[derive(Clone, Debug)]
pub struct Sampler {
    /// The guidance scale S: 0 is unconditional and 1 the plain conditional.
    pub guidance: f32,
    /// The solver.
    pub solver: Solver,
    /// Its steps, if not [`Solver::default_steps`].
    pub steps: Option<usize>,
    /// The error that the adaptive solver allows a step.
    pub tolerance: f32,
}

impl Default for Sampler {
    fn default() -> Self {
        Self { guidance: 1.0, solver: Solver::default(), steps: None, tolerance: 1e-4 }
    }
}

impl Sampler {
    /// One sample for each row of `given` and its stream, row-major, in model units.
    pub fn draw(&self, field: &dyn Field, given: &Given, streams: &mut [Stream]) -> Result<Vec<f32>, Error> {
        let v = Guided::new(field, given, self.guidance);
        let times = grid(self.steps.unwrap_or(self.solver.default_steps()));
        let x = download(
            self.solver.solve(&v, noise(field, streams), &times, self.tolerance, &mut || noise(field, streams))?,
        );
        if x.iter().all(|value| value.is_finite()) { Ok(x) } else { Err(Error::NotFinite) }
    }
}

/// A standard normal row from each stream.
pub fn noise(field: &dyn Field, streams: &mut [Stream]) -> Tensor<2> {
    let rows = streams.len();
    upload(streams.iter_mut().flat_map(|stream| stream.normals(field.dim())).collect(), rows, field.device())
}
