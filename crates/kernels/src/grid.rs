//! Images as matrices, with a row for each pixel and a column for each channel, and the moves between resolutions.

use burn::tensor::{Tensor, ops::PadMode};

use crate::{
    fused::{Kernel, apply, on_cpu},
    matrix::Matrix,
};

/// The size of each image in a matrix of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Its rows of pixels.
    pub height: usize,
    /// The pixels in each.
    pub width: usize,
}

impl Grid {
    /// The pixels of one image.
    pub fn pixels(self) -> usize {
        self.height * self.width
    }

    /// The grid of the `side`×`side` blocks that cover this one.
    pub fn coarser(self, side: usize) -> Self {
        Self { height: self.height.div_ceil(side), width: self.width.div_ceil(side) }
    }

    /// Makes each `side`×`side` block one pixel, with all their channels. What lies beyond the edge is zero.
    pub fn fold(self, x: Tensor<2>, side: usize) -> Tensor<2> {
        if side == 1 {
            return x;
        }
        if on_cpu(&x) {
            return apply(Regroup { fine: self, side, folds: true }, [x]);
        }
        let ([rows, channels], Self { height, width }) = (x.dims(), self.coarser(side));
        let images = rows / self.pixels();
        let margins = [(0, height * side - self.height), (0, (width * side - self.width) * channels)];
        let x = x.reshape([images, self.height, self.width * channels]).pad(margins, PadMode::Constant(0.0));
        let blocks = x.reshape([images * height, side, width, side * channels]).swap_dims(1, 2);
        blocks.reshape([images * height * width, side * side * channels])
    }

    /// Undoes [`Grid::fold`], back to this grid.
    pub fn unfold(self, x: Tensor<2>, side: usize) -> Tensor<2> {
        if side == 1 {
            return x;
        }
        if on_cpu(&x) {
            return apply(Regroup { fine: self, side, folds: false }, [x]);
        }
        let ([rows, columns], Self { height, width }) = (x.dims(), self.coarser(side));
        let (images, channels) = (rows / (height * width), columns / (side * side));
        let lines = x.reshape([images * height, width, side, side * channels]).swap_dims(1, 2);
        let whole = lines.reshape([images, height * side, width * side * channels]);
        whole.narrow(1, 0, self.height).narrow(2, 0, self.width * channels).reshape([images * self.pixels(), channels])
    }
}

#[derive(Clone, Copy, Debug)]
struct Regroup {
    fine: Grid,
    side: usize,
    folds: bool,
}

impl Regroup {
    fn run(self, x: &Matrix) -> Matrix {
        let (Self { fine, side, folds }, coarse) = (self, self.fine.coarser(self.side));
        let (from, to) = if folds { (fine, coarse) } else { (coarse, fine) };
        let channels = if folds { x.columns() } else { x.columns() / (side * side) };
        let (images, block) = (x.rows() / from.pixels(), side * side * channels);
        let (x, mut y) = (x.values(), vec![0.0; images * to.pixels() * if folds { block } else { channels }]);
        for line in 0..images * fine.height {
            let (image, row) = (line / fine.height, line % fine.height);
            let first = (image * coarse.height + row / side) * coarse.width * block + row % side * side * channels;
            for column in 0..coarse.width {
                let (pixel, place) = ((line * fine.width + column * side) * channels, first + column * block);
                let ((from, to), length) = (
                    if folds { (pixel, place) } else { (place, pixel) },
                    side.min(fine.width - column * side) * channels,
                );
                y[to..to + length].copy_from_slice(&x[from..from + length]);
            }
        }
        Matrix::new(y, images * to.pixels())
    }
}

/// Each direction is the other's transpose.
impl Kernel for Regroup {
    type Saved = ();

    fn forward(&self, inputs: &[Matrix]) -> (Matrix, ()) {
        (self.run(&inputs[0]), ())
    }

    fn backward(&self, (): (), dy: Matrix, _: &[bool]) -> Vec<Option<Matrix>> {
        vec![Some(Self { folds: !self.folds, ..*self }.run(&dy))]
    }
}
