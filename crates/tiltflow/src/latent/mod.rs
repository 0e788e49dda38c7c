//! Latent flows: the encoder and the decoder on either side of a flow.

mod settings;
mod stages;

use std::{path::Path, sync::Arc};

use burn::tensor::{Device, Tensor};
use rand::RngExt;
use rand_distr::{Gamma, Poisson};
use tiltflow_data::{Codec, Encoded, Query, Source};
use tiltflow_kernels::{Engine, LOG_DISPERSIONS, LOG_MEANS, Purpose, Stream, download, upload};
use tiltflow_model::Given;
use tiltflow_sampler::operator::{Differentiable, Operator};
use tiltflow_trainer::{
    latent::{Coders, Emission},
    load_weights, save_weights,
};

pub use self::settings::{Awareness, CountLaw, Encoder, LatentSettings};
use crate::{
    Model, Result,
    run_folder::{DECODER, ENCODER},
};

/// An encoder and a decoder with their weights.
#[derive(Clone)]
pub(crate) struct Latent {
    pub coders: Coders,
    encoder: Vec<Tensor<2>>,
    decoder: Vec<Tensor<2>>,
}

impl Latent {
    pub fn load(folder: &Path, coders: Coders, device: &Device) -> Result<Self> {
        let encoder =
            coders.encoder.as_ref().map(|encoder| load_weights(&folder.join(ENCODER), &encoder.parameters(), device));
        let decoder = load_weights(&folder.join(DECODER), &coders.decoder.parameters(), device)?;
        Ok(Self { encoder: encoder.transpose()?.unwrap_or_default(), decoder, coders })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        self.coders
            .encoder
            .iter()
            .try_for_each(|encoder| save_weights(&folder.join(ENCODER), &encoder.parameters(), &self.encoder))?;
        Ok(save_weights(&folder.join(DECODER), &self.coders.decoder.parameters(), &self.decoder)?)
    }

    fn upload(&self, z: &[f32]) -> Tensor<2> {
        upload(z.into(), z.len() / self.coders.size(), &self.decoder[0].device())
    }

    /// The rows that latents stand for. For cells these are expected counts, then a place for the depth.
    fn means(&self, z: Tensor<2>) -> Tensor<2> {
        let (rows, output) = (z.dims()[0], self.coders.decode(&self.decoder, z));
        let Emission::Counts { log_shares, inflated, .. } = &self.coders.emission else { return output };
        let part = |k: usize| output.clone().narrow(1, k * log_shares.len(), log_shares.len());
        let means = part(0).clamp(LOG_MEANS[0], LOG_MEANS[1]).exp();
        let means = if *inflated { means * burn::tensor::activation::sigmoid(-part(2)) } else { means };
        Tensor::cat(vec![means, Tensor::zeros([rows, 1], &self.decoder[0].device())], 1)
    }

    /// The same on the host, and a function that pulls their gradient back to the latents.
    pub fn means_with_slopes(&self, z: &[f32]) -> (Vec<f32>, impl FnOnce(Vec<f32>) -> Vec<f32>) {
        let z = self.upload(z).autodiff().require_grad();
        let x = self.means(z.clone());
        (download(x.clone()), move |gradient| {
            let product = x.clone() * upload(gradient, x.dims()[0], &x.device().without_autodiff());
            download(z.grad(&product.backward()).expect("the decoder reads its latent"))
        })
    }

    /// The rows that latents stand for, with no noise.
    pub fn expected(&self, z: &[f32]) -> Vec<f32> {
        download(self.means(self.upload(z)))
    }

    /// The same, except that counts are drawn, with `stream` for each row.
    fn draw(&self, z: &[f32], stream: impl Fn(usize) -> Stream) -> Vec<f32> {
        let Emission::Counts { log_shares, .. } = &self.coders.emission else { return self.expected(z) };
        let (genes, output) = (log_shares.len(), download(self.coders.decode(&self.decoder, self.upload(z))));
        let cell = |(row, output): (usize, &[f32])| {
            let mut stream = stream(row);
            let draw = |gene: usize| {
                count(output[gene], output[genes + gene], output.get(2 * genes + gene).copied(), &mut stream)
            };
            (0..genes).map(draw).chain([0.0]).collect::<Vec<_>>()
        };
        output.chunks_exact(self.coders.emission.width()).enumerate().map(cell).collect::<Vec<_>>().concat()
    }

    /// The decoder and the encoder as functions of one row on the host.
    pub fn operators(&self, codec: &Codec) -> [Arc<dyn Operator>; 2] {
        let host = |weights: &[Tensor<2>]| -> Vec<_> {
            weights.iter().map(|weight| upload(download(weight.clone()), weight.dims()[0], &Device::flex())).collect()
        };
        let (one, null) = (
            Self { coders: self.coders.clone(), encoder: host(&self.encoder), decoder: host(&self.decoder) },
            Given::null(&settings::stateless(codec), 1),
        );
        let other = one.clone();
        [
            Arc::new(Differentiable::new(codec.width(), move |z| one.means(z))),
            Arc::new(Differentiable::new(self.coders.size(), move |x| other.coders.encode(&other.encoder, x, &null))),
        ]
    }
}

/// A negative binomial draw, which the logit `zero` may turn to 0.
fn count(log_mean: f32, log_theta: f32, zero: Option<f32>, stream: &mut Stream) -> f32 {
    let bounded = |log: f32, [least, greatest]: [f32; 2]| f64::from(log.max(least).min(greatest)).exp();
    let (mean, theta) = (bounded(log_mean, LOG_MEANS), || bounded(log_theta, LOG_DISPERSIONS));
    if zero.is_some_and(|logit| stream.uniform() * (1.0 + (-logit).exp()) < 1.0) {
        return 0.0;
    }
    if mean > 8.0 {
        let rate = stream.sample(Gamma::new(theta(), mean / theta()).expect("both are positive"));
        return Poisson::new(rate).map_or(0.0, |poisson| stream.sample(poisson).min(2e9)) as f32;
    }
    // Most counts are small, and most of those are seen to be 0 before any power is taken.
    let mut left: f64 = stream.random();
    if left < 1.0 - mean {
        return 0.0;
    }
    let theta = theta();
    let (share, mut chance, mut count) = (mean / (mean + theta), (theta / (mean + theta)).powf(theta), 0.0);
    while left >= chance && chance > 1e-17 {
        left -= chance;
        chance *= share * (count + theta) / (count + 1.0);
        count += 1.0;
    }
    count as f32
}

/// Some `rows` as the flow holds them. `given` has the conditions of each.
fn encode(
    latent: Option<&Latent>,
    engine: &Engine,
    encoded: &Encoded,
    rows: &[usize],
    given: impl Fn(usize) -> Vec<f32> + Sync,
) -> Vec<f32> {
    match latent {
        Some(latent) => latent.coders.encode_rows(engine, &latent.encoder, encoded, rows, given),
        None => encoded.draw_fixed(rows, |_| Stream::new(0, Purpose::Validation)),
    }
}

/// The conditions under which a state before is encoded: only that it is a control.
fn untreated(codec: &Codec, source: &Source) -> Result<Vec<f32>> {
    let pairs: Vec<_> = source.treatment.iter().map(|name| (name.clone(), source.control().into())).collect();
    Ok(Query::from_pairs(codec, "data.control", &pairs)?.encoded(codec, 0)[..settings::stateless(codec).width()].into())
}

impl Model<'_> {
    /// Rows of the flow as rows that the codec decodes. Any counts are drawn with `stream` for each row.
    pub(crate) fn expand(&self, z: Vec<f32>, stream: impl Fn(usize) -> Stream) -> Vec<f32> {
        self.latent.as_ref().map(|latent| latent.draw(&z, stream)).unwrap_or(z)
    }

    /// Some `rows` as the flow holds them.
    pub(crate) fn encode(
        &self,
        encoded: &Encoded,
        rows: &[usize],
        given: impl Fn(usize) -> Vec<f32> + Sync,
    ) -> Vec<f32> {
        encode(self.latent.as_ref(), self.engine, encoded, rows, given)
    }

    /// Gives `query` the controls in the file at `path` as its states before.
    pub(crate) fn give_states(&self, path: &Path, query: &mut Query) -> Result<()> {
        crate::error::require(
            self.codec.state().is_some(),
            "--from needs a model that was trained with data.treatment",
        )?;
        let states = self.engine.install(|| tiltflow_data::States::read(path, &self.codec, &self.source, query))?;
        let given = untreated(&self.codec, &self.source)?;
        query.obs = self.codec.is_counts().then(|| states.obs.pick(&states.rows));
        Ok(query.give_states(&self.codec, path, self.encode(&states.encoded, &states.rows, |_| given.clone()))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_have_the_negative_binomials_moments_and_zeros() {
        let mut stream = Stream::new(0, Purpose::Sample);
        for (mean, theta, dropped) in
            [(0.05, 0.3, 0.0), (3.0, 2.0, 0.0), (7.0, 300.0, 0.0), (40.0, 1.5, 0.0), (3.0, 2.0, 0.25f64)]
        {
            let zero = (dropped > 0.0).then(|| (dropped / (1.0 - dropped)).ln() as f32);
            let draws: Vec<f64> = (0..400_000)
                .map(|_| count((mean as f32).ln(), (theta as f32).ln(), zero, &mut stream).into())
                .collect();
            let average = |f: fn(f64) -> f64| draws.iter().map(|&count| f(count)).sum::<f64>() / draws.len() as f64;
            let expected: [f64; 3] =
                [mean, mean + mean * mean * (1.0 + 1.0 / theta), 1.0 - f64::powf(theta / (mean + theta), theta)];
            let found =
                [average(|count| count), average(|count| count * count), average(|count| f64::from(count > 0.0))];
            assert!(
                found
                    .iter()
                    .zip(expected)
                    .all(|(found, expected)| (found / expected / (1.0 - dropped) - 1.0).abs() < 0.03),
                "{found:?}"
            );
        }
    }
}
