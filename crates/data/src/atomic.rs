//! Files that appear whole or not at all.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use atomic_write_file::AtomicWriteFile;

use crate::{Error, Result};

/// A file that gets its name only when it is finished. Dropping it unfinished removes it.
///
/// On Linux's local file systems it has no name until then, so not even a kill leaves any of it. Elsewhere it is `.NAME.XXXXXX`.
#[derive(Debug)]
pub struct AtomicFile {
    path: PathBuf,
    file: AtomicWriteFile,
}

impl AtomicFile {
    /// Starts the file, and makes its folder if need be.
    pub fn create(path: &Path) -> Result<Self> {
        if path.exists() && !path.is_file() {
            return Err(Error::content(path, "it exists and is not a plain file"));
        }
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
        Ok(Self { path: path.into(), file: AtomicWriteFile::open(path).map_err(Error::io(path))? })
    }

    /// A buffered handle. Flush it before [`AtomicFile::finish`].
    pub fn writer(&self) -> Result<BufWriter<File>> {
        self.file.try_clone().map(BufWriter::new).map_err(Error::io(&self.path))
    }

    /// Forces the content to disk, then gives the file its name.
    pub fn finish(self) -> Result<()> {
        self.file.commit().map_err(Error::io(&self.path))
    }
}

/// Replaces `path` with `bytes` in one step.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.file.write_all(bytes).map_err(Error::io(path))?;
    file.finish()
}
