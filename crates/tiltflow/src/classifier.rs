//! A run's classifier, which is trained after its flow and can be added to a finished run.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tiltflow_data::{Codec, Dataset, Source, names};
use tiltflow_kernels::Engine;
use tiltflow_model::{Flow, Network, TrainedClassifier};
use tiltflow_trainer::load_weights;

use crate::{
    Classes, Config, Error, Result,
    error::require,
    run_folder::{CLASSIFIER, CLASSIFIER_WEIGHTS, read_json},
};

const MAX_CLASSES: usize = 4096;
/// The classifier's share of a time limit.
pub(crate) const EFFORT: f64 = 0.25;

/// All that the classifier's weights need beside them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blueprint {
    pub network: Network,
    /// The run's codec, with any classes that the flow does not know after its own conditions.
    pub codec: Codec,
    /// Where those came from.
    pub labels: Option<Labels>,
}

impl Blueprint {
    pub fn new(flow: &Flow, codec: &Codec, labels: Option<Labels>) -> Result<Self> {
        let (columns, classes): (Vec<&str>, _) =
            (codec.categories().map(|(condition, _)| condition.name.as_str()).collect(), codec.combinations.len());
        require(
            classes > 1,
            "a classifier needs a category with two values or more: list one in data.given, or set train.classifier = [\"COLUMN\"]",
        )?;
        require(
            classes <= MAX_CLASSES,
            format!("{} make {classes} combinations, and a classifier's limit is {MAX_CLASSES}", names::list(&columns)),
        )?;
        Ok(Self { network: flow.classifier_network(classes), codec: codec.clone(), labels })
    }

    /// The run's classifier and its codec, if it has one.
    pub fn load(folder: &Path, flow: &Flow, engine: &Engine) -> Result<Option<(TrainedClassifier, Codec)>> {
        let (path, weights) = (folder.join(CLASSIFIER), folder.join(CLASSIFIER_WEIGHTS));
        if !weights.exists() {
            return Ok(None);
        }
        let Self { network, codec, .. } = read_json(&path)?;
        if !codec.is_sound()
            || codec.shares() != flow.shares
            || network.outputs != codec.combinations.len()
            || network.inputs != flow.network.inputs
        {
            return Err(Error::in_file(path, "the file is damaged: its parts do not agree"));
        }
        let weights = load_weights(&weights, &network.parameters(), engine.device())?;
        Ok(Some((tiltflow_trainer::classifier(flow, &network, &codec, weights), codec)))
    }
}

/// The columns that the classifier learns beyond the flow's own conditions, and where they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Labels {
    source: Source,
    names: Vec<String>,
    /// Whether every column of `source.labels` is among them.
    whole_file: bool,
}

impl Labels {
    /// `None` if the config wants no classifier. When a run `began` with fewer conditions, the new ones are moved
    /// out of `config`, which then describes the same flow as before.
    pub fn take(config: &mut Config, began: Option<&Source>) -> Option<Self> {
        let (source, mut whole_file) = (config.data.clone(), false);
        let mut names = match &config.train.classifier {
            Classes::Given(wanted) => wanted.then(Vec::new)?,
            Classes::Columns(names) => names.clone(),
        };
        if let Some(began) = began {
            let data = &mut config.data;
            names.extend(data.given.extract_if(.., |name| !began.given.contains(name)));
            let others =
                |list: &[String]| list.iter().filter(|name| !names.contains(name)).cloned().collect::<Vec<_>>();
            if others(&data.ignore) == others(&began.ignore) {
                data.ignore.clone_from(&began.ignore);
            }
            whole_file = began.labels.is_none() && data.labels.take().is_some();
        }
        Some(Self { source, names, whole_file })
    }

    /// A copy of the data with these columns as further conditions.
    pub fn attach(&self, dataset: &Dataset) -> Result<Dataset> {
        Ok(dataset.with_classes(&self.source, &self.names, self.whole_file)?)
    }
}
