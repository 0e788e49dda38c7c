//! Each measure on sets whose difference is known.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;
use tiltflow_metrics::{
    Points, Variable, detection_auc, entropy, marginal_error, memorisation, pair_error, share_within,
};

/// Two standard normal columns with this correlation, the first then shifted, and the second's sign as a category.
fn rows(seed: u64, correlation: f64, shift: f64) -> [Vec<f64>; 3] {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut normal = || (0..4000).map(|_| rng.sample(StandardNormal)).collect::<Vec<f64>>();
    let (a, noise) = (normal(), normal());
    let b: Vec<f64> = a
        .iter()
        .zip(noise)
        .map(|(a, noise)| correlation * a + (1.0 - correlation * correlation).sqrt() * noise)
        .collect();
    [a.iter().map(|a| a + shift).collect(), b.clone(), b.iter().map(|&b| f64::from(b > 0.0)).collect()]
}

fn variables(real: [Vec<f64>; 3], made: [Vec<f64>; 3]) -> Vec<Variable> {
    real.into_iter()
        .zip(made)
        .enumerate()
        .map(|(k, (real, made))| Variable { is_categorical: k == 2, values: [real, made] })
        .collect()
}

#[test]
fn a_population_agrees_with_itself_and_not_with_a_shifted_one() {
    let population = |means: [f64; 3], points: [f32; 2]| tiltflow_metrics::Population {
        count: 2,
        means: means.into(),
        variances: vec![1.0, 4.0, 9.0],
        points: Points::new(points.into(), 1),
    };
    let (control, treated) = (population([1.0, 1.0, 1.0], [0.0, 1.0]), population([1.0, 2.0, 3.0], [0.0, 1.0]));
    let reversed = population([3.0, 2.0, 1.0], [10.0, 11.0]).agreement(&treated, Some(&control));
    assert!(
        reversed.values().iter().zip([1.0, 1.0, -1.0, 1.0, 18.0]).all(|(a, b)| (a - b).abs() < 1e-9),
        "{reversed:?}"
    );
    assert!((treated.effects(&control)[2] - 2.0 / 3.0).abs() < 1e-9);
}

#[test]
fn a_shift_gives_its_closed_form_distance_and_auc() {
    let shifted = variables(rows(0, 0.0, 0.0), rows(1, 0.0, 1.0));
    // 2Φ(1/2) − 1 and Φ(1/√2).
    assert!((marginal_error(&shifted[0]) - 0.383).abs() < 0.025);
    assert!((detection_auc(&shifted) - 0.760).abs() < 0.03);
    assert!((detection_auc(&variables(rows(0, 0.5, 0.0), rows(1, 0.5, 0.0))) - 0.5).abs() < 0.025);
}

#[test]
fn a_lost_correlation_shows_in_pairs_and_not_in_columns() {
    let loose = variables(rows(0, 0.8, 0.0), rows(1, 0.0, 0.0));
    let pairs = pair_error(&loose);
    assert!(loose.iter().all(|variable| marginal_error(variable) < 0.035));
    assert!((pairs[&(0, 1)] - 0.4).abs() < 0.02 && pairs[&(0, 2)] > 0.2 && pairs[&(1, 2)] < 0.05, "{pairs:?}");
    assert!(detection_auc(&loose) > 0.72);
}

#[test]
fn missing_cells_and_new_levels_count() {
    let variable =
        |is_categorical| Variable { is_categorical, values: [vec![0.0, 1.0, 1.0, f64::NAN], vec![0.0, 1.0, 1.0, 2.0]] };
    assert_eq!([true, false].map(|is_categorical| marginal_error(&variable(is_categorical))), [0.25, 0.25]);
}

#[test]
fn copies_and_near_copies_are_caught_and_fresh_rows_are_not() {
    let fresh = memorisation(&variables(rows(0, 0.5, 0.0), rows(1, 0.5, 0.0)));
    assert!(fresh.copies == 0.0 && (fresh.closer - 0.5).abs() < 0.04, "{fresh:?}");
    assert_eq!(memorisation(&variables(rows(0, 0.5, 0.0), rows(0, 0.5, 0.0))).copies, 1.0);
    let near = memorisation(&variables(rows(0, 0.5, 0.0), rows(0, 0.5, 1e-3)));
    assert!(near.copies == 0.0 && near.closer > 0.95, "{near:?}");
}

#[test]
fn entropy_and_support_follow_a_gaussian_as_it_narrows() {
    for dim in 1..=3 {
        let cloud = |seed, spread: f32| {
            let values = Xoshiro256PlusPlus::seed_from_u64(seed).sample_iter(StandardNormal).take(2000 * dim);
            Points::new(values.map(|z: f32| z * spread).collect(), dim)
        };
        let (wide, narrow) = (cloud(0, 1.0), cloud(1, 0.3));
        assert!(
            (entropy(&narrow) - dim as f64 * (0.3 * (std::f64::consts::TAU * std::f64::consts::E).sqrt()).ln()).abs()
                < 0.12
        );
        assert!(share_within(&narrow, &wide) > 0.95 && share_within(&wide, &narrow) < 0.85);
    }
}
