//! From a config to a finished run folder.

use std::{path::Path, time::Instant};

use serde::{Deserialize, Serialize};
use tiltflow_data::{Dataset, write_atomically};
use tiltflow_kernels::{Engine, Purpose, Stream};
use tiltflow_model::Flow;
use tiltflow_trainer::{FlowMatching, Monitor, Outcome, Progress, Rows, Settings, Training, conditions, save_weights};

use crate::{
    Calibration, Config, Error, Existing, Model, Observer, Result, Solver, Status, calibration, defaults,
    error::require,
    plot, preview,
    run_folder::{
        CHECKPOINT, LOSS_LOG, LOSS_PLOT, Lock, Manifest, PREVIEW, SUMMARY, WEIGHTS, check_destination, write_json,
    },
    shares,
};

const MAX_PARAMETERS: usize = 500_000_000;

/// How a run went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Steps taken.
    pub steps: u64,
    /// Seconds spent, over every command that has worked on the run.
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
}

/// Trains a flow into the folder `run`. Nothing there is touched until the data has been read.
pub fn train(
    config: &Config,
    run: impl AsRef<Path>,
    existing: Existing,
    engine: &Engine,
    observer: &dyn Observer,
) -> Result<Summary> {
    let (started, folder) = (Instant::now(), run.as_ref());
    config.check()?;
    let resumes = check_destination(folder, existing)?;
    let (manifest, dataset) =
        engine.install(|| if resumes { reopen(config, folder) } else { prepare(config, engine) })?;
    dataset.notes.iter().for_each(|note| observer.note(note));
    let lock = Lock::take(folder)?;
    // Another command may have got there while the data was being read.
    require(check_destination(folder, existing)? == resumes, "another command has just trained this run")?;
    if !resumes {
        lock.clear()?;
        manifest.write(folder)?;
    }

    let Manifest { config, flow, .. } = &manifest;
    let split = dataset.split(&mut Stream::new(config.train.seed, Purpose::Split));
    let rows = Rows { dataset: &dataset, split: &split };
    let objective = FlowMatching { flow, rows, dropout: config.train.dropout };
    let closing = Closing::plan(&manifest, engine);
    let settings = settings(config, closing.seconds);
    let mut training =
        Training::open(engine, &objective, settings.clone(), &folder.join(CHECKPOINT), &folder.join(WEIGHTS))?;
    if resumes {
        manifest.write(folder)?;
    }
    let (trained, held_out) = (split.train.len(), split.held.len());
    observer.note(&match training.progress().step {
        0 => format!(
            "training {} parameters on {trained} rows, with {held_out} held out",
            flow.network.parameter_count()
        ),
        step if settings.is_finished(training.progress()) => format!("the run had already finished, at step {step}"),
        step => format!("resuming from step {step}"),
    });
    if held_out == 0 {
        observer.note("warning: no row could be held out, so nothing stops the model from memorising the data");
    }
    lock.remove(SUMMARY)?;
    if training.run(started, &mut Reporter { observer, settings, folder })? == Outcome::Interrupted {
        observer.note(&format!("saved at step {}: carry on with --resume", training.progress().step));
        return Err(Error::Interrupted);
    }

    let progress = training.progress();
    plot::losses(&progress.log).save(&folder.join(LOSS_PLOT))?;
    let (mut model, mut weights) = (Model::open(folder, engine)?, training.best().to_vec());
    let examples = progress.step * config.train.batch.unwrap_or(1) as u64;
    shares::correct(&mut model, flow, &mut weights, (&dataset, examples), observer)?;
    save_weights(&folder.join(WEIGHTS), &flow.network.parameters(), &weights)?;
    preview::draw(&model, rows)?.save(&folder.join(PREVIEW))?;
    let calibration = model.calibrate_held_out(rows, closing.calibration_rows)?;
    let best = progress.best().expect("a finished run has been validated");
    let summary = Summary {
        steps: progress.step,
        seconds: progress.seconds,
        best_step: best.step,
        validation_loss: best.validation,
        rows: trained,
        held_out,
        calibration,
    };
    write_json(&folder.join(SUMMARY), &summary)?;
    Ok(summary)
}

fn prepare(config: &Config, engine: &Engine) -> Result<(Manifest, Dataset)> {
    let dataset = Dataset::load(&config.data)?;
    let (config, codec) = (defaults::resolve(config, &dataset, engine), dataset.codec.clone());
    let [width, depth] = [config.model.width, config.model.depth].map(|size| size.expect("resolved"));
    let flow = Flow::new(codec.reals(), codec.shares(), conditions(&codec), width, depth);
    let count = flow.network.parameter_count();
    require(
        count <= MAX_PARAMETERS,
        format!("the network would have {count} parameters, and the limit is {MAX_PARAMETERS}: lower model.width"),
    )?;
    Ok((Manifest::new(config, dataset.fingerprint, flow, codec), dataset))
}

/// A resumed run may have another length, and its files may have moved. All else must be as it was.
fn reopen(config: &Config, folder: &Path) -> Result<(Manifest, Dataset)> {
    let mut manifest = Manifest::read(folder)?;
    (manifest.config.train.steps, manifest.config.train.minutes) = (config.train.steps, config.train.minutes);
    manifest
        .config
        .data
        .paths_mut()
        .zip(config.data.clone().paths_mut())
        .for_each(|(saved, now)| saved.clone_from(now));
    let [saved, asked] = [&manifest.config, config].map(|config| serde_json::to_value(config).unwrap_or_default());
    for (section, keys) in asked.as_object().into_iter().flatten() {
        for (key, value) in keys.as_object().into_iter().flatten() {
            let was = &saved[section][key];
            if value != was && (section == "data" || !value.is_null()) {
                return Err(Error::in_file(
                    folder,
                    format!("cannot resume with {section}.{key} = {value}: the run began with {was}"),
                ));
            }
        }
    }
    let dataset = Dataset::reload(&config.data, &manifest.codec, manifest.fingerprint)?;
    Ok((manifest, dataset))
}

/// The work that follows training, sized so that it fits within a time limit.
struct Closing {
    calibration_rows: usize,
    seconds: f64,
}

impl Closing {
    fn plan(Manifest { config, flow, codec, .. }: &Manifest, engine: &Engine) -> Self {
        // A narrow network runs far below the nominal speed, as if it had this many more weights.
        let weights = flow.network.parameter_count() + 10_000 * flow.network.depth;
        let per_sample = (2 * weights * Solver::default().default_steps()) as f64 / (engine.nominal_speed() / 2.0);
        let allowed = config.train.minutes.map_or(2.0, |minutes| (minutes * 60.0 * 0.03).min(2.0));
        let is_checked = !codec.conditions.is_empty() && codec.shape.is_none();
        let calibration_rows =
            if is_checked { ((allowed / per_sample) as usize / calibration::DRAWS).min(500) } else { 0 };
        let correcting = config
            .train
            .minutes
            .filter(|_| !flow.shares.is_empty())
            .map_or(0.0, |minutes| minutes * 60.0 * shares::EFFORT);
        Self {
            calibration_rows,
            seconds: 0.15 + correcting + per_sample * (preview::SAMPLES + calibration_rows * calibration::DRAWS) as f64,
        }
    }
}

/// `closing` is the time to leave for what follows training.
fn settings(config: &Config, closing: f64) -> Settings {
    let train = &config.train;
    Settings {
        seed: train.seed,
        batch: train.batch.unwrap_or(1),
        method: train.optimizer,
        rate: train.rate.unwrap_or_default(),
        decay: train.weight_decay.unwrap_or_default(),
        steps: train.steps,
        seconds: train.minutes.map(|minutes| (minutes * 60.0 * 0.99 - closing).max(minutes * 30.0)),
    }
}

struct Reporter<'a> {
    observer: &'a dyn Observer,
    settings: Settings,
    folder: &'a Path,
}

impl Monitor for Reporter<'_> {
    fn report(&mut self, progress: &Progress, loss: f32) {
        self.observer.status(Status { done: self.settings.done(progress), count: progress.step, loss: Some(loss) });
    }

    fn saved(&mut self, progress: &Progress) -> tiltflow_data::Result<()> {
        let lines = progress
            .log
            .iter()
            .map(|record| format!("{},{:.2},{},{}\n", record.step, record.seconds, record.train, record.validation));
        write_atomically(
            &self.folder.join(LOSS_LOG),
            format!("step,seconds,train,validation\n{}", lines.collect::<String>()).as_bytes(),
        )
    }

    fn should_stop(&mut self) -> bool {
        self.observer.should_stop()
    }
}
