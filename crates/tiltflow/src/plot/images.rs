//! Rows of pixels as images and contact sheets.

use image::{DynamicImage, GrayImage, ImageBuffer, RgbImage, RgbaImage, imageops};
use plotters::prelude::*;
use tiltflow_data::{Codec, Generator};

use super::{FONT, Picture, clip};
use crate::{Error, Result, error::require};

/// A small image is enlarged by a whole factor to about this size on a sheet.
const CELL: u32 = 56;
const GAP: u32 = 3;
/// The height of a line of text, and about the width of a character.
const TEXT: (u32, u32) = (20, 10);
const MAX_SHEET_PIXELS: usize = 1 << 25;

/// How a model's rows are shown.
pub(crate) struct Images {
    height: u32,
    width: u32,
    channels: usize,
    /// The values shown as black and as white.
    range: [f64; 2],
    /// For 16-bit files, the values that they use, to which a sheet is stretched.
    deep: Option<[f64; 2]>,
    /// The slices of a volume, of which a sheet shows the middle one. An image has one.
    slices: usize,
}

/// What a sheet says of its images.
#[derive(Clone, Copy)]
pub(crate) enum Labels<'a> {
    /// A line above a square of images.
    Title(&'a str),
    /// A label beside each row.
    Rows(&'a [String]),
    /// A title above each column.
    Columns(&'a [String]),
    /// A caption under each image.
    Each(&'a [String]),
}

impl Images {
    pub fn new(codec: &Codec) -> Result<Self> {
        let (Some(shape), Generator::Affine(affine)) = (codec.image(), &codec.generator) else {
            return Err(Error::Invalid("the samples are not images: train with data.shape".into()));
        };
        if codec.volume {
            return Ok(Self { slices: shape[0], ..Self::of([shape[1], shape[2], 1], affine.png_range(), None)? });
        }
        Self::of(shape, affine.png_range(), affine.range.filter(|_| affine.bits == Some(16)))
    }

    pub fn of([height, width, channels]: [usize; 3], range: [f64; 2], deep: Option<[f64; 2]>) -> Result<Self> {
        require([1, 3, 4].contains(&channels), format!("a PNG has 1, 3 or 4 channels, not {channels}: write a .npy"))?;
        Ok(Self { height: height as u32, width: width as u32, channels, range, deep, slices: 1 })
    }

    pub fn range(&self) -> [f64; 2] {
        self.range
    }

    /// The image as its own file holds it.
    pub fn one(&self, pixels: &[f64]) -> DynamicImage {
        self.shown(pixels, self.range, self.deep.is_some())
    }

    fn shown(&self, pixels: &[f64], [black, white]: [f64; 2], is_deep: bool) -> DynamicImage {
        let levels = |most: f64| pixels.iter().map(move |value| (most * (value - black) / (white - black)).round());
        let (bytes, words) = (
            || levels(255.0).map(|level| level as u8).collect(),
            || levels(65_535.0).map(|level| level as u16).collect(),
        );
        let (width, height) = (self.width, self.height);
        let image = match (self.channels, is_deep) {
            (1, false) => GrayImage::from_raw(width, height, bytes()).map(Into::into),
            (1, true) => ImageBuffer::from_raw(width, height, words()).map(DynamicImage::ImageLuma16),
            (3, false) => RgbImage::from_raw(width, height, bytes()).map(Into::into),
            (3, true) => ImageBuffer::from_raw(width, height, words()).map(DynamicImage::ImageRgb16),
            _ => RgbaImage::from_raw(width, height, bytes()).map(Into::into),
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

    pub fn sheet(&self, pixels: &[f64], labels: Labels) -> Picture {
        let images = pixels
            .chunks_exact((self.width * self.height) as usize * self.channels)
            .skip(self.slices / 2)
            .step_by(self.slices);
        let (count, (width, height)) = (images.len() as u32, self.cell());
        let room = |text: &str| if text.is_empty() { 0 } else { TEXT.1 * text.chars().count() as u32 + 14 };
        let square = f64::from(count).sqrt().ceil() as u32;
        let (texts, across) = match labels {
            Labels::Title(title) => (vec![clip(title, 80)], square),
            Labels::Rows(rows) => (rows.iter().map(|label| clip(label, 32)).collect(), count / rows.len() as u32),
            Labels::Columns(titles) => (titles.into(), titles.len() as u32),
            Labels::Each(all) => (all.iter().map(|label| clip(label, (width as usize / 7).max(2))).collect(), square),
        };
        let longest = texts.iter().map(|text| room(text)).max().unwrap_or(0);
        let (left, top, below) = match labels {
            Labels::Title(_) => (GAP, GAP + longest.min(TEXT.0 + GAP), GAP),
            Labels::Rows(_) => (longest + GAP, GAP, GAP),
            Labels::Columns(_) => (GAP, TEXT.0, GAP),
            Labels::Each(_) => (GAP, GAP, TEXT.0),
        };
        let corner = |k: u32| (left + k % across * (width + GAP), top + k / across * (height + below));
        let right = (left + across * (width + GAP)).max(if let Labels::Title(_) = labels { longest } else { 0 });
        let mut sheet = Picture::draw((right, corner(count.next_multiple_of(across)).1), |area| {
            (0..).zip(&texts).try_for_each(|(k, text)| {
                let ((x, y), size) = match labels {
                    Labels::Title(_) => ((GAP, GAP + 2), 18),
                    Labels::Rows(_) => ((8, (corner(k * across).1 + height / 2).saturating_sub(8)), 18),
                    Labels::Columns(_) => ((corner(k).0, GAP), 13),
                    Labels::Each(_) => ((corner(k).0, corner(k).1 + height + 2), 13),
                };
                area.draw(&Text::new(text.as_str(), (x as i32, y as i32), (FONT, size)))
            })
        });
        for (k, pixels) in (0..).zip(images) {
            let image = self.shown(pixels, self.deep.unwrap_or(self.range), false).into_rgb8();
            let (x, y) = corner(k);
            imageops::replace(
                &mut sheet.0,
                &imageops::resize(&image, width, height, imageops::Nearest),
                x.into(),
                y.into(),
            );
        }
        sheet
    }
}
