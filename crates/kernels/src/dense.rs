//! A layer as one operation: activation, matrix product, bias and residual.

use burn::tensor::Tensor;

use crate::{
    Activation,
    fused::{Kernel, apply, on_cpu},
    matrix::{Matrix, product, product_with_transpose},
    simd::{add_to, vectorised},
};

/// activation(x)·w + Σ addends. `w` is `[inputs, outputs]`; an addend with fewer rows than `x` repeats.
pub fn dense<const N: usize>(
    activation: Activation,
    x: Tensor<2>,
    w: &Tensor<2>,
    addends: [&Tensor<2>; N],
) -> Tensor<2> {
    let (kernel, w) = (Dense(activation), w.clone());
    match addends[..] {
        [] if on_cpu(&x) => apply(kernel, [x, w]),
        [a] if on_cpu(&x) => apply(kernel, [x, w, a.clone()]),
        [a, b] if on_cpu(&x) => apply(kernel, [x, w, a.clone(), b.clone()]),
        _ => addends.into_iter().fold(activation.plain(x).matmul(w), |sum, addend| {
            let ([rows, width], period) = (sum.dims(), addend.dims()[0]);
            if [1, rows].contains(&period) {
                return sum + addend.clone();
            }
            (sum.reshape([rows / period, period, width]) + addend.clone().unsqueeze()).reshape([rows, width])
        }),
    }
}

#[derive(Debug)]
struct Dense(Activation);

#[derive(Clone, Debug)]
struct Saved {
    x: Matrix,
    activated: Matrix,
    w: Matrix,
    addend_rows: Vec<usize>,
}

impl Kernel for Dense {
    type Saved = Saved;

    fn forward(&self, inputs: &[Matrix]) -> (Matrix, Saved) {
        let (x, w, addends) = (inputs[0].clone(), inputs[1].clone(), &inputs[2..]);
        let (rows, width) = (x.rows(), w.columns());
        assert!(
            addends.iter().all(|a| a.columns() == width && rows.is_multiple_of(a.rows())),
            "an addend has another shape"
        );
        let activated = if self.0 == Activation::Identity {
            x.clone()
        } else {
            Matrix::new(self.0.forward(x.values(), x.columns()), rows)
        };
        let start = addends.split_first().map(|(first, others)| {
            let mut y = first.values().repeat(rows / first.rows());
            vectorised!(for addend in others {
                for y in y.chunks_exact_mut(addend.values().len()) {
                    add_to(y, addend.values());
                }
            });
            (1.0, y)
        });
        let y = product(1.0, activated.view(), w.view(), start);
        (Matrix::new(y, rows), Saved { x, activated, w, addend_rows: addends.iter().map(Matrix::rows).collect() })
    }

    fn backward(
        &self,
        Saved { x, activated, w, addend_rows }: Saved,
        dy: Matrix,
        wanted: &[bool],
    ) -> Vec<Option<Matrix>> {
        let dx = wanted[0]
            .then(|| Matrix::new(self.0.backward(x.values(), x.columns(), product_with_transpose(&dy, &w)), x.rows()));
        let dw = wanted[1].then(|| Matrix::new(product(1.0, activated.view().t(), dy.view(), None), w.rows()));
        let addends = (addend_rows.iter().zip(&wanted[2..])).map(|(&rows, wanted)| {
            wanted.then(|| if rows == dy.rows() { dy.clone() } else { periodic_sums(&dy, rows) })
        });
        [dx, dw].into_iter().chain(addends).collect()
    }
}

/// The sum of the matrix's runs of `rows` rows.
fn periodic_sums(matrix: &Matrix, rows: usize) -> Matrix {
    let mut sums = vec![0.0; rows * matrix.columns()];
    vectorised!(for run in matrix.values().chunks_exact(sums.len()) {
        add_to(&mut sums, run);
    });
    Matrix::new(sums, rows)
}
