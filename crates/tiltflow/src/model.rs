//! A model that is ready to sample: a run folder, or a Gaussian mixture.

use std::path::{Path, PathBuf};

use burn::tensor::Tensor;
use tiltflow_data::{Codec, Source};
use tiltflow_kernels::Engine;
use tiltflow_model::{Classifier, Field, Flow, Mixture};
use tiltflow_sampler::Models;
use tiltflow_trainer::load_weights;

use crate::{
    Error, Result,
    classifier::Blueprint,
    latent::Latent,
    mixture_file,
    output::extension,
    run_folder::{MANIFEST, Manifest, SUMMARY, WEIGHTS},
};

/// What a model was opened from.
pub(crate) enum Origin {
    Run(Box<Saved>),
    Mixture(Box<Mixture>),
}

/// A run's flow as its folder holds it.
pub(crate) struct Saved {
    pub manifest: Manifest,
    pub weights: Vec<Tensor<2>>,
}

/// A velocity field with the codec that gives its samples their units.
pub struct Model<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
    /// The shape of its rows, and of networks that read them. A mixture has that of a small MLP.
    pub(crate) flow: Flow,
    pub(crate) field: Box<dyn Field>,
    /// The field without extrapolation, where it has any. Only that one's Jacobian is a covariance.
    pub(crate) denoiser: Option<Box<dyn Field>>,
    /// What lies between the flow's rows and the codec's, if anything does.
    pub(crate) latent: Option<Latent>,
    pub(crate) classifier: Option<Box<dyn Classifier>>,
    /// Its conditions are the field's, then any that only the classifier knows.
    pub(crate) codec: Codec,
    /// How the training files were spelt.
    pub(crate) source: Source,
    /// Whether the field has learned to do without its conditions.
    pub(crate) has_nulls: bool,
    pub(crate) kind: &'static str,
    pub(crate) parameters: usize,
}

impl<'a> Model<'a> {
    /// Opens a run folder, or a `.json` file that describes a Gaussian mixture, on any device.
    pub fn open(path: impl AsRef<Path>, engine: &'a Engine) -> Result<Self> {
        let path = path.as_ref();
        if std::fs::metadata(path).map_err(Error::io(path))?.is_dir() {
            return Self::open_run(path, engine);
        }
        if extension(path) != "json" || path.ends_with(MANIFEST) {
            return Err(Error::in_file(
                path,
                "a model is a run folder, or a .json file that describes a Gaussian mixture",
            ));
        }
        let (mixture, codec, parameters) = mixture_file::read(path, engine.device())?;
        let classifier = (!codec.conditions.is_empty()).then(|| Box::new(mixture.clone()) as _);
        let flow =
            Flow::new(mixture.dim(), Vec::new(), mixture.conditions().clone(), mixture.dim().next_multiple_of(64), 3);
        let (field, origin) = (Box::new(mixture.clone()), Origin::Mixture(mixture.into()));
        Ok(Self {
            engine,
            path: path.into(),
            origin,
            flow,
            field,
            denoiser: None,
            latent: None,
            classifier,
            codec,
            source: Source::default(),
            has_nulls: true,
            kind: "mixture",
            parameters,
        })
    }

    fn open_run(folder: &Path, engine: &'a Engine) -> Result<Self> {
        let manifest = Manifest::read(folder)?;
        if !folder.join(WEIGHTS).exists() && !folder.join(SUMMARY).exists() {
            return Err(Error::in_file(
                folder,
                format!("the run has no {WEIGHTS} yet: finish it with the command that began it, and --resume"),
            ));
        }
        let weights = load_weights(&folder.join(WEIGHTS), &manifest.flow.saved_parameters(), engine.device())?;
        let mut model = Self::of_flow(folder, &manifest, weights, engine);
        let coders = manifest.config.latent.coders(&manifest.codec);
        model.latent = coders.map(|coders| Latent::load(folder, coders, engine.device())).transpose()?;
        if let Some((classifier, codec)) = Blueprint::load(folder, &manifest.flow, engine)? {
            (model.classifier, model.codec) = (Some(Box::new(classifier) as _), codec);
        }
        Ok(model)
    }

    /// A run's flow alone.
    pub(crate) fn of_flow(
        folder: &Path,
        manifest @ Manifest { config, flow, codec, .. }: &Manifest,
        weights: Vec<Tensor<2>>,
        engine: &'a Engine,
    ) -> Self {
        Self {
            engine,
            path: folder.into(),
            origin: Origin::Run(Saved { manifest: manifest.clone(), weights: weights.clone() }.into()),
            flow: flow.clone(),
            denoiser: flow.extrapolates().then(|| Box::new(flow.with(flow.final_weights(&weights).into())) as _),
            field: Box::new(flow.with_saved(weights)),
            latent: None,
            classifier: None,
            codec: codec.clone(),
            source: config.data.clone(),
            has_nulls: config.train.dropout > 0.0 || codec.conditions.is_empty(),
            kind: if flow.network.unet.is_some() { "unet" } else { "mlp" },
            parameters: flow.network.parameter_count(),
        }
    }

    pub(crate) fn models(&self) -> Models<'_> {
        Models { field: self.field.as_ref(), classifier: self.classifier.as_deref() }
    }
}
