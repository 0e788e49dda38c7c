//! Training a decoder on frozen latents.

use std::ops::Range;

use burn::tensor::Tensor;
use tiltflow_kernels::upload;
use tiltflow_model::Parameter;

use super::{Coders, pick};
use crate::{Batch, Error, Objective, Rows};

/// Learns each row's likelihood given its latent.
pub struct Decoding<'a> {
    /// The networks.
    pub coders: &'a Coders,
    /// The data.
    pub rows: Rows<'a>,
    /// Each row's latent, row-major.
    pub latents: &'a [f32],
}

impl Objective for Decoding<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        self.coders.decoder.parameters()
    }

    fn validation_size(&self) -> usize {
        self.rows.validation_size()
    }

    fn loss(&self, weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        let ((rows, streams), size) = (pick(self.rows, batch, part), self.coders.size());
        let (device, encoded) = (weights[0].device().without_autodiff(), &self.rows.dataset.encoded);
        let z = upload(
            rows.iter().flat_map(|row| &self.latents[row * size..][..size]).copied().collect(),
            rows.len(),
            &device,
        );
        let x = || {
            let mut x = Vec::new();
            rows.iter().zip(streams).for_each(|(&row, mut stream)| _ = encoded.draw(row, &mut stream, &mut x));
            upload(x, rows.len(), &device)
        };
        Ok(self.coders.loss(&weights, z, encoded, &rows, x))
    }
}
