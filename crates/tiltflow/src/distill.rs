//! Distilling a run into one that samples in one, two or four steps.

use std::{path::Path, time::Instant};

use tiltflow_trainer::Distillation;

use crate::{Effort, Existing, Model, Observer, Result, Summary, error::require};

impl Model<'_> {
    /// Trains a copy of this run to follow its paths in a few jumps, with the guidance scale as an input, into the folder `run`.
    pub fn distill(
        &self,
        mut effort: Effort,
        run: impl AsRef<Path>,
        existing: Existing,
        observer: &dyn Observer,
    ) -> Result<Summary> {
        let (started, saved, is_unet) = (Instant::now(), self.saved("distill")?, self.flow.network.unet.is_some());
        require(!self.flow.distilled, "this run is distilled already")?;
        effort.batch.get_or_insert(if is_unet { 4 } else { 64 });
        effort.rate.get_or_insert(0.5 * saved.manifest.config.train.rate.unwrap_or(0.01));
        let mut manifest = saved.derive("distill", [], effort)?;
        manifest.flow = manifest.flow.student();
        self.check_derived(&manifest, run.as_ref(), existing)?;
        let prompts =
            self.prompts(saved, &vec![f32::NAN; self.codec.given_width()], saved.manifest.config.train.dropout)?;
        let objective = Distillation {
            student: &manifest.flow,
            flow: &self.flow,
            teacher: self.field.as_ref(),
            weights: saved.start(),
            prompts: &prompts,
            is_guided: self.has_nulls && !prompts.fixed.is_empty(),
            // Regression alone serves an MLP.
            has_critic: is_unet && self.needs_score("a critic").is_ok(),
        };
        Ok(self.train_derived((&manifest, &objective), (run.as_ref(), existing), (started, 0.3), observer)?.1)
    }
}
