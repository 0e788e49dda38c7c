//! A reward as an added velocity k·∇V, where V stands for log E[exp(β·R) | x].

use std::cell::OnceCell;

use burn::tensor::Tensor;
use tiltflow_kernels::{Stream, download, upload};
use tiltflow_model::{
    Time, Value,
    path::{EARLIEST, denoised, k},
};

use super::Reward;
use crate::{Aim, Error, Guided, Models, Sampler, Velocity, noise};

/// The most that a pull adds to the velocity's root mean square. Early on, a sharp reward's would overshoot without end.
const STRONGEST: f32 = 4.0;

/// Where V comes from.
#[derive(Clone, Copy)]
pub enum Pull<'a> {
    /// β·R(x̂), which is only its first order (Chung et al. 2023). The reward must have a gradient.
    Denoise(&'a dyn Reward),
    /// An estimate of V itself.
    Value(&'a dyn Value),
}

impl Sampler {
    /// [`Sampler::draw`], pulled towards a reward.
    pub fn draw_pulled(
        &self,
        models: Models,
        pull: Pull,
        aims: &[Aim],
        streams: &mut [Stream],
    ) -> Result<Vec<f32>, Error> {
        let (field, guided, failure) = (models.field, Guided::new(models, aims, self), OnceCell::new());
        let given = Aim::conditions(aims);
        let embedding = match pull {
            Pull::Denoise(_) => field.embed(&self.plain_given(field, aims)),
            Pull::Value(value) => value.embed(&given),
        };
        // V, and the plain velocity if that was found on the way.
        let potential = |x: Tensor<2>, t: &Time| match pull {
            Pull::Value(value) => Ok((value.at(x, t, &embedding), None)),
            Pull::Denoise(reward) => {
                let plain = field.velocity(x.clone(), t, &embedding);
                let estimate = denoised(x, plain.clone(), t);
                let scores = reward.score(&download(estimate.clone().inner()), &given, true)?;
                Ok((estimate * upload(scores.gradient, aims.len(), field.device()), Some(plain.inner())))
            }
        };
        let pulled = |at: Tensor<2>, t: &Time| {
            let (x, later) = (at.clone().autodiff().require_grad(), t.map(|t| t.max(EARLIEST)));
            let Ok((potential, plain)) = potential(x.clone(), &later).map_err(|error: Error| failure.set(error)) else {
                return guided.at(at, t);
            };
            let v = plain.filter(|_| self.is_plain(&aims[0]) && later.values() == t.values());
            let v = v.unwrap_or_else(|| guided.at(at, t));
            let push = x.grad(&potential.backward()).expect("V depends on x") * later.rows(field.device(), |t| [k(t)]);
            v + push.clone() / (push.square().mean_dim(1).sqrt() / STRONGEST).clamp_min(1.0)
        };
        let x = self.follow(field, &pulled, noise(field, streams), &self.times(field), streams).and_then(crate::finite);
        failure.into_inner().map_or(x, Err)
    }
}
