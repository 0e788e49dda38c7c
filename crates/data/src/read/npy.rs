//! NumPy arrays of any real dtype and either memory order.

use std::{
    fs::File,
    io::{BufReader, Read, Seek},
    path::Path,
};

use npyz::{
    DType, NpyFile, NpyHeader, Order, TypeChar,
    half::f16,
    num_complex::{Complex32, Complex64},
};

use crate::{Error, Result, Values};

/// NumPy's own reader refuses headers a fraction of this size.
const MAX_HEADER_BYTES: u32 = 1 << 16;
const RECORDS: &str = "it holds records, not plain numbers";

/// The library trusts a header's length, and its time doubles with each nested bracket.
fn check_header(start: &[u8]) -> std::result::Result<(), String> {
    let (length, rest) = match start.strip_prefix(b"\x93NUMPY") {
        _ if start.len() < 12 => return Err("it is empty or cut off".into()),
        Some([0 | 1, _, a, b, rest @ ..]) => (u16::from_le_bytes([*a, *b]).into(), rest),
        Some([_, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return Ok(()),
    };
    if length > MAX_HEADER_BYTES {
        return Err(format!("its header is longer than {MAX_HEADER_BYTES} bytes"));
    }
    // One opens the header, and one the shape.
    match rest.iter().take(length as usize).filter(|byte| b"{([".contains(byte)).count() {
        ..=2 => Ok(()),
        _ => Err(format!("{RECORDS}, or its header is damaged")),
    }
}

/// A complex array gives each value's real part, then its imaginary part.
pub(super) fn read(path: &Path, is_complex: bool) -> Result<(Vec<usize>, Values)> {
    let invalid = |cause: &dyn std::fmt::Display| Error::content(path, format!("not a readable .npy file: {cause}"));
    let mut file = BufReader::new(File::open(path).map_err(Error::io(path))?);
    let length = file.get_ref().metadata().map_err(Error::io(path))?.len();
    let mut start = Vec::new();
    file.by_ref().take(12 + u64::from(MAX_HEADER_BYTES)).read_to_end(&mut start).map_err(Error::io(path))?;
    check_header(&start).map_err(|cause| invalid(&cause))?;
    file.rewind().map_err(Error::io(path))?;
    let header = NpyHeader::from_reader(&mut file).map_err(|cause| invalid(&cause))?;
    let DType::Plain(dtype) = header.dtype() else { return Err(invalid(&RECORDS)) };
    let (shape, order) = (header.shape().to_vec(), header.order());
    let held = length - file.stream_position().map_err(Error::io(path))?;
    match shape.iter().try_fold(dtype.size_field(), |bytes, &axis| bytes.checked_mul(axis)) {
        _ if shape.is_empty() || shape.contains(&0) => {
            return Err(Error::content(path, format!("it has no rows of data: its shape is {shape:?}")));
        }
        Some(bytes) if bytes <= held => {}
        _ => return Err(invalid(&format!("it is cut off: {held} bytes of data cannot hold the shape {shape:?}"))),
    }
    let array = NpyFile::with_header(header, &mut file);
    macro_rules! read {
        ($depth:ident, $type:ty, $convert:expr) => {
            Values::$depth(
                array.into_vec::<$type>().map_err(|cause| invalid(&cause))?.into_iter().map($convert).collect(),
            )
        };
    }
    let parts = |values: Vec<[f64; 2]>| Values::F64(values.into_flattened());
    let values = match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Complex, 8) if is_complex => parts(
            array
                .into_vec::<Complex32>()
                .map_err(|cause| invalid(&cause))?
                .into_iter()
                .map(|z| [z.re.into(), z.im.into()])
                .collect(),
        ),
        (TypeChar::Complex, 16) if is_complex => parts(
            array.into_vec::<Complex64>().map_err(|cause| invalid(&cause))?.into_iter().map(|z| [z.re, z.im]).collect(),
        ),
        _ if is_complex => {
            return Err(Error::content(path, format!("expected complex numbers, but its dtype is {dtype}")));
        }
        (TypeChar::Float, 2) => read!(F32, f16, f32::from),
        (TypeChar::Float, 4) => read!(F32, f32, f32::from),
        (TypeChar::Float, 8) => read!(F64, f64, f64::from),
        (TypeChar::Int, 1) => read!(I16, i8, i16::from),
        (TypeChar::Int, 2) => read!(I16, i16, i16::from),
        (TypeChar::Int, 4) => read!(F64, i32, f64::from),
        (TypeChar::Int, 8) => read!(F64, i64, |value| value as f64),
        // The library would take them one at a time.
        (TypeChar::Uint, 1) => {
            let mut bytes = vec![0; array.len() as usize];
            file.read_exact(&mut bytes).map_err(Error::io(path))?;
            Values::U8(bytes)
        }
        (TypeChar::Uint, 2) => read!(U16, u16, u16::from),
        (TypeChar::Uint, 4) => read!(F64, u32, f64::from),
        (TypeChar::Uint, 8) => read!(F64, u64, |value| value as f64),
        (TypeChar::Bool, _) => read!(U8, bool, u8::from),
        _ => {
            return Err(Error::content(path, format!("its dtype {dtype} is not a real number of at most 64 bits")));
        }
    };
    let shape: Vec<usize> = shape.into_iter().map(|axis| axis as usize).collect();
    let size = 1 + usize::from(is_complex);
    let in_fortran_order =
        |index| shape.iter().rev().fold((index, 0), |(rest, at), axis| (rest / axis, at * axis + rest % axis)).1;
    let values = if order == Order::Fortran {
        values.permuted(|k| in_fortran_order(k / size) * size + k % size)
    } else {
        values
    };
    Ok((shape, values))
}
