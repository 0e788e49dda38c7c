//! The stages of a run in its folder: the flow, and the classifier.

use std::{path::Path, time::Instant};

use burn::tensor::Tensor;
use tiltflow_data::{Dataset, Split};
use tiltflow_kernels::{Engine, Purpose, Stream};
use tiltflow_trainer::{
    Classification, Coupled, FlowMatching, Objective, Outcome, Pairs, Progress, Record, Rows, Settings, Training,
    Transition, save_weights,
};

use crate::{
    Coupling, Error, Model, Observer, Result, Summary,
    classifier::{self, Blueprint},
    closing::Closing,
    plot, preview,
    reporter::{Preview, Reporter},
    run_folder::{self as files, Lock, Manifest, read_json, write_json},
    shares,
};

const FEW_STEPS: u64 = 100;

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
    pub fn flow(&self, dataset: &Dataset, has_same_length: bool, mut started: Instant) -> Result<Summary> {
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
    pub fn classifier(&self, blueprint: &Blueprint, dataset: &Dataset) -> Result<f32> {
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
