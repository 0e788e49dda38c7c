//! The sliced Wasserstein distance.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::Points;

const DIRECTIONS: u64 = 128;
const QUANTILES: usize = 500;

/// The mean gap between the two sets' quantiles, averaged over fixed random directions.
pub fn sliced_wasserstein(a: &Points, b: &Points) -> f64 {
    // Axis by axis, a projection runs in vectors.
    let sides = [a, b]
        .map(|points| (0..a.width()).map(|k| points.rows().map(|row| row[k]).collect()).collect::<Vec<Vec<f32>>>());
    let along = |seed| {
        let direction: Vec<f32> =
            Xoshiro256PlusPlus::seed_from_u64(seed).sample_iter(StandardNormal).take(a.width()).collect();
        let length = direction.iter().map(|value| value * value).sum::<f32>().sqrt();
        let [a, b] = sides.each_ref().map(|axes| {
            let mut line = vec![0.0f32; axes[0].len()];
            for (axis, factor) in axes.iter().zip(&direction) {
                line.iter_mut().zip(axis).for_each(|(sum, x)| *sum += x * factor);
            }
            radsort::sort(&mut line);
            (0..QUANTILES).map(move |k| line[(2 * k + 1) * line.len() / (2 * QUANTILES)])
        });
        a.zip(b).map(|(a, b)| f64::from((a - b).abs() / length)).sum::<f64>() / QUANTILES as f64
    };
    (0..DIRECTIONS).into_par_iter().map(along).collect::<Vec<_>>().iter().sum::<f64>() / DIRECTIONS as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_in_the_plane_costs_two_over_pi_of_its_length() {
        let points =
            |shift: f32| Points::new((0..1000).flat_map(|k| [k as f32 / 1000.0 + shift, (k % 7) as f32]).collect(), 2);
        assert_eq!(sliced_wasserstein(&points(0.0), &points(0.0)), 0.0);
        assert!((sliced_wasserstein(&points(0.0), &points(1.0)) - std::f64::consts::FRAC_2_PI).abs() < 0.06);
    }
}
