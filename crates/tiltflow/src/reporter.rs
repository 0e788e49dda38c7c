//! What a run shows of itself while it trains: progress, the loss log and previews.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use burn::tensor::Tensor;
use tiltflow_data::write_atomically;
use tiltflow_trainer::{Monitor, Progress, Settings};

use crate::{Observer, Result, Status};

/// Previews are this far apart, or further if drawing them would take over 2% of the time.
const PREVIEW: (Duration, u32) = (Duration::from_secs(5), 50);

/// Draws and saves a preview with these weights.
pub(crate) type Preview<'a> = &'a (dyn Fn(&[Tensor<2>]) -> Result<()> + Sync);

pub(crate) struct Reporter<'a> {
    observer: &'a dyn Observer,
    settings: Settings,
    log: &'a Path,
    preview: Option<Preview<'a>>,
    preview_due: Instant,
}

impl<'a> Reporter<'a> {
    pub fn new(observer: &'a dyn Observer, settings: Settings, log: &'a Path, preview: Option<Preview<'a>>) -> Self {
        // A short run waits for its last preview.
        let wait = Duration::from_secs_f64(settings.seconds.map_or(0.0, |seconds| (seconds / 8.0).min(60.0)));
        Self { observer, settings, log, preview, preview_due: Instant::now() + wait.max(PREVIEW.0) }
    }
}

impl Monitor for Reporter<'_> {
    fn report(&mut self, progress: &Progress, loss: f32) {
        self.observer.status(Status { done: self.settings.done(progress), count: progress.step, loss: Some(loss) });
    }

    fn validated(&mut self, progress: &Progress, weights: &[Tensor<2>]) {
        let (start, is_ending) = (Instant::now(), self.settings.done(progress).is_some_and(|done| done > 0.9));
        if let Some(preview) = self.preview.filter(|_| start >= self.preview_due && !is_ending) {
            // A picture is not worth ending a run for.
            preview(weights).unwrap_or_else(|cause| self.observer.note(&format!("warning: no preview: {cause}")));
            self.preview_due = Instant::now() + PREVIEW.0.max(start.elapsed() * PREVIEW.1);
        }
    }

    fn saved(&mut self, progress: &Progress) -> tiltflow_data::Result<()> {
        let lines = progress
            .log
            .iter()
            .map(|record| format!("{},{:.2},{},{}\n", record.step, record.seconds, record.train, record.validation));
        write_atomically(self.log, format!("step,seconds,train,validation\n{}", lines.collect::<String>()).as_bytes())
    }

    fn should_stop(&mut self) -> bool {
        self.observer.should_stop()
    }
}
