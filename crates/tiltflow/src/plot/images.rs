//! Rows of pixels as images and contact sheets.

use image::{DynamicImage, GrayImage, RgbImage, RgbaImage, imageops};
use plotters::prelude::*;
use tiltflow_data::{Codec, Generator};

use super::{FONT, Picture, clip};
use crate::{Error, Result, error::require};

/// A small image is enlarged by a whole factor to about this size on a sheet.
const CELL: u32 = 56;
const GAP: u32 = 3;
const MAX_SHEET_PIXELS: usize = 1 << 25;

/// How a model's rows are shown.
pub(crate) struct Images {
    height: u32,
    width: u32,
    channels: usize,
    /// The values shown as black and as white.
    range: [f64; 2],
}

impl Images {
    pub fn new(codec: &Codec) -> Result<Self> {
        let (&[height, width, ref rest @ ..], Generator::Affine(affine)) =
            (codec.shape.as_deref().unwrap_or(&[]), &codec.generator)
        else {
            return Err(Error::Invalid("the samples are not images: train with data.shape".into()));
        };
        let channels = rest.first().copied().unwrap_or(1);
        require([1, 3, 4].contains(&channels), format!("a PNG has 1, 3 or 4 channels, not {channels}: write a .npy"))?;
        let range = match affine.range {
            Some([least, greatest]) if affine.integer && least >= 0.0 && (128.0..=255.0).contains(&greatest) => {
                [0.0, 255.0]
            }
            Some(range) => range,
            None => affine.offsets.iter().fold([f64::MAX, f64::MIN], |[a, b], mean| {
                [a.min(mean - 2.0 * affine.scale), b.max(mean + 2.0 * affine.scale)]
            }),
        };
        Ok(Self { height: height as u32, width: width as u32, channels, range })
    }

    pub fn one(&self, pixels: &[f64]) -> DynamicImage {
        let [black, white] = self.range;
        let bytes = pixels.iter().map(|value| (255.0 * (value - black) / (white - black)).round() as u8).collect();
        let image = match self.channels {
            1 => GrayImage::from_raw(self.width, self.height, bytes).map(Into::into),
            3 => RgbImage::from_raw(self.width, self.height, bytes).map(Into::into),
            _ => RgbaImage::from_raw(self.width, self.height, bytes).map(Into::into),
        };
        image.expect("the shape fits the row")
    }

    /// The size of one image on a sheet.
    fn cell(&self) -> (u32, u32) {
        let zoom = (CELL / self.width.max(self.height)).max(1);
        (self.width * zoom, self.height * zoom)
    }

    pub fn check_sheet(&self, count: usize) -> Result<()> {
        let (width, height) = self.cell();
        let most = MAX_SHEET_PIXELS / ((width + GAP) * (height + GAP)) as usize;
        require(count <= most, format!("a sheet holds at most {most} of these images: write a folder or a .npy"))
    }

    /// A row for each label, or a square if there are none.
    pub fn sheet(&self, pixels: &[f64], labels: &[String]) -> Picture {
        let images = pixels.chunks_exact((self.width * self.height) as usize * self.channels);
        let count = images.len() as u32;
        let across =
            if labels.is_empty() { f64::from(count).sqrt().ceil() as u32 } else { count / labels.len() as u32 };
        let labels: Vec<String> = labels.iter().map(|label| clip(label, 32)).collect();
        let left = labels.iter().map(|label| 10 * label.chars().count() as u32 + 14).max().unwrap_or(0) + GAP;
        let (width, height) = self.cell();
        let size = (left + across * (width + GAP), GAP + count.div_ceil(across) * (height + GAP));
        let mut sheet = Picture::draw(size, |area| {
            let y = |row: u32| (GAP + row * (height + GAP) + height / 2) as i32 - 8;
            (0..)
                .zip(&labels)
                .try_for_each(|(row, label)| area.draw(&Text::new(label.as_str(), (8, y(row)), (FONT, 18))))
        });
        for (k, pixels) in (0..).zip(images) {
            let cell = imageops::resize(&self.one(pixels).into_rgb8(), width, height, imageops::Nearest);
            imageops::replace(
                &mut sheet.0,
                &cell,
                (left + k % across * (width + GAP)).into(),
                (GAP + k / across * (height + GAP)).into(),
            );
        }
        sheet
    }
}
