//! Everything that is read and decided before a run folder is touched.

use std::path::Path;

use tiltflow_data::Dataset;
use tiltflow_kernels::Engine;

use crate::{
    Config, Error, Result,
    classifier::{Blueprint, Labels},
    defaults,
    error::require,
    run_folder::Manifest,
};

const MAX_PARAMETERS: usize = 500_000_000;

pub(crate) struct Plan {
    pub manifest: Manifest,
    pub dataset: Dataset,
    /// The classifier, and the data with its classes.
    pub classifier: Option<(Blueprint, Dataset)>,
    /// Whether a resumed run has the steps and minutes that it had before.
    pub has_same_length: bool,
}

impl Plan {
    pub fn new(config: &Config, engine: &Engine) -> Result<Self> {
        let mut config = absolute(config)?;
        let (labels, mut dataset) = (Labels::take(&mut config, None), Dataset::load(&config.data)?);
        let (config, flow) = defaults::resolve(&config, &mut dataset, engine)?;
        let coders =
            config.latent.coders(&dataset.codec).map(|coders| coders.encoder.into_iter().chain([coders.decoder]));
        let others =
            coders.into_iter().flatten().flat_map(|coder| coder.parameters()).map(|parameter| parameter.count());
        let count = flow.network.parameter_count() + others.sum::<usize>();
        require(
            count <= MAX_PARAMETERS,
            format!("the network would have {count} parameters, and the limit is {MAX_PARAMETERS}: lower model.width"),
        )?;
        Self::with_classifier(
            Manifest::new(config, dataset.fingerprint, flow, dataset.codec.clone()),
            dataset,
            labels,
            false,
        )
    }

    /// A resumed run may have another length and gain a classifier, and its files may have moved. All else must be as it was.
    pub fn resume(config: &Config, folder: &Path) -> Result<Self> {
        let (mut config, mut manifest) = (absolute(config)?, Manifest::read(folder)?);
        if let Some(derivation) = &manifest.derivation {
            return Err(Error::in_file(
                folder,
                format!("`{}` made this run, so resume it with that", derivation.command),
            ));
        }
        let (labels, began) = (Labels::take(&mut config, Some(&manifest.config.data)), &mut manifest.config);
        let has_same_length = (began.train.steps, began.train.minutes) == (config.train.steps, config.train.minutes);
        (began.train.steps, began.train.minutes) = (config.train.steps, config.train.minutes);
        require(
            labels.is_none() || (began.latent.width.is_none() && !manifest.flow.anchored),
            defaults::NO_CLASSIFIER,
        )?;
        began.train.classifier.clone_from(&config.train.classifier);
        began.data.paths_mut().zip(config.data.paths_mut()).for_each(|(saved, now)| saved.clone_from(now));
        let [saved, asked] = [&*began, &config].map(|config| serde_json::to_value(config).unwrap_or_default());
        for (section, keys) in asked.as_object().into_iter().flatten() {
            for (key, value) in keys.as_object().into_iter().flatten() {
                let was = &saved[section][key];
                if value != was && (section == "data" || !(value.is_null() || value == "auto")) {
                    return Err(Error::in_file(
                        folder,
                        format!("cannot resume with {section}.{key} = {value}: the run began with {was}"),
                    ));
                }
            }
        }
        let dataset = Dataset::reload(&config.data, &manifest.codec, manifest.fingerprint)?;
        Self::with_classifier(manifest, dataset, labels, has_same_length)
    }

    fn with_classifier(
        manifest: Manifest,
        dataset: Dataset,
        labels: Option<Labels>,
        has_same_length: bool,
    ) -> Result<Self> {
        let classifier = labels.map(|labels| {
            let dataset = labels.attach(&dataset)?;
            Ok::<_, Error>((Blueprint::new(&manifest.flow, &dataset.codec, Some(labels))?, dataset))
        });
        Ok(Self { classifier: classifier.transpose()?, manifest, dataset, has_same_length })
    }
}

/// The run then finds its data from any working folder.
fn absolute(config: &Config) -> Result<Config> {
    Ok(Config { data: config.data.absolute()?, ..config.clone() })
}
