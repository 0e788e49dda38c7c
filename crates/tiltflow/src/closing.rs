//! The time that a run must leave for what follows its training.

use tiltflow_kernels::Engine;

use crate::{Solver, calibration, preview, run_folder::Manifest, shares};

/// The work that follows training, sized so that it fits within a time limit.
pub(crate) struct Closing {
    pub calibration_rows: usize,
    pub seconds: f64,
}

impl Closing {
    pub fn plan(Manifest { config, flow, codec, .. }: &Manifest, engine: &Engine) -> Self {
        // A narrow network runs far below the nominal speed, as if it had this much more to do.
        let cost = flow.network.cost() + 20_000.0 * flow.network.depth as f64;
        let per_sample = cost * Solver::default().default_steps() as f64 / (engine.nominal_speed() / 2.0);
        let allowed = config.train.minutes.map_or(2.0, |minutes| (minutes * 60.0 * 0.03).min(2.0));
        let is_checked = !codec.conditions.is_empty() && codec.shape.is_none() && !codec.is_counts() && !flow.anchored;
        let calibration_rows =
            if is_checked { ((allowed / per_sample) as usize / calibration::DRAWS).min(500) } else { 0 };
        let correcting = config
            .train
            .minutes
            .filter(|_| !flow.shares.is_empty())
            .map_or(0.0, |minutes| minutes * 60.0 * shares::EFFORT);
        Self {
            calibration_rows,
            seconds: 0.15
                + correcting
                + per_sample * (preview::samples(codec) + calibration_rows * calibration::DRAWS) as f64,
        }
    }
}
