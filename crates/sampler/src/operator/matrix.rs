//! A user's own matrix.

use std::sync::OnceLock;

use nalgebra::{DMatrix, DVector, DVectorView};

use super::Operator;

/// A singular basis is cheap while the matrix's size times its shorter side is at most this.
const MOST_WORK: usize = 1 << 30;

/// A·x.
#[derive(Clone, Debug)]
pub struct Dense {
    matrix: DMatrix<f32>,
    /// The right singular vectors as rows, and their squared singular values.
    basis: OnceLock<(DMatrix<f32>, DVector<f32>)>,
}

impl Dense {
    /// From row-major values.
    pub fn new(values: &[f32], rows: usize) -> Self {
        Self { matrix: DMatrix::from_row_slice(rows, values.len() / rows, values), basis: OnceLock::new() }
    }
}

fn vector(values: &[f32]) -> DVectorView<'_, f32> {
    DVectorView::from_slice(values, values.len())
}

impl Operator for Dense {
    fn outputs(&self) -> usize {
        self.matrix.nrows()
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        (&self.matrix * vector(x)).data.into()
    }

    fn pull_back(&self, _: &[f32], u: &[f32]) -> Vec<f32> {
        self.matrix.tr_mul(&vector(u)).data.into()
    }

    fn filter(&self, x: &[f32], f: &dyn Fn(f32) -> f32) -> Option<Vec<f32>> {
        (self.matrix.len() * self.outputs().min(x.len()) <= MOST_WORK).then(|| {
            let (rows, squares) = self.basis.get_or_init(|| {
                let parts = self.matrix.clone().cast::<f64>().svd(false, true);
                (parts.v_t.expect("it was asked for").cast(), parts.singular_values.map(|value| (value * value) as f32))
            });
            let (hidden, along) = (if rows.is_square() { 0.0 } else { f(0.0) }, rows * vector(x));
            (rows.tr_mul(&along.zip_map(squares, |along, square| along * (f(square) - hidden))) + vector(x) * hidden)
                .data
                .into()
        })
    }
}
