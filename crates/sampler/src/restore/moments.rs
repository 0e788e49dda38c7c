//! Methods that take x₁ given x to be N(x̂, C), so that the measurement moves x̂ by C·Aᵀ·(σ²I + A·C·Aᵀ)⁻¹·(y − A(x̂)).
//!
//! ΠGDM (Song et al. 2023) puts a standard normal's C in the inverse. Moment matching (Rozet et al. 2024) uses the
//! network's own, ((1−t)²/t)·∂x̂/∂x, through a few products with it. Both are exact for a standard normal prior, and the second for any normal one.

use tiltflow_kernels::Stream;
use tiltflow_model::path::{k, spread_at};

use super::{
    Measurement,
    chain::{Chain, noise},
    krylov::{Subspace, Trial},
    prior::{Prior, Rows},
    vector::{norm, plus, times, unit},
};

/// Products with C in a step, for a U-Net and for a cheaper field.
const PRODUCTS: (usize, usize) = (8, 16);

pub(super) fn draw(
    prior: &Prior,
    matches: bool,
    chain: Chain,
    seen: &[&Measurement],
    steps: usize,
    streams: &mut [Stream],
) -> Rows {
    let grid = chain.times(steps);
    let (mut x, mut before, mut weights): (_, Option<Rows>, _) = (noise(streams, prior.dim()), None, None);
    for (index, &t) in grid.iter().enumerate() {
        let (plain, shifts) =
            if matches { matched(prior, &x, t, seen, &mut weights) } else { fixed(prior, &x, t, seen) };
        let bent = plain.iter().zip(&shifts).map(|(plain, shift)| plus(plain, 1.0, shift)).collect();
        let estimate = prior.steer(&x, t, &plain, bent);
        let Some(&next) = grid.get(index + 1) else {
            return estimate.iter().zip(seen).map(|(estimate, seen)| seen.settle(estimate, t)).collect();
        };
        let step = chain.step(t, next);
        for (row, (x, stream)) in x.iter_mut().zip(&mut *streams).enumerate() {
            *x = match before.as_ref().filter(|_| chain == Chain::EVEN) {
                Some(before) => step.take_after(x, &estimate[row], &before[row], stream),
                None => step.take_from(x, &seen[row].scatter(&estimate[row], t, stream), stream),
            };
        }
        before = Some(estimate);
    }
    x
}

impl Measurement {
    /// A draw around `estimate`, with the spread that a standard normal x₁ has given both x and this measurement.
    fn scatter(&self, estimate: &[f32], t: f32, stream: &mut Stream) -> Vec<f32> {
        let spread = spread_at(t, 1.0);
        let [free, noise] = [estimate.len(), self.values.len()].map(|count| stream.normals(count).collect::<Vec<_>>());
        let (free, linear) = (times(spread.sqrt(), &free), self.near(estimate));
        let shown = plus(&linear.push(&free), self.noise, &noise);
        plus(&plus(estimate, 1.0, &free), -spread, &linear.explain(&shown, spread))
    }

    /// The last estimate, moved onto the measurement as far as the noise allows. With none, it then fits.
    pub(super) fn settle(&self, estimate: &[f32], t: f32) -> Vec<f32> {
        let spread = spread_at(t, 1.0);
        plus(estimate, spread, &self.slope(estimate, spread))
    }
}

/// x̂ and its shift, by ΠGDM.
fn fixed(prior: &Prior, x: &Rows, t: f32, seen: &[&Measurement]) -> (Rows, Rows) {
    let (plain, pulled) = prior.pull_back(x, t, |plain| {
        plain.iter().zip(seen).map(|(plain, seen)| seen.slope(plain, spread_at(t, 1.0))).collect()
    });
    (plain, pulled.iter().map(|pulled| times((1.0 - t) * k(t), pulled)).collect())
}

/// x̂ and its shift, by moment matching. The search starts from ΠGDM's weights and from those of the step before.
fn matched(prior: &Prior, x: &Rows, t: f32, seen: &[&Measurement], weights: &mut Option<Rows>) -> (Rows, Rows) {
    let (spread, plain) = (spread_at(t, 1.0), prior.estimate(x, t));
    let mut searches: Vec<Subspace> =
        plain.iter().zip(seen).map(|(plain, seen)| Subspace::new(seen.residual(plain), plain.len())).collect();
    let linear: Vec<_> = plain.iter().zip(seen).map(|(plain, seen)| seen.near(plain)).collect();
    let fixed: Rows = (0..x.len()).map(|row| linear[row].weigh(&searches[row].left, spread)).collect();
    for product in 0..if prior.is_costly() { PRODUCTS.0 } else { PRODUCTS.1 } {
        if searches.iter().all(Subspace::is_done) {
            break;
        }
        let direction = |row: usize| match (product, &weights) {
            (1, Some(weights)) => unit(&weights[row]),
            (0, _) => unit(&fixed[row]),
            _ => unit(&searches[row].left),
        };
        let directions: Rows = (0..x.len()).map(direction).collect();
        let spread_out: Rows = (0..x.len()).map(|row| linear[row].pull(&directions[row])).collect();
        let pushed = prior.push_forward(x, t, &plain, &spread_out);
        for (row, (w, pushed)) in directions.into_iter().zip(pushed).enumerate() {
            if !searches[row].is_done() {
                let (shift, noise) = (times((1.0 - t) * k(t), &pushed), seen[row].noise_variance(spread));
                let product = plus(&linear[row].push(&shift), noise, &w);
                searches[row].offer(Trial { w, shift, product });
            }
        }
    }
    // Where the network's C is nearly singular the shift runs away. A true one stays within the spread that is left.
    let limited = |(row, search): (usize, Subspace)| {
        let most = spread * norm(&linear[row].pull(&fixed[row])) + (prior.dim() as f32 * spread).sqrt();
        (search.best.w, times((most / norm(&search.best.shift)).min(1.0), &search.best.shift))
    };
    let (found, shifts) = searches.into_iter().enumerate().map(limited).unzip();
    *weights = Some(found);
    (plain, shifts)
}
