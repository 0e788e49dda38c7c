//! From a config to a finished run folder: the flow, then perhaps its classifier.

use std::{path::Path, time::Instant};

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use tiltflow_data::{Dataset, Split};
use tiltflow_kernels::{Engine, Purpose, Stream};
use tiltflow_trainer::{
    Classification, Coupled, FlowMatching, Objective, Outcome, Pairs, Progress, Record, Rows, Settings, Training,
    Transition, save_weights,
};

use crate::{
    Calibration, Config, Coupling, Error, Existing, Model, Observer, Result,
    classifier::{self, Blueprint},
    closing::Closing,
    defaults,
    error::require,
    observer::Quiet,
    plan::Plan,
    plot, preview,
    ranks::{share_folder, share_summary},
    reporter::{Preview, Reporter},
    run_folder::{self as files, Lock, Manifest, check_destination, read_json, write_json},
    shares,
};

const FEW_STEPS: u64 = 100;

/// How a run went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The flow's steps.
    pub steps: u64,
    /// Seconds spent on them, over every command that has worked on the run.
    pub seconds: f64,
    /// The step whose averaged weights were kept.
    pub best_step: u64,
    /// Their loss on the held-out rows.
    pub validation_loss: f32,
    /// Rows trained on.
    pub rows: usize,
    /// Rows held out.
    pub held_out: usize,
    /// For a conditional model of a table, how its intervals cover the held-out rows.
    pub calibration: Option<Calibration>,
    /// The classifier's cross-entropy on the held-out rows, over all times, if the run has one.
    pub classifier_loss: Option<f32>,
}

/// Trains a flow into the folder `run`. Nothing there is touched until the data has been read.
///
/// On an engine from [`Engine::join`], every rank must make this call. Only the first writes and reports.
pub fn train(
    config: &Config,
    run: impl AsRef<Path>,
    existing: Existing,
    engine: &Engine,
    observer: &dyn Observer,
) -> Result<Summary> {
    let (started, folder, world) = (Instant::now(), run.as_ref(), engine.world());
    world.set_busy(true);
    config.check()?;
    let summary = if world.is_leader() {
        let (plan, lock) = begin(config, folder, existing, engine, observer)?;
        share_folder(world, folder)?;
        carry_out(config, (&plan, lock), folder, started, engine, observer)?
    } else {
        let scratch = tempfile::tempdir().map_err(Error::io("a temporary folder"))?;
        share_folder(world, scratch.path())?;
        let plan = engine.install(|| Plan::resume(config, scratch.path()))?;
        carry_out(config, (&plan, Lock::take(scratch.path())?), scratch.path(), started, engine, &Quiet(observer))?
    };
    Ok(share_summary(world, summary))
}

/// Reads the data, and only then takes the folder.
fn begin(
    config: &Config,
    folder: &Path,
    existing: Existing,
    engine: &Engine,
    observer: &dyn Observer,
) -> Result<(Plan, Lock)> {
    let resumes = check_destination(folder, existing)?;
    let plan = engine.install(|| if resumes { Plan::resume(config, folder) } else { Plan::new(config, engine) })?;
    plan.dataset.notes.iter().for_each(|note| observer.note(note));

    let lock = Lock::take(folder)?;
    // Another command may have got there while the data was being read.
    require(check_destination(folder, existing)? == resumes, "another command has just trained this run")?;
    if !resumes {
        lock.clear()?;
        plan.manifest.write(folder)?;
    }
    Ok((plan, lock))
}

fn carry_out(
    config: &Config,
    (plan, lock): (&Plan, Lock),
    folder: &Path,
    started: Instant,
    engine: &Engine,
    observer: &dyn Observer,
) -> Result<Summary> {
    let minutes = defaults::minutes(&plan.manifest.config, &plan.dataset);
    if let Some(minutes) = minutes.filter(|_| config.train.minutes.is_none()) {
        observer.note(&format!(
            "training for at most {minutes} min: train.minutes sets another limit, and longer is better"
        ));
    }
    let run = Run {
        folder,
        minutes,
        lock,
        engine,
        observer,
        manifest: &plan.manifest,
        has_classifier: plan.classifier.is_some(),
    };
    let mut summary = run.flow(&plan.dataset, plan.has_same_length, started)?;
    plan.manifest.write(folder)?;
    if let Some((blueprint, dataset)) = &plan.classifier {
        summary.classifier_loss = Some(run.classifier(blueprint, dataset)?);
        write_json(&folder.join(files::SUMMARY), &summary)?;
    }
    Ok(summary)
}

impl Summary {
    /// With no rows of its own, and nothing measured after training.
    pub(crate) fn of(progress: &Progress, best: Record) -> Self {
        let (steps, seconds, best_step, validation_loss) =
            (progress.step, progress.seconds, best.step, best.validation);
        Self {
            steps,
            seconds,
            best_step,
            validation_loss,
            rows: 0,
            held_out: 0,
            calibration: None,
            classifier_loss: None,
        }
    }
}

impl Model<'_> {
    /// Trains a small helper network with no run of its own, and gives its weights.
    pub(crate) fn train_aside(
        &self,
        objective: &dyn Objective,
        settings: Settings,
        observer: &dyn Observer,
    ) -> Result<Vec<Tensor<2>>> {
        let scratch = tempfile::tempdir().map_err(Error::io("a temporary folder"))?;
        let [checkpoint, weights, log] = ["checkpoint", "weights", "log"].map(|name| scratch.path().join(name));
        let mut training = Training::open(self.engine, objective, settings.clone(), &checkpoint, &weights)?;
        match training.run(Instant::now(), &mut Reporter::new(observer, settings, &log, None))? {
            Outcome::Finished => Ok(training.best()),
            Outcome::Interrupted => Err(Error::Interrupted),
        }
    }
}

/// A run folder while it is being trained.
pub(crate) struct Run<'a> {
    pub folder: &'a Path,
    pub minutes: Option<f64>,
    pub lock: Lock,
    pub engine: &'a Engine,
    pub observer: &'a dyn Observer,
    pub manifest: &'a Manifest,
    pub has_classifier: bool,
}

impl Run<'_> {
    fn flow(&self, dataset: &Dataset, has_same_length: bool, mut started: Instant) -> Result<Summary> {
        let (Manifest { config, flow, .. }, path) = (self.manifest, |name| self.folder.join(name));
        let finished = || {
            self.observer.note("the flow had already finished");
            read_json(&path(files::SUMMARY))
        };
        let is_complete = path(files::SUMMARY).exists();
        if is_complete && has_same_length {
            return finished();
        }
        self.lock.check_resumable()?;
        let split = self.split(dataset);
        let (rows, closing) = (Rows { dataset, split: &split }, Closing::plan(self.manifest, self.engine));
        let (latent, points) = self.stages(rows, &mut started)?;
        let latents = latent.as_ref().map(|_| dataset.with_latents(points.clone()));
        let inner = Rows { dataset: latents.as_ref().unwrap_or(dataset), ..rows };
        let pairs =
            dataset.design.as_ref().map(|design| Pairs::new(self.engine, design, &split, &points, config.train.seed));
        let matching = FlowMatching { flow, rows: inner, dropout: config.train.dropout };
        let objective: Box<dyn Objective> = match &pairs {
            Some(pairs) => Box::new(Transition { matching, pairs, states: &points }),
            None if config.train.coupling == Coupling::Ot => {
                Box::new(Coupled::new(matching, config.train.seed, config.train.batch.unwrap_or(1)))
            }
            None => Box::new(matching),
        };
        let share = if self.has_classifier { 1.0 - classifier::EFFORT } else { self.flow_share() };
        let settings = self.settings(share, closing.seconds, config.train.steps);
        let mut training = Training::open(
            self.engine,
            objective.as_ref(),
            settings.clone(),
            &path(files::CHECKPOINT),
            &path(files::WEIGHTS),
        )?;
        if is_complete && settings.is_finished(training.progress()) {
            return finished();
        }
        let (trained, held_out) = (split.train.len(), split.held.len());
        self.observer.note(&format!(
            "training {} parameters on {trained} rows, with {held_out} held out",
            flow.network.parameter_count()
        ));
        if held_out == 0 {
            self.observer
                .note("warning: no row could be held out, so nothing stops the model from memorising the data");
        }
        self.lock.remove(files::SUMMARY)?;
        self.manifest.write(self.folder)?;
        // Genes are too many to plot, so cells are shown as their latents.
        let shown = if dataset.codec.is_counts() { inner } else { rows };
        let model = |weights: &[Tensor<2>]| Model {
            latent: latent.clone().filter(|_| !dataset.codec.is_counts()),
            codec: shown.dataset.codec.clone(),
            ..Model::of_flow(self.folder, self.manifest, weights.into(), self.engine)
        };
        let preview = |weights: &[Tensor<2>]| preview::draw(&model(weights), shown)?.save(&path(files::PREVIEW));
        let is_leader = self.engine.world().is_leader();
        let on_the_way = (is_leader && dataset.codec.shape.is_some()).then_some(&preview as Preview);
        let best = self.complete(&mut training, settings, started, files::LOSS_LOG, on_the_way)?;

        let (progress, mut weights) = (training.progress(), training.best());
        if !is_leader {
            return Ok(Summary::of(progress, best));
        }
        self.warn_of_few_steps("model", progress);
        let mut model = model(&weights);
        let examples = progress.step * config.train.batch.unwrap_or(1) as u64;
        shares::correct(&mut model, flow, &mut weights, (dataset, examples), self.observer)?;
        save_weights(&path(files::WEIGHTS), &flow.saved_parameters(), &weights)?;
        plot::losses(&progress.log).save(&path(files::LOSS_PLOT))?;
        preview(&weights)?;
        let calibration = model.calibrate_held_out(rows, closing.calibration_rows)?;
        let summary = Summary { rows: trained, held_out, calibration, ..Summary::of(progress, best) };
        write_json(&path(files::SUMMARY), &summary).map(|()| summary)
    }

    fn split(&self, dataset: &Dataset) -> Split {
        self.engine.install(|| dataset.split(&mut Stream::new(self.manifest.config.train.seed, Purpose::Split)))
    }

    pub fn warn_of_few_steps(&self, what: &str, &Progress { step, .. }: &Progress) {
        if self.manifest.config.train.steps.is_none() && step < FEW_STEPS {
            self.observer.note(&format!(
                "warning: the time allowed only {step} steps, so the {what} has learned little: raise train.minutes"
            ));
        }
    }

    /// Returns its validation loss.
    fn classifier(&self, blueprint: &Blueprint, dataset: &Dataset) -> Result<f32> {
        let (Manifest { config, flow, .. }, path, started) =
            (self.manifest, |name| self.folder.join(name), Instant::now());
        if path(files::CLASSIFIER).exists()
            && read_json::<Blueprint>(&path(files::CLASSIFIER))?.codec != blueprint.codec
        {
            self.observer.note("replacing the run's classifier, which had other classes");
            [files::CLASSIFIER_WEIGHTS, files::CLASSIFIER_CHECKPOINT]
                .iter()
                .try_for_each(|name| self.lock.remove(name))?;
        }
        write_json(&path(files::CLASSIFIER), blueprint)?;
        let split = self.split(dataset);
        let objective = Classification::new(flow, &blueprint.network, Rows { dataset, split: &split }, false);
        let settings = self.settings(classifier::EFFORT, 0.05, config.train.steps.map(|steps| steps.div_ceil(2)));
        let mut training = Training::open(
            self.engine,
            &objective,
            settings.clone(),
            &path(files::CLASSIFIER_CHECKPOINT),
            &path(files::CLASSIFIER_WEIGHTS),
        )?;
        self.observer.note(&format!("training a classifier of {} classes", blueprint.network.outputs));
        Ok(self.complete(&mut training, settings, started, files::CLASSIFIER_LOG, None)?.validation)
    }

    /// Trains to the end, and returns the record whose weights are kept.
    pub fn complete(
        &self,
        training: &mut Training,
        settings: Settings,
        started: Instant,
        log: &str,
        preview: Option<Preview>,
    ) -> Result<Record> {
        if training.progress().step > 0 {
            self.observer.note(&format!("resuming from step {}", training.progress().step));
        }
        if training.run(started, &mut Reporter::new(self.observer, settings, &self.folder.join(log), preview))?
            == Outcome::Interrupted
        {
            self.observer.note(&format!("saved at step {}: carry on with --resume", training.progress().step));
            return Err(Error::Interrupted);
        }
        Ok(training.progress().best().expect("a finished run has been validated"))
    }

    /// For a stage that has `share` of the time limit, of which it leaves `closing` seconds for what follows it.
    pub fn settings(&self, share: f64, closing: f64, steps: Option<u64>) -> Settings {
        let train = &self.manifest.config.train;
        Settings {
            seed: train.seed,
            batch: train.batch.unwrap_or(1),
            method: train.optimizer,
            rate: train.rate.unwrap_or_default(),
            decay: train.weight_decay.unwrap_or_default(),
            steps,
            seconds: self
                .minutes
                .map(|minutes| minutes * 60.0 * share)
                .map(|seconds| self.engine.world().agree((seconds * 0.99 - closing).max(seconds / 2.0))),
        }
    }
}
