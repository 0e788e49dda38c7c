//! The loop: step, validate, keep the best weights, save.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    time::{Duration, Instant},
};

use burn::tensor::Tensor;
use tiltflow_kernels::{Engine, Purpose, Slots, Stream, download, upload};
use tiltflow_model::{initial_weights, with_early};

use crate::{
    Batch, Error, Objective, Optimiser, Progress, Record, Settings,
    checkpoint::{Incoming, Outgoing},
    distillation::CRITIC,
    save_weights,
};

/// Between steps the loss is read this often, which also keeps a GPU's queue short.
const POLL: (Duration, u64) = (Duration::from_millis(200), 100);
/// Checkpoints are this far apart, or further if writing them would take over 2% of the time.
const SAVE: (Duration, u32) = (Duration::from_secs(2), 50);

/// Watches a run.
pub trait Monitor: Send {
    /// Called a few times a second, with the recent training loss.
    fn report(&mut self, _progress: &Progress, _loss: f32) {}

    /// Called after each validation on the way, with the weights of [`Training::best`].
    fn validated(&mut self, _progress: &Progress, _weights: &[Tensor<2>]) {}

    /// Called after each checkpoint.
    fn saved(&mut self, _progress: &Progress) -> tiltflow_data::Result<()> {
        Ok(())
    }

    /// Asked before each step. If true, the run saves and stops.
    fn should_stop(&mut self) -> bool;
}

/// How a call to [`Training::run`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The schedule is complete.
    Finished,
    /// The monitor asked to stop. The run can be resumed.
    Interrupted,
}

/// A run in progress.
pub struct Training<'a> {
    engine: &'a Engine,
    objective: &'a dyn Objective,
    settings: Settings,
    checkpoint: PathBuf,
    weights: PathBuf,
    optimiser: Optimiser,
    best: Vec<Tensor<2>>,
    snapshots: Vec<Vec<Tensor<2>>>,
    /// The training loss summed since the last record, on the device.
    loss: Tensor<2>,
    progress: Progress,
    saved_step: u64,
}

impl<'a> Training<'a> {
    /// Carries on from `checkpoint` if that file exists, and otherwise starts afresh. The best weights go to `weights`.
    pub fn open(
        engine: &'a Engine,
        objective: &'a dyn Objective,
        settings: Settings,
        checkpoint: &Path,
        weights: &Path,
    ) -> Result<Self, Error> {
        let (parameters, device) = (objective.parameters(), engine.device());
        let mut best = objective.start().unwrap_or_else(|| initial_weights(&parameters, settings.seed, device));
        let mut optimiser = Optimiser::new(parameters.clone(), best.clone(), settings.method);
        let (mut progress, mut loss, mut snapshots) =
            (Progress { is_endless: objective.is_endless(), ..Progress::default() }, 0.0, Vec::new());
        if checkpoint.exists() {
            let file = Incoming::open(checkpoint)?;
            (progress, loss) = serde_json::from_str(&file.note()?).map_err(|cause| file.damaged(cause))?;
            // A student saved before there were critics gets a new one.
            let is_new = |name: &str| name.starts_with(CRITIC) && !file.has(&format!("weight.{name}"));
            let held = parameters.iter().take_while(|parameter| !is_new(&parameter.name)).count();
            let take = |prefix: &str| file.take(prefix, &parameters[..held], device);
            let saved = take("weight.")?
                .into_iter()
                .zip(take("average.")?)
                .zip(take("first.")?.into_iter().zip(take("second.")?));
            let saved = saved.map(|((weight, average), (first, second))| Slots { weight, average, first, second });
            optimiser.slots.splice(..held, saved);
            best.splice(..held, take("best.")?);
            snapshots =
                progress.snapshots.iter().map(|step| take(&format!("step{step}."))).collect::<Result<_, _>>()?;
        }
        let (loss, saved_step) = (upload(vec![loss], 1, device), progress.step);
        Ok(Self {
            engine,
            objective,
            settings,
            checkpoint: checkpoint.into(),
            weights: weights.into(),
            optimiser,
            best,
            snapshots,
            loss,
            progress,
            saved_step,
        })
    }

    /// Where the run stands.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The averaged weights with the best validation loss so far, then the early ones if the objective keeps them.
    pub fn best(&self) -> Vec<Tensor<2>> {
        let early = self.progress.early().map_or(&self.best, |k| &self.snapshots[k]);
        self.best.iter().chain(early.iter().filter(|_| self.objective.keeps_early())).cloned().collect()
    }

    /// Trains to the end of the schedule. The time since `started` counts as spent.
    pub fn run(&mut self, started: Instant, monitor: &mut dyn Monitor) -> Result<Outcome, Error> {
        let (objective, (ahead, asked)) = (self.objective, mpsc::channel());
        std::thread::scope(|scope| {
            scope.spawn(move || asked.into_iter().for_each(|step| objective.prepare(step)));
            self.engine.install(|| self.run_on_engine(started, monitor, ahead))
        })
    }

    fn run_on_engine(
        &mut self,
        started: Instant,
        monitor: &mut dyn Monitor,
        ahead: mpsc::Sender<u64>,
    ) -> Result<Outcome, Error> {
        let (spent, first_step, world) = (self.progress.seconds, self.progress.step, self.engine.world());
        let was_finished = first_step > 0 && self.settings.is_finished(&self.progress);
        let (mut polled, mut saved) = (Instant::now(), Instant::now());
        let mut save_time = self.save(monitor)?;
        let mut closing_time = Duration::ZERO;
        loop {
            // Leave room for the last validation and checkpoint.
            self.progress.seconds = world.agree(spent + (started.elapsed() + save_time + closing_time).as_secs_f64());
            if was_finished || (self.progress.step > 0 && self.settings.is_finished(&self.progress)) {
                if self.progress.steps_since_record() > 0 {
                    self.validate()?;
                }
                return self.save(monitor).map(|_| Outcome::Finished);
            }
            if world.sum([f32::from(monitor.should_stop())])[0] > 0.0 {
                self.save(monitor)?;
                // A rank that left before the leader had saved would end the job.
                world.agree(0.0);
                return Ok(Outcome::Interrupted);
            }
            if let Some(period) =
                self.objective.prepares_every().filter(|&period| self.progress.step.is_multiple_of(period))
            {
                ahead.send(self.progress.step + period).expect("the thread lasts as long as the run");
            }
            self.step()?;
            if polled.elapsed() >= POLL.0 || self.progress.step.is_multiple_of(POLL.1) {
                monitor.report(&self.progress, self.mean_loss()?);
                polled = Instant::now();
            }
            if self.progress.validation_is_due() {
                let start = Instant::now();
                self.validate()?;
                closing_time = start.elapsed();
                monitor.validated(&self.progress, &self.best());
            }
            if saved.elapsed() >= SAVE.0.max(save_time * SAVE.1) {
                save_time = self.save(monitor)?;
                saved = Instant::now();
            }
        }
    }

    fn step(&mut self) -> Result<(), Error> {
        let stream = Stream::new(self.settings.seed, Purpose::Training).child(self.progress.step);
        // Sharing the average makes the optimiser copy it.
        let average = if self.objective.needs_average() { self.optimiser.average() } else { Vec::new() };
        let batch = Batch { stream, step: self.progress.step, size: self.settings.batch, held_out: false, average };
        let loss = self.optimiser.step(self.engine, self.objective, &batch, self.settings.rates(&self.progress))?;
        self.loss = self.loss.clone() + loss;
        self.progress.step += 1;
        Ok(())
    }

    fn finite(&self, loss: f32) -> Result<f32, Error> {
        loss.is_finite().then_some(loss).ok_or_else(|| self.overflow())
    }

    fn overflow(&self) -> Error {
        Error::NotFinite { step: self.progress.step, rate: self.settings.rate, saved: self.saved_step }
    }

    fn mean_loss(&self) -> Result<f32, Error> {
        self.finite(
            download(self.loss.clone())[0] / (self.progress.steps_since_record() as f32 * self.settings.batch as f32),
        )
    }

    /// The draws are the same each time, so the losses differ only through the weights.
    fn validate(&mut self) -> Result<(), Error> {
        let batch = Batch {
            stream: Stream::new(self.settings.seed, Purpose::Validation),
            size: self.objective.validation_size(),
            held_out: true,
            step: 0,
            average: self.optimiser.average(),
        };
        let (average, chunk) = (self.optimiser.average(), self.engine.chunk_rows(self.objective.tokens()));
        let share = self.engine.world().share(batch.size);
        let parts = share.clone().step_by(chunk).map(|start| start..share.end.min(start + chunk)).collect();
        let sums = self.engine.map(parts, |part| Ok(download(self.objective.loss(average.clone(), &batch, part)?)[0]));
        let [sum] = self.engine.world().sum([sums.into_iter().sum::<Result<f32, Error>>()?]);
        let validation = self.finite(sum / batch.size as f32)?;
        let record =
            Record { step: self.progress.step, seconds: self.progress.seconds, train: self.mean_loss()?, validation };
        self.progress.log.push(record);
        if self.objective.keeps_early() && self.progress.snapshots.last().is_none_or(|last| record.step >= 2 * last) {
            let stale = ..self.progress.early().unwrap_or(0);
            self.progress.snapshots.drain(stale);
            self.snapshots.drain(stale);
            self.progress.snapshots.push(record.step);
            self.snapshots.push(average.clone());
        }
        if self.progress.best() == Some(record) {
            self.best = average;
        }
        self.loss = self.loss.zeros_like();
        if self.progress.stalled_at.is_none() && self.settings.has_stalled(&self.progress) {
            self.progress.stalled_at = Some(self.progress.step);
        }
        Ok(())
    }

    /// Returns how long it took.
    fn save(&mut self, monitor: &mut dyn Monitor) -> Result<Duration, Error> {
        if !self.engine.world().is_leader() {
            return Ok(Duration::ZERO);
        }
        let (start, mut file) = (Instant::now(), Outgoing::default());
        let Optimiser { parameters, slots, .. } = &self.optimiser;
        file.add("weight.", parameters, slots.iter().map(|slots| &slots.weight));
        file.add("average.", parameters, slots.iter().map(|slots| &slots.average));
        file.add("first.", parameters, slots.iter().map(|slots| &slots.first));
        file.add("second.", parameters, slots.iter().map(|slots| &slots.second));
        file.add("best.", parameters, &self.best);
        for (step, weights) in self.progress.snapshots.iter().zip(&self.snapshots) {
            file.add(&format!("step{step}."), parameters, weights);
        }
        let loss = self.finite(download(self.loss.clone())[0])?;
        if !file.is_finite() {
            return Err(self.overflow());
        }
        file.save(&self.checkpoint, Some(serde_json::to_string(&(&self.progress, loss)).expect("plain numbers")))?;
        self.saved_step = self.progress.step;
        if !self.progress.log.is_empty() {
            let saved = if self.objective.keeps_early() { &with_early(parameters) } else { parameters };
            save_weights(&self.weights, saved, &self.best())?;
        }
        monitor.saved(&self.progress)?;
        Ok(start.elapsed())
    }
}
