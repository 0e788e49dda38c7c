//! The JSON description of a Gaussian mixture.

use std::{collections::BTreeMap, path::Path};

use burn::tensor::Device;
use serde::Deserialize;
use serde_json::Value;
use tiltflow_data::{Affine, Codec, Coding, Combination, Condition, Generator, Heading, Kind, read_text};
use tiltflow_model::{Component, Mixture};

use crate::{Error, Result};

/// Components times columns. Each sample in a batch holds that many numbers at once.
const MAX_SIZE: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    columns: Vec<String>,
    components: Vec<Part>,
    shape: Option<Vec<usize>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    weight: f64,
    mean: Vec<f64>,
    std: f64,
    #[serde(default)]
    given: BTreeMap<String, Value>,
}

impl Part {
    fn label(&self, name: &str) -> Option<String> {
        self.given
            .get(name)
            .filter(|value| !value.is_null())
            .map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into))
    }
}

/// The mixture in model units, its codec, and its number of parameters.
pub(crate) fn read(path: &Path, device: &Device) -> Result<(Mixture, Codec, usize)> {
    let text = read_text(path)?;
    let mut file: File = serde_json::from_str(&text)
        .map_err(|cause| Error::in_file(path, format!("not a Gaussian mixture: {cause}")))?;
    file.check().map_err(|cause| Error::in_file(path, cause))?;
    let total: f64 = file.components.iter().map(|part| part.weight).sum();
    file.components.iter_mut().for_each(|part| part.weight /= total);
    file.components.retain(|part| part.weight as f32 > 0.0);

    let mut headings: Vec<Heading> = file.columns.iter().map(|name| Heading::new(name, Kind::Number)).collect();
    let (mut conditions, mut levels) = (Vec::new(), vec![Vec::new(); file.components.len()]);
    for name in distinct(file.components.iter().flat_map(|part| part.given.keys())) {
        let labels: Vec<Option<String>> = file.components.iter().map(|part| part.label(name)).collect();
        let known = distinct(labels.iter().flatten().cloned());
        for (levels, label) in levels.iter_mut().zip(&labels) {
            levels.push(label.as_ref().map_or(known.len(), |label| known.partition_point(|other| other < label)));
        }
        let coding = Coding::Levels(
            (0..known.len()).map(|level| Some(level as f64)).chain(labels.contains(&None).then_some(None)).collect(),
        );
        conditions.push(Condition { name: name.clone(), column: Some(headings.len()), coding });
        headings.push(Heading { levels: known, ..Heading::new(name, Kind::Category) });
    }

    let (affine, parts) = (file.standardise(), || file.components.iter().zip(&levels));
    let combination = |(part, levels): (&Part, &Vec<usize>)| Combination {
        levels: levels.iter().map(|&level| level as u32).collect(),
        share: part.weight,
    };
    let component = |(part, levels): (&Part, &Vec<usize>)| Component {
        weight: part.weight as f32,
        mean: affine.forward(&part.mean).collect(),
        std: (part.std / affine.scale) as f32,
        levels: levels.clone(),
    };
    let (mixture, combinations) =
        (Mixture::new(parts().map(component).collect(), device), parts().map(combination).collect());
    let (dim, generator) = (file.columns.len(), Generator::Affine(affine));
    let codec = Codec {
        headings,
        generated: (0..dim).collect(),
        generator,
        volume: file.shape.as_ref().and_then(|shape| shape.get(2)).is_some_and(|&last| last > 4),
        shape: file.shape,
        conditions,
        combinations,
    };
    Ok((mixture, codec, file.components.len() * (dim + 2)))
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

impl File {
    fn check(&self) -> std::result::Result<(), String> {
        let dim = self.columns.len();
        if dim == 0 || !self.components.iter().any(|part| part.weight > 0.0) {
            return Err("a mixture needs a column, and a component with a weight above 0".into());
        }
        if dim * self.components.len() > MAX_SIZE {
            return Err(format!("the limit on components times columns is {MAX_SIZE}"));
        }
        let given = distinct(self.components.iter().flat_map(|part| part.given.keys()));
        if distinct(self.columns.iter().chain(given.iter().copied())).len() < dim + given.len() {
            return Err("a name is used twice among the columns and the conditions".into());
        }
        for (number, part) in (1..).zip(&self.components) {
            let cause = match part {
                Part { mean, .. } if mean.len() != dim => {
                    format!("its mean has {} values, but there are {dim} columns", mean.len())
                }
                Part { weight, .. } if !(0.0..1e100).contains(weight) => "its weight must be from 0 to 1e100".into(),
                Part { std, .. } if !(1e-100..1e100).contains(std) => "its std must be above 0 and below 1e100".into(),
                Part { mean, .. } if mean.iter().any(|value| value.abs() > 1e100) => {
                    "its mean must be within ±1e100".into()
                }
                _ => continue,
            };
            return Err(format!("component {number}: {cause}"));
        }
        self.shape.as_ref().map_or(Ok(()), |shape| Codec::check_shape(shape, dim))
    }

    /// The solvers' steps suit data of unit spread. One scale for all columns keeps the components isotropic.
    fn standardise(&self) -> Affine {
        let mean_of = |f: &dyn Fn(&Part) -> f64| self.components.iter().map(|part| part.weight * f(part)).sum::<f64>();
        let offsets: Vec<f64> = (0..self.columns.len()).map(|axis| mean_of(&|part| part.mean[axis])).collect();
        let between = |part: &Part| {
            part.mean.iter().zip(&offsets).map(|(mean, offset)| (mean - offset).powi(2)).sum::<f64>()
                / offsets.len() as f64
        };
        let scale = mean_of(&|part| part.std * part.std + between(part)).sqrt();
        Affine { offsets, scale, range: None, integer: false, bits: None }
    }
}
