//! Moving matrices between the host and a device.

use std::cell::Cell;

use burn::tensor::{Device, Tensor, TensorData};
use rayon::prelude::*;

use crate::{Stream, fused::is_cpu};

/// Fewer values than this are not worth handing to another thread.
const GRAIN: usize = 1 << 14;

thread_local! {
    static READ_BACKS: Cell<u64> = const { Cell::new(0) };
}

/// Puts row-major `values` on `device`, as a matrix of `rows` rows.
pub fn upload(values: Vec<f32>, rows: usize, device: &Device) -> Tensor<2> {
    let columns = values.len() / rows;
    Tensor::from_data(TensorData::new(values, [rows, columns]), device)
}

/// A matrix with a row of `width` values for each item. A GPU's one lane has every host thread help to `fill` them.
pub fn upload_rows<I: Send>(
    items: Vec<I>,
    width: usize,
    device: &Device,
    fill: impl Fn(I, &mut [f32]) + Sync,
) -> Tensor<2> {
    let (rows, mut values) = (items.len(), vec![0.0; items.len() * width]);
    if is_cpu(device) {
        values.chunks_exact_mut(width).zip(items).for_each(|(row, item)| fill(item, row));
    } else {
        let rows = values.par_chunks_exact_mut(width).zip(items).with_min_len(GRAIN.div_ceil(width));
        rows.for_each(|(row, item)| fill(item, row));
    }
    upload(values, rows, device)
}

/// A row of `width` standard normal values from each stream.
pub fn normals(streams: &mut [Stream], width: usize, device: &Device) -> Tensor<2> {
    upload_rows(streams.iter_mut().collect(), width, device, |stream, row| row.fill_with(|| stream.normal()))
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
