//! A request's reward, made ready to sample with.

use tiltflow_kernels::{Purpose, Stream};
use tiltflow_model::{Given, TrainedValue};
use tiltflow_sampler::{Aim, Pull, Reward};

use super::{Mean, RewardMethod, Scorer, Tilt};
use crate::{
    Model, Observer, Request, Result,
    error::require,
    observer::Quiet,
    steering::{Steering, aims},
};

/// A program is given this many chunks at once.
const CHUNKS_AT_ONCE: usize = 16;

pub(crate) struct Rewarded<'a> {
    pub scorer: Scorer<'a>,
    /// There is none at β = 0.
    pub method: Option<RewardMethod>,
    pub value: Option<TrainedValue>,
    /// The mean reward of plain samples.
    pub before: f64,
}

/// Plain samples with their conditions and rewards.
#[derive(Default)]
pub(super) struct Pool {
    pub x: Vec<f32>,
    pub given: Given,
    pub rewards: Vec<f64>,
}

impl Model<'_> {
    /// The plain samples that give a mean reward.
    pub(crate) fn probes(&self) -> usize {
        if self.flow.network.unet.is_some() { 64 } else { 2048 }
    }
}

impl<'a> Rewarded<'a> {
    pub fn new(
        model: &'a Model,
        request: &Request,
        tilt: &'a Tilt,
        steering: &Steering,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let (scorer, method) = (Scorer::new(model, tilt, steering.shown_columns(), observer)?, request.reward_method);
        require(
            method != RewardMethod::Denoise || scorer.has_gradient(),
            "--method denoise needs a reward with a gradient: use particles or value",
        )?;
        require(
            method == RewardMethod::Particles || !steering.exact,
            "with a reward, --exact needs --method particles",
        )?;
        let mut rewarded = Self { scorer, method: (tilt.beta != 0.0).then_some(method), value: None, before: 0.0 };
        let count = model.probes();
        // A program may be slow, so it is spared a probe larger than the job. A saved value needs the same one each time.
        let is_spared = !rewarded.scorer.has_gradient() && method != RewardMethod::Value;
        let count = if is_spared { count.min(request.n.saturating_mul(steering.query.rows).max(128)) } else { count };
        let probe = rewarded.pool(model, steering, count, &Quiet(observer))?;
        let mean = Mean::default().with(&probe.rewards);
        require(mean.count > 0, format!("the reward is undefined or infinite for all of {count} samples"))?;
        if mean.count < probe.rewards.len() {
            let share = 100.0 * (1.0 - mean.count as f64 / probe.rewards.len() as f64);
            observer.note(&format!("the reward is undefined for {share:.1}% of plain samples, as where a cell is missing: they get no weight"));
        }
        rewarded.before = mean.value();
        if rewarded.method == Some(RewardMethod::Value) {
            rewarded.value = Some(rewarded.learn_value(model, request, steering, &probe, observer)?);
        }
        Ok(rewarded)
    }

    /// What the methods other than particles add to the velocity.
    pub fn pull(&self) -> Option<Pull<'_>> {
        let denoise = (self.method == Some(RewardMethod::Denoise)).then_some(Pull::Denoise(&self.scorer));
        self.value.as_ref().map(|value| Pull::Value(value)).or(denoise)
    }

    /// The rows that a lane takes at once, given how many it would with no reward.
    pub fn chunk(&self, model: &Model, total: usize) -> usize {
        let batches = if self.scorer.has_gradient() { 1 } else { CHUNKS_AT_ONCE };
        (model.chunk_rows(total) * batches).min(total.div_ceil(model.engine.lanes()))
    }

    /// About `count` samples, spread over the rows of conditions. The seed is its own, so that a saved value suits any.
    pub(super) fn pool(
        &self,
        model: &Model,
        steering: &Steering,
        count: usize,
        observer: &dyn Observer,
    ) -> Result<Pool> {
        let (rows, root, mut pool) = (steering.query.rows, Stream::new(1, Purpose::Validation), Pool::default());
        let (groups, each) = (rows.min(count), count / rows.min(count));
        let draw = |samples: std::ops::Range<usize>| {
            let streams: Vec<Stream> = samples.clone().map(|sample| root.child(sample as u64)).collect();
            let aims = aims(samples, each, &streams, |group| steering.choices(group * rows / groups))?;
            let given = Aim::conditions(&aims);
            let x = model.draw(&steering.sampler, None, &aims, streams)?;
            Ok(Pool { rewards: self.scorer.rewards(&x, &given)?, x, given })
        };
        model.in_chunks((groups * each, self.chunk(model, groups * each)), observer, draw, |part| {
            part.given.iter().for_each(|row| pool.given.push(row));
            pool.x.extend(part.x);
            pool.rewards.extend(part.rewards);
            Ok(())
        })?;
        Ok(pool)
    }
}
