//! What a sample is steered towards, and with what.

use std::{str::FromStr, sync::Arc};

use burn::tensor::Tensor;
use tiltflow_kernels::upload;
use tiltflow_model::{Classifier, Field, Given};

/// One factor p(y | x)^scale of a target.
#[derive(Clone, Debug)]
pub struct Term {
    /// The exponent S. A negative one pushes away from y.
    pub scale: f32,
    /// y as a row of conditions, for the field.
    pub given: Vec<f32>,
    /// y as an event of [`Classifier::log_chances`]. It may be empty if no classifier is used.
    pub event: Arc<[f32]>,
}

/// The terms of one sample. Within a batch, all have the same number of terms with the same scales, and at least one.
#[derive(Clone, Debug)]
pub struct Aim(pub Vec<Term>);

impl Aim {
    /// One row of conditions at one scale.
    pub fn given(given: &[f32], scale: f32) -> Self {
        Self(vec![Term { scale, given: given.into(), event: [].into() }])
    }

    /// The conditions of each aim's first term.
    pub fn conditions(aims: &[Self]) -> Given {
        aims.iter().map(|aim| &aim.0[0].given).collect()
    }
}

/// Where the pull towards a condition comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The difference between the conditional and the unconditional field.
    #[default]
    Cfg,
    /// The gradient of a classifier.
    Classifier,
}

impl FromStr for Method {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        crate::named("methods", &[(Self::Cfg, "cfg"), (Self::Classifier, "classifier")], name)
    }
}

/// A field, and its classifier if it has one.
#[derive(Clone, Copy)]
pub struct Models<'a> {
    /// The field.
    pub field: &'a dyn Field,
    /// The classifier.
    pub classifier: Option<&'a dyn Classifier>,
}

impl Models<'_> {
    /// The event of each term, with a row for each aim.
    pub(crate) fn events(&self, aims: &[Aim]) -> Vec<Tensor<2>> {
        let stack = |term: usize| aims.iter().flat_map(|aim| aim.0[term].event.iter().copied()).collect();
        (0..aims[0].0.len()).map(|term| upload(stack(term), aims.len(), self.field.device())).collect()
    }
}

impl<'a, F: Field> From<&'a F> for Models<'a> {
    fn from(field: &'a F) -> Self {
        Self { field, classifier: None }
    }
}
