//! The straight path x = t·x₁ + (1−t)·ε from noise at t = 0 to data at t = 1, and its conversions.

use burn::tensor::{Device, Tensor};
use tiltflow_kernels::upload;

// Progress is even in log((t + START) / (1 − t + END)): the log signal-to-noise ratio, kept finite at both ends.
const START: f32 = 0.15;
const END: f32 = 0.02;

fn log_ratio(t: f32) -> f32 {
    ((t + START) / (1.0 - t + END)).ln()
}

/// The clock on which solver steps are even. It runs from 0 to 1.
pub fn progress(t: f32) -> f32 {
    (log_ratio(t) - log_ratio(0.0)) / (log_ratio(1.0) - log_ratio(0.0))
}

/// The inverse of [`progress`], exact at both ends.
pub fn time_at(progress: f32) -> f32 {
    if progress <= 0.0 || progress >= 1.0 {
        return progress.clamp(0.0, 1.0);
    }
    let ratio = (log_ratio(0.0) + progress * (log_ratio(1.0) - log_ratio(0.0))).exp();
    ((ratio * (1.0 + END) - START) / (1.0 + ratio)).clamp(0.0, 1.0)
}

/// The times of `steps` even steps from noise to data.
pub fn grid(steps: usize) -> Vec<f32> {
    (0..=steps).map(|k| time_at(k as f32 / steps as f32)).collect()
}

/// A training time, from a uniform draw. Progress is mostly Kumaraswamy(3, 1.75), and otherwise uniform.
///
/// Near the noise the target is nearly the row itself, so many times there would have it memorised.
/// With too few, samples fall short of a broad condition's mean.
pub fn training_time(draw: f32) -> f32 {
    const EVEN: f32 = 0.25;
    time_at(if draw < EVEN {
        draw / EVEN
    } else {
        (1.0 - ((1.0 - draw) / (1.0 - EVEN)).max(0.0).powf(1.0 / 1.75)).cbrt()
    })
}

/// A training time for images of this many pixels, from a uniform draw. It is mostly logistic in log(t/(1−t)).
///
/// Neighbouring pixels repeat each other, so shapes show through far more noise than a table's columns do.
pub fn image_time(draw: f32, pixels: usize) -> f32 {
    const EVEN: f32 = 0.1;
    if draw < EVEN {
        return time_at(draw / EVEN);
    }
    let (odds, centre) = ((draw - EVEN) / (1.0 - draw).max(1e-6), 0.36 * (784.0 / pixels as f32).powf(0.25));
    1.0 - 1.0 / (1.0 + centre * odds.powf(0.6))
}

/// The variance of x at time t when x₁ has variance `variance`.
pub fn variance_at(t: f32, variance: f32) -> f32 {
    t * t * variance + (1.0 - t) * (1.0 - t)
}

/// The variance left in x₁ once x is known at time t, if x₁ is normal with variance `variance`.
pub fn spread_at(t: f32, variance: f32) -> f32 {
    variance * (1.0 - t) * (1.0 - t) / variance_at(t, variance)
}

/// For x₁ ~ N(μ, variance) the velocity is μ + gain·(x − t·μ).
pub fn gain(t: f32, variance: f32) -> f32 {
    (t * variance - (1.0 - t)) / variance_at(t, variance)
}

/// (1−t)·∇log pₜ(x), which unlike the score itself is finite at t = 1.
pub fn scaled_score(x: Tensor<2>, v: Tensor<2>, t: f32) -> Tensor<2> {
    v * t - x
}

/// The denoised estimate x̂ = E[x₁ | x].
pub fn denoised(x: Tensor<2>, v: Tensor<2>, t: &Time) -> Tensor<2> {
    v * t.rows(&x.device(), |t| [1.0 - t]) + x
}

/// A tilt's gradient g adds k·g to the velocity. The product has a limit at t = 0, so take both at [`EARLIEST`] or later.
pub fn k(t: f32) -> f32 {
    (1.0 - t) / t
}

/// The first time at which [`k`] times a gradient is computed accurately in single precision.
pub const EARLIEST: f32 = 2e-3;

/// One time for a whole batch, or one for each row.
#[derive(Clone, Debug)]
pub struct Time(Vec<f32>);

impl Time {
    /// A time for each row.
    pub fn each(times: Vec<f32>) -> Self {
        Self(times)
    }

    /// The times: one, or one for each row.
    pub fn values(&self) -> &[f32] {
        &self.0
    }

    /// Each time changed by `f`.
    pub fn map(&self, f: impl Fn(f32) -> f32) -> Self {
        Self(self.0.iter().copied().map(f).collect())
    }

    /// The times of `copies` stacked copies of the batch.
    pub fn repeat(&self, copies: usize) -> Self {
        Self(if self.0.len() == 1 { self.0.clone() } else { self.0.repeat(copies) })
    }

    /// A matrix with the row `f(t)` for each time, which broadcasts over the batch.
    pub fn rows<R: IntoIterator<Item = f32>>(&self, device: &Device, f: impl Fn(f32) -> R) -> Tensor<2> {
        let mut values = Vec::new();
        for &t in &self.0 {
            values.extend(f(t));
        }
        upload(values, self.0.len(), device)
    }
}

impl From<f32> for Time {
    fn from(t: f32) -> Self {
        Self(vec![t])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_inverts_and_reaches_both_ends() {
        assert_eq!((time_at(0.0), time_at(1.0)), (0.0, 1.0));
        for u in (0..=100).map(|k| k as f32 / 100.0) {
            assert!((progress(time_at(u)) - u).abs() < 1e-5);
        }
    }
}
