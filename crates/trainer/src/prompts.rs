//! The conditions under which a finished flow is trained further.

use rand::RngExt;
use tiltflow_data::Dataset;
use tiltflow_kernels::Stream;
use tiltflow_model::Conditions;

use crate::flow_matching::drop_conditions;

/// A source of rows of conditions.
#[derive(Clone, Debug)]
pub struct Prompts {
    /// What the flow can be given.
    pub conditions: Conditions,
    /// Values that every row has, and NaN elsewhere.
    pub fixed: Vec<f32>,
    /// The training data, which supplies the rest. Without it the rest is not given.
    pub dataset: Option<Dataset>,
    /// How often the rest is left out.
    pub dropout: f32,
}

impl Prompts {
    /// One row.
    pub fn draw(&self, stream: &mut Stream) -> Vec<f32> {
        let Some(dataset) = &self.dataset else { return self.fixed.clone() };
        let mut given = dataset.given(stream.random_range(0..dataset.rows())).to_vec();
        drop_conditions(&self.conditions, self.dropout, &mut given, stream);
        given.iter().zip(&self.fixed).map(|(&drawn, &fixed)| if fixed.is_nan() { drawn } else { fixed }).collect()
    }
}
