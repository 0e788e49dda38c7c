//! Samples of p(x)·p(y | x), for a measurement y = A(x) + σ·noise. All is in model units.
//!
//! Every method walks one chain of noisy steps from noise to data, and differs in how the measurement bends it.

mod ddrm;
mod dps;
mod krylov;
mod linear;
mod moments;
mod prior;
mod red_diff;
mod twisted;

use std::{str::FromStr, sync::Arc};

use tiltflow_kernels::Stream;

use self::prior::Prior;
pub use self::twisted::{Covariance, Twisted, Walker};
use crate::{
    Aim, Error, Models, Sampler,
    chain::{self, Chain},
    operator::Operator,
    vector,
};

/// A way to sample given a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restorer {
    /// Weighted particles, which are exact as they grow in number.
    Particles,
    /// A Gaussian with the network's own mean and covariance at each step.
    Moments,
    /// Steps down the residual's gradient, through the network.
    Dps,
    /// A Gaussian with a fixed covariance at each step.
    Pigdm,
    /// Replacement in the operator's singular basis, with no gradient.
    Ddrm,
    /// One optimised estimate, not a sample.
    RedDiff,
    /// `Dps` on a latent, by [`Measurement::of_latent`] with an encoder.
    Psld,
}

impl Restorer {
    /// Each method and its name.
    pub const ALL: [(Self, &str); 7] = [
        (Self::Particles, "particles"),
        (Self::Moments, "moments"),
        (Self::Dps, "dps"),
        (Self::Pigdm, "pigdm"),
        (Self::Ddrm, "ddrm"),
        (Self::RedDiff, "red-diff"),
        (Self::Psld, "psld"),
    ];

    /// Its name.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Steps beyond which it gains little.
    pub fn default_steps(self) -> usize {
        match self {
            Self::Moments | Self::Pigdm => 50,
            Self::Particles | Self::Ddrm | Self::Dps | Self::RedDiff | Self::Psld => 100,
        }
    }
}

impl FromStr for Restorer {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        crate::named("methods", &Self::ALL, name)
    }
}

/// What was seen of one sample.
#[derive(Clone)]
pub struct Measurement {
    /// A, scaled so that its largest singular value is about 1.
    pub operator: Arc<dyn Operator>,
    /// y.
    pub values: Vec<f32>,
    /// σ, which may be 0.
    pub noise: f32,
}

impl Measurement {
    /// y − A(x).
    pub(crate) fn residual(&self, x: &[f32]) -> Vec<f32> {
        vector::plus(&self.values, -1.0, &self.operator.apply(x))
    }

    /// The x of least norm that fits best, by the operator's linear part at 0. Noise that is not zero regularises it as a unit prior would.
    pub fn least_squares(&self, dim: usize) -> Vec<f32> {
        self.slope(&vec![0.0; dim], 1.0)
    }
}

/// How to restore.
#[derive(Clone)]
pub struct Restoration<'a> {
    /// The prior.
    pub models: Models<'a>,
    /// How it is guided. Its solver is not used.
    pub sampler: &'a Sampler,
    /// The method.
    pub method: Restorer,
    /// A factor on the step of `dps` and `red-diff`.
    pub step_size: f32,
    /// Whether the field was learned, and so has errors that a noisier chain should mend.
    pub is_learned: bool,
}

impl Restoration<'_> {
    /// One sample for each aim, with its measurement and its stream, row-major. No row affects another.
    /// [`Restorer::Particles`] is run through [`Twisted`] instead, and [`Restorer::Ddrm`] needs [`Operator::filter`].
    pub fn draw(&self, aims: &[Aim], seen: &[&Measurement], streams: &mut [Stream]) -> Result<Vec<f32>, Error> {
        let (prior, times) = (Prior::new(self, aims), self.times());
        let x = match self.method {
            Restorer::Moments | Restorer::Pigdm => {
                let chain = if self.is_learned { Chain::CHURNING } else { Chain::EVEN };
                moments::draw(&prior, self.method == Restorer::Moments, chain, seen, times.len(), streams)
            }
            Restorer::Dps | Restorer::Psld => dps::draw(&prior, self.step_size, seen, &times, streams),
            Restorer::Ddrm => ddrm::draw(&prior, seen, &times, streams),
            Restorer::RedDiff => red_diff::draw(&prior, self.step_size, seen, &times, streams),
            Restorer::Particles => panic!("particles come in islands"),
        };
        let x = x.concat();
        if x.iter().all(|value| value.is_finite()) { Ok(x) } else { Err(Error::NotFinite) }
    }

    fn times(&self) -> Vec<f32> {
        Chain::EVEN.times(self.sampler.steps.unwrap_or(self.method.default_steps()))
    }
}

/// About the largest singular value of the operator's linear part at `x`, by power iteration.
pub fn operator_norm(operator: &dyn Operator, x: &[f32]) -> f32 {
    let mut d: Vec<f32> = Stream::new(0, tiltflow_kernels::Purpose::Validation).normals(x.len()).collect();
    let mut norm = 0.0;
    for _ in 0..12 {
        let seen = operator.push_forward(x, &vector::unit(&d));
        (norm, d) = (vector::norm(&seen), operator.pull_back(x, &vector::unit(&seen)));
    }
    norm
}
