//! Rows that hold real values followed by blocks of logits, and the softmax of each block.

use std::{ops::Range, sync::Arc};

use burn::tensor::{Tensor, activation::softmax};

use crate::{
    fused::{Kernel, apply, on_cpu},
    matrix::Matrix,
    simd::{exp, vectorised},
};

/// How a row is divided: `reals` plain values, then one block for each categorical variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    reals: usize,
    blocks: Arc<[Range<usize>]>,
}

impl Layout {
    /// `levels` is the size of each block.
    pub fn new(reals: usize, levels: &[usize]) -> Self {
        let blocks = levels.iter().scan(reals, |end, &size| {
            *end += size;
            Some(*end - size..*end)
        });
        Self { reals, blocks: blocks.collect() }
    }

    /// How many plain values lead the row.
    pub fn reals(&self) -> usize {
        self.reals
    }

    /// Where each block stands in the row.
    pub fn blocks(&self) -> &[Range<usize>] {
        &self.blocks
    }

    /// The length of a row.
    pub fn width(&self) -> usize {
        self.blocks.last().map_or(self.reals, |block| block.end)
    }

    /// Applies `on_block` to each block of `x`, in plain tensor operations.
    pub(crate) fn map_blocks(&self, x: Tensor<2>, on_block: impl Fn(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
        let reals = (self.reals > 0).then(|| x.clone().narrow(1, 0, self.reals));
        let blocks = self.blocks.iter().map(|block| on_block(x.clone().narrow(1, block.start, block.len())));
        Tensor::cat(reals.into_iter().chain(blocks).collect(), 1)
    }

    /// Turns each block of a row of logits into probabilities, and tells `found` its log-sum-exp as (max, sum).
    #[inline(always)]
    pub(crate) fn softmax(
        &self,
        row: &mut [f32],
        peaks: &mut Vec<f32>,
        mut found: impl FnMut(&Range<usize>, f32, f32),
    ) {
        peaks.clear();
        for block in self.blocks.iter() {
            let logits = &mut row[block.clone()];
            let peak = logits.iter().fold(f32::NEG_INFINITY, |peak, &x| if x > peak { x } else { peak });
            logits.iter_mut().for_each(|x| *x -= peak);
            peaks.push(peak);
        }
        // One pass over all blocks fills the vectors that short blocks would not.
        for x in &mut row[self.reals..] {
            *x = exp(x.max(-30.0));
        }
        for (block, &peak) in self.blocks.iter().zip(peaks.iter()) {
            let shares = &mut row[block.clone()];
            let sum: f32 = shares.iter().sum();
            let scale = 1.0 / sum;
            shares.iter_mut().for_each(|x| *x *= scale);
            found(block, peak, sum);
        }
    }
}

/// The softmax of each block of each row. The leading real values pass through.
pub fn block_softmax(x: Tensor<2>, layout: &Layout) -> Tensor<2> {
    if on_cpu(&x) { apply(Softmax(layout.clone()), [x]) } else { layout.map_blocks(x, |block| softmax(block, 1)) }
}

#[derive(Debug)]
struct Softmax(Layout);

impl Kernel for Softmax {
    type Saved = Matrix;

    fn forward(&self, inputs: &[Matrix]) -> (Matrix, Matrix) {
        let (mut y, mut peaks) = (inputs[0].values().to_vec(), Vec::new());
        vectorised!(for row in y.chunks_exact_mut(self.0.width()) {
            self.0.softmax(row, &mut peaks, |_, _, _| {});
        });
        let y = Matrix::new(y, inputs[0].rows());
        (y.clone(), y)
    }

    fn backward(&self, y: Matrix, mut dy: Matrix, _: &[bool]) -> Vec<Option<Matrix>> {
        let width = self.0.width();
        for (y, dy) in y.values().chunks_exact(width).zip(dy.values_mut().chunks_exact_mut(width)) {
            for block in self.0.blocks() {
                let (y, dy) = (&y[block.clone()], &mut dy[block.clone()]);
                let mean: f32 = y.iter().zip(&*dy).map(|(y, dy)| y * dy).sum();
                dy.iter_mut().zip(y).for_each(|(dy, y)| *dy = y * (*dy - mean));
            }
        }
        vec![Some(dy)]
    }
}
