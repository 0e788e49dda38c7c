//! Training an encoder, with networks that serve only to teach it.

use std::ops::Range;

use burn::tensor::Tensor;
use rand::Rng;
use tiltflow_kernels::{Stream, normals, upload};
use tiltflow_model::{Coder, Conditions, Given, Network, Parameter, Time, path::training_time};

use super::{Coders, pick};
use crate::{Batch, Error, Objective, Pairs, Rows, flow_matching::drop_conditions};

/// An autoencoder's latents get this much noise, and pay this much for their square. That keeps them smooth and bounded.
const SMOOTHING: (f32, f32) = (0.2, 0.05);
/// JEPA's rows come in groups of this many, whose covariance is held near the identity.
const GROUP: usize = 64;
/// The weight of a companion's loss.
const COMPANY: f32 = 2.0;

/// What the encoder learns from the rows alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pretext {
    /// To let a decoder give them back.
    Autoencoder,
    /// To predict, from half of a row's values, what a slow copy of itself makes of all of them (Assran et al. 2023).
    Jepa,
}

/// A network whose loss reaches the encoder too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Companion {
    /// A flow on the latents, given the conditions and any state before.
    Flow,
    /// A predictor of the latent from the state before and the conditions.
    Predictor,
}

/// Learns an encoder. Its weights come first.
pub struct Encoding<'a> {
    /// The networks. There must be an encoder.
    pub coders: &'a Coders,
    /// The data.
    pub rows: Rows<'a>,
    /// What the rows can be given. Any state is left out of it.
    pub conditions: Conditions,
    /// The main task.
    pub pretext: Pretext,
    /// The other.
    pub companion: Option<Companion>,
    /// The companion's pairs, with the conditions under which a state is encoded.
    pub pairs: Option<(&'a Pairs<'a>, &'a [f32])>,
}

impl Encoding<'_> {
    /// The rows in an example.
    pub fn group(&self) -> usize {
        if self.pretext == Pretext::Jepa { GROUP } else { 1 }
    }

    fn encoder(&self) -> &Coder {
        self.coders.encoder.as_ref().expect("there is an encoder")
    }

    fn head(&self) -> Coder {
        let (size, width) = (self.encoder().outputs, self.encoder().width);
        match self.pretext {
            Pretext::Autoencoder => self.coders.decoder.clone(),
            Pretext::Jepa => Coder { inputs: size, outputs: size, width, depth: 1, reading: None },
        }
    }

    fn companion_network(&self) -> Network {
        let (size, parts) = (
            self.coders.size(),
            usize::from(self.pairs.is_some()) + usize::from(self.companion == Some(Companion::Flow)),
        );
        Network {
            inputs: parts * size,
            outputs: size,
            width: 64,
            depth: 2,
            conditions: self.conditions.clone(),
            unet: None,
        }
    }

    /// The rows in model units, and their conditions with some left out.
    fn draw(&self, rows: &[usize], streams: &mut [Stream]) -> (Vec<f32>, Given) {
        let (dataset, mut x, mut all) = (self.rows.dataset, Vec::new(), Given::default());
        for (&row, stream) in rows.iter().zip(streams) {
            dataset.draw_example(row, stream, &mut x);
            let mut given = dataset.given(row)[..self.conditions.width()].to_vec();
            drop_conditions(&self.conditions, 0.1, &mut given, stream);
            all.push(&given);
        }
        (x, all)
    }

    fn jepa(
        &self,
        [encoder, head, slow]: [&[Tensor<2>]; 3],
        x: Vec<f32>,
        given: &Given,
        streams: &mut [Stream],
    ) -> Tensor<2> {
        let (rows, size, device) = (streams.len(), self.encoder().outputs, slow[0].device());
        let mut view = x.clone();
        for (row, stream) in view.chunks_exact_mut(x.len() / rows).zip(streams) {
            for (values, bits) in row.chunks_mut(64).map(|values| (values, stream.next_u64())) {
                values.iter_mut().enumerate().for_each(|(k, value)| *value *= (2 * (bits >> k & 1)) as f32);
            }
        }
        let target = self.encoder().forward(slow, upload(x, rows, &device), given);
        let z = self.encoder().forward(encoder, upload(view, rows, &device), given);
        let error = (self.head().forward(head, z.clone(), given) + z.clone() - target).square().sum() / 2.0;
        let groups = z.clone().reshape([rows / GROUP, GROUP, size]);
        let centred = groups.clone() - groups.mean_dim(1);
        let identity = upload((0..size * size).map(|k| f32::from(k / size == k % size)).collect(), size, &device);
        let gap = centred.clone().transpose().matmul(centred) / (GROUP - 1) as f32 - identity.unsqueeze();
        (error + gap.square().sum() * (GROUP as f32 / 4.0) + z.square().sum() * 0.001).reshape([1, 1])
    }

    fn company(
        &self,
        [encoder, companion]: [&[Tensor<2>]; 2],
        batch: &Batch,
        mut rows: Vec<usize>,
        streams: &mut [Stream],
    ) -> Tensor<2> {
        let (network, device, count) = (self.companion_network(), encoder[0].device().without_autodiff(), rows.len());
        let mut inputs = Vec::new();
        if let Some((pairs, untreated)) = self.pairs {
            let before: Vec<usize>;
            (before, rows) = streams.iter_mut().map(|stream| pairs.pick(batch.held_out, stream)).unzip();
            let x = upload(self.draw(&before, streams).0, count, &device);
            inputs.push(self.coders.encode(encoder, x, &std::iter::repeat_n(untreated, count).collect()));
        }
        let (x, given) = self.draw(&rows, streams);
        let mut target = self.coders.encode(encoder, upload(x, count, &device), &given);
        let mut t = Time::from(1.0);
        if self.companion == Some(Companion::Flow) {
            t = Time::each(streams.iter_mut().map(|stream| training_time(stream.uniform())).collect());
            let noise = normals(streams, network.outputs, &device);
            target = target - noise.clone();
            inputs.push(target.clone() * t.rows(&device, |t| [t]) + noise);
        } else {
            target = target - inputs[0].clone();
        }
        let output = network.forward(companion, Tensor::cat(inputs, 1), &t, &network.embed(companion, &given), None);
        (output - target).square().sum().reshape([1, 1]) * (COMPANY / 2.0)
    }
}

impl Objective for Encoding<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        let companion = self.companion.map(|_| self.companion_network().parameters()).unwrap_or_default();
        let parts = [("", self.encoder().parameters()), ("head.", self.head().parameters()), ("companion.", companion)];
        parts
            .into_iter()
            .flat_map(|(prefix, all)| all.into_iter().map(move |parameter| parameter.prefixed(prefix)))
            .collect()
    }

    fn tokens(&self) -> usize {
        self.group()
    }

    fn validation_size(&self) -> usize {
        self.rows.validation_size().div_ceil(self.group())
    }

    fn needs_average(&self) -> bool {
        self.pretext == Pretext::Jepa
    }

    /// JEPA's target moves, so its losses at two times cannot be compared.
    fn is_endless(&self) -> bool {
        self.pretext == Pretext::Jepa
    }

    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        let (encoder, rest) = weights.split_at(self.encoder().parameters().len());
        let ((head, companion), device) =
            (rest.split_at(self.head().parameters().len()), weights[0].device().without_autodiff());
        let (rows, mut streams) = pick(self.rows, batch, part.start * self.group()..part.end * self.group());
        let (x, given) = self.draw(&rows, &mut streams);
        let mut loss = if self.pretext == Pretext::Jepa {
            self.jepa([encoder, head, &batch.average[..encoder.len()]], x, &given, &mut streams)
        } else {
            let (x, size) = (upload(x, rows.len(), &device), self.coders.size());
            let z = self.coders.encode(encoder, x.clone(), &given);
            let is_free = upload((0..size).map(|k| f32::from(k < self.encoder().outputs)).collect(), 1, &device);
            let blurred = z.clone() + normals(&mut streams, size, &device) * is_free * SMOOTHING.0;
            self.coders.loss(head, blurred, &self.rows.dataset.encoded, &rows, || x)
                + z.square().sum().reshape([1, 1]) * SMOOTHING.1
        };
        if self.companion.is_some() {
            loss = loss + self.company([encoder, companion], batch, rows, &mut streams);
        }
        Ok(loss / self.group() as f32)
    }
}
