//! Samples of p(x)·exp(β·R(x)). All is in model units.

mod pull;
mod tempered;

use tiltflow_model::Given;

pub use self::{
    pull::Pull,
    tempered::{Climber, Tempered},
};
use crate::Error;

/// β·R, as a function of finished rows.
pub trait Reward: Sync {
    /// Whether it can give its gradient.
    fn has_gradient(&self) -> bool;

    /// Scores row-major `x`, each row with its conditions.
    fn score(&self, x: &[f32], given: &Given, with_gradient: bool) -> Result<Scores, Error>;
}

/// What a [`Reward`] makes of some rows.
#[derive(Clone, Debug, Default)]
pub struct Scores {
    /// β·R for each row, or −∞ where R is undefined.
    pub values: Vec<f64>,
    /// Its gradient, row-major, if that was asked for.
    pub gradient: Vec<f32>,
    /// The rows that plain sampling would have drawn again, for lying beyond a bound.
    pub rejected: Vec<usize>,
}
