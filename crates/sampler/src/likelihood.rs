//! Log-density by the flow's ODE: log p₁(x₁) = log N(x₀) − ∫ div v dt (Chen et al. 2018).

use burn::tensor::Tensor;
use tiltflow_kernels::{Stream, download, upload};
use tiltflow_model::{Field, Given, Time, path::grid};

use crate::{Error, Solver};

/// How div v is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divergence {
    /// One vector-Jacobian product for each dimension.
    Exact,
    /// uᵀ·(∂v/∂x)·u for one random sign vector u, which is unbiased (Hutchinson 1989).
    Estimated,
}

impl Divergence {
    /// Exact where that costs no more than a few estimates.
    pub fn for_dim(dim: usize) -> Self {
        if dim <= 16 { Self::Exact } else { Self::Estimated }
    }

    /// The copies of each row that a call of the field takes.
    pub fn probes(self, dim: usize) -> usize {
        if self == Self::Exact { dim } else { 1 }
    }
}

/// The log-density of each row of `x1`, in model units, by any solver but the stochastic one.
pub fn log_density(
    field: &dyn Field,
    x1: &[f32],
    given: &Given,
    divergence: Divergence,
    solver: Solver,
    streams: &mut [Stream],
) -> Result<Vec<f64>, Error> {
    let (rows, dim, copies) = (given.rows(), field.dim(), divergence.probes(field.dim()));
    let probes: Vec<f32> = match divergence {
        Divergence::Exact => (0..dim * rows * dim).map(|k| f32::from(k / (rows * dim) == k % dim)).collect(),
        Divergence::Estimated => streams.iter_mut().flat_map(|stream| stream.normals(dim).map(f32::signum)).collect(),
    };
    let probes = upload(probes, copies * rows, field.device());
    let embedding = field.embed(&(0..copies).flat_map(|_| given.iter()).collect());

    // The last column of the state gathers the divergence.
    let augmented = |state: Tensor<2>, t: &Time| {
        let x = state.narrow(1, 0, dim).repeat_dim(0, copies);
        let (v, pulled) = field.pull_back(x, &t.repeat(copies), &embedding, probes.clone());
        let trace = (pulled * probes.clone()).sum_dim(1).reshape([copies, rows]).sum_dim(0).reshape([rows, 1]);
        Tensor::cat(vec![v.narrow(0, 0, rows), trace], 1)
    };
    let start =
        upload(x1.chunks_exact(dim).flat_map(|row| row.iter().copied().chain([0.0])).collect(), rows, field.device());
    let times: Vec<f32> =
        grid(if divergence == Divergence::Exact { solver.default_steps() } else { 2 * solver.default_steps() })
            .into_iter()
            .rev()
            .collect();
    let end = download(solver.solve(&augmented, start, &times, 2e-5, &mut || unreachable!("an ODE needs no noise"))?);
    let log_normal =
        |x0: &[f32]| x0.iter().map(|&x| -(f64::from(x).powi(2) + std::f64::consts::TAU.ln()) / 2.0).sum::<f64>();
    let found: Vec<f64> = end.chunks_exact(dim + 1).map(|row| log_normal(&row[..dim]) + f64::from(row[dim])).collect();
    if found.iter().all(|value| value.is_finite()) { Ok(found) } else { Err(Error::NotFinite) }
}
