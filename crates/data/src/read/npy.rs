//! NumPy arrays of any real dtype and either memory order.

use std::{
    fs::File,
    io::{BufReader, Read, Seek},
    path::{Path, PathBuf},
};

use npyz::{DType, NpyFile, NpyHeader, Order, TypeChar, half::f16};

use crate::{Error, Result, Table};

/// NumPy's own reader refuses headers a fraction of this size.
const MAX_HEADER_BYTES: u32 = 1 << 16;

/// An array of numbers, in C order.
#[derive(Clone, Debug)]
pub struct Array {
    /// The file, for messages.
    pub path: PathBuf,
    /// The length of each axis. There is at least one, and none is zero.
    pub shape: Vec<usize>,
    /// The values.
    pub values: Vec<f64>,
    single_precision: bool,
}

impl Array {
    /// Reads a `.npy` file.
    pub fn read(path: &Path) -> Result<Self> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::content(path, format!("not a readable .npy file: {cause}"));
        let mut file = BufReader::new(File::open(path).map_err(Error::io(path))?);
        let length = file.get_ref().metadata().map_err(Error::io(path))?.len();
        let mut start = [0; 12];
        file.read_exact(&mut start).map_err(|_| invalid(&"it is empty or cut off"))?;
        if start.starts_with(b"\x93NUMPY")
            && start[6] > 1
            && u32::from_le_bytes([start[8], start[9], start[10], start[11]]) > MAX_HEADER_BYTES
        {
            return Err(invalid(&format!("its header is longer than {MAX_HEADER_BYTES} bytes")));
        }
        file.rewind().map_err(Error::io(path))?;
        let header = NpyHeader::from_reader(&mut file).map_err(|cause| invalid(&cause))?;
        let DType::Plain(dtype) = header.dtype() else { return Err(invalid(&"it holds records, not plain numbers")) };
        let (shape, order) = (header.shape().to_vec(), header.order());
        let held = length - file.stream_position().map_err(Error::io(path))?;
        match shape.iter().try_fold(dtype.size_field(), |bytes, &axis| bytes.checked_mul(axis)) {
            _ if shape.is_empty() || shape.contains(&0) => {
                return Err(Error::content(path, format!("it has no rows of data: its shape is {shape:?}")));
            }
            Some(bytes) if bytes <= held => {}
            _ => return Err(invalid(&format!("it is cut off: {held} bytes of data cannot hold the shape {shape:?}"))),
        }
        let file = NpyFile::with_header(header, file);
        macro_rules! read {
            ($type:ty) => {
                read!($type, |value| value as f64)
            };
            ($type:ty, $convert:expr) => {
                file.into_vec::<$type>().map_err(|cause| invalid(&cause))?.into_iter().map($convert).collect()
            };
        }
        let values: Vec<f64> = match (dtype.type_char(), dtype.size_field()) {
            (TypeChar::Float, 2) => read!(f16, f64::from),
            (TypeChar::Float, 4) => read!(f32),
            (TypeChar::Float, 8) => read!(f64, std::convert::identity),
            (TypeChar::Int, 1) => read!(i8),
            (TypeChar::Int, 2) => read!(i16),
            (TypeChar::Int, 4) => read!(i32),
            (TypeChar::Int, 8) => read!(i64),
            (TypeChar::Uint, 1) => read!(u8),
            (TypeChar::Uint, 2) => read!(u16),
            (TypeChar::Uint, 4) => read!(u32),
            (TypeChar::Uint, 8) => read!(u64),
            (TypeChar::Bool, _) => read!(bool, f64::from),
            _ => {
                return Err(Error::content(path, format!("its dtype {dtype} is not a real number of at most 64 bits")));
            }
        };
        let shape: Vec<usize> = shape.into_iter().map(|axis| axis as usize).collect();
        let values = if order == Order::Fortran { to_c_order(&values, &shape) } else { values };
        let single_precision = dtype.type_char() == TypeChar::Float && dtype.size_field() <= 4;
        Ok(Self { path: path.into(), shape, values, single_precision })
    }

    /// The number of values in each entry of the first axis.
    pub fn width(&self) -> usize {
        self.values.len() / self.shape[0]
    }

    /// Refuses NaN and infinity, naming the first.
    pub fn finite(self) -> Result<Self> {
        match self.values.iter().position(|value| !value.is_finite()) {
            Some(at) => {
                let (row, entry) = (at / self.width() + 1, at % self.width() + 1);
                Err(Error::content(
                    &self.path,
                    format!("row {row}, entry {entry}: {} is not a finite number", self.values[at]),
                ))
            }
            None => Ok(self),
        }
    }

    /// A table with the columns x0, x1, …
    pub(crate) fn into_table(self) -> Result<Table> {
        Table::check_width(&self.path, self.width())?;
        let mut table = Table::with_names(&self.path, (0..self.width()).map(|column| format!("x{column}")).collect())?;
        for row in self.values.chunks_exact(self.width()) {
            for (cells, &value) in table.columns.iter_mut().zip(row) {
                // At its own precision, a float32 0.1 has one decimal and not seventeen.
                if self.single_precision {
                    cells.push(format_args!("{:?}", value as f32))
                } else {
                    cells.push(format_args!("{value:?}"))
                }
            }
        }
        Ok(table)
    }
}

fn to_c_order(values: &[f64], shape: &[usize]) -> Vec<f64> {
    let source =
        |index| shape.iter().rev().fold((index, 0), |(rest, at), axis| (rest / axis, at * axis + rest % axis)).1;
    (0..values.len()).map(|index| values[source(index)]).collect()
}
