//! Guidance: v = v_null + Σ Sᵢ·(vᵢ − v_null), with a term for each thing asked for or avoided.

mod classifier;
mod free;
mod learned;
mod projected;

use burn::tensor::Tensor;
use tiltflow_model::Time;

use crate::{Aim, Method, Models, Sampler, Velocity};

/// The weight of each term at a time.
type Weights<'a> = &'a dyn Fn(usize, f32) -> f32;

/// A way to find the terms vᵢ − v_null of one batch.
trait Terms {
    /// v_null + Σ wᵢ·(vᵢ − v_null), for each set of weights.
    fn mix(&self, x: Tensor<2>, t: &Time, weights: &[Weights]) -> Vec<Tensor<2>>;
}

/// A field bound to one batch's aims.
pub struct Guided<'a> {
    terms: Box<dyn Terms + 'a>,
    scales: Vec<f32>,
    interval: [f32; 2],
    projected: bool,
}

impl<'a> Guided<'a> {
    /// [`Method::Classifier`] needs a classifier among the models.
    pub fn new(models: Models<'a>, aims: &[Aim], sampler: &Sampler) -> Self {
        let terms: Box<dyn Terms> = match sampler.method {
            _ if let Some(knots) = models.field.knots(sampler.steps) => {
                Box::new(learned::Learned::new(models.field, aims, knots.len() - 1))
            }
            Method::Cfg => Box::new(free::Free::new(models.field, aims)),
            Method::Classifier => Box::new(classifier::Gradient::new(models, aims)),
        };
        Self {
            terms,
            scales: aims[0].0.iter().map(|term| term.scale).collect(),
            interval: sampler.interval,
            projected: sampler.projected,
        }
    }
}

impl Velocity for Guided<'_> {
    fn at(&self, x: Tensor<2>, t: &Time) -> Tensor<2> {
        // The plain part of a term goes no further than its conditional. Only the rest keeps to the interval (Kynkäänniemi et al. 2024).
        let plain = |term: usize, _| self.scales[term].clamp(0.0, 1.0);
        let full = |term: usize, t| {
            if (self.interval[0]..=self.interval[1]).contains(&t) { self.scales[term] } else { plain(term, t) }
        };
        if !self.projected {
            return self.terms.mix(x, t, &[&full]).remove(0);
        }
        let [plain, full] = self.terms.mix(x.clone(), t, &[&plain, &full]).try_into().expect("two sets of weights");
        projected::project(x, t, plain, full)
    }
}

/// Whether a weight is zero at all of the batch's times, so that its term need not be computed.
fn is_idle(t: &Time, weight: impl Fn(f32) -> f32) -> bool {
    t.values().iter().all(|&t| weight(t) == 0.0)
}
