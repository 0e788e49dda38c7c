//! One training loop for every [`Objective`], with its optimisers, schedule and checkpoints.

mod assignment;
mod checkpoint;
mod classification;
mod coupling;
mod critic;
mod distillation;
mod flow_matching;
pub mod latent;
mod objective;
mod optimiser;
mod pairs;
mod prompts;
mod schedule;
mod training;
mod transition;
mod tuning;
mod valuation;

pub use checkpoint::{load_weights, save_weights};
pub use classification::{Classification, classifier};
pub use coupling::Coupled;
pub use distillation::Distillation;
pub use flow_matching::{FlowMatching, Rows, conditions};
pub use objective::{Batch, Objective};
pub use optimiser::{Method, Optimiser};
pub use pairs::Pairs;
pub use prompts::Prompts;
pub use schedule::{Progress, Record, Settings};
pub use training::{Monitor, Outcome, Training};
pub use transition::Transition;
pub use tuning::{Tuner, Tuning};
pub use valuation::Valuation;

/// Why training stopped early.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The loss or the weights overflowed.
    #[error(
        "the loss is not finite at step {step}, most likely because train.rate ({rate}) is too high. The checkpoint of step {saved} is kept"
    )]
    NotFinite {
        /// The step at which it was noticed.
        step: u64,
        /// The peak learning rate.
        rate: f32,
        /// The step of the last good checkpoint.
        saved: u64,
    },
    /// An objective that samples could not.
    #[error(transparent)]
    Sampling(#[from] tiltflow_sampler::Error),
    /// A checkpoint could not be read or written.
    #[error(transparent)]
    File(#[from] tiltflow_data::Error),
}
