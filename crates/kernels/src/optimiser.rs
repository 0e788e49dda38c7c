//! One parameter's update by AdamW or Muon, with its running average.

use burn::tensor::Tensor;

use crate::{
    fused::on_cpu,
    matrix::{Matrix, product, product_with_transpose},
    simd::{add_to, dot, vectorised},
};

const ADAM_BETAS: (f32, f32) = (0.9, 0.99);
const ADAM_EPSILON: f32 = 1e-8;
const MUON_BETA: f32 = 0.95;
/// Quintics, each the closest to 1 on the range that the one before leaves (Amsel et al. 2025).
/// Together they take any singular value from 0.01 to 1 into 0.7 to 1.3, which is all that Muon needs.
const NEWTON_SCHULZ: [[f32; 3]; 3] = [[7.2182, -19.547, 13.7314], [3.9325, -3.3997, 0.7723], [2.6863, -1.9814, 0.4463]];
/// Keeps the moments of unused weights from decaying into subnormals, which are slow.
const TINY: f32 = 1e-15;

/// A parameter and what the optimiser remembers of it.
#[derive(Clone, Debug)]
pub struct Slots {
    /// The weights being trained.
    pub weight: Tensor<2>,
    /// Their exponential moving average.
    pub average: Tensor<2>,
    /// The gradient's moving average.
    pub first: Tensor<2>,
    /// The squared gradient's moving average. Muon leaves it alone.
    pub second: Tensor<2>,
}

impl Slots {
    /// The state before the first step.
    pub fn new(weight: Tensor<2>) -> Self {
        Self { average: weight.clone(), first: weight.zeros_like(), second: weight.zeros_like(), weight }
    }
}

/// The settings of one update.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    /// The learning rate.
    pub rate: f32,
    /// The weight shrinks by `rate * decay` of itself.
    pub decay: f32,
    /// How far the average moves towards the new weight.
    pub averaging: f32,
    /// The number of this update, from 1.
    pub step: u64,
    /// The gradient is this times the sum of its parts.
    pub scale: f32,
}

/// AdamW (Loshchilov and Hutter 2019). `parts` are the gradients of the batch's parts.
pub fn adamw(slots: Slots, parts: Vec<Tensor<2>>, rates: Rates) -> Slots {
    let Rates { rate, decay, averaging, step, scale } = rates;
    let (b1, b2) = ADAM_BETAS;
    let (stride, unbias) = (rate / (1.0 - b1.powf(step as f32)), 1.0 / (1.0 - b2.powf(step as f32)));
    let shrink = 1.0 - rate * decay;
    if !on_cpu(&slots.weight) {
        let g = sum(parts) * scale;
        let first = slots.first * b1 + g.clone() * (1.0 - b1);
        let second = slots.second * b2 + g.square() * (1.0 - b2);
        let weight = slots.weight * shrink - first.clone() * stride / ((second.clone() * unbias).sqrt() + ADAM_EPSILON);
        return Slots { average: follow(slots.average, &weight, averaging), weight, first, second };
    }
    let parts: Vec<Matrix> = parts.into_iter().map(Matrix::from).collect();
    let mut state = [slots.weight, slots.average, slots.first, slots.second].map(Matrix::from);
    let [weight, average, first, second] = state.each_mut().map(Matrix::values_mut);
    // The parts are summed a piece at a time, so that memory is crossed once.
    let mut piece = [0.0; 256];
    let parts: Vec<&[f32]> = parts.iter().map(Matrix::values).collect();
    vectorised!(for start in (0..weight.len()).step_by(piece.len()) {
        let span = start..weight.len().min(start + piece.len());
        let g = &mut piece[..span.len()];
        g.copy_from_slice(&parts[0][span.clone()]);
        for part in &parts[1..] {
            add_to(g, &part[span.clone()]);
        }
        let moments = first[span.clone()].iter_mut().zip(&mut second[span.clone()]);
        for (((w, average), (m, v)), g) in weight[span.clone()].iter_mut().zip(&mut average[span]).zip(moments).zip(g) {
            let g = *g * scale + TINY;
            *m = b1 * *m + (1.0 - b1) * g;
            *v = b2 * *v + (1.0 - b2) * g * g;
            *w = *w * shrink - stride * *m / ((*v * unbias).sqrt() + ADAM_EPSILON);
            *average += averaging * (*w - *average);
        }
    });
    let [weight, average, first, second] = state.map(Tensor::from);
    Slots { weight, average, first, second }
}

/// Muon (Jordan et al. 2024): a step along the orthogonalised Nesterov momentum, scaled to the
/// size of an AdamW step so that the two share one rate (Liu et al. 2025).
pub fn muon(slots: Slots, parts: Vec<Tensor<2>>, rates: Rates) -> Slots {
    let g = sum(parts) * rates.scale + TINY;
    let first = slots.first * MUON_BETA + g.clone();
    let direction = orthogonalise(first.clone() * MUON_BETA + g);
    let [rows, columns] = direction.dims();
    let stride = rates.rate * 0.2 * (rows.max(columns) as f32).sqrt();
    let weight = slots.weight * (1.0 - rates.rate * rates.decay) - direction * stride;
    Slots { average: follow(slots.average, &weight, rates.averaging), weight, first, second: slots.second }
}

fn sum(parts: Vec<Tensor<2>>) -> Tensor<2> {
    parts.into_iter().reduce(|sum, part| sum + part).expect("a batch has a part")
}

fn follow(average: Tensor<2>, weight: &Tensor<2>, averaging: f32) -> Tensor<2> {
    (weight.clone() - average.clone()) * averaging + average
}

fn orthogonalise(x: Tensor<2>) -> Tensor<2> {
    let [rows, columns] = x.dims();
    if rows > columns {
        return orthogonalise(x.transpose()).transpose();
    }
    NEWTON_SCHULZ.into_iter().fold(normalise(x), |x, [a, b, c]| {
        let gram = gram(&x);
        multiply_add(a, x.clone(), 1.0, multiply_add(b, gram.clone(), c, gram.clone(), gram), x)
    })
}

/// x over its Frobenius norm. burn's own CPU sum is parallel, and its bits could vary between runs.
fn normalise(x: Tensor<2>) -> Tensor<2> {
    if !on_cpu(&x) {
        return x.clone() / (x.square().sum().sqrt().reshape([1, 1]) + 1e-7);
    }
    let x = Matrix::from(x);
    let norm = vectorised!(dot(x.values(), x.values())).sqrt();
    Tensor::from(x) * (1.0 / (norm + 1e-7))
}

/// x·xᵀ.
fn gram(x: &Tensor<2>) -> Tensor<2> {
    if !on_cpu(x) {
        return x.clone().matmul(x.clone().transpose());
    }
    let x = Matrix::from(x.clone());
    Matrix::new(product_with_transpose(&x, &x), x.rows()).into()
}

/// keep·c + scale·a·b.
fn multiply_add(keep: f32, c: Tensor<2>, scale: f32, a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    if !on_cpu(&c) {
        return c * keep + a.matmul(b) * scale;
    }
    let [a, b, c] = [a, b, c].map(Matrix::from);
    Matrix::new(product(scale, a.view(), b.view(), Some((keep, c.values().to_vec()))), c.rows()).into()
}
