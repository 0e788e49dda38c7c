//! From a config to a finished run folder: the flow, then perhaps its classifier.

use std::{path::Path, time::Instant};

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use tiltflow_kernels::Engine;
use tiltflow_trainer::{Objective, Outcome, Progress, Record, Settings, Training};

use crate::{
    Calibration, Config, Error, Existing, Model, Observer, Result, defaults,
    error::require,
    observer::Quiet,
    plan::Plan,
    ranks::{share_folder, share_summary},
    reporter::Reporter,
    run::Run,
    run_folder::{self as files, Lock, check_destination, write_json},
};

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
