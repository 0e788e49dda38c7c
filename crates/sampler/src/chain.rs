//! The noisy steps from noise to data: the reverse of noising, given an estimate x̂ of where it ends.

use tiltflow_kernels::Stream;
use tiltflow_model::path::{k, spread_at};

use crate::vector::plus;

/// log(t/(1−t)) at the last time, from which one more step goes on to t = 1.
const LAST: f32 = 5.0;

/// Where a chain's steps fall, and how noisy they are.
#[derive(Clone, Copy, PartialEq)]
pub struct Chain {
    /// log(t/(1−t)) at the first time.
    first: f32,
    /// The share of the way that its last few steps hurry over.
    hurried: f32,
    /// How fast noise is renewed. At 1 it is the reverse of noising.
    churn: f32,
}

impl Chain {
    /// Even steps. Any earlier than its first, a network's Jacobian is mostly error.
    pub const EVEN: Self = Self { first: -3.5, hurried: 0.0, churn: 1.0 };
    /// For a network, whose errors send a sample to a wrong mode early. Fresh noise lets it find its way back.
    pub const CHURNING: Self = Self { first: -2.2, hurried: 0.45, churn: 8.0 };

    /// The times of this many steps.
    pub fn times(self, steps: usize) -> Vec<f32> {
        self.shifted_times(steps, 0.0)
    }

    /// The same, each later by `shift` of a step.
    pub fn shifted_times(self, steps: usize, shift: f32) -> Vec<f32> {
        let time = |step: usize| {
            let share = (step as f32 + shift) / (steps - 1).max(1) as f32;
            let ratio =
                self.first + (LAST - self.first) * ((1.0 - self.hurried) * share + self.hurried * share.powi(8));
            1.0 / (1.0 + (-ratio).exp())
        };
        (0..steps).map(time).collect()
    }

    /// The step from `t` to `next`.
    pub fn step(self, t: f32, next: f32) -> Step {
        let (fall, rate) = (k(next) / k(t), 1.0 + self.churn);
        let (kept, variance) = (fall.powf(rate), (1.0 - fall.powf(2.0 * self.churn)) * (1.0 - next).powi(2));
        let pull = (1.0 - kept) * next;
        Step {
            keep: kept * next / t,
            pull,
            variance,
            unknown: pull * pull * spread_at(t, 1.0),
            ahead: 1.0 / (1.0 - kept) + 1.0 / (rate * fall.ln()),
        }
    }
}

pub(crate) fn noise(streams: &mut [Stream], dim: usize) -> Vec<Vec<f32>> {
    streams.iter_mut().map(|stream| stream.normals(dim).collect()).collect()
}

/// Given x₁, the next x is normal with mean `keep`·x + `pull`·x₁.
#[derive(Clone, Copy)]
pub struct Step {
    /// The factor on x.
    pub keep: f32,
    /// The factor on x₁.
    pub pull: f32,
    /// Its variance given x₁, and what a standard normal x₁ adds by being unknown.
    variance: f32,
    unknown: f32,
    /// How far along the step its pull acts, on average.
    ahead: f32,
}

impl Step {
    pub(crate) fn mean(&self, x: &[f32], estimate: &[f32]) -> Vec<f32> {
        x.iter().zip(estimate).map(|(x, estimate)| self.keep * x + self.pull * estimate).collect()
    }

    /// The deviation of a first-order step.
    pub fn deviation(&self) -> f32 {
        (self.variance + self.unknown).sqrt()
    }

    /// A first-order step, which is exact for a standard normal prior.
    pub fn take(&self, x: &[f32], estimate: &[f32], stream: &mut Stream) -> Vec<f32> {
        plus(&self.mean(x, estimate), self.deviation(), &stream.normals(x.len()).collect::<Vec<_>>())
    }

    /// The step towards a given x₁.
    pub fn take_from(&self, x: &[f32], x1: &[f32], stream: &mut Stream) -> Vec<f32> {
        plus(&self.mean(x, x1), self.variance.sqrt(), &stream.normals(x.len()).collect::<Vec<_>>())
    }

    /// A second-order step, with the estimate of the step before, which was as long (Lu et al. 2022).
    pub fn take_after(&self, x: &[f32], estimate: &[f32], before: &[f32], stream: &mut Stream) -> Vec<f32> {
        self.take_from(x, &plus(estimate, self.ahead, &plus(estimate, -1.0, before)), stream)
    }
}
