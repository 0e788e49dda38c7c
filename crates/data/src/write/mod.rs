//! One streaming writer for each file format.

mod csv;
mod npy;
mod parquet;

use std::io;

pub(crate) use self::csv::unguard;
pub use self::{
    csv::CsvWriter,
    npy::{NpyWriter, write_complex},
    parquet::ParquetWriter,
};

/// Takes rows a batch at a time, so that memory does not grow with their number.
pub trait RowWriter {
    /// Writes whole rows, one after another, with a value for each of the writer's headings.
    fn write(&mut self, values: &[f64]) -> io::Result<()>;

    /// Ends the file and flushes it.
    fn finish(self: Box<Self>) -> io::Result<()>;
}
