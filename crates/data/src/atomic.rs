//! Files that appear whole or not at all.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use tempfile::TempPath;

use crate::{Error, Result};

/// How the name of a file that is still being written starts.
pub const PARTIAL_PREFIX: &str = ".partial-";

/// A file written under a temporary name. Dropping it unfinished removes it.
#[derive(Debug)]
pub struct AtomicFile {
    path: PathBuf,
    file: File,
    partial: TempPath,
}

impl AtomicFile {
    /// Starts the file, and makes its folder if need be.
    pub fn create(path: &Path) -> Result<Self> {
        if path.exists() && !path.is_file() {
            return Err(Error::content(path, "it exists and is not a plain file"));
        }
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
        // Made by hand so that it has the permissions of any other new file.
        let partial = tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder, |path| File::create_new(path));
        let (file, partial) = partial.map_err(Error::io(path))?.into_parts();
        Ok(Self { path: path.into(), file, partial })
    }

    /// A buffered handle. Flush it before [`AtomicFile::finish`].
    pub fn writer(&self) -> Result<BufWriter<File>> {
        self.file.try_clone().map(BufWriter::new).map_err(Error::io(&self.path))
    }

    /// Forces the content to disk, then gives the file its name.
    pub fn finish(self) -> Result<()> {
        self.file.sync_all().map_err(Error::io(&self.path))?;
        self.partial.persist(&self.path).map_err(|failure| Error::io(&self.path)(failure.error))
    }
}

/// Replaces `path` with `bytes` in one step.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.file.write_all(bytes).map_err(Error::io(path))?;
    file.finish()
}
