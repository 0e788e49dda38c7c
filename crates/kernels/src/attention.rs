//! Self-attention among the pixels of each image, with one head (Vaswani et al. 2017).

use burn::tensor::{Tensor, activation::softmax};

use crate::{
    fused::{Kernel, apply, on_cpu},
    matrix::{Matrix, View, product},
    simd::{dot, exp, update, vectorised},
};

/// softmax(q·kᵀ/√width)·v within each run of `pixels` rows, for rows [q, k, v].
pub fn attend(qkv: Tensor<2>, pixels: usize) -> Tensor<2> {
    let (rows, width) = (qkv.dims()[0], qkv.dims()[1] / 3);
    let scale = (width as f32).sqrt().recip();
    if on_cpu(&qkv) {
        return apply(Attention { pixels, width, scale }, [qkv]);
    }
    let [q, k, v] =
        [0, 1, 2].map(|part| qkv.clone().narrow(1, part * width, width).reshape([rows / pixels, pixels, width]));
    softmax(q.matmul(k.transpose()) * scale, 2).matmul(v).reshape([rows, width])
}

#[derive(Debug)]
struct Attention {
    pixels: usize,
    width: usize,
    scale: f32,
}

impl Attention {
    /// q, k and v of each image.
    fn images<'a>(&self, qkv: &'a Matrix) -> impl Iterator<Item = [View<'a>; 3]> {
        let images = qkv.values().chunks_exact(3 * self.pixels * self.width);
        images.map(|image| [0, 1, 2].map(|part| View::new(image, self.pixels).columns(part * self.width, self.width)))
    }
}

impl Kernel for Attention {
    /// The input, and each image's softmax.
    type Saved = (Matrix, Vec<Vec<f32>>);

    fn forward(&self, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let (qkv, mut y, ones) =
            (&inputs[0], Vec::with_capacity(inputs[0].rows() * self.width), vec![1.0; self.pixels]);
        let shares = self.images(qkv).map(|[q, k, v]| {
            let mut shares = product(self.scale, q, k.t(), None);
            vectorised!({
                for row in shares.chunks_exact_mut(self.pixels) {
                    let peak = row.iter().fold(f32::MIN, |peak, &logit| if logit > peak { logit } else { peak });
                    // The floor keeps later products clear of subnormals.
                    update(
                        [],
                        [row],
                        #[inline(always)]
                        |[], [logit]| [exp((logit - peak).max(-30.0))],
                    );
                    let scale = dot(row, &ones).recip();
                    update([], [row], |[], [share]| [share * scale]);
                }
            });
            y.extend(product(1.0, View::new(&shares, self.pixels), v, None));
            shares
        });
        let shares = shares.collect();
        (Matrix::new(y, qkv.rows()), (qkv.clone(), shares))
    }

    fn backward(&self, (qkv, shares): Self::Saved, dy: Matrix, _: &[bool]) -> Vec<Option<Matrix>> {
        let (&Self { pixels, width, scale }, mut dqkv) = (self, Vec::with_capacity(qkv.values().len()));
        for (([q, k, v], shares), dy) in self.images(&qkv).zip(shares).zip(dy.values().chunks_exact(pixels * width)) {
            let dy = View::new(dy, pixels);
            let mut dlogits = product(scale, dy, v.t(), None);
            vectorised!(for (row, shares) in dlogits.chunks_exact_mut(pixels).zip(shares.chunks_exact(pixels)) {
                let mean = dot(row, shares);
                update([shares], [row], |[share], [slope]| [share * (slope - mean)]);
            });
            let [dlogits, shares] = [&dlogits, &shares].map(|square| View::new(square, pixels));
            let parts = [(dlogits, k), (dlogits.t(), q), (shares.t(), dy)].map(|(a, b)| product(1.0, a, b, None));
            for pixel in 0..pixels {
                parts.iter().for_each(|part| dqkv.extend_from_slice(&part[pixel * width..][..width]));
            }
        }
        vec![Some(Matrix::new(dqkv, qkv.rows()))]
    }
}
