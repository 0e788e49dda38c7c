//! Pixels and other values that share one scale.

use serde::{Deserialize, Serialize};

use super::encoded::{Encoded, FURTHEST};

/// x = offset + scale·z, with one scale for all so that distances keep their meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affine {
    /// Each value's mean.
    pub offsets: Vec<f64>,
    /// The common spread.
    pub scale: f64,
    /// The least and greatest value, which samples stay within.
    pub range: Option<[f64; 2]>,
    /// Whether values are whole numbers.
    pub integer: bool,
}

impl Affine {
    /// Fits finite values, `width` to a row.
    pub(super) fn fit(values: &[f64], width: usize) -> Self {
        let (rows, mut offsets) = (values.len() / width, vec![0.0; width]);
        for row in values.chunks_exact(width) {
            offsets.iter_mut().zip(row).for_each(|(offset, value)| *offset += value / rows as f64);
        }
        let squares: f64 =
            values.iter().zip(offsets.iter().cycle()).map(|(value, offset)| (value - offset).powi(2)).sum();
        let range = values
            .iter()
            .fold([f64::MAX, f64::MIN], |[least, greatest], &value| [least.min(value), greatest.max(value)]);
        let scale = Some((squares / values.len() as f64).sqrt())
            .filter(|scale| *scale > 1e-14 * range[0].abs().max(range[1].abs()));
        Self {
            offsets,
            scale: scale.unwrap_or(1.0),
            range: Some(range),
            integer: values.iter().all(|value| value.fract() == 0.0),
        }
    }

    /// Values in model units, one row after another.
    pub fn forward<'a>(&'a self, values: &'a [f64]) -> impl Iterator<Item = f32> + 'a {
        values
            .iter()
            .zip(self.offsets.iter().cycle())
            .map(|(value, offset)| ((value - offset) / self.scale).clamp(-FURTHEST, FURTHEST) as f32)
    }

    pub(super) fn encode(&self, values: &[f64]) -> Encoded {
        let (width, cell) = (self.offsets.len(), if self.integer { 1.0 / self.scale } else { 0.0 });
        let mut encoded = Encoded::new(values.len() / width, width, Vec::new());
        (encoded.centres, encoded.widths) = (self.forward(values).collect(), vec![cell as f32; width]);
        encoded
    }

    pub(super) fn decode<'a>(&'a self, x: &'a [f32]) -> impl Iterator<Item = f64> + 'a {
        x.iter().zip(&self.offsets).map(|(&z, offset)| {
            let value = offset + self.scale * f64::from(z);
            let value = self.range.map_or(value, |[least, greatest]| value.max(least).min(greatest));
            if self.integer { value.round() } else { value }
        })
    }
}
