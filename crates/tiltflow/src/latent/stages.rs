//! The stages of training that come before the flow's: the encoder, then the decoder.

use std::time::Instant;

use burn::tensor::Tensor;
use tiltflow_kernels::upload;
use tiltflow_model::Coder;
use tiltflow_trainer::{
    Objective, Pairs, Rows, Settings, Training,
    latent::{Coders, Companion, Decoding, Encoding, Pretext, effective_rank, principal_axes},
    load_weights, save_weights,
};

use super::{Awareness, Encoder, Latent, encode, settings::stateless, untreated};
use crate::{
    Error, Result,
    run::Run,
    run_folder::{self as files},
};

/// The shares of a time limit that a learned encoder and the decoder take.
const EFFORT: (f64, f64) = (0.3, 0.4);
/// The passes in which a coder forgets a row. Far fewer would shrink every effect towards the mean row.
const EPOCHS: f32 = 40.0;
/// A decoder of counts starts to learn their noise after this many passes, so its rate must have fallen by then.
const COUNT_EPOCHS: usize = 20;
const BATCH: usize = 128;
/// An encoder's steps where no limit is set.
const STEPS: u64 = 4000;
/// Latents have collapsed if they use fewer directions than this, and less than this share of those that they have.
const LEAST_RANK: (f64, f64) = (1.5, 0.25);

impl Run<'_> {
    /// The share of a time limit that is left to the flow.
    pub(crate) fn flow_share(&self) -> f64 {
        let latent = &self.manifest.config.latent;
        1.0 - EFFORT.0 * f64::from(latent.is_learned()) - EFFORT.1 * f64::from(latent.width.is_some())
    }

    /// The trained coders if there are any, and each row as the flow holds it if those or a treatment need that.
    /// Each stage is timed from `clock`, and moves it on.
    pub(crate) fn stages(&self, rows: Rows, clock: &mut Instant) -> Result<(Option<Latent>, Vec<f32>)> {
        let (dataset, config, device) = (rows.dataset, &self.manifest.config, self.engine.device());
        let Some(coders) = config.latent.coders(&dataset.codec) else {
            return Ok((None, if dataset.design.is_some() { self.points(None, rows)? } else { Vec::new() }));
        };
        let mut latent = Latent { coders, encoder: Vec::new(), decoder: Vec::new() };
        if let Some(encoder) = latent.coders.encoder.clone() {
            let path = self.folder.join(files::ENCODER);
            if !path.exists() {
                // On another CPU, rounding could turn a principal axis about.
                let weights =
                    self.engine.world().agree_on_matrices(self.encoder(&latent.coders, &encoder, rows, clock)?);
                save_weights(&path, &encoder.parameters(), &weights)?;
            }
            latent.encoder = load_weights(&path, &encoder.parameters(), device)?;
        }
        let (latents, path) = (self.points(Some(&latent), rows)?, self.folder.join(files::DECODER));
        let objective = Decoding { coders: &latent.coders, rows, latents: &latents };
        if !path.exists() {
            let enough = dataset.codec.is_counts().then(|| (COUNT_EPOCHS * dataset.rows() / BATCH).max(400) as u64);
            let settings = self.coder_settings(EFFORT.1, config.train.steps.or(enough), rows, 1);
            save_weights(
                &path,
                &objective.parameters(),
                &self.stage("decoder", files::DECODING, &objective, settings, clock)?,
            )?;
        }
        latent.decoder = load_weights(&path, &objective.parameters(), device)?;
        [files::ENCODING, files::DECODING]
            .iter()
            .flat_map(|names| &names[..2])
            .try_for_each(|name| self.lock.remove(name))?;
        Ok((Some(latent), latents))
    }

    /// Each row as the flow holds it. A control is encoded as it will be when it is sampled from.
    fn points(&self, latent: Option<&Latent>, Rows { dataset, .. }: Rows) -> Result<Vec<f32>> {
        let untreated = untreated(&dataset.codec, &self.manifest.config.data)?;
        let is_control = |row: usize| dataset.design.as_ref().is_some_and(|design| design.arms[row].is_none());
        let given =
            |row: usize| if is_control(row) { untreated.clone() } else { dataset.given(row)[..untreated.len()].into() };
        Ok(encode(latent, self.engine, &dataset.encoded, &(0..dataset.rows()).collect::<Vec<_>>(), given))
    }

    /// `group` rows make an example.
    fn coder_settings(&self, share: f64, steps: Option<u64>, rows: Rows, group: usize) -> Settings {
        let (batch, rate) = (BATCH, 0.006);
        let decay = crate::defaults::decay(batch, rows.dataset.rows(), EPOCHS, rate);
        Settings { batch: batch / group, rate, decay, ..self.settings(share, 0.05, steps) }
    }

    /// Trains with the checkpoint, the weights so far and the log that `names` give.
    fn stage(
        &self,
        what: &str,
        names: [&str; 3],
        objective: &dyn Objective,
        settings: Settings,
        clock: &mut Instant,
    ) -> Result<Vec<Tensor<2>>> {
        self.observer.note(&format!("training the {what}"));
        let [checkpoint, weights, _] = names.map(|name| self.folder.join(name));
        let mut training = Training::open(self.engine, objective, settings.clone(), &checkpoint, &weights)?;
        self.complete(&mut training, settings, *clock, names[2], None)?;
        self.warn_of_few_steps(what, training.progress());
        *clock = Instant::now();
        Ok(training.best())
    }

    fn principal(&self, coders: &Coders, encoder: &Coder, rows: Rows) -> Result<Latent> {
        let (&Coder { inputs, outputs, .. }, device) = (encoder, self.engine.device());
        let axes = principal_axes(
            self.engine,
            &rows.dataset.encoded,
            &rows.split.train,
            [inputs, coders.emission.carried()],
            outputs,
        );
        let coders = Coders { encoder: Some(Coder { depth: 0, reading: None, ..encoder.clone() }), ..coders.clone() };
        self.standardised(
            Latent {
                coders,
                encoder: vec![upload(axes, inputs, device), Tensor::zeros([1, outputs], device)],
                decoder: Vec::new(),
            },
            rows,
        )
    }

    fn encoder(&self, coders: &Coders, encoder: &Coder, rows: Rows, clock: &mut Instant) -> Result<Vec<Tensor<2>>> {
        let (config, dataset) = (&self.manifest.config, rows.dataset);
        if !config.latent.is_learned() {
            return Ok(self.principal(coders, encoder, rows)?.encoder);
        }
        let companion = match config.latent.awareness {
            Awareness::Joint => Some(Companion::Flow),
            Awareness::Predictor => Some(Companion::Predictor),
            _ => None,
        };
        // Its pairs cannot wait for the encoder, so they are matched in principal components.
        let design = dataset.design.as_ref().filter(|_| companion.is_some());
        let points = design.map(|_| self.points(Some(&self.principal(coders, encoder, rows)?), rows)).transpose()?;
        let pairs = design
            .zip(points.as_ref())
            .map(|(design, points)| Pairs::new(self.engine, design, rows.split, points, config.train.seed));
        let untreated = untreated(&dataset.codec, &config.data)?;
        let objective = Encoding {
            coders,
            rows,
            conditions: stateless(&dataset.codec),
            pretext: if config.latent.encoder == Encoder::Jepa { Pretext::Jepa } else { Pretext::Autoencoder },
            companion,
            pairs: pairs.as_ref().map(|pairs| (pairs, &untreated[..])),
        };
        let steps = config.train.steps.or(self.minutes.is_none().then_some(STEPS));
        let mut settings = self.coder_settings(EFFORT.0, steps, rows, objective.group());
        // Each step moves all of a wide input layer's weights the same way.
        settings.rate *= (256.0 / encoder.inputs as f32).sqrt().min(1.0);
        let mut weights = self.stage("encoder", files::ENCODING, &objective, settings, clock)?;
        weights.truncate(encoder.parameters().len());
        Ok(self.standardised(Latent { coders: coders.clone(), encoder: weights, decoder: Vec::new() }, rows)?.encoder)
    }

    /// Centres the latents and gives them one scale, which keeps their distances. It fails if they have collapsed.
    fn standardised(&self, mut latent: Latent, rows: Rows) -> Result<Latent> {
        let (all, size) = (self.points(Some(&latent), rows)?, latent.coders.size() - latent.coders.emission.carried());
        let z: Vec<f32> = all.chunks_exact(latent.coders.size()).flat_map(|row| &row[..size]).copied().collect();
        if latent.coders.encoder.as_ref().is_some_and(|encoder| encoder.depth > 0) {
            let rank = if z.iter().all(|value| value.is_finite()) { effective_rank(&z, size) } else { 0.0 };
            self.observer.note(&format!("the latents use {rank:.1} of their {size} dimensions"));
            if rank < LEAST_RANK.0.min(LEAST_RANK.1 * size as f64) {
                return Err(Error::Invalid("the encoder has collapsed, giving all rows nearly the same latent: train for longer, or use latent.encoder = \"pca\"".into()));
            }
        }
        let count = (z.len() / size) as f64;
        let mean =
            |axis: usize| (z[axis..].iter().step_by(size).map(|&value| f64::from(value)).sum::<f64>() / count) as f32;
        let means: Vec<f32> = (0..size).map(mean).collect();
        let squares: f64 =
            z.iter().zip(means.iter().cycle()).map(|(value, mean)| f64::from(value - mean).powi(2)).sum();
        let scale = (squares / z.len() as f64).sqrt().max(1e-6) as f32;
        let [.., matrix, bias] = &mut latent.encoder[..] else { unreachable!("a coder ends in an affine map") };
        (*matrix, *bias) = (matrix.clone() / scale, (bias.clone() - upload(means, 1, self.engine.device())) / scale);
        Ok(latent)
    }
}
