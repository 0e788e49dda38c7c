//! What a layer does to its input before the matrix product.

use burn::tensor::{Tensor, activation::silu};

use crate::simd::{dot, inverse_sqrt, sigmoid, update, vectorised};

const EPSILON: f32 = 1e-6;

/// A function of each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// x.
    Identity,
    /// x / rms(x). A learned scale would only repeat the matrix that follows.
    Norm,
    /// x / √(1 + x²/4) of each value, which keeps small ones as they are and bounds the rest.
    Squash,
    /// silu(a)·b for a row [a, b], which halves the width (Shazeer 2020).
    Gate,
}

impl Activation {
    pub(crate) fn plain(self, x: Tensor<2>) -> Tensor<2> {
        match self {
            Self::Identity => x,
            Self::Norm => x.clone() / (x.square().mean_dim(1) + EPSILON).sqrt(),
            Self::Squash => x.clone() / (x.square() * 0.25 + 1.0).sqrt(),
            Self::Gate => {
                let half = x.dims()[1] / 2;
                silu(x.clone().narrow(1, 0, half)) * x.narrow(1, half, half)
            }
        }
    }

    /// `x` is rows of `width` values.
    pub(crate) fn forward(self, x: &[f32], width: usize) -> Vec<f32> {
        let rows = x.chunks_exact(width);
        match self {
            Self::Identity => x.into(),
            Self::Squash => {
                let mut y = vec![0.0; x.len()];
                vectorised!(update(
                    [x],
                    [&mut y],
                    #[inline(always)]
                    |[x], _| [x * squash(x)]
                ));
                y
            }
            Self::Norm => {
                let mut y = vec![0.0; x.len()];
                vectorised!(for (x, y) in rows.zip(y.chunks_exact_mut(width)) {
                    let scale = inverse_rms(x);
                    update([x], [y], |[x], _| [x * scale]);
                });
                y
            }
            Self::Gate => {
                let half = width / 2;
                let mut y = vec![0.0; x.len() / 2];
                vectorised!(for (x, y) in rows.zip(y.chunks_exact_mut(half)) {
                    let (a, b) = x.split_at(half);
                    update(
                        [a, b],
                        [y],
                        #[inline(always)]
                        |[a, b], _| [a * sigmoid(a) * b],
                    );
                });
                y
            }
        }
    }

    /// The gradient at `x`, from the gradient `dy` at the output.
    pub(crate) fn backward(self, x: &[f32], width: usize, mut dy: Vec<f32>) -> Vec<f32> {
        let rows = x.chunks_exact(width);
        match self {
            Self::Identity => {}
            Self::Squash => vectorised!(update(
                [x],
                [&mut dy],
                #[inline(always)]
                |[x], [dy]| {
                    let scale = squash(x);
                    [dy * scale * scale * scale]
                }
            )),
            Self::Norm => vectorised!(for (x, dy) in rows.zip(dy.chunks_exact_mut(width)) {
                let scale = inverse_rms(x);
                let along = dot(x, dy) * scale * scale / width as f32;
                update([x], [dy], |[x], [dy]| [scale * (dy - along * x)]);
            }),
            Self::Gate => {
                let half = width / 2;
                let mut dx = vec![0.0; x.len()];
                vectorised!(for ((x, dy), dx) in rows.zip(dy.chunks_exact(half)).zip(dx.chunks_exact_mut(width)) {
                    let ((a, b), (da, db)) = (x.split_at(half), dx.split_at_mut(half));
                    update(
                        [a, b, dy],
                        [da, db],
                        #[inline(always)]
                        |[a, b, dy], _| {
                            let s = sigmoid(a);
                            [dy * b * s * (1.0 + a * (1.0 - s)), dy * a * s]
                        },
                    );
                });
                dy = dx;
            }
        }
        dy
    }
}

#[inline(always)]
fn inverse_rms(x: &[f32]) -> f32 {
    1.0 / (dot(x, x) / x.len() as f32 + EPSILON).sqrt()
}

#[inline(always)]
fn squash(x: f32) -> f32 {
    inverse_sqrt(1.0 + 0.25 * x * x)
}
