//! How fast to learn, when to validate and when to stop.

use serde::{Deserialize, Serialize};
use tiltflow_kernels::Rates;

use crate::Method;

const WARM_UP: f64 = 50.0;
/// The share of the steps so far that the average of the weights remembers.
const MEMORY: f32 = 0.1;
/// With no limit set, training has stalled when its second half gained less than this share of the loss.
const WORTHWHILE: f32 = 0.001;
/// With no limit set, the rate falls as 1/√step from here, or its own noise would pass for a stall.
const STEADY_STEPS: u64 = 1000;
/// The model is memorising when the validation loss stays this share above its best, and the training loss does not.
const WORSENED: f32 = 0.01;
const TIE: f32 = 0.0015;
/// Early weights have had at most one in this many of the steps of the best, or the second if none held is so early.
const EARLY: [u64; 2] = [10, 6];
const LEAST_STEPS: u64 = 400;

/// Everything that decides a run besides its objective.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Seeds the initial weights and every batch.
    pub seed: u64,
    /// Examples in a step.
    pub batch: usize,
    /// The optimiser of the hidden matrices.
    pub method: Method,
    /// The peak learning rate.
    pub rate: f32,
    /// The weight decay.
    pub decay: f32,
    /// Stop after exactly this many steps.
    pub steps: Option<u64>,
    /// Stop when [`Progress::seconds`] reaches this.
    pub seconds: Option<f64>,
}

/// One line of the loss log. Losses are means over examples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Steps taken.
    pub step: u64,
    /// Seconds spent.
    pub seconds: f64,
    /// The training loss since the record before.
    pub train: f32,
    /// The loss of the averaged weights on the held-out rows.
    pub validation: f32,
}

/// Where a run stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// Steps taken.
    pub step: u64,
    /// Seconds spent, over every command that has worked on the run.
    pub seconds: f64,
    /// Every validation so far.
    pub log: Vec<Record>,
    /// The step at which the validation loss stopped improving. The rate then falls to zero over a quarter as many more.
    pub stalled_at: Option<u64>,
    /// The steps whose weights are held, because they may yet serve as the early ones.
    #[serde(default)]
    pub snapshots: Vec<u64>,
    /// See [`Objective::is_endless`](crate::Objective::is_endless).
    #[serde(default)]
    pub is_endless: bool,
}

impl Progress {
    /// The record whose weights are kept: the latest that all but ties with the lowest loss.
    /// Later weights have averaged away more noise, which the held-out rows are too few to show.
    pub fn best(&self) -> Option<Record> {
        let lowest = self.lowest_by(self.step)?.validation;
        self.log.iter().rfind(|record| self.is_endless || record.validation <= lowest + TIE * lowest.abs()).copied()
    }

    /// The position among the snapshots of the latest that is early enough.
    pub(crate) fn early(&self) -> Option<usize> {
        let best = self.best()?.step;
        EARLY.iter().find_map(|ratio| self.snapshots.iter().rposition(|step| ratio * step <= best))
    }

    fn lowest_by(&self, step: u64) -> Option<Record> {
        self.log
            .iter()
            .copied()
            .filter(|record| record.step <= step)
            .min_by(|a, b| a.validation.total_cmp(&b.validation))
    }

    pub(crate) fn steps_since_record(&self) -> u64 {
        self.step - self.log.last().map_or(0, |record| record.step)
    }

    /// Validation follows the steps, never the clock, so that a resumed run repeats it.
    pub(crate) fn validation_is_due(&self) -> bool {
        self.steps_since_record() >= (self.step / 20).clamp(20, 2000)
    }
}

impl Settings {
    /// The share of the run that is done, if its end is known.
    pub fn done(&self, progress: &Progress) -> Option<f64> {
        let by_stall = self.stalled_at(progress).map(|stalled| progress.step as f64 / (stalled + stalled / 4) as f64);
        self.by_limits(progress).into_iter().chain(by_stall).reduce(f64::max)
    }

    /// Whether the run has reached its end.
    pub fn is_finished(&self, progress: &Progress) -> bool {
        self.done(progress).is_some_and(|done| done >= 1.0)
    }

    fn by_limits(&self, progress: &Progress) -> Option<f64> {
        let by_steps = self.steps.map(|steps| progress.step as f64 / steps as f64);
        by_steps.into_iter().chain(self.seconds.map(|seconds| progress.seconds / seconds.max(1e-9))).reduce(f64::max)
    }

    fn stalled_at(&self, progress: &Progress) -> Option<u64> {
        progress.stalled_at.filter(|_| self.steps.is_none())
    }

    /// A run with `steps` takes them all. One with a time limit gains from its falling rate, so it ends early only if it is memorising.
    pub(crate) fn has_stalled(&self, progress: &Progress) -> bool {
        let (Some(best), Some(halfway)) = (progress.lowest_by(progress.step), progress.lowest_by(progress.step / 2))
        else {
            return false;
        };
        let recent: Vec<_> = progress.log.iter().filter(|record| 4 * record.step >= 3 * progress.step).collect();
        let is_worse = |loss: f32, before: f32| loss > before + WORSENED * before.abs();
        let train = recent.iter().map(|record| record.train).sum::<f32>() / recent.len() as f32;
        // If both have risen the steps were too long, which the falling rate mends.
        let is_memorising = best == halfway
            && recent.iter().all(|record| is_worse(record.validation, best.validation))
            && !(self.seconds.is_some() && is_worse(train, best.train));
        let is_flat = progress.step >= 3 * STEADY_STEPS && best.validation > halfway.validation * (1.0 - WORTHWHILE);
        self.steps.is_none()
            && !progress.is_endless
            && progress.step >= LEAST_STEPS
            && (is_memorising || (is_flat && self.seconds.is_none()))
    }

    /// The rate warms up, then falls linearly to zero at the run's end.
    pub(crate) fn rates(&self, progress: &Progress) -> Rates {
        let step = progress.step + 1;
        let cooled =
            self.stalled_at(progress).map_or(0.0, |stalled| (progress.step - stalled) as f64 / (stalled / 4) as f64);
        let open_ended = (STEADY_STEPS as f64 / step as f64).sqrt().min(1.0);
        let falling = self.by_limits(progress).map_or(open_ended, |done| (1.0 - done).max(0.0));
        let share = (step as f64 / WARM_UP).min(1.0) * falling * (1.0 - cooled);
        let averaging = 1.0 / (1.0 + MEMORY * progress.step as f32);
        Rates { rate: self.rate * share as f32, decay: self.decay, averaging, step, scale: 1.0 / self.batch as f32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stalls(seconds: Option<f64>, loss: impl Fn(f32) -> f32) -> bool {
        stalls_with(seconds, |k| 1.0 / k, loss)
    }

    fn stalls_with(seconds: Option<f64>, train: impl Fn(f32) -> f32, loss: impl Fn(f32) -> f32) -> bool {
        let record =
            |k: u64| Record { step: 100 * k, seconds: 0.0, train: train(k as f32), validation: loss(k as f32) };
        let log = (1..=50).map(record).collect();
        let settings =
            Settings { seed: 0, batch: 1, method: Method::Muon, rate: 0.1, decay: 0.0, steps: None, seconds };
        settings.has_stalled(&Progress { step: 5000, log, ..Progress::default() })
    }

    #[test]
    fn a_leap_in_both_losses_does_not_end_a_run_that_has_time_left() {
        let leaps = |k: f32| 1.0 + (k - 10.0).abs() / 100.0;
        assert!(!stalls_with(Some(60.0), leaps, leaps));
    }

    #[test]
    fn a_plateau_ends_only_a_run_without_a_limit_and_memorising_ends_any() {
        for (limit, plateau) in [(None, true), (Some(60.0), false)] {
            assert!(!stalls(limit, |k| 1.0 + 1.0 / k));
            assert_eq!(stalls(limit, |k| 1.0 + 0.002 * k.sin()), plateau);
            assert!(stalls(limit, |k| 1.0 + (k - 10.0).abs() / 100.0));
        }
    }
}
