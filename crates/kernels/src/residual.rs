//! A U-Net's residual block as one operation. It runs an image at a time, so that what lies between its layers stays in cache.

use burn::tensor::{Tensor, module::conv2d, ops::ConvOptions};

use crate::{
    Activation::{Gate, Squash},
    Grid,
    convolution::{Patches, mirrored},
    fused::{Kernel, apply, on_cpu},
    matrix::Matrix,
    simd::{add_to, vectorised},
    transpose::transpose,
};

/// Small images go through together, up to this many pixels.
const PIXELS: usize = 200;

/// x + gate(squash(x) ∗ up + bias)·down, where ∗ is a 3×3 convolution with zero padding.
///
/// `up` is `[9·width, 2·inner]`, in the order of row, column and channel, and `bias` has a row for each image.
pub fn residual_block(x: Tensor<2>, grid: Grid, [up, bias, down]: [&Tensor<2>; 3]) -> Tensor<2> {
    if on_cpu(&x) {
        return apply(Block(grid), [x, up.clone(), bias.clone(), down.clone()]);
    }
    let ([rows, width], [images, hidden]) = (x.dims(), bias.dims());
    let input = Squash.plain(x.clone()).reshape([images, grid.height, grid.width, width]).permute([0, 3, 1, 2]);
    let up = up.clone().reshape([3, 3, width, hidden]).permute([3, 2, 0, 1]);
    let a = conv2d(input, up, None, ConvOptions::new([1, 1], [1, 1], [1, 1], 1)).permute([0, 2, 3, 1]);
    Gate.plain((a + bias.clone().reshape([images, 1, 1, hidden])).reshape([rows, hidden])).matmul(down.clone()) + x
}

#[derive(Debug)]
struct Block(Grid);

impl Block {
    fn images_at_once(&self) -> usize {
        (PIXELS / self.0.pixels()).max(1)
    }

    fn patches(&self, channels: usize, reach: usize) -> Patches {
        Patches::new(self.0, channels, reach, self.images_at_once())
    }
}

impl Kernel for Block {
    /// The inputs, and what each group of images gave the gate.
    type Saved = (Vec<Matrix>, Vec<Vec<f32>>);

    fn forward(&self, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let (&Self(grid), [x, up, bias, down]) = (self, inputs) else { panic!("four inputs") };
        let (width, hidden, group) = (x.columns(), up.columns(), self.images_at_once());
        assert_eq!((bias.rows() * grid.pixels(), bias.columns()), (x.rows(), hidden), "the bias has another shape");
        let (mut patches, mut points, mut y) =
            (self.patches(width, 1), self.patches(hidden / 2, 0), Vec::with_capacity(x.values().len()));
        let groups = x.values().chunks(group * grid.pixels() * width).zip(bias.values().chunks(group * hidden));
        let gated = groups.map(|(x, bias)| {
            let images = bias.chunks_exact(hidden).map(|bias| bias.repeat(grid.pixels()));
            let mut a = images
                .reduce(|mut all, image| {
                    all.extend(image);
                    all
                })
                .expect("a group has an image");
            patches.of(&Squash.forward(x, width)).add_product(up.values(), &mut a);
            let start = y.len();
            y.extend_from_slice(x);
            points.of(&Gate.forward(&a, hidden)).add_product(down.values(), &mut y[start..]);
            a
        });
        let gated = gated.collect();
        (Matrix::new(y, x.rows()), (inputs.into(), gated))
    }

    fn backward(&self, (inputs, gated): Self::Saved, mut dy: Matrix, wanted: &[bool]) -> Vec<Option<Matrix>> {
        let (&Self(grid), [x, up, bias, down]) = (self, &inputs[..]) else { panic!("four inputs") };
        let (width, hidden, group) = (x.columns(), up.columns(), self.images_at_once());
        let [mut dup, mut dbias, mut ddown] = [up, bias, down].map(|input| vec![0.0; input.values().len()]);
        let (up_back, down_back) = (mirrored(up.values(), width), transpose(down.values(), hidden / 2));
        let [mut patches, mut points, mut slopes, mut slope_patches] =
            [(width, 1), (hidden / 2, 0), (width, 0), (hidden, 1)]
                .map(|(channels, reach)| self.patches(channels, reach));
        let size = group * grid.pixels() * width;
        let groups = x
            .values()
            .chunks(size)
            .zip(dy.values_mut().chunks_mut(size))
            .zip(gated.into_iter().zip(dbias.chunks_mut(group * hidden)));
        for ((x, dy), (a, dbias)) in groups {
            let (mut dgate, mut dinput) = (vec![0.0; a.len() / 2], vec![0.0; x.len()]);
            slopes.of(dy).add_product(&down_back, &mut dgate);
            let da = Gate.backward(&a, hidden, dgate);
            if wanted[1..].contains(&true) {
                points.of(&Gate.forward(&a, hidden)).t().add_product(dy, &mut ddown);
                patches.of(&Squash.forward(x, width)).t().add_product(&da, &mut dup);
                vectorised!(for (image, sums) in
                    da.chunks_exact(grid.pixels() * hidden).zip(dbias.chunks_exact_mut(hidden))
                {
                    for pixel in image.chunks_exact(hidden) {
                        add_to(sums, pixel);
                    }
                });
            }
            slope_patches.of(&da).add_product(&up_back, &mut dinput);
            let dx = Squash.backward(x, width, dinput);
            vectorised!(add_to(dy, &dx));
        }
        let weights = [(dup, up), (dbias, bias), (ddown, down)].map(|(slope, input)| Matrix::new(slope, input.rows()));
        [dy].into_iter().chain(weights).map(Some).collect()
    }
}
