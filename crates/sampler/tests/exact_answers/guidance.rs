//! Guidance, plain and exact.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use burn::tensor::Tensor;
use tiltflow_kernels::download;
use tiltflow_model::{Conditions, Field, Time};
use tiltflow_sampler::{Error, Exact, Guided, ISLAND, Method, Process, Sampler, Solver, Velocity, noise, survivors};

use super::*;

const ROWS: usize = 100;
const SQUARE: [f32; 2] = [NULL, 1.0];

fn guided(sampler: &Sampler, terms: &[([f32; 2], f32)], t: f32) -> Vec<f32> {
    let (field, aim) = (mixture(), Aim(terms.iter().map(|(given, scale)| term(given, *scale)).collect()));
    download(Guided::new(models(&field), &vec![aim; ROWS], sampler).at(noise(&field, &mut streams(ROWS)), &t.into()))
}

fn plain(given: &[f32], t: f32) -> Tensor<2> {
    let field = mixture();
    field.velocity(noise(&field, &mut streams(ROWS)), &t.into(), &field.embed(&repeated(given, ROWS)))
}

#[test]
fn both_methods_add_and_subtract_the_same_terms_at_all_times() {
    for (method, t) in
        [Method::Cfg, Method::Classifier].into_iter().flat_map(|method| [0.0, 0.1, 0.6, 1.0].map(|t| (method, t)))
    {
        let expected =
            plain(&ANY, t) + (plain(&RED, t) - plain(&ANY, t)) * 3.0 - (plain(&SQUARE, t) - plain(&ANY, t)) * 0.5;
        let found = gap(
            &guided(&Sampler { method, ..Sampler::default() }, &[(RED, 3.0), (SQUARE, -0.5)], t),
            &download(expected),
        );
        assert!(found < if t == 0.0 { 5e-3 } else { 1e-4 }, "{method:?} at {t}: {found}");
    }
}

#[test]
fn classifier_guidance_at_scale_one_samples_the_conditional() {
    let sampler = Sampler { method: Method::Classifier, ..Sampler::default() };
    assert!(
        distance(
            sampler.draw(models(&mixture()), &aims(&RED, 1.0, SAMPLES), &mut streams(SAMPLES)).unwrap(),
            exact(&RED)
        ) < CLOSE
    );
}

#[test]
fn outside_the_interval_only_the_plain_conditional_is_left() {
    let (within, terms) = (Sampler { interval: [0.3, 0.7], ..Sampler::default() }, [(RED, 4.0), (SQUARE, -1.0)]);
    assert_eq!(guided(&within, &terms, 0.5), guided(&Sampler::default(), &terms, 0.5));
    assert_eq!(guided(&within, &terms, 0.8), download(plain(&RED, 0.8)));
}

#[test]
fn projection_drops_the_push_along_the_estimate_and_no_other() {
    let (t, projected) = (0.4, Sampler { projected: true, ..Sampler::default() });
    let (base, x) = (download(plain(&RED, t)), download(noise(&mixture(), &mut streams(ROWS))));
    let (found, full) = (guided(&projected, &[(RED, 5.0)], t), guided(&Sampler::default(), &[(RED, 5.0)], t));
    for k in (0..2 * ROWS).step_by(2) {
        let estimate = [0, 1].map(|axis| x[k + axis] + (1.0 - t) * base[k + axis]);
        let along = (found[k] - base[k]) * estimate[0] + (found[k + 1] - base[k + 1]) * estimate[1];
        let across = (found[k] - full[k]) * estimate[1] - (found[k + 1] - full[k + 1]) * estimate[0];
        assert!(along.abs() < 1e-4 && across.abs() < 1e-4);
    }
    assert!(gap(&found, &full) > 0.1 && gap(&found, &base) > 0.1);
}

/// Counts the rows that pass through the mixture.
struct Counted(Mixture, AtomicUsize);

impl Field for Counted {
    fn dim(&self) -> usize {
        self.0.dim()
    }

    fn device(&self) -> &Device {
        self.0.device()
    }

    fn conditions(&self) -> &Conditions {
        self.0.conditions()
    }

    fn embed(&self, given: &Given) -> Tensor<2> {
        self.0.embed(given)
    }

    fn velocity(&self, x: Tensor<2>, t: &Time, embedding: &Tensor<2>) -> Tensor<2> {
        self.1.fetch_add(x.dims()[0], Relaxed);
        self.0.velocity(x, t, embedding)
    }
}

#[test]
fn scales_zero_and_one_cost_one_call_and_others_two() {
    let calls = |scale, interval| {
        let field = Counted(mixture(), 0.into());
        Sampler { interval, steps: Some(10), ..Sampler::default() }
            .draw((&field).into(), &aims(&RED, scale, 1), &mut streams(1))
            .unwrap();
        field.1.into_inner()
    };
    assert_eq!([0.0, 1.0, 3.0].map(|scale| calls(scale, [0.0, 1.0])), [10, 10, 20]);
    assert!((11..20).contains(&calls(3.0, [0.3, 0.7])));
}

fn exactly(models: Models, sampler: &Sampler, terms: &[([f32; 2], f32)], islands: usize) -> Vec<f32> {
    let aim = Aim(terms.iter().map(|(given, scale)| term(given, *scale)).collect());
    let process = Exact { models, sampler, aim: &|_| aim.clone(), prior: Some(0.5) };
    let island = |stream: &Stream| survivors(&ENGINE, &process, ISLAND, stream, &|| false).unwrap().samples;
    streams(islands).iter().flat_map(island).flat_map(|particle| particle.x).collect()
}

#[test]
fn exact_guidance_hits_the_target_that_plain_guidance_misses() {
    let (field, usual) = (mixture(), Sampler::default());
    let cases: [(&str, Models, Sampler, &[_]); 6] = [
        ("below one", models(&field), usual.clone(), &[(RED, 0.5)]),
        ("five", models(&field), usual.clone(), &[(RED, 5.0)]),
        ("by densities", (&field).into(), usual.clone(), &[(RED, 3.0)]),
        ("by classifier", models(&field), Sampler { method: Method::Classifier, ..usual.clone() }, &[(RED, 3.0)]),
        ("two terms", models(&field), usual.clone(), &[(RED, 2.0), (SQUARE, 1.5)]),
        (
            "resampled",
            models(&field),
            Sampler { solver: Solver::Stochastic, steps: Some(32), ..usual.clone() },
            &[(SQUARE, 1.0), (RED, 8.0)],
        ),
    ];
    for (name, models, sampler, terms) in cases {
        let x = exactly(models, &sampler, terms, 24);
        let distinct: std::collections::HashSet<u32> = x.iter().step_by(2).map(|value| value.to_bits()).collect();
        let found = distance(x, tilted(terms));
        assert!(
            found < CLOSE && distinct.len() * 100 >= 95 * 24 * ISLAND,
            "{name}: {found}, with {} distinct",
            distinct.len()
        );
    }
    assert!(
        distance(
            usual.draw(models(&field), &aims(&RED, 5.0, SAMPLES), &mut streams(SAMPLES)).unwrap(),
            tilted(&[(RED, 5.0)])
        ) > 5.0 * CLOSE
    );
}

/// A random walk of ten unit steps, tilted by exp(slope·x) a step at a time. The target is N(10·slope, 10).
struct Walk(f64);

impl Process for Walk {
    const POLICY: tiltflow_sampler::Policy = tiltflow_sampler::Exact::POLICY;

    type Particle = f64;

    type Stage = usize;

    fn next(&self, last: Option<usize>, _: &[Self::Particle]) -> Result<Option<usize>, tiltflow_sampler::Error> {
        Ok(Some(last.map_or(0, |last| last + 1)).filter(|&stage| stage < 10))
    }

    fn chunk(&self) -> usize {
        100
    }

    fn start(&self, _: &mut Stream) -> f64 {
        0.0
    }

    fn advance(&self, _: usize, particles: &mut [f64], streams: &mut [Stream]) -> Result<Vec<f64>, Error> {
        let steps: Vec<f64> = streams.iter_mut().map(|stream| stream.normal().into()).collect();
        particles.iter_mut().zip(&steps).for_each(|(x, step)| *x += step);
        Ok(steps.iter().map(|step| self.0 * step).collect())
    }
}

#[test]
fn resampling_reaches_a_far_target_and_collapse_is_an_error() {
    // Without resampling, one particle in e¹⁰ would count.
    let found: Vec<f64> = streams(20)
        .iter()
        .flat_map(|stream| survivors(&ENGINE, &Walk(1.0), 64, stream, &|| false).unwrap().samples)
        .collect();
    let moment = |power| found.iter().map(|x| (x - 10.0).powi(power)).sum::<f64>() / found.len() as f64;
    assert!(moment(1).abs() < 0.35 && (moment(2) - 10.0).abs() < 1.5, "{} and {}", moment(1), moment(2));
    assert!(matches!(survivors(&ENGINE, &Walk(50.0), 64, &streams(1)[0], &|| false), Err(Error::Collapsed { .. })));
}
