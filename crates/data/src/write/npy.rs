//! NumPy arrays of float32 or complex64.

use std::{
    io::{self, Write},
    path::Path,
};

use npyz::{WriterBuilder, num_complex::Complex32};

use crate::{Error, Result, RowWriter, write_atomically};

/// Writes an array whose shape is known from the start.
pub struct NpyWriter<W: Write>(npyz::NpyWriter<f32, W>);

impl<W: Write> NpyWriter<W> {
    /// Writes the header.
    pub fn new(out: W, shape: &[u64]) -> io::Result<Self> {
        npyz::WriteOptions::new().default_dtype().shape(shape).writer(out).begin_nd().map(Self)
    }
}

impl<W: Write> RowWriter for NpyWriter<W> {
    fn write(&mut self, values: &[f64]) -> io::Result<()> {
        self.0.extend(values.iter().map(|&value| value as f32))
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.0.finish()
    }
}

/// Writes an array of complex numbers, each given as its real part and then its imaginary part.
pub fn write_complex(path: &Path, shape: &[usize], values: &[f64]) -> Result<()> {
    let (mut bytes, shape) = (Vec::new(), shape.iter().map(|&axis| axis as u64).collect::<Vec<_>>());
    let written =
        npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd().and_then(|mut writer| {
            writer.extend(values.as_chunks().0.iter().map(|&[re, im]| Complex32::new(re as f32, im as f32)))?;
            writer.finish()
        });
    written.map_err(Error::io(path)).and_then(|()| write_atomically(path, &bytes))
}
