//! The ODE's density against the mixture's.

use tiltflow_sampler::{Divergence, Solver, log_density};

use super::*;

fn closed_form(x: &[f32], given: &[f32]) -> f64 {
    (joint(x, given) / PARTS.iter().filter(|part| agrees(part, given)).map(|part| f64::from(part.0)).sum::<f64>()).ln()
}

#[test]
fn the_exact_divergence_is_within_a_hundredth_of_a_nat() {
    let points: Vec<f32> = exact(&ANY)[..600].iter().copied().chain([4.0, -4.0]).collect();
    for given in [ANY, RED] {
        let found =
            log_density(&mixture(), &points, &repeated(&given, 301), Divergence::Exact, Solver::Adaptive, &mut [])
                .unwrap();
        let worst =
            points.chunks(2).zip(found).map(|(x, found)| (found - closed_form(x, &given)).abs()).fold(0.0, f64::max);
        assert!(worst < 0.01, "{worst}");
    }
}

#[test]
fn the_estimate_is_unbiased() {
    let x = [-0.2, 0.4];
    let found = log_density(
        &mixture(),
        &x.repeat(4000),
        &repeated(&ANY, 4000),
        Divergence::Estimated,
        Solver::Multistep,
        &mut streams(4000),
    )
    .unwrap();
    assert!(found.iter().any(|estimate| (estimate - found[0]).abs() > 0.05));
    assert!((found.iter().sum::<f64>() / 4000.0 - closed_form(&x, &ANY)).abs() < 0.02);
}
