//! Fine-tuning a run towards a reward, so that it samples the tilted distribution at plain speed.

use std::{fmt, path::Path, time::Instant};

use serde::Serialize;
use tiltflow_data::Query;
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_model::Given;
use tiltflow_sampler::Reward;
use tiltflow_trainer::{Prompts, Tuner, Tuning};

use crate::{
    Effort, Existing, Model, Observer, Result, Summary, Tilt,
    error::require,
    observer::Quiet,
    reward::{Mean, Scorer},
};

/// How often the conditions that are not fixed are left out.
const DROPOUT: f32 = 0.5;

/// What to fine-tune towards, and how. Start from [`Finetune::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finetune {
    /// The reward and its β.
    pub tilt: Tilt,
    /// By default `draft`, or `ddpo` for a reward with no gradient.
    pub method: Option<Tuner>,
    /// Conditions that every training sample has, as (name, value).
    pub given: Vec<(String, String)>,
    /// How long to train. By default two minutes, or ten for a U-Net.
    pub effort: Effort,
}

impl Finetune {
    /// With the defaults.
    pub fn new(tilt: Tilt) -> Self {
        Self { tilt, method: None, given: Vec::new(), effort: Effort::default() }
    }
}

/// How fine-tuning went.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuned {
    /// The method.
    pub method: Tuner,
    /// The mean reward of the base's samples, given only the fixed conditions.
    pub reward_before: f64,
    /// That of the new run's.
    pub reward_after: f64,
    /// The training. Its loss is the KL divergence from the base, less the gain in β·R.
    #[serde(flatten)]
    pub training: Summary,
}

impl fmt::Display for Tuned {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}\nmean reward: {:.4} before, {:.4} after", self.training, self.reward_before, self.reward_after)
    }
}

impl Model<'_> {
    /// Trains a copy of this run towards p(x)·exp(β·R(x)), into the folder `run`.
    pub fn finetune(
        &self,
        finetune: &Finetune,
        run: impl AsRef<Path>,
        existing: Existing,
        observer: &dyn Observer,
    ) -> Result<Tuned> {
        let (started, saved, Finetune { tilt, given, .. }) = (Instant::now(), self.saved("fine-tune")?, finetune);
        let (codec, is_unet) = (&saved.manifest.codec, self.flow.network.unet.is_some());
        self.needs_score("finetune")?;
        let scorer = Scorer::new(self, tilt, (0..codec.headings.len()).collect(), observer)?;
        let method = finetune.method.unwrap_or(if scorer.has_gradient() { Tuner::Draft } else { Tuner::Ddpo });
        require(method == Tuner::Ddpo || scorer.has_gradient(), "this reward has no gradient: use --method ddpo")?;
        require(tilt.beta != 0.0, "at --beta 0 there is nothing to learn")?;
        let query = Query::from_pairs(codec, "--given", given)?;
        require(query.rows == 1, "--given takes one vector here")?;
        let fixed = query.encoded(codec, 0);

        let mut effort = finetune.effort;
        let samples = if is_unet { 16 } else { 128 } * if method == Tuner::Ddpo { 2 } else { 1 };
        effort.batch.get_or_insert(samples / method.group());
        effort.rate.get_or_insert(0.2 * saved.manifest.config.train.rate.unwrap_or(0.01));
        let settings = [
            ("the reward", format!("{:?}", tilt.reward)),
            ("--beta", tilt.beta.to_string()),
            ("--classifier", format!("{:?}", tilt.classifier.as_ref().and_then(|path| path.canonicalize().ok()))),
            ("--method", format!("{method:?}").to_lowercase()),
            ("--given", format!("{fixed:?}")),
        ];
        let manifest = saved.derive("finetune", settings, effort)?;
        self.check_derived(&manifest, run.as_ref(), existing)?;

        let prompts = self.prompts(saved, &fixed, DROPOUT)?;
        let shown = if self.has_nulls { self.prompts_of(&fixed) } else { prompts.clone() };
        let measuring = Instant::now();
        let reward_before = self.mean_reward(&scorer, &shown, observer)?;
        let closing = 0.2 + 2.0 * measuring.elapsed().as_secs_f64();
        let is_same = prompts.dataset.is_none();
        let origin = tilt.beta * if is_same { reward_before } else { self.mean_reward(&scorer, &prompts, observer)? };
        require(origin.is_finite(), "the reward is undefined or infinite for every sample")?;
        let objective =
            Tuning { flow: &manifest.flow, base: saved.start(), prompts: &prompts, reward: &scorer, origin, method };
        let (tuned, training) =
            self.train_derived((&manifest, &objective), (run.as_ref(), existing), (started, closing), observer)?;
        Ok(Tuned { method, reward_before, reward_after: tuned.mean_reward(&scorer, &shown, observer)?, training })
    }

    fn prompts_of(&self, fixed: &[f32]) -> Prompts {
        Prompts { conditions: self.flow.network.conditions.clone(), fixed: fixed.into(), dataset: None, dropout: 0.0 }
    }

    fn mean_reward(&self, scorer: &Scorer, prompts: &Prompts, observer: &dyn Observer) -> Result<f64> {
        let (count, root) = (self.probes(), Stream::new(1, Purpose::Validation));
        let given: Given = (0..count as u64).map(|k| prompts.draw(&mut root.child(k).child(0))).collect();
        let draw = |part| self.draw_plain(part, &root, |sample| given.row(sample));
        let x = self.collect_chunks((count, self.chunk_rows(count)), &Quiet(observer), draw)?;
        Ok(Mean::default().with(&scorer.rewards(&x, &given)?).value())
    }
}
