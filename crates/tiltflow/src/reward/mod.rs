//! Rewards: what the user wants more of, and how samples are tilted towards it.

mod expression;
mod measures;
mod program;
mod scorer;
mod steer;
mod value;

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use tiltflow_sampler::named;

pub(crate) use self::{
    scorer::{Mean, Scorer},
    steer::Rewarded,
};
use crate::{Result, Samples, error::require};

type Function = dyn Fn(&Samples) -> Vec<f64> + Send + Sync;

/// R(x), in the data's units.
#[derive(Clone)]
#[non_exhaustive]
pub enum Reward {
    /// Arithmetic on columns, image measures and `logp(COL=VALUE)`. It has a gradient.
    Expression(String),
    /// A program and its arguments, quoted as for a shell. It reads a batch as CSV, and prints a number for each row.
    Command(String),
    /// A function that gives a finite number for each row of a batch.
    Function(Arc<Function>),
}

impl Reward {
    /// A closure as a reward.
    pub fn function(f: impl Fn(&Samples) -> Vec<f64> + Send + Sync + 'static) -> Self {
        Self::Function(Arc::new(f))
    }
}

impl fmt::Debug for Reward {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Expression(text) => write!(out, "--reward {text:?}"),
            Self::Command(text) => write!(out, "--reward-cmd {text:?}"),
            Self::Function(_) => out.write_str("a function"),
        }
    }
}

/// The factor exp(β·R(x)). Start from [`Tilt::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tilt {
    /// R.
    pub reward: Reward,
    /// β. A negative one seeks low rewards.
    pub beta: f64,
    /// The model whose classifier gives `logp`, if not the one being sampled.
    pub classifier: Option<PathBuf>,
    /// How long a program may take over one batch.
    pub timeout: Duration,
}

impl Tilt {
    /// With the defaults.
    pub fn new(reward: Reward, beta: f64) -> Self {
        Self { reward, beta, classifier: None, timeout: Duration::from_secs(300) }
    }

    fn check(&self) -> Result<()> {
        require(self.beta.is_finite(), "--beta must be a finite number")?;
        require(!self.timeout.is_zero(), "--reward-timeout must be above 0")
    }
}

/// How a sampler follows a reward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RewardMethod {
    /// Weighted particles, which are exact as they grow in number.
    #[default]
    Particles,
    /// The reward's gradient through the one-step estimate, which is cheap and biased.
    Denoise,
    /// The gradient of a learned value function, which is saved for the next time.
    Value,
}

impl RewardMethod {
    /// Each method and its name.
    pub const ALL: [(Self, &str); 3] =
        [(Self::Particles, "particles"), (Self::Denoise, "denoise"), (Self::Value, "value")];
}

impl FromStr for RewardMethod {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        named("methods for a reward", &Self::ALL, name)
    }
}
