//! A model that is ready to sample: a run folder, or a Gaussian mixture.

use std::path::{Path, PathBuf};

use tiltflow_data::{Codec, Source};
use tiltflow_kernels::Engine;
use tiltflow_model::Field;
use tiltflow_trainer::load_weights;

use crate::{
    Error, Result, mixture_file,
    output::extension,
    run_folder::{CHECKPOINT, MANIFEST, Manifest, WEIGHTS},
};

/// A velocity field with the codec that gives its samples their units.
pub struct Model<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) path: PathBuf,
    pub(crate) field: Box<dyn Field>,
    pub(crate) codec: Codec,
    /// How the training files were spelt.
    pub(crate) source: Source,
    /// Whether it has learned to do without conditions.
    pub(crate) has_nulls: bool,
    pub(crate) parameters: usize,
}

impl<'a> Model<'a> {
    /// Opens a run folder, or a `.json` file that describes a Gaussian mixture, on any device.
    pub fn open(path: impl AsRef<Path>, engine: &'a Engine) -> Result<Self> {
        let path = path.as_ref();
        let is_folder = std::fs::metadata(path).map_err(Error::io(path))?.is_dir();
        if !is_folder && (extension(path) != "json" || path.ends_with(MANIFEST)) {
            return Err(Error::in_file(
                path,
                "a model is a run folder, or a .json file that describes a Gaussian mixture",
            ));
        }
        if !is_folder {
            let (mixture, codec, parameters) = mixture_file::read(path, engine.device())?;
            return Ok(Self {
                engine,
                path: path.into(),
                field: Box::new(mixture),
                codec,
                source: Source::default(),
                has_nulls: true,
                parameters,
            });
        }
        let Manifest { config, flow, codec, .. } = Manifest::read(path)?;
        if !path.join(WEIGHTS).exists() && path.join(CHECKPOINT).exists() {
            return Err(Error::in_file(
                path,
                format!("the run has no {WEIGHTS} yet: finish it with `tiltflow train --resume`"),
            ));
        }
        let field =
            Box::new(flow.with(load_weights(&path.join(WEIGHTS), &flow.network.parameters(), engine.device())?));
        let (has_nulls, parameters) = (config.train.dropout > 0.0, flow.network.parameter_count());
        Ok(Self { engine, path: path.into(), field, codec, source: config.data, has_nulls, parameters })
    }
}
