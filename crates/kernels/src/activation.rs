//! What a dense layer does to its input before the matrix product.

use burn::tensor::{Tensor, activation::silu};

use crate::{
    matrix::Matrix,
    simd::{dot, sigmoid, update, vectorised},
};

const EPSILON: f32 = 1e-6;

/// A function of each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// x.
    Identity,
    /// x / rms(x). A learned scale would only repeat the matrix that follows.
    Norm,
    /// silu(a)·b for a row [a, b], which halves the width (Shazeer 2020).
    Gate,
}

impl Activation {
    pub(crate) fn plain(self, x: Tensor<2>) -> Tensor<2> {
        match self {
            Self::Identity => x,
            Self::Norm => x.clone() / (x.square().mean_dim(1) + EPSILON).sqrt(),
            Self::Gate => {
                let half = x.dims()[1] / 2;
                silu(x.clone().narrow(1, 0, half)) * x.narrow(1, half, half)
            }
        }
    }

    pub(crate) fn forward(self, x: &Matrix) -> Matrix {
        let (rows, width) = (x.values().chunks_exact(x.columns()), x.columns());
        let y = match self {
            Self::Identity => return x.clone(),
            Self::Norm => {
                let mut y = vec![0.0; x.rows() * width];
                vectorised!(for (x, y) in rows.zip(y.chunks_exact_mut(width)) {
                    let scale = inverse_rms(x);
                    update([x], [y], |[x], _| [x * scale]);
                });
                y
            }
            Self::Gate => {
                let half = width / 2;
                let mut y = vec![0.0; x.rows() * half];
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
        };
        Matrix::new(y, x.rows())
    }

    /// The gradient at `x`, from the gradient `dy` at the output.
    pub(crate) fn backward(self, x: &Matrix, mut dy: Vec<f32>) -> Matrix {
        let (rows, width) = (x.values().chunks_exact(x.columns()), x.columns());
        match self {
            Self::Identity => {}
            Self::Norm => vectorised!(for (x, dy) in rows.zip(dy.chunks_exact_mut(width)) {
                let scale = inverse_rms(x);
                let along = dot(x, dy) * scale * scale / width as f32;
                update([x], [dy], |[x], [dy]| [scale * (dy - along * x)]);
            }),
            Self::Gate => {
                let half = width / 2;
                let mut dx = vec![0.0; x.rows() * width];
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
        Matrix::new(dy, x.rows())
    }
}

#[inline(always)]
fn inverse_rms(x: &[f32]) -> f32 {
    1.0 / (dot(x, x) / x.len() as f32 + EPSILON).sqrt()
}
