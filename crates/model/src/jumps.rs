//! A distilled flow, which crosses from noise to data in a few jumps, at any guidance.

use burn::tensor::Tensor;
use tiltflow_kernels::block_softmax;

use crate::{
    Field, Flow, Given, Slot, Time, TrainedFlow,
    flow::unit,
    path::{self, variance_at},
    reader::{RADIUS, SPREAD},
};

/// The numbers of jumps that it can take. Each divides the last, which is the default.
pub const JUMPS: [usize; 3] = [1, 2, 4];
/// The greatest guidance scale that it learns.
pub const STRONGEST: f32 = 4.0;

/// The two conditions that it has beyond its teacher's.
pub(crate) const SLOTS: [Slot; 2] = [Slot::Category(JUMPS.len()), Slot::Vector(1)];

/// The values of those.
pub(crate) fn values(scale: f32, steps: usize) -> [f32; 2] {
    [JUMPS.iter().position(|&jumps| jumps == steps).unwrap_or(JUMPS.len() - 1) as f32, scale - 1.0]
}

/// Which number of jumps each row has, as [`values`] ends it.
pub(crate) fn one_hot(given: &Given) -> Vec<f32> {
    given.iter().flat_map(|row| (0..JUMPS.len()).map(move |k| f32::from(row[row.len() - 2] == k as f32))).collect()
}

/// [`path::gain`] over a row's jump from the knot at `t`.
fn gain(t: f32, steps: usize, variance: f32) -> f32 {
    let next = knots(steps, false).into_iter().find(|&knot| knot > t).unwrap_or(1.0);
    ((variance_at(next, variance) / variance_at(t, variance)).sqrt() - 1.0) / (next - t)
}

/// The times between which it jumps. An image's shapes are settled earlier than a row's values.
pub(crate) fn knots(steps: usize, is_image: bool) -> Vec<f32> {
    let finest = if is_image { [0.0, 0.14, 0.3, 0.55, 1.0] } else { [0.0, 0.3, 0.6, 0.85, 1.0] };
    finest.into_iter().step_by((JUMPS[JUMPS.len() - 1] / steps).max(1)).collect()
}

impl Flow {
    /// A flow like this one that is also told its number of jumps and its guidance scale.
    /// Its velocity at a knot is the mean velocity as far as the next.
    pub fn student(&self) -> Self {
        let mut student = Self { derived: true, distilled: true, ..self.clone() };
        student.network.conditions.0.extend(SLOTS);
        student
    }
}

impl TrainedFlow {
    /// The mean velocity over each row's jump, which `jump` holds as [`one_hot`] gives it.
    pub(crate) fn jump(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>, jump: Tensor<2>) -> Tensor<2> {
        if self.layout().blocks().is_empty() {
            return self.change(x, t, embedding);
        }
        // A category's noise shrinks by a known factor over a jump, which is not its rate at the start.
        let gains = t.rows(self.device(), |t| JUMPS.map(|steps| gain(t, steps, SPREAD * SPREAD)));
        let (gain, output) =
            ((gains * jump).sum_dim(1), block_softmax(self.output(x.clone(), t, embedding), self.layout()));
        let is_category = self.reader.by_kind(&0.0.into(), |_| (0.0, 1.0));
        let ends = output.clone() * self.reader.by_kind(t, |t| (0.0, t * RADIUS));
        output * self.reader.by_kind(t, |t| (unit(t), RADIUS))
            + x.clone() * self.reader.by_kind(t, |t| (path::gain(t, 1.0), 0.0))
            + (x * is_category - ends) * gain
    }
}
