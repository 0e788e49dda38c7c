//! Sequential Monte Carlo: one resampling loop over any proposal and weight.
//!
//! Samples come in islands, each with its own particles and its own stream. Memory is then bounded,
//! and a sample depends on neither the batch size nor the threads.

use std::collections::BTreeMap;

use tiltflow_kernels::{Engine, Stream};
use tiltflow_model::Field;

use crate::{Aim, Error};

/// The most samples that one island gives.
pub const ISLAND: usize = 256;
/// Particles for each sample at the first try, and the fewest in all. The bias falls as one over their effective number.
const FIRST_TRY: (usize, usize) = (4, 128);
const LEAST_EFFECTIVE: f64 = 24.0;
const LEAST_DISTINCT: f64 = 0.95;

/// A point on its way to being a sample.
#[derive(Clone, Debug)]
pub struct Particle {
    /// The point, in model units.
    pub x: Vec<f32>,
    /// What it aims at.
    pub aim: Aim,
    log_potential: f64,
}

impl Particle {
    /// At pure noise.
    pub(crate) fn new(aim: Aim, dim: usize, stream: &mut Stream) -> Self {
        Self { x: stream.normals(dim).collect(), aim, log_potential: 0.0 }
    }

    /// Takes a new log-potential, and returns how far it rose.
    pub(crate) fn rise_to(&mut self, log_potential: f64) -> f64 {
        log_potential - std::mem::replace(&mut self.log_potential, log_potential)
    }
}

/// The particles that stay in a core's cache together.
pub(crate) fn chunk(field: &dyn Field) -> usize {
    (4096 / field.tokens()).clamp(1, 256)
}

/// How often to resample, and how many particles to ask for.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Resample on the way when the effective share of the particles falls below this.
    pub resample_below: f64,
    /// The samples that one particle's descendants may be worth. It is over 1 only if fresh noise soon parts them.
    pub samples_per_family: f64,
    /// The most particles that an island may take.
    pub most: usize,
    /// The most particles times stages that it may grow to.
    pub most_work: usize,
}

/// A proposal that moves particles in stages, and the weight that turns it into the target.
pub trait Process: Sync {
    /// A particle's state.
    type Particle: Clone + Send;

    /// What all particles do at once.
    type Stage: Copy + Sync;

    /// The stage that follows `last`, or the first, or none at the end.
    fn next(&self, last: Option<Self::Stage>, particles: &[Self::Particle]) -> Result<Option<Self::Stage>, Error>;

    /// The particles to move at once.
    fn chunk(&self) -> usize;

    /// How it resamples.
    const POLICY: Policy;

    /// A particle before the first stage.
    fn start(&self, stream: &mut Stream) -> Self::Particle;

    /// Whether a particle has just come to share nothing with its ancestors, and so founds a family.
    fn is_renewed(&self, _particle: &mut Self::Particle) -> bool {
        false
    }

    /// Moves particles through one stage, and returns the change in each one's log-weight.
    /// Over all stages the changes sum to log(target / proposal), up to a constant.
    fn advance(
        &self,
        stage: Self::Stage,
        particles: &mut [Self::Particle],
        streams: &mut [Stream],
    ) -> Result<Vec<f64>, Error>;
}

/// An island's samples.
#[derive(Clone, Debug)]
pub struct Survivors<P> {
    /// The samples, equally weighted.
    pub samples: Vec<P>,
    /// The particles that they were chosen from.
    pub particles: usize,
    /// The effective sample size of those, with all descendants of one particle counted as one.
    pub effective: f64,
}

/// `count` samples, at most [`ISLAND`]. It adds particles until nearly all samples are distinct, or else fails.
pub fn survivors<P: Process>(
    engine: &Engine,
    process: &P,
    count: usize,
    stream: &Stream,
    should_stop: &(dyn Fn() -> bool + Sync),
) -> Result<Survivors<P::Particle>, Error> {
    let mut particles = (FIRST_TRY.0 * count).max(FIRST_TRY.1);
    loop {
        let (found, distinct, stages) =
            run(engine, process, count, particles, &stream.child(particles as u64), should_stop)?;
        let wanted = (count as f64 / P::POLICY.samples_per_family).max(LEAST_EFFECTIVE);
        if found.effective >= wanted && distinct >= LEAST_DISTINCT {
            return Ok(found);
        }
        let most = P::POLICY.most.min(P::POLICY.most_work / stages);
        if particles + particles / 8 > most {
            return Err(Error::Collapsed { particles, effective: found.effective });
        }
        let wanted = if distinct < LEAST_DISTINCT { wanted.max(count as f64) } else { wanted };
        particles = ((particles as f64 * (1.5 * wanted / found.effective).clamp(2.0, 16.0)) as usize).min(most);
    }
}

/// Also returns the share of the samples that are distinct, and the stages taken.
fn run<P: Process>(
    engine: &Engine,
    process: &P,
    count: usize,
    size: usize,
    root: &Stream,
    should_stop: &(dyn Fn() -> bool + Sync),
) -> Result<(Survivors<P::Particle>, f64, usize), Error> {
    // A stream stays with its place, so copies of a particle part ways.
    let (mut streams, mut chooser): (Vec<Stream>, _) =
        ((0..size as u64).map(|place| root.child(place)).collect(), root.clone());
    let mut particles: Vec<_> = streams.iter_mut().map(|stream| process.start(stream)).collect();
    let (mut log_weights, mut ancestors): (_, Vec<usize>) = (vec![0.0; size], (0..size).collect());
    let (mut last, mut stages) = (None, 0);
    while let Some(stage) = process.next(last, &particles)? {
        (last, stages) = (Some(stage), stages + 1);
        if effective_size(&log_weights) < P::POLICY.resample_below * size as f64 {
            let chosen = systematic(&shares(&log_weights), size, &mut chooser);
            (particles, ancestors) = chosen.iter().map(|&index| (particles[index].clone(), ancestors[index])).unzip();
            log_weights.fill(0.0);
        }
        // Lanes with no island of their own help with this one's chunks.
        let chunks = particles.chunks_mut(process.chunk()).zip(streams.chunks_mut(process.chunk())).collect();
        let changes = engine.map(chunks, |(particles, streams)| {
            if should_stop() { Err(Error::Interrupted) } else { process.advance(stage, particles, streams) }
        });
        let changes = changes.into_iter().collect::<Result<Vec<_>, _>>()?;
        log_weights.iter_mut().zip(changes.into_iter().flatten()).for_each(|(sum, change)| *sum += change);
        for (place, particle) in particles.iter_mut().enumerate() {
            if process.is_renewed(particle) {
                ancestors[place] = stages * size + place;
            }
        }
        if !effective_size(&log_weights).is_finite() {
            return Err(Error::NotFinite);
        }
    }
    let (shares, mut families) = (shares(&log_weights), BTreeMap::new());
    ancestors.iter().zip(&shares).for_each(|(&ancestor, share)| *families.entry(ancestor).or_insert(0.0) += share);
    let chosen = systematic(&shares, count, &mut chooser);
    let distinct = chosen.chunk_by(|a, b| a == b).count() as f64 / count as f64;
    Ok((
        Survivors {
            samples: chosen.into_iter().map(|index| particles[index].clone()).collect(),
            particles: size,
            effective: effective(&families.into_values().collect::<Vec<_>>()),
        },
        distinct,
        stages,
    ))
}

/// The stage after `last`, among a fixed `count`.
pub(crate) fn counted(last: Option<usize>, count: usize) -> Option<usize> {
    Some(last.map_or(0, |last| last + 1)).filter(|&stage| stage < count)
}

/// What samples with these log-weights are worth in unweighted ones.
pub fn effective_size(log_weights: &[f64]) -> f64 {
    effective(&shares(log_weights))
}

/// The weights, normalised.
pub fn shares(log_weights: &[f64]) -> Vec<f64> {
    let peak = log_weights.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = log_weights.iter().map(|log_weight| (log_weight - peak).exp()).sum();
    log_weights.iter().map(|log_weight| (log_weight - peak).exp() / total).collect()
}

fn effective(shares: &[f64]) -> f64 {
    shares.iter().map(|share| share * share).sum::<f64>().recip()
}

/// Evenly spaced picks from one offset, in order. No particle is picked twice unless its share exceeds 1/count.
fn systematic(shares: &[f64], count: usize, stream: &mut Stream) -> Vec<usize> {
    let (offset, mut index, mut reached) = (f64::from(stream.uniform()), 0, shares[0]);
    let pick = |k: usize| {
        while reached <= (k as f64 + offset) / count as f64 && index + 1 < shares.len() {
            index += 1;
            reached += shares[index];
        }
        index
    };
    (0..count).map(pick).collect()
}
