//! Moving matrices between the host and a device.

use std::cell::Cell;

use burn::tensor::{Device, Tensor, TensorData};

thread_local! {
    static READ_BACKS: Cell<u64> = const { Cell::new(0) };
}

/// Puts row-major `values` on `device`, as a matrix of `rows` rows.
pub fn upload(values: Vec<f32>, rows: usize, device: &Device) -> Tensor<2> {
    let columns = values.len() / rows;
    Tensor::from_data(TensorData::new(values, [rows, columns]), device)
}

/// Reads a matrix back, row-major. On a GPU this waits for all queued work.
pub fn download(matrix: Tensor<2>) -> Vec<f32> {
    READ_BACKS.set(READ_BACKS.get() + 1);
    matrix.try_into_vec_as().expect("the device holds a float matrix")
}

/// How often this thread has called [`download`], which is the only way that tiltflow reads a tensor.
pub fn read_backs() -> u64 {
    READ_BACKS.get()
}
