//! What a sampler sees of a model.

use burn::tensor::{Device, Tensor};
use tiltflow_kernels::Stream;

use crate::{Conditions, Given, Time};

/// A conditional velocity field v(x, t, c). Rows never influence each other.
pub trait Field: Send + Sync {
    /// The width of x.
    fn dim(&self) -> usize;

    /// The vectors that it holds for each row, which decides how many rows make a batch.
    fn tokens(&self) -> usize {
        1
    }

    /// Where its tensors live.
    fn device(&self) -> &Device;

    /// What it can be given.
    fn conditions(&self) -> &Conditions;

    /// The work that depends on the conditions alone, done once for a whole trajectory.
    fn embed(&self, given: &Given) -> Tensor<2>;

    /// What guidance counts from: these rows with all left out that it could strengthen. Only a state before is kept.
    fn unguided(&self, given: &Given) -> Given {
        Given::null(self.conditions(), given.rows())
    }

    /// The velocity at `x`, `[rows, dim]`. It is differentiable in `x`.
    fn velocity(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2>;

    /// If it only jumps, the times between which it does so in this many steps. Its velocity is then the mean over a jump.
    fn knots(&self, _steps: Option<usize>) -> Option<Vec<f32>> {
        None
    }

    /// If it only jumps, a row of conditions as it must be embedded for this guidance scale and number of steps.
    fn with_jump(&self, given: &[f32], _scale: f32, _steps: usize) -> Vec<f32> {
        given.into()
    }

    /// Turns a row whose categories are one-hot into a point x₁, and returns the log-density of the noise that this drew.
    fn lift(&self, _row: &mut [f32], _stream: &mut Stream) -> f32 {
        0.0
    }

    /// The velocity, and the product uᵀ·∂v/∂x for each row.
    fn pull_back(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>, u: Tensor<2>) -> (Tensor<2>, Tensor<2>) {
        let x = x.autodiff().require_grad();
        let v = self.velocity(x.clone(), t, embedding);
        let gradient = x.grad(&(v.clone() * u).backward()).expect("the velocity depends on x");
        (v.inner(), gradient)
    }
}
