//! The arguments of rewards, and of the commands that train a run further.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use tiltflow::{Effort, Existing, Reward, Tilt, Tuner};

use crate::arguments::{Common, pair};

#[derive(Args)]
pub struct Replace {
    /// Carry on from the run's last checkpoint, or start if there is none
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// Replace the run
    #[arg(long)]
    overwrite: bool,
}

#[derive(Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("rewarded"))]
pub struct Rewarding {
    /// Aim at p(x)·exp(B·R), where R is arithmetic on columns, image measures and logp(COL=VALUE)
    #[arg(long, value_name = "EXPR", group = "rewarded", allow_hyphen_values = true)]
    reward: Option<String>,
    /// The same, where a program reads samples as CSV and prints a number for each
    #[arg(long, value_name = "CMD", group = "rewarded")]
    reward_cmd: Option<String>,
    /// The strength of the reward
    #[arg(long, value_name = "B", default_value_t = 1.0, requires = "rewarded", allow_negative_numbers = true)]
    beta: f64,
    /// The run whose classifier gives logp [default: the model]
    #[arg(long, value_name = "RUN", requires = "reward", conflicts_with = "reward_cmd")]
    classifier: Option<PathBuf>,
    /// How long the program may take over one batch [default: 300]
    #[arg(long, value_name = "SECONDS", requires = "reward_cmd", value_parser = seconds)]
    reward_timeout: Option<Duration>,
}

/// What every command that makes one run from another takes.
#[derive(Args)]
pub struct Further {
    /// A run folder
    pub model: PathBuf,
    /// The new run folder
    #[arg(long, value_name = "RUN")]
    pub out: PathBuf,
    /// An upper limit on the whole command [default: 2, or 10 for a U-Net]
    #[arg(long, value_name = "M")]
    minutes: Option<f64>,
    /// Training steps, instead of minutes
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// The peak learning rate [default: from the run's own]
    #[arg(long)]
    rate: Option<f32>,
    #[command(flatten)]
    pub existing: Replace,
}

#[derive(Args)]
#[command(mut_group("rewarded", |group| group.required(true)))]
pub struct Finetune {
    #[command(flatten)]
    pub further: Further,
    #[command(flatten)]
    reward: Rewarding,
    /// draft, refl or ddpo [default: draft, or ddpo for a program]
    #[arg(long, value_name = "NAME")]
    method: Option<Tuner>,
    /// A condition that every training sample has
    #[arg(long, value_name = "COL=VALUE", value_parser = pair)]
    given: Vec<(String, String)>,
}

impl Replace {
    pub fn choice(&self) -> Existing {
        match (self.resume, self.overwrite) {
            (true, _) => Existing::Resume,
            (_, true) => Existing::Overwrite,
            _ => Existing::Refuse,
        }
    }
}

impl Rewarding {
    pub fn tilt(&self) -> Option<Tilt> {
        let reward = self.reward.clone().map(Reward::Expression).or(self.reward_cmd.clone().map(Reward::Command))?;
        let mut tilt = Tilt::new(reward, self.beta);
        (tilt.classifier, tilt.timeout) = (self.classifier.clone(), self.reward_timeout.unwrap_or(tilt.timeout));
        Some(tilt)
    }
}

impl Further {
    pub fn effort(&self, common: &Common) -> Effort {
        let mut effort = Effort::default();
        (effort.minutes, effort.steps, effort.rate) = (self.minutes, self.steps, self.rate);
        (effort.batch, effort.seed) = (common.batch_size.map(|size| size as usize), common.seed.unwrap_or(0));
        effort
    }
}

impl Finetune {
    pub fn settings(&self, common: &Common) -> tiltflow::Finetune {
        let mut finetune = tiltflow::Finetune::new(self.reward.tilt().expect("the parser asks for a reward"));
        (finetune.method, finetune.given, finetune.effort) =
            (self.method, self.given.clone(), self.further.effort(common));
        finetune
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds".into())
}
