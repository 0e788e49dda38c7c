//! Errors that name the file, the place and the cause.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

/// A result with this crate's error.
pub type Result<T> = std::result::Result<T, Error>;

/// Why data could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file's content is wrong, or does not fit the settings.
    #[error("{}: {cause}", path.display())]
    Content {
        /// The file, or the flag that held the value.
        path: PathBuf,
        /// The place and the cause.
        cause: String,
    },
}

impl Error {
    /// For `map_err`: ties a system error to its file.
    pub fn io(path: impl AsRef<Path>) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.as_ref().into(), cause }
    }

    /// A fault in the content of `path`.
    pub fn content(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::Content { path: path.as_ref().into(), cause: cause.to_string() }
    }
}
