//! Training a new run from a finished one's weights.

use std::{collections::BTreeMap, path::Path, time::Instant};

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use tiltflow_data::{Dataset, Digest};
use tiltflow_kernels::download;
use tiltflow_trainer::{Objective, Prompts, Training, save_weights};

use crate::{
    Error, Existing, Model, Observer, Request, Result, Silent, Summary,
    error::require,
    model::{Origin, Saved},
    output, plot,
    run::Run,
    run_folder::{self as files, Lock, Manifest, check_destination, write_json},
    sample::Job,
};

/// How long and how fast to train further. What is `None` is chosen from the model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Effort {
    /// An upper limit on the whole job.
    pub minutes: Option<f64>,
    /// A number of steps. The run is then reproducible to the bit on one machine and thread count.
    pub steps: Option<u64>,
    /// Examples in a step.
    pub batch: Option<usize>,
    /// The peak learning rate.
    pub rate: Option<f32>,
    /// Seeds the batches.
    pub seed: u64,
}

/// How a run was made from another. A resumed one must agree in all of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Derivation {
    pub command: String,
    pub settings: BTreeMap<String, String>,
}

impl Model<'_> {
    /// What it was saved as, for a `command` that needs weights.
    pub(crate) fn saved(&self, command: &str) -> Result<&Saved> {
        match &self.origin {
            Origin::Run(saved) => Ok(saved),
            Origin::Mixture(_) => Err(Error::in_file(
                &self.path,
                format!("a mixture has no weights to {command}: train a run on its samples"),
            )),
        }
    }

    /// Conditions like those of training, with `fixed` in all. The data is read only if it is needed.
    pub(crate) fn prompts(&self, Saved { manifest, .. }: &Saved, fixed: &[f32], dropout: f32) -> Result<Prompts> {
        require(!self.flow.anchored, "a run with data.treatment cannot be trained further")?;
        let conditions = self.flow.network.conditions.clone();
        let fixed = fixed[..conditions.width()].to_vec();
        let reload =
            || self.engine.install(|| Dataset::reload(&manifest.config.data, &manifest.codec, manifest.fingerprint));
        let dataset = fixed.iter().any(|value| value.is_nan()).then(reload).transpose()?;
        Ok(Prompts { conditions, fixed, dataset, dropout: if self.has_nulls { dropout } else { 0.0 } })
    }
}

impl Saved {
    /// The manifest of a run made from this one. `effort` has its batch and rate.
    pub fn derive<const N: usize>(
        &self,
        command: &str,
        settings: [(&str, String); N],
        effort: Effort,
    ) -> Result<Manifest> {
        let (mut manifest, mut digest) = (self.manifest.clone(), Digest::default());
        self.weights.iter().for_each(|weight| digest.add(download(weight.clone())));
        let common = [
            ("the model's weights", format!("{:016x}", digest.0)),
            ("--seed", effort.seed.to_string()),
            ("--batch-size", effort.batch.unwrap_or(1).to_string()),
            ("--rate", effort.rate.unwrap_or_default().to_string()),
        ];
        let settings = settings.into_iter().chain(common).map(|(key, value)| (key.into(), value)).collect();
        (manifest.derivation, manifest.flow.derived) = (Some(Derivation { command: command.into(), settings }), true);
        let minutes = effort.minutes.or(effort.steps.is_none().then_some(if manifest.flow.network.unet.is_some() {
            10.0
        } else {
            2.0
        }));
        let train = &mut manifest.config.train;
        (train.minutes, train.steps, train.seed) = (minutes, effort.steps, effort.seed);
        (train.batch, train.rate, train.weight_decay) = (effort.batch, effort.rate, Some(0.0));
        train.classifier = crate::Classes::Given(false);
        manifest.config.check().map(|()| manifest)
    }

    /// The weights that a new run starts from.
    pub fn start(&self) -> &[Tensor<2>] {
        self.manifest.flow.final_weights(&self.weights)
    }
}

impl<'a> Model<'a> {
    /// Whether there is a run to resume. Fails if writing `manifest`'s run in `folder` would lose anything unasked.
    pub(crate) fn check_derived(&self, manifest: &Manifest, folder: &Path, existing: Existing) -> Result<bool> {
        let is_own = folder.canonicalize().is_ok_and(|folder| self.path.canonicalize().is_ok_and(|own| own == folder));
        require(!is_own, "--out is the model itself, which must be kept: choose another folder")?;
        if !check_destination(folder, existing)? {
            return Ok(false);
        }
        let (began, now) = (Manifest::read(folder)?.derivation, manifest.derivation.as_ref().expect("a derived run"));
        let Some(began) = began.filter(|began| began.command == now.command) else {
            return Err(Error::in_file(folder, format!("cannot resume: `{}` did not make this run", now.command)));
        };
        match now.settings.iter().find(|(key, value)| began.settings.get(*key) != Some(value)) {
            Some((key, value)) => {
                let was = began.settings.get(key).map_or("none", String::as_str);
                Err(Error::in_file(folder, format!("cannot resume with {key} as {value}: the run began with {was}")))
            }
            None => Ok(true),
        }
    }

    /// Trains `objective` into `folder`, leaving `closing` seconds of the time limit that began at `started`.
    /// The folder must have passed [`Model::check_derived`].
    pub(crate) fn train_derived(
        &self,
        (manifest, objective): (&Manifest, &dyn Objective),
        (folder, existing): (&Path, Existing),
        (started, closing): (Instant, f64),
        observer: &dyn Observer,
    ) -> Result<(Model<'a>, Summary)> {
        let (lock, path) = (Lock::take(folder)?, |name| folder.join(name));
        // Another command may have got there first.
        if !self.check_derived(manifest, folder, existing)? {
            lock.clear()?;
        }
        lock.check_resumable()?;
        lock.remove(files::SUMMARY)?;
        manifest.write(folder)?;
        self.latent.iter().try_for_each(|latent| latent.save(folder))?;
        let (engine, train) = (self.engine, &manifest.config.train);
        let run = Run { folder, minutes: train.minutes, lock, engine, observer, manifest, has_classifier: false };
        let settings = run.settings(1.0, closing, train.steps);
        let mut training =
            Training::open(engine, objective, settings.clone(), &path(files::CHECKPOINT), &path(files::WEIGHTS))?;
        let best = run.complete(&mut training, settings, started, files::LOSS_LOG, None)?;
        plot::losses(&training.progress().log).save(&path(files::LOSS_PLOT))?;
        // Any network that served only to teach is left to the checkpoint.
        let weights = manifest.flow.final_weights(&training.best()).to_vec();
        save_weights(&path(files::WEIGHTS), &manifest.flow.saved_parameters(), &weights)?;
        let model = Model { latent: self.latent.clone(), ..Model::of_flow(folder, manifest, weights, engine) };
        let request = Request::new(if model.codec.shape.is_some() { 64 } else { 500 });
        // A run that needs every condition has nothing to show with none.
        if let Ok(job) = Job::new(&model, &request, &Silent) {
            output::write(&job, Some(&path(files::PREVIEW)))
                .map_or_else(|cause| observer.note(&format!("warning: no preview: {cause}")), drop);
        }
        let summary = Summary::of(training.progress(), best);
        write_json(&path(files::SUMMARY), &summary).map(|()| (model, summary))
    }
}
