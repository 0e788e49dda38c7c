//! The negative binomial's loss as one operation.

use burn::tensor::{Tensor, activation::log_sigmoid};

use crate::{
    fused::{Kernel, apply, on_cpu},
    matrix::Matrix,
    simd::{dot, exp, ln, vectorised},
};

/// Log-means and log-dispersions are held within these.
pub const LOG_MEANS: [f32; 2] = [-25.0, 17.0];
/// Beyond the upper one a negative binomial is a Poisson.
pub const LOG_DISPERSIONS: [f32; 2] = [-5.0, 6.0];
/// The logit of a zero where there is no inflation.
const NEVER: f32 = -40.0;

/// The negative log-likelihood of `counts`, summed over all of them, as `[1, 1]`.
///
/// A row of `output` holds each gene's log μ, then each log θ, where the variance is μ + μ²/θ.
/// If it is longer, the logits of further zeros follow.
pub fn count_loss(output: Tensor<2>, counts: Tensor<2>) -> Tensor<2> {
    if on_cpu(&output) {
        return apply(CountLoss(counts.into()), [output]);
    }
    let genes = counts.dims()[1];
    let part = |k: usize| output.clone().narrow(1, k * genes, genes);
    let (eta, s) = (part(0).clamp(LOG_MEANS[0], LOG_MEANS[1]), part(1).clamp(LOG_DISPERSIONS[0], LOG_DISPERSIONS[1]));
    let (theta, odds) = (s.clone().exp(), eta - s);
    let log_chance = log_sigmoid(-odds.clone()) * (counts.clone() + theta.clone())
        + counts.clone() * odds
        + (plain_log_gamma(counts.clone() + theta.clone()) - plain_log_gamma(theta))
        - plain_log_gamma(counts.clone() + 1.0);
    if output.dims()[1] == 2 * genes {
        return -log_chance.sum().reshape([1, 1]);
    }
    let rescued = -log_sigmoid(log_chance.clone() - part(2)) * counts.equal_elem(0.0).float();
    -(log_chance + log_sigmoid(-part(2)) + rescued).sum().reshape([1, 1])
}

/// Stirling's series at x + 3.
fn plain_log_gamma(x: Tensor<2>) -> Tensor<2> {
    let (y, lift) = (x.clone() + 3.0, (x.clone() * (x.clone() + 1.0) * (x + 2.0)).log());
    let series = (y.clone().recip() - y.clone().powi_scalar(3).recip() / 30.0) / 12.0;
    (y.clone() - 0.5) * y.clone().log() - y + series + std::f32::consts::TAU.ln() / 2.0 - lift
}

/// log Γ(x + θ) − log Γ(θ) − log x!, and its slope in θ.
fn rising(x: f32, theta: f32) -> (f32, f32) {
    const SHORT: f32 = 6.0;
    let terms = (0..x.min(SHORT) as u32).map(|k| (theta + k as f32, (k + 1) as f32));
    let (ratio, slope) = terms.fold((1.0, 0.0), |(ratio, slope), (term, k)| (ratio * term / k, slope + term.recip()));
    if x <= SHORT {
        return (ln(ratio), slope);
    }
    let stirling = |y: f32| {
        let (y, log) = (f64::from(y), f64::from(y).ln());
        [(y - 0.5) * log - y + 1.0 / (12.0 * y), log - 0.5 / y - 1.0 / (12.0 * y * y)]
    };
    let [a, b, c, d] = [x + theta, SHORT + theta, x + 1.0, SHORT + 1.0].map(stirling);
    (ln(ratio) + (a[0] - b[0] - c[0] + d[0]) as f32, slope + (a[1] - b[1]) as f32)
}

/// log(1 + eˣ) and its slope.
#[inline(always)]
fn softplus(x: f32) -> (f32, f32) {
    let small = exp(-x.abs().min(30.0));
    let log = if small < 0.01 { small * (1.0 - small * (0.5 - small / 3.0)) } else { ln(1.0 + small) };
    (x.max(0.0) + log, (if x > 0.0 { 1.0 } else { small }) / (1.0 + small))
}

/// A clamped value's slope counts only if it leads back within the bounds.
#[inline(always)]
fn within(value: f32, [least, greatest]: [f32; 2], slope: f32) -> f32 {
    if ((value < least) & (slope > 0.0)) | ((value > greatest) & (slope < 0.0)) { 0.0 } else { slope }
}

/// Each gene's loss, its θ and its three slopes, less the part that [`rising`] gives.
#[inline(always)]
fn as_if_few(
    inputs: [&[f32]; 4],
    losses: &mut [f32],
    thetas: &mut [f32],
    d_eta: &mut [f32],
    d_s: &mut [f32],
    d_zero: &mut [f32],
) {
    // Slices of one known length let the loop be vectorised.
    let genes = losses.len();
    let (counts, etas, ss, zeros) =
        (&inputs[0][..genes], &inputs[1][..genes], &inputs[2][..genes], &inputs[3][..genes]);
    let (thetas, d_eta, d_s, d_zero) =
        (&mut thetas[..genes], &mut d_eta[..genes], &mut d_s[..genes], &mut d_zero[..genes]);
    for k in 0..genes {
        let (x, log_theta) = (counts[k], ss[k].clamp(LOG_DISPERSIONS[0], LOG_DISPERSIONS[1]));
        let (theta, odds) = (exp(log_theta), etas[k].clamp(LOG_MEANS[0], LOG_MEANS[1]) - log_theta);
        let ((log, share), (kept, dropped)) = (softplus(odds), softplus(zeros[k]));
        let (surprise, slope) = ((x + theta) * log - x * odds, (x + theta) * share - x);
        // What the chance of a further zero takes off the surprise, and how likely this is one.
        let (rescued, blame) = softplus(if x == 0.0 { zeros[k] + surprise } else { NEVER });
        (losses[k], thetas[k], d_zero[k]) = (surprise + kept - rescued, theta, dropped - blame);
        d_eta[k] = within(etas[k], LOG_MEANS, slope) * (1.0 - blame);
        d_s[k] = within(if x == 0.0 { ss[k] } else { 0.0 }, LOG_DISPERSIONS, theta * log - slope) * (1.0 - blame);
    }
}

#[derive(Debug)]
struct CountLoss(Matrix);

impl Kernel for CountLoss {
    /// The loss's gradient.
    type Saved = Matrix;

    fn forward(&self, inputs: &[Matrix]) -> (Matrix, Matrix) {
        let (output, genes, mut loss) = (&inputs[0], self.0.columns(), 0.0);
        let (mut gradient, never, ones) = (vec![0.0; output.values().len()], vec![NEVER; genes], vec![1.0; genes]);
        let [mut losses, mut thetas, mut spare] = [0, 1, 2].map(|_| vec![0.0; genes]);
        let rows = output.values().chunks_exact(output.columns()).zip(gradient.chunks_exact_mut(output.columns()));
        for ((output, gradient), counts) in rows.zip(self.0.values().chunks_exact(genes)) {
            let (d_eta, rest) = gradient.split_at_mut(genes);
            let (d_s, d_zero) = rest.split_at_mut(genes);
            let (zeros, d_zero) =
                if d_zero.is_empty() { (&never[..], &mut spare[..]) } else { (&output[2 * genes..], d_zero) };
            vectorised!(as_if_few(
                [counts, output, &output[genes..], zeros],
                &mut losses,
                &mut thetas,
                d_eta,
                d_s,
                d_zero
            ));
            for gene in (0..genes).filter(|&gene| counts[gene] > 0.0) {
                let (log, slope) = rising(counts[gene], thetas[gene]);
                losses[gene] -= log;
                d_s[gene] = within(output[genes + gene], LOG_DISPERSIONS, d_s[gene] - thetas[gene] * slope);
            }
            loss += f64::from(vectorised!(dot(&losses, &ones)));
        }
        (Matrix::new(vec![loss as f32], 1), Matrix::new(gradient, output.rows()))
    }

    fn backward(&self, gradient: Matrix, dy: Matrix, _: &[bool]) -> Vec<Option<Matrix>> {
        vec![Some(gradient.times(dy.values()[0]))]
    }
}
