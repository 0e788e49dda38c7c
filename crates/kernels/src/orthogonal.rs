//! The nearest orthogonal matrix, roughly, by Newton–Schulz iteration.

use burn::tensor::Tensor;

use crate::{
    fused::on_cpu,
    matrix::{Matrix, product, product_with_transpose},
    simd::{dot, vectorised},
    transpose::transpose,
};

/// Quintics, each the closest to 1 on the range that the one before leaves (Amsel et al. 2025).
/// Together they take any singular value from 0.01 to 1 into 0.7 to 1.3, which is all that Muon needs.
const QUINTICS: [[f32; 3]; 3] = [[7.2182, -19.547, 13.7314], [3.9325, -3.3997, 0.7723], [2.6863, -1.9814, 0.4463]];
const EPSILON: f32 = 1e-7;

/// Each of some matrices whose shorter sides are equal.
pub(crate) fn orthogonalise(all: Vec<Tensor<2>>) -> Vec<Tensor<2>> {
    if on_cpu(&all[0]) {
        return all.into_iter().map(|x| alone(x.into()).into()).collect();
    }
    // Columns of zeros stay so and change nothing, which lets one stack hold them all.
    let shapes: Vec<[usize; 2]> = all.iter().map(Tensor::dims).collect();
    let (short, long) = (shapes[0][0].min(shapes[0][1]), shapes.iter().flatten().copied().fold(0, usize::max));
    let flat = |x: Tensor<2>, [rows, columns]: [usize; 2]| if rows > columns { x.transpose() } else { x };
    let place = |k: usize| [k..k + 1, 0..short, 0..shapes[k][0].max(shapes[k][1])];
    let stack = Tensor::<3>::zeros([all.len(), short, long], &all[0].device());
    let x = (0..).zip(all).fold(stack, |stack, (k, x)| stack.slice_assign(place(k), flat(x, shapes[k]).unsqueeze()));
    let x = x.clone() / (x.square().sum_dim(2).sum_dim(1).sqrt() + EPSILON);
    let x = QUINTICS.into_iter().fold(x, |x, [a, b, c]| {
        let gram = x.clone().matmul(x.clone().transpose());
        (gram.clone().matmul(gram.clone()) * c + gram * b).matmul(x.clone()) + x * a
    });
    (0..shapes.len()).map(|k| flat(x.clone().slice(place(k)).squeeze_dim(0), shapes[k])).collect()
}

fn alone(x: Matrix) -> Matrix {
    let flip = |x: Matrix| Matrix::new(transpose(x.values(), x.rows()), x.columns());
    if x.rows() > x.columns() {
        return flip(alone(flip(x)));
    }
    let multiply_add = |keep: f32, c: &Matrix, scale: f32, a: &Matrix, b: &Matrix| {
        Matrix::new(product(scale, a.view(), b.view(), Some((keep, c.values().to_vec()))), c.rows())
    };
    let norm = vectorised!(dot(x.values(), x.values())).sqrt();
    QUINTICS.into_iter().fold(x.times(1.0 / (norm + EPSILON)), |x, [a, b, c]| {
        let gram = Matrix::new(product_with_transpose(&x, &x), x.rows());
        multiply_add(a, &x, 1.0, &multiply_add(b, &gram, c, &gram, &gram), &x)
    })
}
