//! Samples from p(x)·∏ p(yᵢ | x)^Sᵢ, which plain guidance misses.
//!
//! Particles follow the plain conditional flow, which samples p(x)·p(y₀ | x), and are weighted by what is left.
//! A class's probability is at most 1, so these weights are bounded. Those that correct a guided flow are heavy-tailed.

use tiltflow_kernels::{Stream, download, upload};
use tiltflow_model::Given;

use crate::{
    Aim, Divergence, Error, Models, Particle, Policy, Process, Sampler, Solver, Term, log_density,
    particles::{chunk, counted},
};

/// Solver steps between two chances to resample.
const STAGE: usize = 8;

/// Exact guidance as a [`Process`].
///
/// With no classifier, p(y | x) comes from the field's own densities, as p(x | y)·p(y)/p(x). That needs one term
/// with a fixed condition, and few enough dimensions for [`Divergence::Exact`].
pub struct Exact<'a> {
    /// The models.
    pub models: Models<'a>,
    /// How particles move. They are resampled on the way only with the stochastic solver, whose noise parts the copies.
    pub sampler: &'a Sampler,
    /// Draws a particle's aim. No scale may be negative.
    pub aim: &'a (dyn Fn(&mut Stream) -> Aim + Sync),
    /// p(y) if y is a class. With no classifier it keeps the estimate of p(y | x) from exceeding 1.
    pub prior: Option<f64>,
}

impl Exact<'_> {
    fn stage_times(&self) -> Vec<Vec<f32>> {
        let times = self.sampler.times(self.models.field);
        let stride = if self.sampler.solver == Solver::Stochastic && self.models.classifier.is_some() {
            STAGE
        } else {
            times.len()
        };
        (0..times.len() - 1)
            .step_by(stride)
            .map(|first| times[first..times.len().min(first + stride + 1)].to_vec())
            .collect()
    }

    /// The aims that particles follow, and the power of each term that is left to their weights.
    pub(crate) fn proposal(aims: &[Aim]) -> (Vec<Aim>, Vec<f32>) {
        let mut powers: Vec<f32> = aims[0].0.iter().map(|term| term.scale).collect();
        // Below a scale of 1 the target is wider than the conditional, so the particles follow the unconditional flow.
        let followed = powers[0].floor().min(1.0);
        powers[0] -= followed;
        (aims.iter().map(|aim| Aim(vec![Term { scale: followed, ..aim.0[0].clone() }])).collect(), powers)
    }

    /// log ∏ p(yᵢ | x, t)^powerᵢ, up to a constant.
    pub(crate) fn log_potentials(&self, x: &[f32], t: f32, aims: &[Aim], powers: &[f32]) -> Result<Vec<f64>, Error> {
        let (field, rows) = (self.models.field, aims.len());
        if let Some(classifier) = self.models.classifier {
            let log_chances =
                classifier.log_chances(upload(x.into(), rows, field.device()), &t.into(), &self.models.events(aims));
            let sum = log_chances
                .into_iter()
                .zip(powers)
                .map(|(log_chance, &power)| log_chance * power)
                .reduce(|sum, term| sum + term);
            return Ok(download(sum.expect("an aim has a term")).into_iter().map(f64::from).collect());
        }
        let density = |given: Given| log_density(field, x, &given, Divergence::Exact, Solver::Multistep, &mut []);
        let (conditional, marginal) =
            (density(Aim::conditions(aims))?, density(field.unguided(&Aim::conditions(aims)))?);
        let most = self.prior.map_or(f64::MAX, |prior| -prior.ln());
        Ok(conditional
            .iter()
            .zip(marginal)
            .map(|(conditional, marginal)| f64::from(powers[0]) * (conditional - marginal).min(most))
            .collect())
    }
}

impl Process for Exact<'_> {
    type Particle = Particle;
    type Stage = usize;

    const POLICY: Policy =
        Policy { resample_below: 0.1, samples_per_family: 1.0, most: 1 << 16, most_work: usize::MAX };

    fn next(&self, last: Option<usize>, _: &[Particle]) -> Result<Option<usize>, Error> {
        Ok(counted(last, self.stage_times().len()))
    }

    fn chunk(&self) -> usize {
        chunk(self.models.field)
    }

    fn start(&self, stream: &mut Stream) -> Particle {
        Particle::new((self.aim)(stream), self.models.field.dim(), stream)
    }

    fn advance(&self, stage: usize, particles: &mut [Particle], streams: &mut [Stream]) -> Result<Vec<f64>, Error> {
        let (times, field) = (self.stage_times().swap_remove(stage), self.models.field);
        let aims: Vec<Aim> = particles.iter().map(|particle| particle.aim.clone()).collect();
        let (proposal, powers) = Self::proposal(&aims);
        let x = upload(
            particles.iter().flat_map(|particle| particle.x.iter().copied()).collect(),
            particles.len(),
            field.device(),
        );
        let x = self.sampler.carry(self.models, &proposal, x, &times, streams)?;
        let potentials = self.log_potentials(&x, times[times.len() - 1], &aims, &powers)?;
        let update = |((particle, x), potential): ((&mut Particle, &[f32]), f64)| {
            particle.x.copy_from_slice(x);
            particle.rise_to(potential)
        };
        Ok(particles.iter_mut().zip(x.chunks_exact(field.dim())).zip(potentials).map(update).collect())
    }
}
