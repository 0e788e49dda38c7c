//! Rows as points.

/// Row-major finite values, with at least one row and one column.
#[derive(Clone, Debug)]
pub struct Points {
    values: Vec<f32>,
    width: usize,
}

impl Points {
    /// `width` values to a row.
    pub fn new(values: Vec<f32>, width: usize) -> Self {
        assert!(!values.is_empty() && values.len().is_multiple_of(width), "the values do not make whole rows");
        Self { values, width }
    }

    /// The length of a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The rows.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(self.width)
    }
}
