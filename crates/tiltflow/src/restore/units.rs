//! An operator on the data's units, as one on the model's with a largest singular value of about 1.

use std::sync::Arc;

use tiltflow_data::{Codec, Generator, Smooth};
use tiltflow_sampler::{Measurement, operator::Operator, operator_norm};

use crate::{Result, error::require};

/// Turns measurements into model units.
pub(super) struct Units {
    operator: Arc<dyn Operator>,
    /// y becomes (y − origin)/unit.
    origin: Vec<f32>,
    unit: f64,
}

impl Units {
    pub fn new(operator: Arc<dyn Operator>, codec: &Codec, dim: usize) -> Result<Self> {
        let centre = vec![0.0; dim];
        let (operator, origin, scale): (Arc<dyn Operator>, _, _) = match &codec.generator {
            Generator::Affine(affine) if operator.is_linear() => {
                let origin = operator.apply(&affine.offsets.iter().map(|&offset| offset as f32).collect::<Vec<_>>());
                (operator, origin, affine.scale)
            }
            _ => (
                Arc::new(Decoded { operator: operator.clone(), codec: codec.clone() }),
                vec![0.0; operator.outputs()],
                1.0,
            ),
        };
        require(
            operator.apply(&centre).len() == operator.outputs(),
            format!("expected the operator to give {} values, as it says", operator.outputs()),
        )?;
        // A non-linear operator may be flat at the very centre.
        let norm =
            [0.0, 0.5].map(|at| operator_norm(operator.as_ref(), &vec![at; dim])).into_iter().fold(0.0, f32::max);
        require(norm.is_normal(), "the operator's output does not change with the sample, or is not finite")?;
        Ok(Self { operator: Arc::new(Scaled(operator, norm.recip())), origin, unit: scale * f64::from(norm) })
    }

    pub fn measurement(&self, y: &[f64], noise: f64) -> Measurement {
        let values =
            y.iter().zip(&self.origin).map(|(y, &origin)| ((y - f64::from(origin)) / self.unit) as f32).collect();
        Measurement { operator: self.operator.clone(), values, noise: (noise / self.unit) as f32 }
    }
}

struct Scaled(Arc<dyn Operator>, f32);

impl Scaled {
    fn scale(&self, values: Vec<f32>) -> Vec<f32> {
        values.into_iter().map(|value| value * self.1).collect()
    }
}

impl Operator for Scaled {
    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        self.scale(self.0.apply(x))
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        self.scale(self.0.pull_back(x, u))
    }

    fn push_forward(&self, x: &[f32], d: &[f32]) -> Vec<f32> {
        self.scale(self.0.push_forward(x, d))
    }

    fn tangent(&self, x: &[f32]) -> Option<Box<dyn Operator>> {
        Some(Box::new(Self(self.0.tangent(x)?.into(), self.1)))
    }

    fn is_linear(&self) -> bool {
        self.0.is_linear()
    }

    fn filter(&self, x: &[f32], f: &dyn Fn(f32) -> f32) -> Option<Vec<f32>> {
        self.0.filter(x, &|square| f(square * self.1 * self.1))
    }
}

/// The operator after the codec's decoding. A table's curves make even a matrix non-linear.
struct Decoded {
    operator: Arc<dyn Operator>,
    codec: Codec,
}

/// Its linear part at one point.
struct Tangent {
    operator: Arc<dyn Operator>,
    values: Vec<f32>,
    columns: Vec<Smooth>,
}

impl Decoded {
    fn at(&self, x: &[f32]) -> Tangent {
        let columns = self.codec.smooth(x);
        Tangent {
            operator: self.operator.clone(),
            values: columns.iter().map(|column| column.value as f32).collect(),
            columns,
        }
    }
}

impl Operator for Decoded {
    fn outputs(&self) -> usize {
        self.operator.outputs()
    }

    fn apply(&self, x: &[f32]) -> Vec<f32> {
        self.operator.apply(&self.at(x).values)
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        self.at(x).pull_back(x, u)
    }

    fn push_forward(&self, x: &[f32], d: &[f32]) -> Vec<f32> {
        self.at(x).apply(d)
    }

    fn tangent(&self, x: &[f32]) -> Option<Box<dyn Operator>> {
        Some(Box::new(self.at(x)))
    }

    fn is_linear(&self) -> bool {
        false
    }
}

impl Operator for Tangent {
    fn outputs(&self) -> usize {
        self.operator.outputs()
    }

    fn apply(&self, d: &[f32]) -> Vec<f32> {
        let moves: Vec<f32> = self.columns.iter().map(|column| d[column.place] * column.slope as f32).collect();
        self.operator.push_forward(&self.values, &moves)
    }

    fn pull_back(&self, x: &[f32], u: &[f32]) -> Vec<f32> {
        let (mut gradient, slopes) = (vec![0.0; x.len()], self.operator.pull_back(&self.values, u));
        self.columns
            .iter()
            .zip(slopes)
            .for_each(|(column, slope)| gradient[column.place] += slope * column.slope as f32);
        gradient
    }
}
