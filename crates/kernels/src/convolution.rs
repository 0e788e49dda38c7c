//! A convolution with zero padding as a matrix of patches, which its two gradients use too.

use crate::{Grid, indexed::Indexed, transpose::transpose};

/// Where each pixel's patch lies in images of one size, and each of its values within it. Neighbours share a border of zeros.
#[derive(Debug)]
pub(crate) struct Patches {
    values: Vec<f32>,
    corners: Vec<usize>,
    taps: Vec<usize>,
    /// The values in a line of an image, and from a patch's corner to its centre.
    line: usize,
    centre: usize,
    channels: usize,
}

impl Patches {
    /// Room for the patches of `images` images that reach `reach` pixels each way.
    pub fn new(Grid { height, width }: Grid, channels: usize, reach: usize, images: usize) -> Self {
        let (stride, side) = ((width + reach) * channels, 2 * reach + 1);
        let corner = |line: usize| (line + line / height * reach) * stride;
        let mut corners = Vec::with_capacity(images * height * width);
        (0..images * height)
            .map(corner)
            .for_each(|first| corners.extend((0..width).map(|column| first + column * channels)));
        let centre = reach * (stride + channels);
        Self {
            values: vec![0.0; reach.min(1) * (corner(images * height) + centre)],
            corners,
            taps: (0..side).flat_map(|row| row * stride..row * stride + side * channels).collect(),
            line: width * channels,
            centre,
            channels,
        }
    }

    /// Takes in at most as many images as there is room for.
    pub fn of<'a>(&'a mut self, images: &'a [f32]) -> Indexed<'a> {
        let rows = &self.corners[..images.len() / self.channels];
        if self.centre == 0 {
            return Indexed { values: images, rows, columns: &self.taps };
        }
        for (line, corner) in images.chunks_exact(self.line).zip(self.corners.iter().step_by(self.line / self.channels))
        {
            self.values[corner + self.centre..][..self.line].copy_from_slice(line);
        }
        Indexed { values: &self.values, rows, columns: &self.taps }
    }
}

/// The weights of a 3×3 convolution's transpose, which carries a gradient back to its input.
pub(crate) fn mirrored(w: &[f32], inputs: usize) -> Vec<f32> {
    w.chunks_exact(w.len() / 9).rev().map(|tap| transpose(tap, inputs)).collect::<Vec<_>>().concat()
}
