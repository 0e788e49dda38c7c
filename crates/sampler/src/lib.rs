//! Drawing samples from any [`Field`](tiltflow_model::Field): solvers, the guidance and measurements that steer them, and likelihoods.

mod adaptive;
mod aim;
mod draw;
mod exact;
mod guidance;
mod likelihood;
pub mod logic;
pub mod operator;
mod particles;
mod restore;
mod solver;

pub use aim::{Aim, Method, Models, Term};
pub use draw::{Sampler, noise};
pub use exact::Exact;
pub use guidance::Guided;
pub use likelihood::{Divergence, log_density};
pub use particles::{ISLAND, Particle, Policy, Process, Survivors, survivors};
pub use restore::{Covariance, Measurement, Restoration, Restorer, Twisted, Walker, operator_norm};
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
    /// A few particles hold all the weight, even at the most that are allowed.
    #[error(
        "{particles} particles are worth only {effective:.1} samples, so the result would be copies of a few: steer less hard, or use another method"
    )]
    Collapsed {
        /// The particles tried.
        particles: usize,
        /// Their effective sample size.
        effective: f64,
    },
    /// The caller asked to stop.
    #[error("interrupted")]
    Interrupted,
}
