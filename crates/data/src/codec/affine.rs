//! Pixels and other values that share one scale.

use serde::{Deserialize, Serialize};

use super::encoded::{Encoded, FURTHEST};
use crate::{Stack, Values, is_array, values::extremes};

/// 2⁵². Adding it rounds a smaller number to a whole one.
const WHOLE: f64 = (1u64 << 52) as f64;

/// x = offset + scale·z, with one scale for all so that distances keep their meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affine {
    /// Each value's mean, or that of its channel.
    pub offsets: Vec<f64>,
    /// The common spread.
    pub scale: f64,
    /// The least and greatest value, which samples stay within.
    pub range: Option<[f64; 2]>,
    /// Whether values are whole numbers.
    pub integer: bool,
    /// The bits of a pixel in image files, whose values a PNG then keeps as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits: Option<u8>,
}

impl Affine {
    /// Fits finite rows. Values `period` apart share an offset.
    pub(super) fn fit<R: AsRef<[f64]>>(rows: impl Iterator<Item = R> + Clone, period: usize) -> Self {
        // A tally for each place in a row lets the loops run in vectors.
        let (first, mut count) = (rows.clone().next().expect("a row").as_ref().to_vec(), 0.0);
        let (width, mut least, mut greatest, mut integer) = (first.len(), first.clone(), first.clone(), true);
        let (mut sums, mut squares) = (vec![0.0; width], vec![0.0; width]);
        for row in rows {
            let row = &row.as_ref()[..width];
            for k in 0..width {
                // Counted from the first row, the squares lose nothing to a large mean.
                let gap = row[k] - first[k];
                (sums[k], squares[k]) = (sums[k] + gap, squares[k] + gap * gap);
                least[k] = if row[k] < least[k] { row[k] } else { least[k] };
                greatest[k] = if row[k] > greatest[k] { row[k] } else { greatest[k] };
            }
            integer = integer && row.iter().fold(true, |all, value| all & (value.abs() + WHOLE - WHOLE == value.abs()));
            count += 1.0;
        }
        let mean = |k: usize| first[k] + sums[k] / count;
        let shared = |start: usize| (start..width).step_by(period).map(mean).sum::<f64>() / (width / period) as f64;
        let offsets = (0..period).map(shared).collect::<Vec<_>>().repeat(width / period);
        let square = |k: usize| squares[k] / count - (sums[k] / count).powi(2) + (mean(k) - offsets[k]).powi(2);
        let range = extremes(least.into_iter().chain(greatest));
        let largest = range[0].abs().max(range[1].abs());
        let scale =
            Some(((0..width).map(square).sum::<f64>() / width as f64).sqrt()).filter(|scale| *scale > 1e-14 * largest);
        Self {
            offsets,
            scale: scale.unwrap_or(1.0),
            range: Some(range),
            integer: integer && largest < WHOLE,
            bits: None,
        }
    }

    /// For rows of this width that are in model units already.
    pub fn identity(width: usize) -> Self {
        Self { offsets: vec![0.0; width], scale: 1.0, range: None, integer: false, bits: None }
    }

    /// Values in model units, one row after another.
    pub fn forward<'a>(&'a self, values: &'a [f64]) -> impl Iterator<Item = f32> + 'a {
        values.iter().zip(self.offsets.iter().cycle()).map(|(&value, &offset)| self.standard(value, offset))
    }

    /// Fits images. Values `period` apart share an offset.
    pub(crate) fn of_images(stack: &Stack, period: usize) -> Self {
        let bits = stack.values.bits().filter(|_| !is_array(&stack.path));
        Self { bits, ..Self::fit(stack.values.rows(stack.width()), period) }
    }

    /// The values that black and white stand for in a PNG.
    pub fn png_range(&self) -> [f64; 2] {
        match (self.bits, self.range) {
            (Some(bits), _) => [0.0, 2f64.powi(bits.into()) - 1.0],
            (_, Some([least, greatest])) if self.integer && least >= 0.0 && (128.0..=255.0).contains(&greatest) => {
                [0.0, 255.0]
            }
            (_, Some(range)) => range,
            _ => extremes(self.offsets.iter().flat_map(|mean| [mean - 2.0 * self.scale, mean + 2.0 * self.scale])),
        }
    }

    pub(super) fn standard(&self, value: f64, offset: f64) -> f32 {
        ((value - offset) / self.scale).clamp(-FURTHEST, FURTHEST) as f32
    }

    /// Rows of pixels, which stay as they are until they are drawn.
    pub fn encode(&self, values: Values) -> Encoded {
        let (width, cell) = (self.offsets.len(), if self.integer { 1.0 / self.scale } else { 0.0 });
        let mut encoded = Encoded::new(values.len() / width, width, Vec::new());
        (encoded.pixels, encoded.widths) = (Some((values.into(), self.clone())), vec![cell as f32; width]);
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
