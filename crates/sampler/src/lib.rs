//! Drawing samples from any [`Field`](tiltflow_model::Field): solvers, and the guidance that steers them.

mod adaptive;
mod draw;
mod guidance;
mod likelihood;
mod solver;

pub use draw::{Sampler, noise};
pub use guidance::Guided;
pub use likelihood::{Divergence, log_density};
pub use solver::{Solver, Velocity};

/// Why sampling failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The adaptive solver made no headway.
    #[error("the adaptive solver did not finish in {0} steps: lower the guidance, or raise the tolerance")]
    Stiff(usize),
    /// A trajectory overflowed.
    #[error("a sample is not finite: lower the guidance, or take more steps")]
    NotFinite,
}
