//! A U-Net (Ronneberger et al. 2015), with attention at its coarsest levels.
//!
//! A block is a 3×3 convolution, a gate and a projection. Time and conditions are the convolution's bias, so the gate
//! lets them scale features as well as shift them. A block squashes its input where an MLP's takes a norm, which
//! would hide how strong a pixel's features are.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};
use tiltflow_kernels::{
    Activation::{Gate, Identity, Norm},
    Grid, attend, dense, residual_block,
};

use crate::{Network, Parameter, Role, network::read_out};

/// The most points at the coarsest level, and at a level with attention, which costs their square.
const POINTS: (usize, usize) = (25, 64);
/// The width grows by its first value at each level, up to this many times that.
const WIDEST: usize = 4;
/// The variance with which a residual branch starts, so that the network starts near a linear one.
const FAINT: f32 = 0.01;

/// The sizes that only a U-Net has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unet {
    /// The height, width and channels of an image.
    pub shape: [usize; 3],
    /// The side of the square of pixels that is one point of the finest level.
    pub patch: usize,
    /// Whether it ends at the coarsest level, with one row of outputs for the image.
    pub classifies: bool,
}

#[derive(Clone, Copy)]
enum Layer {
    Block,
    Attention,
    /// From its level to the next coarser.
    Down,
    /// Back to its level, adding what that held on the way down.
    Up,
}

impl Unet {
    /// Level 0 is the finest, and each further level halves both sides.
    pub(crate) fn grid(&self, level: usize) -> Grid {
        self.image().coarser(self.patch << level)
    }

    fn image(&self) -> Grid {
        Grid { height: self.shape[0], width: self.shape[1] }
    }

    fn coarsest(&self) -> usize {
        (0..).find(|&level| self.grid(level).pixels() <= POINTS.0).expect("halving ends at one point")
    }

    /// Each layer with its level. The finest costs the most for its weights, so it has one block each way.
    fn layers(&self, depth: usize) -> Vec<(Layer, usize)> {
        let (last, mut layers) = (self.coarsest(), Vec::new());
        let blocks = |level| std::iter::repeat_n((Layer::Block, level), if level == 0 && last > 0 { 1 } else { depth });
        for level in 0..=last {
            layers.extend(blocks(level));
            layers.extend((self.grid(level).pixels() <= POINTS.1).then_some((Layer::Attention, level)));
            layers.extend((level < last).then_some((Layer::Down, level)));
        }
        layers.extend(blocks(last));
        for level in (0..last).rev().filter(|_| !self.classifies) {
            layers.extend([(Layer::Up, level)].into_iter().chain(blocks(level)));
        }
        layers
    }

    pub(crate) fn parameters(&self, network: &Network) -> Vec<Parameter> {
        let (width_at, points) =
            (|level: usize| network.width * (level + 1).min(WIDEST), |level| self.grid(level).pixels());
        let (values, context) = (self.patch * self.patch * self.shape[2], network.context());
        let mut all = vec![
            Parameter::hidden("context", [context, 2 * context]),
            Parameter::bias("context_bias", 2 * context),
            Parameter::new("input", [values, width_at(0)], Role::Edge, 1.0 / values as f32).used(points(0)),
            Parameter::new("position", [points(0), width_at(0)], Role::Edge, FAINT).used(0),
        ];
        for (k, (layer, level)) in self.layers(network.depth).into_iter().enumerate() {
            let matrix = |name: &str, shape: [usize; 2], gain: f32| {
                Parameter::new(format!("layer{k}.{name}"), shape, Role::Hidden, gain / shape[0] as f32)
                    .used(points(level))
            };
            let (width, inner, wider) = (width_at(level), width_at(level).div_ceil(2), width_at(level + 1));
            all.extend(match layer {
                Layer::Block => vec![
                    Parameter { role: Role::Edge, ..matrix("context", [context, 2 * inner], 1.0).used(1) },
                    matrix("up", [9 * width, 2 * inner], 1.0),
                    matrix("down", [inner, width], FAINT),
                ],
                Layer::Attention => vec![matrix("qkv", [width, 3 * width], 1.0), matrix("out", [width, width], FAINT)],
                Layer::Down => vec![matrix("fold", [4 * width, wider], 1.0).used(points(level + 1))],
                Layer::Up => vec![matrix("unfold", [wider, 4 * width], 1.0).used(points(level + 1))],
            });
        }
        all.extend(if self.classifies {
            Parameter::output([points(self.coarsest()) * width_at(self.coarsest()), network.outputs])
        } else {
            Parameter::output([width_at(0), 2 * values]).map(|parameter| parameter.used(points(0)))
        });
        all
    }

    /// `context` holds the time and the conditions, in one row or in one for each image.
    pub(crate) fn forward(
        &self,
        network: &Network,
        weights: &[Tensor<2>],
        x: Tensor<2>,
        context: Tensor<2>,
    ) -> Tensor<2> {
        let (images, mut weights) = (x.dims()[0], weights.iter());
        let mut next = || weights.next().expect("the weights are a U-Net's");
        let context = dense(Norm, context.expand([images, network.context()]), next(), [next()]);
        let patches = self.image().fold(x.reshape([images * self.image().pixels(), self.shape[2]]), self.patch);
        let (mut h, mut held) = (dense(Identity, patches.clone(), next(), [next()]), Vec::new());
        for (layer, grid) in self.layers(network.depth).into_iter().map(|(layer, level)| (layer, self.grid(level))) {
            h = match layer {
                Layer::Block => {
                    let bias = dense(Gate, context.clone(), next(), []);
                    residual_block(h, grid, [next(), &bias, next()])
                }
                Layer::Attention => {
                    dense(Identity, attend(dense(Norm, h.clone(), next(), []), grid.pixels()), next(), [&h])
                }
                Layer::Down => {
                    held.push(h.clone());
                    dense(Identity, grid.fold(h, 2), next(), [])
                }
                Layer::Up => {
                    grid.unfold(dense(Identity, h, next(), []), 2) + held.pop().expect("a level on the way down")
                }
            };
        }
        if self.classifies {
            return read_out(h.reshape([images as i32, -1]), [next(), next()], None);
        }
        // A gain on each input value lets it remove noise exactly where it knows the pixel, as in a plain background.
        let (out, values) = (read_out(h, [next(), next()], None), patches.dims()[1]);
        let out = out.clone().narrow(1, 0, values) + out.narrow(1, values, values) * patches;
        self.image().unfold(out, self.patch).reshape([images, network.outputs])
    }
}
