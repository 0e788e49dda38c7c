//! What to sample.

use std::{ops::Range, path::PathBuf, str::FromStr};

use tiltflow_sampler::{Method, Sampler, Solver};

use crate::{Result, Reward, RewardMethod, Shard, Tilt, error::require};

const MAX_SAMPLES: usize = 1 << 40;
const MAX_STEPS: usize = 100_000;
const MAX_BATCH: usize = 65_536;
const MAX_SCALE: f32 = 100.0;
const MAX_TERMS: usize = 64;

/// A guidance term of its own, written `COL=VALUE` or `COL=VALUE@SCALE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Extra {
    /// The condition.
    pub name: String,
    /// Its value.
    pub value: String,
    /// The term's scale, if not the request's `guidance`.
    pub scale: Option<f32>,
}

impl FromStr for Extra {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (name, rest) = text.split_once('=').ok_or("expected COL=VALUE or COL=VALUE@SCALE")?;
        let scaled = rest.rsplit_once('@').and_then(|(value, scale)| Some((value, Some(scale.parse().ok()?))));
        let (value, scale) = scaled.unwrap_or((rest, None));
        Ok(Self { name: name.into(), value: value.into(), scale })
    }
}

/// What to sample, and how. Start from [`Request::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Samples for each row of conditions.
    pub n: usize,
    /// Conditions as (name, value). The value of a vector is the path of a `.npy` file.
    pub given: Vec<(String, String)>,
    /// A file with one row of conditions in each row.
    pub given_file: Option<PathBuf>,
    /// A file of states before the intervention, such as control cells. `n` then counts for each.
    pub from: Option<PathBuf>,
    /// A logical expression on categories, such as `colour=red or not shape=round`.
    pub compose: Option<String>,
    /// The scale S in p(x)·p(y|x)^S: 0 is unconditional and 1 the plain conditional.
    pub guidance: f32,
    /// Follow that distribution truly, with particles. Plain guidance does so only at 0 and 1.
    pub exact: bool,
    /// Terms to add.
    pub add: Vec<Extra>,
    /// Terms to subtract.
    pub avoid: Vec<Extra>,
    /// Where guidance comes from. By default the flow, unless only the classifier knows a condition.
    pub method: Option<Method>,
    /// The times at which guidance goes beyond the plain conditional.
    pub interval: Option<[f32; 2]>,
    /// Whether that part is projected, against the overshoot of a large scale.
    pub projected: bool,
    /// A reward to tilt the samples by.
    pub tilt: Option<Tilt>,
    /// How it is followed.
    pub reward_method: RewardMethod,
    /// The solver.
    pub solver: Solver,
    /// Its steps, if not [`Solver::default_steps`], or half that for a U-Net.
    pub steps: Option<usize>,
    /// The error that the adaptive solver allows a step.
    pub tolerance: f32,
    /// The random seed.
    pub seed: u64,
    /// Rows that a thread or the GPU takes at once. It changes the speed, not the samples.
    pub batch_size: Option<usize>,
    /// The part of the samples to draw.
    pub shard: Shard,
}

impl Request {
    /// `n` samples with nothing given.
    pub fn new(n: usize) -> Self {
        let Sampler { solver, steps, tolerance, projected, .. } = Sampler::default();
        let (given, add, avoid) = Default::default();
        Self {
            n,
            given,
            given_file: None,
            from: None,
            compose: None,
            guidance: 1.0,
            exact: false,
            add,
            avoid,
            method: None,
            interval: None,
            projected,
            tilt: None,
            reward_method: RewardMethod::default(),
            solver,
            steps,
            tolerance,
            seed: 0,
            batch_size: None,
            shard: Shard::WHOLE,
        }
    }

    /// Gives a condition.
    pub fn given(mut self, name: &str, value: impl ToString) -> Self {
        self.given.push((name.into(), value.to_string()));
        self
    }

    /// Sets the guidance scale.
    pub fn guidance(mut self, scale: f32) -> Self {
        self.guidance = scale;
        self
    }

    /// Aims at p(x)·exp(`beta`·R(x)).
    pub fn reward(mut self, reward: Reward, beta: f64) -> Self {
        self.tilt = Some(Tilt::new(reward, beta));
        self
    }

    /// Sets the seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// The files that it reads.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        self.given_file.iter().chain(&self.from).cloned().collect()
    }

    /// Refuses too many samples for this many rows, or too few for the shards.
    pub(crate) fn check_total(&self, rows: usize) -> Result<()> {
        require(self.n.saturating_mul(rows) <= MAX_SAMPLES, format!("the limit is {MAX_SAMPLES} samples"))?;
        self.shard.check(self.n * rows)
    }

    /// The samples to draw for this many rows.
    pub(crate) fn samples(&self, rows: usize) -> Range<usize> {
        self.shard.of(self.n * rows)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let mut scales = self.add.iter().chain(&self.avoid).filter_map(|extra| extra.scale).chain([self.guidance]);
        require(
            self.tilt.is_some() || self.reward_method == RewardMethod::default(),
            "that --method needs --reward or --reward-cmd",
        )?;
        require(self.n > 0, "-n must be at least 1")?;
        require(
            scales.all(|scale| (0.0..=MAX_SCALE).contains(&scale)),
            format!("--guidance, and the scale of a term, must be from 0 to {MAX_SCALE}"),
        )?;
        require(
            self.add.len() + self.avoid.len() <= MAX_TERMS,
            format!("the limit on --add and --avoid together is {MAX_TERMS}"),
        )?;
        require(
            self.interval.is_none_or(|[a, b]| 0.0 <= a && a <= b && b <= 1.0),
            "--interval A,B needs 0 ≤ A ≤ B ≤ 1",
        )?;
        require(
            self.steps.is_none_or(|steps| (1..=MAX_STEPS).contains(&steps)),
            format!("--steps must be from 1 to {MAX_STEPS}"),
        )?;
        require((1e-7..=1.0).contains(&self.tolerance), "--tolerance must be from 1e-7 to 1")?;
        require(
            self.batch_size.is_none_or(|size| (1..=MAX_BATCH).contains(&size)),
            format!("--batch-size must be from 1 to {MAX_BATCH}"),
        )
    }
}
