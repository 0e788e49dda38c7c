//! Orders of convergence, and plain guidance where it is exact.

use burn::tensor::Tensor;
use tiltflow_kernels::{download, read_backs};
use tiltflow_model::path::{grid, time_at};
use tiltflow_sampler::{Guided, Sampler, Solver, noise};

use super::*;

const ROWS: usize = 200;

fn solve(solver: Solver, steps: usize, tolerance: f32, kicks: &mut dyn FnMut() -> Tensor<2>) -> Vec<f32> {
    let field = mixture();
    let v = Guided::new(models(&field), &aims(&ANY, 1.0, ROWS), &Sampler::default());
    download(solver.solve(&v, noise(&field, &mut streams(ROWS)), &grid(steps), tolerance, kicks).unwrap())
}

fn solve_ode(solver: Solver, steps: usize, tolerance: f32) -> Vec<f32> {
    solve(solver, steps, tolerance, &mut || unreachable!("an ODE needs no noise"))
}

#[test]
fn each_fixed_solver_shows_its_order() {
    let truth = solve_ode(Solver::Adaptive, 16, 1e-7);
    for (solver, order) in
        [(Solver::Euler, 1.0), (Solver::Midpoint, 2.0), (Solver::Heun, 2.0), (Solver::Multistep, 3.0)]
    {
        let [coarse, fine] = [24, 48].map(|steps| gap(&solve_ode(solver, steps, 0.0), &truth));
        let found = (coarse / fine).log2();
        assert!((found - order).abs() < 0.35, "{solver:?} has order {found}");
    }
}

#[test]
fn the_adaptive_solver_is_of_fifth_order_and_follows_its_tolerance() {
    let (truth, field) = (solve_ode(Solver::Heun, 1000, 0.0), mixture());
    let errors = [1e-3, 1e-4, 1e-6].map(|tolerance| gap(&solve_ode(Solver::Adaptive, 16, tolerance), &truth));
    assert!(errors[0] < 5e-3 && errors[1] < errors[0] / 3.0 && errors[2] < 1e-5, "{errors:?}");
    // One step of dx = span·x·dt errs by span⁶.
    let one_step = |span: f32| {
        let start = noise(&field, &mut streams(1)).ones_like();
        let end = Solver::Adaptive
            .solve(&|x: Tensor<2>, _: &_| x * span, start, &grid(1), 1.0, &mut || unreachable!())
            .unwrap();
        (download(end)[0] - span.exp()).abs()
    };
    let order = (one_step(-1.0) / one_step(-0.5)).log2() - 1.0;
    assert!((order - 5.0).abs() < 0.7, "{order}");
}

#[test]
fn the_stochastic_solver_has_strong_order_one() {
    const FINE: usize = 1024;
    let (field, mut streams) = (mixture(), streams(2 * ROWS).split_off(ROWS));
    let path: Vec<Tensor<2>> = (0..FINE).map(|_| noise(&field, &mut streams)).collect();
    // A coarse step's noise is that of the fine steps within it, each weighted by its spread.
    let variance = |k: usize| {
        (1.0 - time_at(k as f32 / FINE as f32)).powi(2) - (1.0 - time_at((k + 1) as f32 / FINE as f32)).powi(2)
    };
    let on_path = |steps: usize| {
        let mut spans = (0..steps).map(|step| step * FINE / steps..(step + 1) * FINE / steps);
        solve(Solver::Stochastic, steps, 0.0, &mut || {
            let span = spans.next().unwrap();
            let total: f32 = span.clone().map(variance).sum();
            span.map(|k| path[k].clone() * (variance(k) / total).sqrt()).reduce(|sum, term| sum + term).unwrap()
        })
    };
    let truth = on_path(FINE);
    let order = (gap(&on_path(32), &truth) / gap(&on_path(128), &truth)).log2() / 2.0;
    assert!((order - 1.0).abs() < 0.25, "{order}");
}

#[test]
fn every_solver_samples_the_conditional_at_scale_one_and_the_prior_at_zero() {
    let (red, any) = (exact(&RED), exact(&ANY));
    assert!(distance(red.clone(), any.clone()) > 5.0 * CLOSE);
    for (solver, name) in Solver::ALL {
        for (guidance, truth) in [(0.0, &any), (1.0, &red)] {
            let sampler = Sampler { solver, ..Sampler::default() };
            let found = distance(
                sampler.draw(models(&mixture()), &aims(&RED, guidance, SAMPLES), &mut streams(SAMPLES)).unwrap(),
                truth.clone(),
            );
            assert!(found < CLOSE, "{name} at scale {guidance}: {found}");
        }
    }
}

#[test]
fn a_sample_does_not_depend_on_its_batch() {
    for (solver, name) in Solver::ALL {
        let sampler = Sampler { solver, ..Sampler::default() };
        let draw = |streams: &mut [Stream]| {
            sampler.draw(models(&mixture()), &aims(&RED, 2.0, streams.len()), streams).unwrap()
        };
        let in_threes: Vec<f32> = streams(20).chunks_mut(3).flat_map(draw).collect();
        assert!(gap(&in_threes, &draw(&mut streams(20))) < 1e-5, "{name}");
    }
}

#[test]
fn a_fixed_solver_reads_back_only_its_result() {
    for (solver, name) in Solver::ALL.into_iter().filter(|(solver, _)| *solver != Solver::Adaptive) {
        let before = read_backs();
        Sampler { solver, ..Sampler::default() }
            .draw(models(&mixture()), &aims(&RED, 2.0, 4), &mut streams(4))
            .unwrap();
        assert_eq!(read_backs() - before, 1, "{name}");
    }
}
