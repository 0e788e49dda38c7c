//! Fixed-step solvers of dx = v·dt. None of them reads a tensor back.

use std::str::FromStr;

use burn::tensor::Tensor;
use tiltflow_model::{Time, path::scaled_score};

use crate::{Error, adaptive::dormand_prince};

/// The stochastic solver's noise level is e = CHURN·(1−t), which keeps e·score finite.
const CHURN: f32 = 2.0;

/// A velocity with its conditions bound. Guidance wraps a field and is one of these, so any solver runs it.
pub trait Velocity {
    /// v(x, t) for a batch.
    fn at(&self, x: Tensor<2>, t: &Time) -> Tensor<2>;
}

impl<F: Fn(Tensor<2>, &Time) -> Tensor<2>> Velocity for F {
    fn at(&self, x: Tensor<2>, t: &Time) -> Tensor<2> {
        self(x, t)
    }
}

/// A way to follow a velocity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Solver {
    /// First order, one call a step.
    Euler,
    /// Second order, two calls a step.
    Midpoint,
    /// Second order, two calls a step.
    Heun,
    /// An Adams predictor and corrector: third order, one call a step.
    #[default]
    Multistep,
    /// Dormand–Prince 5(4), with its own step sizes for each sample.
    Adaptive,
    /// Heun's method on an SDE with the same marginals, two calls a step.
    Stochastic,
}

impl Solver {
    /// Each solver and its name.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Euler, "euler"),
        (Self::Midpoint, "midpoint"),
        (Self::Heun, "heun"),
        (Self::Multistep, "multistep"),
        (Self::Adaptive, "adaptive"),
        (Self::Stochastic, "stochastic"),
    ];

    /// Steps at which the solver's error is below a trained model's own.
    pub fn default_steps(self) -> usize {
        match self {
            Self::Euler => 200,
            Self::Midpoint | Self::Heun | Self::Adaptive => 24,
            Self::Multistep => 32,
            Self::Stochastic => 64,
        }
    }

    /// Carries `x` along `times`, which may run backwards for an ODE. `noise` gives fresh standard normal values shaped like `x`.
    /// The adaptive solver takes from `times` only the ends and its first step, and is the only one to use `tolerance`.
    pub fn solve(
        self,
        v: &dyn Velocity,
        x: Tensor<2>,
        times: &[f32],
        tolerance: f32,
        noise: &mut dyn FnMut() -> Tensor<2>,
    ) -> Result<Tensor<2>, Error> {
        let spans = times.windows(2).map(|pair| (pair[0], pair[1]));
        let at = |x: &Tensor<2>, t: f32| v.at(x.clone(), &t.into());
        Ok(match self {
            Self::Euler => spans.fold(x, |x, (t, next)| at(&x, t) * (next - t) + x),
            Self::Midpoint => spans.fold(x, |x, (t, next)| {
                let half = (next - t) / 2.0;
                at(&(at(&x, t) * half + x.clone()), t + half) * (next - t) + x
            }),
            Self::Heun => spans.fold(x, |x, span| heun(at, x, span, None)),
            Self::Multistep => adams(at, x, times),
            Self::Adaptive => dormand_prince(v, x, [times[0], times[times.len() - 1]], times[1] - times[0], tolerance)?,
            Self::Stochastic => spans.fold(x, |x, (t, next)| {
                let drift = |x: &Tensor<2>, t| {
                    let v = at(x, t);
                    scaled_score(x.clone(), v.clone(), t) * CHURN + v
                };
                let variance = CHURN * (next - t) * (2.0 - t - next);
                heun(drift, x, (t, next), Some(noise() * variance.sqrt()))
            }),
        })
    }
}

impl FromStr for Solver {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        crate::named("solvers", &Self::ALL, name)
    }
}

fn heun(
    drift: impl Fn(&Tensor<2>, f32) -> Tensor<2>,
    x: Tensor<2>,
    (t, next): (f32, f32),
    kick: Option<Tensor<2>>,
) -> Tensor<2> {
    let first = drift(&x, t);
    let x = kick.into_iter().fold(x, |x, kick| x + kick);
    let second = drift(&(first.clone() * (next - t) + x.clone()), next);
    (first + second) * ((next - t) / 2.0) + x
}

/// The call at each predicted point both corrects that step and predicts the next.
fn adams(at: impl Fn(&Tensor<2>, f32) -> Tensor<2>, mut x: Tensor<2>, times: &[f32]) -> Tensor<2> {
    let mut known = vec![(times[0], at(&x, times[0]))];
    for (k, pair) in times.windows(2).enumerate() {
        let (t, next) = (pair[0], pair[1]);
        known.drain(..known.len().saturating_sub(2));
        let predicted = x.clone() + integral(&known, t, next);
        if k + 2 == times.len() {
            return predicted;
        }
        known.push((next, at(&predicted, next)));
        x = x + integral(&known, t, next);
    }
    x
}

/// The integral from `a` to `b` of the polynomial through the points. Simpson's rule is exact for it.
fn integral(points: &[(f32, Tensor<2>)], a: f32, b: f32) -> Tensor<2> {
    let terms = points.iter().map(|(node, value)| {
        let others = points.iter().map(|(other, _)| f64::from(*other)).filter(|&other| other != f64::from(*node));
        let basis = |t: f64| others.clone().map(|other| (t - other) / (f64::from(*node) - other)).product::<f64>();
        let (a, b) = (f64::from(a), f64::from(b));
        value.clone() * ((b - a) / 6.0 * (basis(a) + 4.0 * basis((a + b) / 2.0) + basis(b))) as f32
    });
    terms.reduce(|sum, term| sum + term).expect("a known point")
}
