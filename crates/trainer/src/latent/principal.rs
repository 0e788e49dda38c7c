//! Principal components, by subspace iteration (Halko et al. 2011).

use nalgebra::DMatrix;
use tiltflow_data::Encoded;
use tiltflow_kernels::{Activation::Identity, Engine, Purpose, Stream, dense, download, upload};

const PASSES: usize = 6;
/// Further axes that are followed, so that the last of those wanted settle too.
const SPARE: usize = 12;
/// The values that the rows looked at may hold, and the fewest and most such rows.
const SAMPLE: (usize, [usize; 2]) = (1 << 26, [4096, 50_000]);

/// The first `count` principal axes of some `rows`, each of `width` values, as a row-major `[width, count]`.
/// The last `carried` values of a row take no part.
pub fn principal_axes(
    engine: &Engine,
    encoded: &Encoded,
    rows: &[usize],
    [width, carried]: [usize; 2],
    count: usize,
) -> Vec<f32> {
    let (device, followed) = (engine.device(), (count + SPARE).min(width - carried));
    let stride = rows.len().div_ceil((SAMPLE.0 / width).clamp(SAMPLE.1[0], SAMPLE.1[1]));
    let rows: Vec<usize> = rows.iter().copied().step_by(stride).collect();
    let parts: Vec<&[usize]> = rows.chunks(rows.len().div_ceil(16)).collect();
    let mut stream = Stream::new(0, Purpose::Weights);
    let mut image = DMatrix::from_fn(width, followed, |_, _| f64::from(stream.normal()));
    let mut axes = image.clone();
    for _ in 0..PASSES {
        image.rows_mut(width - carried, carried).fill(0.0);
        axes = image.qr().q();
        let basis = upload(axes.transpose().iter().map(|&value| value as f32).collect(), width, device);
        // Each part gives its rows' scatter times the basis, and their sum.
        let sums = engine.map(parts.clone(), |part| {
            let products = part.chunks(256).map(|rows| {
                let x = upload(encoded.draw_fixed(rows, |row| stream.child(row as u64)), rows.len(), device);
                let scores = dense(Identity, x.clone(), &basis, []);
                let with_ones =
                    burn::tensor::Tensor::cat(vec![scores, upload(vec![1.0; rows.len()], rows.len(), device)], 1);
                dense(Identity, with_ones.transpose(), &x, [])
            });
            download(products.reduce(|sum, product| sum + product).expect("a part has rows"))
        });
        let sum: DMatrix<f64> = sums.into_iter().map(|sum| DMatrix::from_vec(width, followed + 1, sum).cast()).sum();
        image =
            sum.columns(0, followed) - sum.column(followed) * sum.column(followed).tr_mul(&axes) / rows.len() as f64;
    }
    let parts = axes.tr_mul(&image).symmetric_eigen();
    let mut order: Vec<usize> = (0..followed).collect();
    order.sort_by(|&a, &b| parts.eigenvalues[b].total_cmp(&parts.eigenvalues[a]));
    (axes * parts.eigenvectors.select_columns(&order[..count])).transpose().iter().map(|&value| value as f32).collect()
}

/// How many directions some rows really use: the exponential of the entropy of their singular values
/// (Roy and Vetterli 2007). It is 0 if they are all the same.
pub fn effective_rank(rows: &[f32], width: usize) -> f64 {
    let mut x = DMatrix::from_column_slice(width, rows.len() / width, rows).cast::<f64>();
    let (mean, size) = (x.column_mean(), x.norm());
    x.column_iter_mut().for_each(|mut row| row -= &mean);
    let values = (&x * x.transpose()).symmetric_eigenvalues().map(|value| value.max(0.0).sqrt());
    let entropy: f64 = values
        .iter()
        .map(|value| value / values.sum())
        .filter(|&share| share > 0.0)
        .map(|share| -share * share.ln())
        .sum();
    if x.norm() > 1e-5 * size { entropy.exp() } else { 0.0 }
}
