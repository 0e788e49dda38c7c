//! The hand-written gradients against finite differences, and the optimisers against their definitions.

use burn::tensor::{Device, Tensor};
use tiltflow_kernels::{
    Activation, Grid, Layout, Purpose, Rates, Slots, Stream, adamw, attend, block_softmax, count_loss, dense, download,
    muon, residual_block, summed_loss, upload,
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
        for activation in [Activation::Identity, Activation::Norm, Activation::Squash, Activation::Gate] {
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
fn an_addend_with_fewer_rows_repeats() {
    let inputs = [normal(1, 6, 4), normal(2, 4, 5), normal(3, 3, 5)];
    let layer = |x: &[Tensor<2>]| dense(Activation::Identity, x[0].clone(), &x[1], [&x[2]]);
    let expected = inputs[0].clone().matmul(inputs[1].clone()) + Tensor::cat(vec![inputs[2].clone(); 2], 0);
    assert!(download(layer(&inputs) - expected).iter().all(|error| error.abs() < 1e-5));
    check_gradients(&inputs, layer);
}

/// Images, height, width, channels and the convolution's outputs.
/// They take every size of tile, partial tiles, several blocks each way, and a last group with fewer images.
const BLOCKS: [[usize; 5]; 6] =
    [[1, 1, 1, 2, 6], [2, 3, 5, 3, 16], [3, 4, 1, 17, 32], [3, 9, 8, 16, 48], [2, 21, 10, 20, 80], [1, 3, 3, 64, 128]];

fn block_inputs([images, height, width, channels, hidden]: [usize; 5]) -> [Tensor<2>; 4] {
    let matrix = |seed, rows: usize, columns| normal(seed, rows, columns) / (rows as f32).sqrt();
    [
        normal(1, images * height * width, channels),
        matrix(2, 9 * channels, hidden),
        normal(3, images, hidden),
        matrix(4, hidden / 2, channels),
    ]
}

fn block(x: &[Tensor<2>], [_, height, width, ..]: [usize; 5]) -> Tensor<2> {
    residual_block(x[0].clone(), Grid { height, width }, [&x[1], &x[2], &x[3]])
}

#[test]
fn a_residual_block_matches_its_definition() {
    for sizes @ [_, height, width, channels, hidden] in BLOCKS {
        let inputs = block_inputs(sizes);
        let [x, up, bias] = [0, 1, 2].map(|k| download(inputs[k].clone()));
        let convolved = |k: usize| {
            let (pixel, output) = (k / hidden, k % hidden);
            let (image, row, column) = (pixel / (height * width), pixel / width % height, pixel % width);
            let term = |k: usize| {
                let (row, column) =
                    ((row + k / channels / 3).wrapping_sub(1), (column + k / channels % 3).wrapping_sub(1));
                let x = (row < height && column < width)
                    .then(|| x[((image * height + row) * width + column) * channels + k % channels])?;
                Some(x / (1.0 + x * x / 4.0).sqrt() * up[k * hidden + output])
            };
            bias[image * hidden + output] + (0..9 * channels).filter_map(term).sum::<f32>()
        };
        let rows = x.len() / channels;
        let expected = dense(
            Activation::Gate,
            upload((0..rows * hidden).map(convolved).collect(), rows, &Device::flex()),
            &inputs[3],
            [&inputs[0]],
        );
        assert!(download(block(&inputs, sizes) - expected).iter().all(|error| error.abs() < 1e-4), "{sizes:?}");
    }
}

#[test]
fn a_residual_blocks_gradients_match_finite_differences() {
    for sizes in BLOCKS {
        // Small directions keep the differences within the weights' own scale.
        let inputs = block_inputs(sizes).map(|input| input * 10.0);
        check_gradients(&inputs, |x| block(&x.iter().map(|x| x.clone() / 10.0).collect::<Vec<_>>(), sizes));
    }
}

#[test]
fn folding_pads_and_unfolding_undoes_it() {
    let (grid, x) = (Grid { height: 1, width: 3 }, upload(vec![1.0, 2.0, 3.0], 3, &Device::flex()));
    assert_eq!(download(grid.fold(x, 2)), [1.0, 2.0, 0.0, 0.0, 3.0, 0.0, 0.0, 0.0]);
    for (height, width, side) in [(4, 6, 2), (5, 7, 2), (7, 2, 3), (3, 3, 1)] {
        let (grid, x) = (Grid { height, width }, normal(1, 2 * height * width, 3));
        assert_eq!(download(grid.unfold(grid.fold(x.clone(), side), side)), download(x.clone()));
        check_gradients(&[grid.fold(x.clone(), side)], |x| grid.unfold(x[0].clone(), side));
        check_gradients(&[x], |x| grid.fold(x[0].clone(), side));
    }
}

#[test]
fn attention_matches_the_tensor_expression_and_finite_differences() {
    for (pixels, width) in [(1, 4), (5, 3), (19, 16)] {
        let qkv = normal(1, 2 * pixels, 3 * width);
        let [q, k, v] = [0, 1, 2].map(|part| qkv.clone().narrow(0, pixels, pixels).narrow(1, part * width, width));
        let expected = burn::tensor::activation::softmax(q.matmul(k.transpose()) / (width as f32).sqrt(), 1).matmul(v);
        let second_image = attend(qkv.clone(), pixels).narrow(0, pixels, pixels);
        assert!(download(second_image - expected).iter().all(|error| error.abs() < 1e-5));
        check_gradients(&[qkv], |x| attend(x[0].clone(), pixels));
    }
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
        let step = muon(vec![(Slots::new(gradient.zeros_like()), vec![gradient.clone()])], RATES).remove(0).weight
            / (0.1 * 0.2 * 8.0);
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

#[test]
fn the_count_loss_is_a_distribution_with_the_stated_mean_and_has_its_gradient() {
    let row = |values: &[f32]| upload(values.into(), 1, &Device::flex());
    for (output, mean) in
        [(&[1.5f32, 0.3][..], 1.5f32.exp()), (&[-3.0, 5.0], (-3f32).exp()), (&[3.0, 2.0, 0.0], 3f32.exp() / 2.0)]
    {
        let chances: Vec<f32> =
            (0..200).map(|count| (-download(count_loss(row(output), row(&[count as f32])))[0]).exp()).collect();
        assert!((chances.iter().sum::<f32>() - 1.0).abs() < 1e-4);
        assert!(
            (chances.iter().zip(0..).map(|(chance, count)| chance * count as f32).sum::<f32>() / mean - 1.0).abs()
                < 1e-3
        );
    }
    let counts = upload((0..38usize).map(|k| (k * k % 23).saturating_sub(9) as f32).collect(), 2, &Device::flex());
    for parts in [2, 3] {
        check_gradients(&[normal(1, 2, parts * 19)], |x| count_loss(x[0].clone(), counts.clone()));
    }
}
