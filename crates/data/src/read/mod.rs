//! One reader for each file format.

mod array;
mod csv;
mod header;
mod idx;
mod npy;
mod parquet;

use std::{fs::File, io::Read, path::Path};

pub use self::array::{Array, Stack, is_array};
pub(crate) use self::{csv::csv, parquet::parquet};
use crate::{Error, Result};

const MAX_TEXT_BYTES: u64 = 1 << 35;

/// A path's extension in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A text file in UTF-8, or in UTF-16 with a byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let (file, mut bytes) = (File::open(path).map_err(Error::io(path))?, Vec::new());
    if file.metadata().map_err(Error::io(path))?.len() > MAX_TEXT_BYTES {
        return Err(Error::content(path, format!("it is over the limit of {MAX_TEXT_BYTES} bytes of text")));
    }
    let mut decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    decoded.read_to_end(&mut bytes).map_err(Error::io(path))?;
    String::from_utf8(bytes).map_err(|fault| {
        let line = fault.as_bytes()[..fault.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        Error::content(path, format!("line {line} is not UTF-8 text: save the file as UTF-8"))
    })
}
