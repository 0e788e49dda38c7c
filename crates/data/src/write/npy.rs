//! NumPy arrays of float32.

use std::io::{self, Write};

use npyz::WriterBuilder;

use crate::RowWriter;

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
