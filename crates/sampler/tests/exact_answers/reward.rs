//! Each way to follow a reward, against tilts that are known. Under exp(a·x) a Gaussian moves by std²·a.

use tiltflow_sampler::{Error, Exact, Pull, Reward, Sampler, Scores, Tempered, survivors};

use super::*;

/// a·x − curve·|x|²/2.
struct Bowl {
    a: Vec<f32>,
    curve: f32,
    has_gradient: bool,
}

impl Reward for Bowl {
    fn has_gradient(&self) -> bool {
        self.has_gradient
    }

    fn score(&self, x: &[f32], _: &Given, with_gradient: bool) -> Result<Scores, Error> {
        assert!(self.has_gradient || !with_gradient);
        let value = |x: &[f32]| x.iter().zip(&self.a).map(|(x, a)| f64::from(a * x - self.curve * x * x / 2.0)).sum();
        let gradient = x.iter().zip(self.a.iter().cycle()).map(|(x, a)| a - self.curve * x).collect();
        Ok(Scores { values: x.chunks_exact(self.a.len()).map(value).collect(), gradient, rejected: Vec::new() })
    }
}

impl Bowl {
    /// Exact draws from the components that agree with `given`, times exp of this.
    fn truth(&self, given: &[f32]) -> Vec<f32> {
        let tilt = |part: &Part| {
            let precision = part.2.powi(-2) + self.curve;
            let mean = [0, 1].map(|k| (part.1[k] / part.2.powi(2) + self.a[k]) / precision);
            let log_mass =
                (0..2).map(|k| (mean[k].powi(2) * precision - (part.1[k] / part.2).powi(2)) / 2.0).sum::<f32>();
            let weight = f32::from(agrees(part, given)) * part.0 * log_mass.exp() / (precision * part.2 * part.2);
            Component { weight, mean: mean.into(), std: precision.powf(-0.5), levels: Vec::new() }
        };
        let (parts, mut stream) = (PARTS.each_ref().map(tilt), Stream::new(1, Purpose::Sample));
        (0..5 * SAMPLES)
            .flat_map(|_| parts[stream.choose(&parts.each_ref().map(|part| part.weight))].draw(&mut stream))
            .collect()
    }
}

fn particles(process: &Tempered, islands: usize) -> Result<Vec<f32>, Error> {
    let found = streams(islands).into_iter().map(|stream| survivors(&ENGINE, process, 250, &stream, &|| false));
    let found = found.collect::<Result<Vec<_>, _>>()?.into_iter().flat_map(|island| island.samples);
    Ok(found.flat_map(|climber| climber.particle.x).collect())
}

fn standard(dim: usize) -> Mixture {
    Mixture::new(vec![Component { weight: 1.0, mean: vec![0.0; dim], std: 1.0, levels: Vec::new() }], &Device::flex())
}

fn mean_and_deviation(x: &[f32]) -> [f32; 2] {
    let mean = x.iter().sum::<f32>() / x.len() as f32;
    [mean, (x.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / x.len() as f32).sqrt()]
}

#[test]
fn particles_meet_mild_and_steep_tilts_with_and_without_a_gradient() {
    let (mixture, sampler) = (mixture(), Sampler::default());
    for (a, curve, given, islands) in
        [([1.0, -1.0], 0.0, ANY, 32), ([0.0, 1.0], 1.0, RED, 32), ([22.0, 0.0], 8.0, ANY, 8)]
    {
        for has_gradient in [false, true] {
            let (reward, aim) = (Bowl { a: a.into(), curve, has_gradient }, |_: &mut Stream| Aim::given(&given, 1.0));
            let process =
                Tempered { models: models(&mixture), sampler: &sampler, aim: &aim, reward: &reward, exact: None };
            let found = distance(particles(&process, islands).unwrap(), reward.truth(&given));
            assert!(found < CLOSE, "{a:?}, {has_gradient}: {found}");
        }
    }
}

/// Each dimension puts the target 1.1 nats further from plain samples.
#[test]
fn particles_reach_a_far_target_in_many_dimensions() {
    for (dim, has_gradient) in [(20, true), (8, false)] {
        let (prior, sampler) = (standard(dim), Sampler { steps: Some(16), ..Sampler::default() });
        let (reward, aim) =
            (Bowl { a: vec![2.8; dim], curve: 1.0, has_gradient }, |_: &mut Stream| Aim::given(&[], 1.0));
        let process = Tempered { models: (&prior).into(), sampler: &sampler, aim: &aim, reward: &reward, exact: None };
        let [mean, deviation] = mean_and_deviation(&particles(&process, 1).unwrap());
        assert!((mean - 1.4).abs() < 0.08 && (deviation - 0.5f32.sqrt()).abs() < 0.05, "{mean}, {deviation}");
    }
}

#[test]
fn a_reward_stacks_with_exact_guidance() {
    let (mixture, sampler, aim) = (mixture(), Sampler::default(), |_: &mut Stream| aims(&RED, 3.0, 1).remove(0));
    let (reward, models) = (Bowl { a: vec![0.0; 2], curve: 1.0, has_gradient: true }, models(&mixture));
    let exact = Exact { models, sampler: &sampler, aim: &aim, prior: None };
    let process = Tempered { models, sampler: &sampler, aim: &aim, reward: &reward, exact: Some(&exact) };
    let (guided, mut stream) = (tilted(&[(RED, 3.0)]), Stream::new(2, Purpose::Sample));
    let kept = guided.chunks_exact(2).filter(|x| stream.uniform() < (-(x[0] * x[0] + x[1] * x[1]) / 2.0).exp());
    let found = distance(particles(&process, 32).unwrap(), kept.flatten().copied().collect());
    assert!(found < CLOSE, "{found}");
}

#[test]
fn a_tilt_with_no_distribution_is_an_error() {
    let (prior, sampler) = (standard(2), Sampler { steps: Some(8), ..Sampler::default() });
    let (reward, aim) =
        (Bowl { a: vec![0.0; 2], curve: -5.0, has_gradient: true }, |_: &mut Stream| Aim::given(&[], 1.0));
    let process = Tempered { models: (&prior).into(), sampler: &sampler, aim: &aim, reward: &reward, exact: None };
    assert!(matches!(particles(&process, 1), Err(Error::TooSteep { .. })));
}

/// There the value is β·R(x̂) plus a constant.
#[test]
fn denoise_is_exact_for_a_linear_reward_on_a_gaussian() {
    let (prior, reward) = (standard(2), Bowl { a: vec![1.5; 2], curve: 0.0, has_gradient: true });
    let aims = vec![Aim::given(&[], 1.0); SAMPLES];
    let x = Sampler::default().draw_pulled((&prior).into(), Pull::Denoise(&reward), &aims, &mut streams(SAMPLES));
    let [mean, deviation] = mean_and_deviation(&x.unwrap());
    assert!((mean - 1.5).abs() < 0.03 && (deviation - 1.0).abs() < 0.02, "{mean}, {deviation}");
}
