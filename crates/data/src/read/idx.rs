//! The idx format of MNIST and its kin: two zero bytes, a type, the number of axes, their lengths, then big-endian values.

use std::{fs::File, io::Read, path::Path};

use flate2::read::MultiGzDecoder;

use super::extension;
use crate::{Error, Result, Values};

const MAX_BYTES: u64 = 1 << 33;

/// Names such as `train-images-idx3-ubyte.gz`, `train-images.idx3-ubyte` and `labels.idx`.
pub(super) fn is_named(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz");
    let last = name.rsplit('.').next().unwrap_or(name);
    last.ends_with("ubyte")
        || last.split(['-', '_']).any(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()) == "idx")
}

pub(super) fn read(path: &Path) -> Result<(Vec<usize>, Values)> {
    let invalid = |cause: &dyn std::fmt::Display| Error::content(path, format!("not a readable idx file: {cause}"));
    let file = File::open(path).map_err(Error::io(path))?;
    let mut file: Box<dyn Read> =
        if extension(path) == "gz" { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    // Memory follows what the file holds, never what it claims.
    let mut take = |count: u64| {
        let mut bytes = Vec::new();
        file.by_ref().take(count).read_to_end(&mut bytes).map_err(|cause| invalid(&cause))?;
        Ok(bytes)
    };
    let (code, size, axes) = match take(4)?[..] {
        [0, 0, code @ (0x08 | 0x09), axes @ 1..=255] => (code, 1, axes),
        [0, 0, code @ 0x0b, axes @ 1..=255] => (code, 2, axes),
        [0, 0, code @ (0x0c | 0x0d), axes @ 1..=255] => (code, 4, axes),
        [0, 0, code @ 0x0e, axes @ 1..=255] => (code, 8, axes),
        [0x1f, 0x8b, ..] => return Err(invalid(&"it is gzipped, and its name does not end in .gz")),
        _ => return Err(invalid(&"it is empty, or does not start as one")),
    };
    let shape = decode(&take(4 * u64::from(axes))?, |bytes| u32::from_be_bytes(bytes) as usize);
    let claimed = shape.iter().fold(size, |bytes: u64, &axis| bytes.saturating_mul(axis as u64));
    if shape.len() < axes.into() || !(1..=MAX_BYTES).contains(&claimed) {
        return Err(invalid(&format!(
            "its header is cut off, or its shape {shape:?} is empty or over {MAX_BYTES} bytes"
        )));
    }
    // Reading past the end has gzip verify its checksum.
    let bytes = take(claimed + 1)?;
    if bytes.len() as u64 != claimed {
        let fault = if bytes.len() as u64 > claimed { "too long" } else { "cut off" };
        return Err(invalid(&format!("it is {fault}: the shape {shape:?} needs {claimed} bytes of data")));
    }
    let values = match code {
        0x08 => Values::U8(bytes),
        0x09 => Values::I16(decode(&bytes, |bytes| i8::from_be_bytes(bytes).into())),
        0x0b => Values::I16(decode(&bytes, i16::from_be_bytes)),
        0x0c => Values::F64(decode(&bytes, |bytes| i32::from_be_bytes(bytes).into())),
        0x0d => Values::F32(decode(&bytes, f32::from_be_bytes)),
        _ => Values::F64(decode(&bytes, f64::from_be_bytes)),
    };
    Ok((shape, values))
}

fn decode<T, const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().copied().map(value).collect()
}
