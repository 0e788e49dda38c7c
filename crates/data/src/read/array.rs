//! Arrays of numbers, whatever file they came from.

use std::path::{Path, PathBuf};

use super::{extension, idx, npy};
use crate::{Error, Result, Table, Values};

/// Whether the name is that of a `.npy` or an idx file.
pub fn is_array(path: &Path) -> bool {
    !path.is_dir() && (extension(path) == "npy" || idx::is_named(path))
}

/// An array in C order, at its file's own depth.
#[derive(Clone, Debug)]
pub struct Stack {
    /// The file, for messages.
    pub path: PathBuf,
    /// The length of each axis. There is at least one, and none is zero.
    pub shape: Vec<usize>,
    /// The values.
    pub values: Values,
}

impl Stack {
    /// Reads an idx file, or else a `.npy` file.
    pub fn read(path: &Path) -> Result<Self> {
        let (shape, values) = if idx::is_named(path) { idx::read(path) } else { npy::read(path, false) }?;
        Ok(Self { path: path.into(), shape, values })
    }

    /// The number of values in each entry of the first axis.
    pub fn width(&self) -> usize {
        self.shape[1..].iter().product()
    }

    /// One entry of the first axis.
    pub fn row(&self, index: usize) -> Vec<f64> {
        self.values.get(index * self.width()..(index + 1) * self.width())
    }

    /// Refuses NaN and infinity, naming the first.
    pub fn finite(self) -> Result<Self> {
        if self.values.bits().is_none() {
            (self.values.rows(self.width()).enumerate())
                .try_for_each(|(row, values)| check_finite(&self.path, row, &values))?;
        }
        Ok(self)
    }
}

fn check_finite(path: &Path, row: usize, values: &[f64]) -> Result<()> {
    match values.iter().position(|value| !value.is_finite()) {
        Some(at) => Err(Error::content(
            path,
            format!("row {}, entry {}: {} is not a finite number", row + 1, at + 1, values[at]),
        )),
        None => Ok(()),
    }
}

/// An array in C order, in double precision.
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

impl From<Stack> for Array {
    fn from(Stack { path, shape, values }: Stack) -> Self {
        let single_precision = matches!(values, Values::F32(_));
        let values = if let Values::F64(values) = values { values } else { values.get(0..values.len()) };
        Self { path, shape, values, single_precision }
    }
}

impl Array {
    /// Reads a `.npy` or an idx file.
    pub fn read(path: &Path) -> Result<Self> {
        Stack::read(path).map(Self::from)
    }

    /// Reads a `.npy` file of complex numbers. Each is two values: its real part, then its imaginary part.
    pub fn read_complex(path: &Path) -> Result<Self> {
        npy::read(path, true).map(|(shape, values)| Stack { path: path.into(), shape, values }.into())
    }

    /// The number of values in each entry of the first axis.
    pub fn width(&self) -> usize {
        self.values.len() / self.shape[0]
    }

    /// Refuses NaN and infinity, naming the first.
    pub fn finite(self) -> Result<Self> {
        (self.values.chunks_exact(self.width()).enumerate())
            .try_for_each(|(row, values)| check_finite(&self.path, row, values))?;
        Ok(self)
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
