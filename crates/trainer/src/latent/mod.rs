//! What a latent flow needs besides its flow: an encoder, and a decoder of the data's own likelihood.

mod decoding;
mod encoding;
mod principal;

use std::ops::Range;

use burn::tensor::Tensor;
use tiltflow_data::{Codec, Encoded, Generator};
use tiltflow_kernels::{Engine, Layout, Purpose, Stream, count_loss, download, summed_loss, upload};
use tiltflow_model::{Coder, Given};

pub use self::{
    decoding::Decoding,
    encoding::{Companion, Encoding, Pretext},
    principal::{effective_rank, principal_axes},
};

/// What a decoder's output says of a row.
#[derive(Clone, Debug)]
pub enum Emission {
    /// The means of its real values, and the logits of its categories.
    Plain(Layout),
    /// A negative binomial for each gene, as [`count_loss`] reads it.
    Counts {
        /// Each gene's log-share of a cell's counts, from which its log-mean is counted.
        log_shares: Vec<f32>,
        /// The mean and the standard deviation of a cell's log-depth.
        log_depth: [f32; 2],
        /// Whether there are further zeros.
        inflated: bool,
    },
}

/// An encoder and a decoder, without their weights.
#[derive(Clone, Debug)]
pub struct Coders {
    /// With none, a row is its own latent.
    pub encoder: Option<Coder>,
    /// It reads a whole latent.
    pub decoder: Coder,
    /// What it gives.
    pub emission: Emission,
}

impl Emission {
    /// That of a codec's rows.
    pub fn of(codec: &Codec, inflated: bool) -> Self {
        match &codec.generator {
            Generator::Counts(depths) => {
                Self::Counts { log_shares: depths.log_shares.clone(), log_depth: depths.log_depth, inflated }
            }
            _ => Self::Plain(Layout::new(codec.reals(), &codec.shares().iter().map(Vec::len).collect::<Vec<_>>())),
        }
    }

    /// The width of a decoder's output.
    pub fn width(&self) -> usize {
        match self {
            Self::Plain(layout) => layout.width(),
            Self::Counts { log_shares, inflated, .. } => log_shares.len() * (2 + usize::from(*inflated)),
        }
    }

    /// The values at the end of a row that pass into its latent as they are: a cell's depth.
    pub fn carried(&self) -> usize {
        matches!(self, Self::Counts { .. }).into()
    }
}

impl Coders {
    /// The width of a latent.
    pub fn size(&self) -> usize {
        self.decoder.inputs
    }

    /// The latents of rows `x`.
    pub fn encode(&self, weights: &[Tensor<2>], x: Tensor<2>, given: &Given) -> Tensor<2> {
        let Some(encoder) = &self.encoder else { return x };
        let carried = (self.emission.carried() > 0).then(|| x.clone().narrow(1, encoder.inputs - 1, 1));
        Tensor::cat([encoder.forward(weights, x, given)].into_iter().chain(carried).collect(), 1)
    }

    /// The latents of some `rows`, row-major. `given` has the conditions of each.
    pub fn encode_rows(
        &self,
        engine: &Engine,
        weights: &[Tensor<2>],
        encoded: &Encoded,
        rows: &[usize],
        given: impl Fn(usize) -> Vec<f32> + Sync,
    ) -> Vec<f32> {
        let encode = |rows: &[usize]| {
            let x = upload(
                encoded.draw_fixed(rows, |row| Stream::new(0, Purpose::Validation).child(row as u64)),
                rows.len(),
                engine.device(),
            );
            download(self.encode(weights, x, &rows.iter().map(|&row| given(row)).collect()))
        };
        engine.map(rows.chunks(engine.chunk_rows(1).min(256)).collect(), encode).concat()
    }

    /// What the latents `z` say of their rows.
    pub fn decode(&self, weights: &[Tensor<2>], z: Tensor<2>) -> Tensor<2> {
        let Emission::Counts { log_shares, log_depth: [centre, spread], inflated } = &self.emission else {
            return self.decoder.forward(weights, z, &Given::default());
        };
        // The log-depth and the log-shares join the log-means as a product and a bias, which spares a pass over the output.
        let (genes, device, last) = (log_shares.len(), z.device().without_autodiff(), weights.len() - 1);
        let by_part = |mean: &dyn Fn(usize) -> f32, [dispersion, zero]: [f32; 2]| {
            let rest =
                std::iter::repeat_n(dispersion, genes).chain(std::iter::repeat_n(zero, genes * usize::from(*inflated)));
            upload((0..genes).map(mean).chain(rest).collect(), 1, &device)
        };
        let bias = weights[last].clone() + by_part(&|gene| log_shares[gene] + centre, [1.0, -3.0]);
        let output = self.decoder.forward(&[&weights[..last], &[bias]].concat(), z.clone(), &Given::default());
        let depth = z.narrow(1, self.size() - 1, 1);
        tiltflow_kernels::dense(
            tiltflow_kernels::Activation::Identity,
            depth,
            &by_part(&|_| *spread, [0.0; 2]),
            [&output],
        )
    }

    /// The decoder's loss on `rows`, whose latents are `z`. `x` gives them in model units.
    fn loss(
        &self,
        weights: &[Tensor<2>],
        z: Tensor<2>,
        encoded: &Encoded,
        rows: &[usize],
        x: impl FnOnce() -> Tensor<2>,
    ) -> Tensor<2> {
        let (device, output) = (z.device().without_autodiff(), self.decode(weights, z));
        match (&self.emission, encoded.counts()) {
            (Emission::Plain(layout), _) => summed_loss(output, x(), layout),
            (_, counts) => {
                let mut dense = Vec::new();
                rows.iter().for_each(|&row| counts.expect("the rows are counts").dense(row, &mut dense));
                count_loss(output, upload(dense, rows.len(), &device))
            }
        }
    }
}

/// The stream of each example of a part, with the row that it picks.
fn pick(rows: crate::Rows, batch: &crate::Batch, part: Range<usize>) -> (Vec<usize>, Vec<Stream>) {
    part.map(|k| rows.pick(batch, k)).unzip()
}
