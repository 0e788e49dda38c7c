//! The library's errors.

use std::{fmt::Display, path::Path};

/// A result with this crate's error.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a job failed. Each message names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A data file, a config or a run folder cannot be read or written.
    #[error(transparent)]
    File(#[from] tiltflow_data::Error),
    /// A setting or a request is out of range, or does not suit the model.
    #[error("{0}")]
    Invalid(String),
    /// The device cannot be used.
    #[error(transparent)]
    Device(#[from] tiltflow_kernels::DeviceError),
    /// Training failed.
    #[error(transparent)]
    Training(#[from] tiltflow_trainer::Error),
    /// Sampling failed.
    #[error(transparent)]
    Sampling(#[from] tiltflow_sampler::Error),
    /// The observer asked to stop. A run was saved first, and an unfinished output was removed.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn in_file(path: impl AsRef<Path>, cause: impl Display) -> Self {
        tiltflow_data::Error::content(path, cause).into()
    }

    pub(crate) fn io(path: impl AsRef<Path>) -> impl Fn(std::io::Error) -> Self {
        move |cause| tiltflow_data::Error::io(&path)(cause).into()
    }
}

/// An [`Error::Invalid`] unless `holds`.
pub(crate) fn require(holds: bool, message: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(message.to_string())) }
}
