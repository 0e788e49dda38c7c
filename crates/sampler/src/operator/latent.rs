//! A measurement of data, as one of its latent.

use std::sync::Arc;

use super::Operator;
use crate::{
    Measurement,
    vector::{plus, times},
};

/// A(D(z)), then for PSLD (Rout et al. 2023) the gap z − E(x + Aᵀ·(y − A(x))) at x = D(z).
///
/// That gap is measured to be 0. It keeps z a latent that the encoder could have made of data that fits y.
struct Decoded {
    seen: Measurement,
    decoder: Arc<dyn Operator>,
    encoder: Option<Arc<dyn Operator>>,
}

impl Measurement {
    /// The same, of the latent that `decoder` reads. With an `encoder`, DPS on it is PSLD.
    pub fn of_latent(self, decoder: Arc<dyn Operator>, encoder: Option<Arc<dyn Operator>>) -> Self {
        let gaps = std::iter::repeat_n(0.0, encoder.as_ref().map_or(0, |encoder| encoder.outputs()));
        let (values, noise) = (self.values.iter().copied().chain(gaps).collect(), self.noise);
        Self { operator: Arc::new(Decoded { seen: self, decoder, encoder }), values, noise }
    }
}

impl Decoded {
    /// `x` with what was measured of it replaced by the measurement.
    fn glued(&self, x: &[f32]) -> Vec<f32> {
        plus(x, 1.0, &self.seen.operator.pull_back(x, &self.seen.residual(x)))
    }

    /// (I − AᵀA)·d, which is how that changes with `x`.
    fn unseen(&self, x: &[f32], d: &[f32]) -> Vec<f32> {
        plus(d, -1.0, &self.seen.operator.pull_back(x, &self.seen.operator.push_forward(x, d)))
    }
}

impl Operator for Decoded {
    fn outputs(&self) -> usize {
        self.seen.values.len() + self.encoder.as_ref().map_or(0, |encoder| encoder.outputs())
    }

    fn apply(&self, z: &[f32]) -> Vec<f32> {
        let x = self.decoder.apply(z);
        let gap = self.encoder.as_ref().map(|encoder| plus(z, -1.0, &encoder.apply(&self.glued(&x))));
        [self.seen.operator.apply(&x), gap.unwrap_or_default()].concat()
    }

    fn pull_back(&self, z: &[f32], u: &[f32]) -> Vec<f32> {
        let (x, (u, w)) = (self.decoder.apply(z), u.split_at(self.seen.values.len()));
        let along = self.seen.operator.pull_back(&x, u);
        let Some(encoder) = &self.encoder else { return self.decoder.pull_back(z, &along) };
        let along = plus(&along, -1.0, &self.unseen(&x, &encoder.pull_back(&self.glued(&x), w)));
        plus(w, 1.0, &self.decoder.pull_back(z, &along))
    }

    fn push_forward(&self, z: &[f32], d: &[f32]) -> Vec<f32> {
        let (x, dx) = (self.decoder.apply(z), self.decoder.push_forward(z, d));
        let gap = |encoder: &Arc<dyn Operator>| {
            plus(&times(-1.0, &encoder.push_forward(&self.glued(&x), &self.unseen(&x, &dx))), 1.0, d)
        };
        [self.seen.operator.push_forward(&x, &dx), self.encoder.as_ref().map(gap).unwrap_or_default()].concat()
    }

    fn is_linear(&self) -> bool {
        false
    }
}
