//! The training loss as one operation.

use burn::tensor::{Tensor, activation::log_softmax};

use crate::{
    Layout,
    fused::{Kernel, apply, on_cpu},
    matrix::Matrix,
    simd::{dot, vectorised},
};

/// Half the squared error of the real values plus the cross-entropy of each block of logits,
/// summed over all rows, as `[1, 1]`. `target` is a constant whose blocks each sum to 1.
pub fn summed_loss(output: Tensor<2>, target: Tensor<2>, layout: &Layout) -> Tensor<2> {
    if on_cpu(&output) {
        return apply(Loss(layout.clone(), target.into()), [output]);
    }
    let (reals, logits) = (layout.reals(), layout.width() - layout.reals());
    let output = layout.map_blocks(output, |block| log_softmax(block, 1));
    let part = |start, width| (output.clone().narrow(1, start, width), target.clone().narrow(1, start, width));
    let squared = (reals > 0).then(|| part(0, reals)).map(|(output, target)| (output - target).square() * 0.5);
    let surprise = (logits > 0).then(|| part(reals, logits)).map(|(output, target)| -(output * target));
    Tensor::cat(squared.into_iter().chain(surprise).collect(), 1).sum().reshape([1, 1])
}

#[derive(Debug)]
struct Loss(Layout, Matrix);

impl Kernel for Loss {
    /// The loss's gradient, which for both terms is the prediction less the target.
    type Saved = Matrix;

    fn forward(&self, inputs: &[Matrix]) -> (Matrix, Matrix) {
        let (Self(layout, target), output) = (self, &inputs[0]);
        let (reals, width) = (layout.reals(), layout.width());
        let (mut errors, mut peaks, mut loss) = (output.values().to_vec(), Vec::new(), 0.0);
        vectorised!(for (error, target) in errors.chunks_exact_mut(width).zip(target.values().chunks_exact(width)) {
            let mut surprise = -dot(&error[reals..], &target[reals..]);
            layout.softmax(error, &mut peaks, |_, peak, sum| surprise += peak + sum.ln());
            error.iter_mut().zip(target).for_each(|(error, target)| *error -= target);
            loss += f64::from(surprise + 0.5 * dot(&error[..reals], &error[..reals]));
        });
        (Matrix::new(vec![loss as f32], 1), Matrix::new(errors, output.rows()))
    }

    fn backward(&self, errors: Matrix, dy: Matrix, _: &[bool]) -> Vec<Option<Matrix>> {
        vec![Some(errors.times(dy.values()[0]))]
    }
}
