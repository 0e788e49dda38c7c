//! A measurement near one point, where its operator is taken as linear and the prior as N(x, variance·I).

use std::sync::Arc;

use super::{
    Measurement, Operator,
    vector::{add, dot, norm, plus, times},
};

/// σ² is at least this share of the prior's variance, or single precision would be amplified.
const LEAST_NOISE: f32 = 1e-4;
const MOST_ITERATIONS: usize = 30;
const TOLERANCE: f32 = 1e-3;

/// A = ∂A/∂x at `x`, for many products there.
pub(super) struct Linear<'a> {
    seen: &'a Measurement,
    operator: Arc<dyn Operator>,
    x: &'a [f32],
}

impl Measurement {
    /// σ², beside a prior of this variance.
    pub(super) fn noise_variance(&self, variance: f32) -> f32 {
        (self.noise * self.noise).max(LEAST_NOISE * variance)
    }

    pub(super) fn near<'a>(&'a self, x: &'a [f32]) -> Linear<'a> {
        Linear { seen: self, operator: self.operator.tangent(x).map_or_else(|| self.operator.clone(), Into::into), x }
    }

    /// ∇log p(y), for a prior of this variance around `x`.
    pub(super) fn slope(&self, x: &[f32], variance: f32) -> Vec<f32> {
        self.near(x).explain(&self.residual(x), variance)
    }
}

impl Linear<'_> {
    /// A·d.
    pub fn push(&self, d: &[f32]) -> Vec<f32> {
        self.operator.push_forward(self.x, d)
    }

    /// Aᵀ·u.
    pub fn pull(&self, u: &[f32]) -> Vec<f32> {
        self.operator.pull_back(self.x, u)
    }

    /// w = (σ²I + variance·A·Aᵀ)⁻¹·r, by conjugate gradients.
    pub fn weigh(&self, r: &[f32], variance: f32) -> Vec<f32> {
        let (mut w, mut left, mut direction) = (vec![0.0; r.len()], r.to_vec(), r.to_vec());
        let (noise, mut size) = (self.seen.noise_variance(variance), dot(r, r));
        let enough = TOLERANCE * norm(r);
        for _ in 0..MOST_ITERATIONS.min(2 * r.len()) {
            if size.sqrt() as f32 <= enough {
                break;
            }
            let product = plus(&times(noise, &direction), variance, &self.push(&self.pull(&direction)));
            let length = (size / dot(&direction, &product)) as f32;
            add(&mut w, length, &direction);
            add(&mut left, -length, &product);
            let before = std::mem::replace(&mut size, dot(&left, &left));
            direction = plus(&left, (size / before) as f32, &direction);
        }
        w
    }

    /// Aᵀ·w. That is (σ²I + variance·AᵀA)⁻¹·Aᵀ·r, which a singular basis gives at once.
    pub fn explain(&self, r: &[f32], variance: f32) -> Vec<f32> {
        let noise = self.seen.noise_variance(variance);
        let gain = |square: f32| if square > 0.0 { (noise + variance * square).recip() } else { 0.0 };
        let filtered = self.seen.operator.is_linear().then(|| self.operator.filter(&self.pull(r), &gain));
        filtered.flatten().unwrap_or_else(|| self.pull(&self.weigh(r, variance)))
    }
}

#[cfg(test)]
mod tests {
    use tiltflow_kernels::{Purpose, Stream};

    use super::*;
    use crate::operator::{Blur, Dense, Downsample, Mri, Select, Shape};

    #[test]
    fn a_singular_basis_gives_what_conjugate_gradients_do() {
        let (shape, mut stream) = (Shape { axes: vec![6, 6], channels: 1 }, Stream::new(0, Purpose::Sample));
        let matrix: Vec<f32> = stream.normals(5 * 36).map(|value| value / 8.0).collect();
        let operators: [Arc<dyn Operator>; 5] = [
            Arc::new(Blur::gaussian(&shape, 1.0)),
            Arc::new(Dense::new(&matrix, 5)),
            Arc::new(Downsample::new(&shape, 2)),
            Arc::new(Mri::new(&shape, &[0, 7, 14, 20, 21, 22])),
            Arc::new(Select(vec![3, 4, 30])),
        ];
        for operator in operators {
            let seen = Measurement { values: stream.normals(operator.outputs()).collect(), operator, noise: 0.2 };
            let linear = seen.near(&[0.0; 36]);
            let expected = linear.pull(&linear.weigh(&seen.values, 0.5));
            assert!(norm(&plus(&linear.explain(&seen.values, 0.5), -1.0, &expected)) < 0.01 * norm(&expected));
        }
    }
}
