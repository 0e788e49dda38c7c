//! Learning a reward's value function, and keeping it for the next time.

use std::path::PathBuf;

use tiltflow_data::Digest;
use tiltflow_model::TrainedValue;
use tiltflow_sampler::{effective_size, shares};
use tiltflow_trainer::{Method, Objective, Settings, Valuation, load_weights, save_weights};

use super::steer::{Pool, Rewarded};
use crate::{Model, Observer, Request, Result, error::require, model::Origin, run_folder::VALUES, steering::Steering};

/// The work of one network call on all of the pool, and the fewest and most samples in it.
const POOL: (f64, [f64; 2]) = (2e10, [2048.0, 262_144.0]);
const LEAST_EFFECTIVE: f64 = 50.0;

impl Rewarded<'_> {
    pub(super) fn learn_value(
        &self,
        model: &Model,
        request: &Request,
        steering: &Steering,
        probe: &Pool,
        observer: &dyn Observer,
    ) -> Result<TrainedValue> {
        let (flow, path) = (&model.flow, place(model, request, steering, probe));
        if path.exists() {
            observer.note(&format!("using the value function in {}", path.display()));
            return Ok(flow.value(load_weights(&path, &flow.value_network().parameters(), model.engine.device())?));
        }
        let count = (POOL.0 / flow.network.cost()).clamp(POOL.1[0], POOL.1[1]) as usize;
        observer.note(&format!("learning a value function from {count} samples"));
        let pool = self.pool(model, steering, count, observer)?;
        let log_weights = pool.rewards.iter().map(|&reward| self.scorer.log_tilt(reward));
        let log_weights = log_weights.collect::<std::result::Result<Vec<_>, _>>()?;
        let effective = effective_size(&log_weights);
        require(
            effective >= LEAST_EFFECTIVE,
            format!(
                "at this --beta, {count} samples are worth only {effective:.0}, too few to learn a value from: lower it, or use --method particles"
            ),
        )?;
        let objective = Valuation::new(flow, &pool.x, &pool.given, &shares(&log_weights));
        let (batch, steps) = if flow.network.unet.is_some() { (32, 2000) } else { (512, 3000) };
        // A small pool would be learned by heart.
        let decay = (30.0 * batch as f32 / effective as f32).clamp(0.01, 1.0);
        let settings =
            Settings { seed: 0, batch, method: Method::Muon, rate: 0.01, decay, steps: Some(steps), seconds: None };
        let weights = model.train_aside(&objective, settings, observer)?;
        observer.note(&match save_weights(&path, &objective.parameters(), &weights) {
            Ok(()) => format!("saved it in {}", path.display()),
            Err(cause) => format!("warning: the value function is not saved: {cause}"),
        });
        Ok(flow.value(weights))
    }
}

/// The name follows from all that the value depends on. The probe's rewards stand for the model and for a program's code.
fn place(model: &Model, request: &Request, steering: &Steering, probe: &Pool) -> PathBuf {
    let (mut digest, mut request) = (Digest::default(), request.clone());
    (request.n, request.seed, request.batch_size, request.shard) = (0, 0, None, crate::Shard::WHOLE);
    digest.add(format!("{request:?}").bytes());
    (0..steering.query.rows).for_each(|row| digest.add(steering.query.encoded(&model.codec, row)));
    digest.add(probe.rewards.iter().copied());
    let folder = match model.origin {
        Origin::Run(_) => model.path.join(VALUES),
        Origin::Mixture(_) => model.path.with_extension(VALUES),
    };
    folder.join(format!("{:016x}.safetensors", digest.0))
}
