//! Updates by AdamW and Muon, with each parameter's running average.

use burn::tensor::Tensor;

use crate::{
    fused::on_cpu,
    matrix::Matrix,
    orthogonal::orthogonalise,
    simd::{add_to, vectorised},
};

const ADAM_BETAS: (f32, f32) = (0.9, 0.99);
const ADAM_EPSILON: f32 = 1e-8;
const MUON_BETA: f32 = 0.95;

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
///
/// Each of the `group` has its gradient's parts. Their shorter sides must be equal, and a GPU takes them all at once.
pub fn muon(group: Vec<(Slots, Vec<Tensor<2>>)>, rates: Rates) -> Vec<Slots> {
    let accelerate = |(slots, parts): (Slots, _)| {
        let g = sum(parts) * rates.scale + TINY;
        let first = slots.first * MUON_BETA + g.clone();
        (first.clone() * MUON_BETA + g, Slots { first, ..slots })
    };
    let (momenta, group): (Vec<_>, Vec<_>) = group.into_iter().map(accelerate).unzip();
    let step = |(slots, direction): (Slots, Tensor<2>)| {
        let [rows, columns] = direction.dims();
        let stride = rates.rate * 0.2 * (rows.max(columns) as f32).sqrt();
        let weight = slots.weight * (1.0 - rates.rate * rates.decay) - direction * stride;
        Slots { average: follow(slots.average, &weight, rates.averaging), weight, ..slots }
    };
    group.into_iter().zip(orthogonalise(momenta)).map(step).collect()
}

fn sum(parts: Vec<Tensor<2>>) -> Tensor<2> {
    parts.into_iter().reduce(|sum, part| sum + part).expect("a batch has a part")
}

fn follow(average: Tensor<2>, weight: &Tensor<2>, averaging: f32) -> Tensor<2> {
    (weight.clone() - average.clone()) * averaging + average
}
