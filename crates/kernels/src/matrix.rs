//! CPU tensors as row-major slices, and their products.
#![allow(unsafe_code)]

use burn::{
    backend::{Flex, flex::FlexTensor as Primitive},
    tensor::{Tensor, TensorData},
};

use crate::transpose::transpose;

/// A contiguous matrix that shares its memory with the tensor it came from.
#[derive(Clone, Debug)]
pub(crate) struct Matrix(Primitive);

impl Matrix {
    pub fn new(values: Vec<f32>, rows: usize) -> Self {
        let columns = values.len() / rows;
        Self(Primitive::from_data(TensorData::new(values, [rows, columns])))
    }

    pub fn rows(&self) -> usize {
        self.0.layout().shape()[0]
    }

    pub fn columns(&self) -> usize {
        self.0.layout().shape()[1]
    }

    pub fn values(&self) -> &[f32] {
        self.0.as_slice().expect("contiguous f32")
    }

    /// Copies first if the memory is shared.
    pub fn values_mut(&mut self) -> &mut [f32] {
        let (start, end) = self.0.layout().contiguous_offsets().expect("contiguous");
        &mut self.0.storage_mut()[start..end]
    }

    pub fn times(mut self, factor: f32) -> Self {
        if factor != 1.0 {
            self.values_mut().iter_mut().for_each(|value| *value *= factor);
        }
        self
    }

    pub fn view(&self) -> View<'_> {
        View::new(self.values(), self.rows())
    }
}

impl From<Primitive> for Matrix {
    fn from(primitive: Primitive) -> Self {
        Self(if primitive.is_contiguous() { primitive } else { primitive.to_contiguous() })
    }
}

impl From<Tensor<2>> for Matrix {
    fn from(tensor: Tensor<2>) -> Self {
        tensor.try_into_primitive::<Flex>().expect("a CPU tensor").into()
    }
}

impl From<Matrix> for Primitive {
    fn from(matrix: Matrix) -> Self {
        matrix.0
    }
}

impl From<Matrix> for Tensor<2> {
    fn from(matrix: Matrix) -> Self {
        Tensor::from_primitive::<Flex>(matrix.0)
    }
}

/// A matrix or its transpose. The strides never reach past `values`.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> View<'a> {
    pub fn new(values: &'a [f32], rows: usize) -> Self {
        let columns = values.len() / rows;
        Self { values, shape: [rows, columns], strides: [columns, 1] }
    }

    /// `count` columns from `start`, of a view that is not transposed.
    pub fn columns(self, start: usize, count: usize) -> Self {
        assert!(self.strides[1] == 1 && start + count <= self.shape[1], "the columns are outside the view");
        Self { values: &self.values[start..], shape: [self.shape[0], count], ..self }
    }

    pub fn t(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }
}

/// a·bᵀ, row-major. Whichever side has fewer values to move is transposed.
pub(crate) fn product_with_transpose(a: &Matrix, b: &Matrix) -> Vec<f32> {
    let flipped =
        |x: &Matrix, y: &Matrix| product(1.0, x.view(), View::new(&transpose(y.values(), y.rows()), y.columns()), None);
    if b.values().len() <= a.values().len() + a.rows() * b.rows() {
        flipped(a, b)
    } else {
        transpose(&flipped(b, a), b.rows())
    }
}

/// keep·c + scale·a·b, row-major, where `start` is (keep, c).
pub(crate) fn product(scale: f32, a: View, b: View, start: Option<(f32, Vec<f32>)>) -> Vec<f32> {
    let ([m, k], [depth, n]) = (a.shape, b.shape);
    assert_eq!(k, depth, "the inner sizes differ");
    let accumulate = start.is_some();
    let (keep, mut c) = start.unwrap_or_else(|| (0.0, Vec::with_capacity(m * n)));
    assert!(!accumulate || c.len() == m * n, "the addend has another shape");
    let ([a_row, a_column], [b_row, b_column]) = (a.strides.map(|s| s as isize), b.strides.map(|s| s as isize));
    // SAFETY: both views stay inside their slices, and `c` has room for m·n values. gemm writes
    // all of them, and reads them only when `accumulate` says that they are initialised.
    unsafe {
        #[rustfmt::skip]
        gemm::gemm(
            m, n, k,
            c.as_mut_ptr(), 1, n as isize, accumulate,
            a.values.as_ptr(), a_column, a_row,
            b.values.as_ptr(), b_column, b_row,
            keep, scale, false, false, false, gemm::Parallelism::None,
        );
        c.set_len(m * n);
    }
    c
}
