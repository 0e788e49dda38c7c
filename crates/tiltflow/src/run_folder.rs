//! The files of a run.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tiltflow_data::{Codec, extension, read_text, write_atomically};
use tiltflow_model::Flow;

use crate::{Config, Error, Result, defaults, derive::Derivation};

/// Each format added keys, whose defaults are what the one before meant.
const FORMAT: u64 = 3;

pub(crate) const MANIFEST: &str = "run.json";
pub(crate) const WEIGHTS: &str = "weights.safetensors";
pub(crate) const CHECKPOINT: &str = "checkpoint.safetensors";
pub(crate) const LOSS_LOG: &str = "loss.csv";
pub(crate) const LOSS_PLOT: &str = "loss.png";
pub(crate) const PREVIEW: &str = "preview.png";
/// Written once the flow is finished.
pub(crate) const SUMMARY: &str = "summary.json";
pub(crate) const CLASSIFIER: &str = "classifier.json";
pub(crate) const CLASSIFIER_WEIGHTS: &str = "classifier.safetensors";
pub(crate) const CLASSIFIER_CHECKPOINT: &str = "classifier-checkpoint.safetensors";
pub(crate) const CLASSIFIER_LOG: &str = "classifier-loss.csv";
/// Each is written once its stage is finished.
pub(crate) const ENCODER: &str = "encoder.safetensors";
pub(crate) const DECODER: &str = "decoder.safetensors";
/// A stage's checkpoint and its weights so far, which go when it is finished, and its log.
pub(crate) const ENCODING: [&str; 3] =
    ["encoder-checkpoint.safetensors", "encoder-so-far.safetensors", "encoder-loss.csv"];
pub(crate) const DECODING: [&str; 3] =
    ["decoder-checkpoint.safetensors", "decoder-so-far.safetensors", "decoder-loss.csv"];
/// A folder of value functions.
pub(crate) const VALUES: &str = "values";
const LOCK: &str = ".lock";
/// In the order of removal: the manifest goes last, so a half-cleared folder is still known as a run.
pub(crate) const FILES: [&str; 19] = [
    SUMMARY,
    CLASSIFIER_WEIGHTS,
    CLASSIFIER_CHECKPOINT,
    CLASSIFIER_LOG,
    CLASSIFIER,
    WEIGHTS,
    CHECKPOINT,
    DECODER,
    DECODING[0],
    DECODING[1],
    DECODING[2],
    ENCODER,
    ENCODING[0],
    ENCODING[1],
    ENCODING[2],
    LOSS_LOG,
    LOSS_PLOT,
    PREVIEW,
    MANIFEST,
];

/// What to do when the run folder already holds a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    /// Fail.
    #[default]
    Refuse,
    /// Carry on from its last checkpoint.
    Resume,
    /// Replace it.
    Overwrite,
}

/// All that a run's weights need beside them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: u64,
    /// With every default filled in.
    pub config: Config,
    pub fingerprint: u64,
    pub flow: Flow,
    pub codec: Codec,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub derivation: Option<Derivation>,
}

impl Manifest {
    pub fn new(config: Config, fingerprint: u64, flow: Flow, codec: Codec) -> Self {
        Self { format: FORMAT, config, fingerprint, flow, codec, derivation: None }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }

        let path = folder.join(MANIFEST);
        if !path.exists() {
            return Err(Error::in_file(folder, format!("not a run folder: it has no {MANIFEST}")));
        }
        let Version { format } = read_json(&path)?;
        if format > FORMAT {
            return Err(Error::in_file(
                &path,
                format!("a newer tiltflow saved this run (format {format}, and this one reads {FORMAT}): upgrade"),
            ));
        }
        let manifest: Self = read_json(&path)?;
        manifest.config.check().map_err(|cause| damaged(&path, cause))?;
        let Self { config, flow, codec, .. } = &manifest;
        let expected = defaults::flow(config, codec)
            .map(|base| if flow.distilled { base.student() } else { Flow { derived: flow.derived, ..base } });
        if codec.is_sound() && expected.as_ref() == Some(flow) {
            Ok(manifest)
        } else {
            Err(damaged(&path, "its parts do not agree"))
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write_json(&folder.join(MANIFEST), &Self { format: FORMAT, ..self.clone() })
    }
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::in_file(path, format!("the file is cut off or damaged: {cause}"))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|cause| damaged(path, cause))
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    Ok(write_atomically(path, &serde_json::to_vec(value).map_err(|cause| Error::in_file(path, cause))?)?)
}

/// Whether `path` is one of the files that make up a run.
pub(crate) fn belongs_to_run(path: &Path) -> bool {
    FILES.iter().any(|name| path.file_name() == Some(name.as_ref())) && path.with_file_name(MANIFEST).exists()
}

/// Whether there is a run to resume. Fails if training here would destroy anything that `existing` does not allow.
pub(crate) fn check_destination(folder: &Path, existing: Existing) -> Result<bool> {
    if folder.join(MANIFEST).exists() {
        return match existing {
            Existing::Refuse => {
                Err(Error::in_file(folder, "a run is already there: pass --resume, --overwrite or another --out"))
            }
            Existing::Resume => Ok(true),
            Existing::Overwrite => Ok(false),
        };
    }
    if folder.exists() && entries(folder)?.iter().any(|path| !is_partial(path) && !path.ends_with(LOCK)) {
        return Err(Error::in_file(folder, "the folder holds other files and no run: choose another --out"));
    }
    Ok(false)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()).map_err(Error::io(folder))
}

/// Whether it is one of a run's files under the temporary name that an `AtomicFile` may have.
fn is_partial(path: &Path) -> bool {
    let is_own = |name: &&str| path.file_stem() == Some(format!(".{name}").as_ref());
    FILES.iter().any(is_own) && extension(path).len() == 6 && path.is_file()
}

/// The sole right to write a run folder. The system releases it when the process ends, however it ends.
pub(crate) struct Lock {
    folder: PathBuf,
    _file: File,
}

impl Lock {
    /// Also removes what a killed command left half written.
    pub fn take(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let file = File::create(folder.join(LOCK)).map_err(Error::io(folder))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::in_file(folder, "another command is training this run"));
            }
            // Some cluster file systems have no locks at all.
            Err(TryLockError::Error(cause)) if cause.kind() != std::io::ErrorKind::Unsupported => {
                return Err(Error::io(folder)(cause));
            }
            _ => {}
        }
        for path in entries(folder)?.into_iter().filter(|path| is_partial(path)) {
            fs::remove_file(&path).map_err(Error::io(&path))?;
        }
        Ok(Self { folder: folder.into(), _file: file })
    }

    /// Training afresh would replace weights that have lost their checkpoint.
    pub fn check_resumable(&self) -> Result<()> {
        if self.folder.join(WEIGHTS).exists() && !self.folder.join(CHECKPOINT).exists() {
            return Err(Error::in_file(&self.folder, format!("it has no {CHECKPOINT} to carry on from")));
        }
        Ok(())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        if path.exists() { fs::remove_file(&path).map_err(Error::io(&path)) } else { Ok(()) }
    }

    /// Removes the run's own files and no others.
    pub fn clear(&self) -> Result<()> {
        let values = self.folder.join(VALUES);
        if values.is_dir() {
            let own = entries(&values)?.into_iter().filter(|path| extension(path) == "safetensors");
            own.into_iter().try_for_each(|path| fs::remove_file(&path).map_err(Error::io(&path)))?;
            // It stays if it holds anything else.
            fs::remove_dir(values).ok();
        }
        FILES.iter().try_for_each(|name| self.remove(name))
    }
}
