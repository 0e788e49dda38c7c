//! The hand-written gradients against finite differences, and the optimisers against their definitions.

use burn::tensor::{Device, Tensor};
use tiltflow_kernels::{
    Activation, Layout, Purpose, Rates, Slots, Stream, adamw, block_softmax, dense, download, muon, summed_loss, upload,
};

fn normal(seed: u64, rows: usize, columns: usize) -> Tensor<2> {
    upload(Stream::new(seed, Purpose::Weights).normals(rows * columns).collect(), rows, &Device::flex())
}

/// Compares each input's gradient with central differences along random directions.
fn check_gradients(inputs: &[Tensor<2>], f: impl Fn(&[Tensor<2>]) -> Tensor<2>) {
    let [rows, columns] = f(inputs).dims();
    let weights = normal(99, rows, columns);
    let dot = |a: Tensor<2>, b: &Tensor<2>| {
        download(a).iter().zip(download(b.clone())).map(|(&a, b)| f64::from(a) * f64::from(b)).sum::<f64>()
    };
    let tracked: Vec<_> = inputs.iter().map(|input| input.clone().autodiff().require_grad()).collect();
    let gradients = (f(&tracked) * weights.clone()).backward();
    for (index, input) in tracked.iter().enumerate() {
        for seed in 100..103 {
            let direction = normal(seed, input.dims()[0], input.dims()[1]);
            let moved = |step: f32| {
                let mut inputs = inputs.to_vec();
                inputs[index] = inputs[index].clone() + direction.clone() * step;
                dot(f(&inputs), &weights)
            };
            let (expected, found) =
                ((moved(0.004) - moved(-0.004)) / 0.008, dot(input.grad(&gradients).unwrap(), &direction));
            assert!(
                (expected - found).abs() < 0.02 + 0.003 * expected.abs(),
                "input {index}: {found} against {expected}"
            );
        }
    }
}

#[test]
fn dense_gradients_match_finite_differences() {
    // The shapes take both ways of transposing, and both whole and partial vectors.
    for (rows, width, outputs) in [(1, 6, 3), (5, 38, 41), (70, 4, 2), (19, 64, 17)] {
        for activation in [Activation::Identity, Activation::Norm, Activation::Gate] {
            let inner = if activation == Activation::Gate { width / 2 } else { width };
            let inputs =
                [normal(1, rows, width), normal(2, inner, outputs), normal(3, 1, outputs), normal(4, rows, outputs)];
            check_gradients(&inputs, |x| dense(activation, x[0].clone(), &x[1], [&x[2], &x[3]]));
            check_gradients(&inputs[..2], |x| dense(activation, x[0].clone(), &x[1], []));
        }
    }
}

#[test]
fn dense_matches_the_tensor_expression() {
    let (x, w, bias, residual) = (normal(1, 9, 40), normal(2, 20, 33), normal(3, 1, 33), normal(4, 9, 33));
    let gated = burn::tensor::activation::silu(x.clone().narrow(1, 0, 20)) * x.clone().narrow(1, 20, 20);
    let expected = gated.matmul(w.clone()) + bias.clone() + residual.clone();
    assert!(
        download(dense(Activation::Gate, x, &w, [&bias, &residual]) - expected).iter().all(|error| error.abs() < 1e-4)
    );
}

#[test]
fn softmax_and_loss_gradients_match_finite_differences() {
    let layout = Layout::new(3, &[2, 21, 5]);
    let (x, target) = (normal(1, 6, layout.width()), block_softmax(normal(2, 6, layout.width()), &layout));
    check_gradients(std::slice::from_ref(&x), |x| block_softmax(x[0].clone(), &layout));
    check_gradients(&[x], |x| summed_loss(x[0].clone(), target.clone(), &layout));
}

#[test]
fn the_loss_is_half_a_squared_error_plus_a_cross_entropy() {
    let row = |values: [f32; 3]| upload(values.into(), 1, &Device::flex());
    let loss = download(summed_loss(row([3.0, 0.0, 3f32.ln()]), row([1.0, 1.0, 0.0]), &Layout::new(1, &[2])))[0];
    assert!((loss - (2.0 + 4f32.ln())).abs() < 1e-5);
}

const RATES: Rates = Rates { rate: 0.1, decay: 0.5, averaging: 0.25, step: 1, scale: 0.5 };

#[test]
fn the_first_adamw_step_follows_the_sign_of_the_summed_gradient() {
    let (weight, parts) = (normal(1, 7, 45), [normal(2, 7, 45), normal(3, 7, 45)]);
    let expected = weight.clone() * 0.95 - (parts[0].clone() + parts[1].clone()).sign() * 0.1;
    let slots = adamw(Slots::new(weight.clone()), parts.into(), RATES);
    assert!(download(slots.weight - expected.clone()).iter().all(|error| error.abs() < 1e-4));
    assert!(download(slots.average - weight * 0.75 - expected * 0.25).iter().all(|error| error.abs() < 1e-4));
}

#[test]
fn a_muon_step_is_nearly_orthogonal_and_goes_downhill() {
    for (rows, columns) in [(16, 64), (64, 16)] {
        let gradient = normal(1, rows, columns);
        let step = muon(Slots::new(gradient.zeros_like()), vec![gradient.clone()], RATES).weight / (0.1 * 0.2 * 8.0);
        assert!(download(step.clone() * gradient).iter().sum::<f32>() < 0.0);
        let step = if rows < columns { step } else { step.transpose() };
        let gram = download(step.clone().matmul(step.transpose()) - Tensor::eye(16, &Device::flex()));
        assert!(gram.iter().all(|error| error.abs() < 0.7), "{gram:?}");
    }
}

#[test]
fn streams_are_standard_normal_and_independent() {
    let root = Stream::new(0, Purpose::Sample);
    let pairs: Vec<(f32, f32)> = (0..100_000).map(|k| (root.child(k).normal(), root.child(k + 1).normal())).collect();
    let mean = |f: fn(&(f32, f32)) -> f32| pairs.iter().map(f).sum::<f32>() / pairs.len() as f32;
    assert!(
        mean(|(a, _)| *a).abs() < 0.01
            && (mean(|(a, _)| a * a) - 1.0).abs() < 0.02
            && mean(|(a, b)| a * b).abs() < 0.01
    );
}
