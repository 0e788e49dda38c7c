//! Drawing samples from any [`Field`](tiltflow_model::Field): solvers, the guidance and measurements that steer them, and likelihoods.

mod adaptive;
mod aim;
pub mod chain;
mod draw;
mod exact;
pub mod formula;
mod guidance;
mod likelihood;
pub mod logic;
pub mod operator;
mod particles;
mod restore;
mod reward;
mod solver;
mod vector;

pub use aim::{Aim, Method, Models, Term};
pub use draw::{Sampler, noise};
pub use exact::Exact;
pub use guidance::Guided;
pub use likelihood::{Divergence, log_density};
pub use particles::{ISLAND, Particle, Policy, Process, Survivors, effective_size, shares, survivors};
pub use restore::{Covariance, Measurement, Restoration, Restorer, Twisted, Walker, operator_norm};
pub use reward::{Climber, Pull, Reward, Scores, Tempered};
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
    /// Particles could not follow a reward all the way.
    #[error(
        "the particles stalled at {reached:.2e} times this --beta: lower it, to a few over the reward's standard deviation. A reward that outgrows the density's tails has no distribution at all"
    )]
    TooSteep {
        /// The share of β that they reached.
        reached: f64,
    },
    /// A reward could not be worked out.
    #[error("{0}")]
    Reward(String),
    /// The caller asked to stop.
    #[error("interrupted")]
    Interrupted,
}

/// Reads samples back, unless one has overflowed.
fn finite(x: burn::tensor::Tensor<2>) -> Result<Vec<f32>, Error> {
    Some(tiltflow_kernels::download(x)).filter(|x| x.iter().all(|value| value.is_finite())).ok_or(Error::NotFinite)
}

/// The choice that `name` spells, in any case, or else a list of the `kinds` that there are.
pub fn named<T: Copy>(kinds: &str, all: &[(T, &str)], name: &str) -> Result<T, String> {
    let found = all.iter().find(|(_, known)| known.eq_ignore_ascii_case(&name.replace('_', "-")));
    let names = || all.iter().map(|(_, name)| *name).collect::<Vec<_>>().join(", ");
    found.map(|(choice, _)| *choice).ok_or_else(|| format!("the {kinds} are {}", names()))
}
