//! Choosing a method for the evidence, and running it in batches.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tiltflow_kernels::{Purpose, Stream};
use tiltflow_sampler::{
    Aim, Covariance, Error::Collapsed, Measurement, Models, Restoration, Restorer, Twisted, operator::Operator,
    survivors,
};

use super::{Restore, evidence::Evidence};
use crate::{
    Drawn, Error, Model, Observer, Result, Silent,
    error::require,
    model::Origin,
    pieces::Piece,
    steering::{Choices, Steering, aims},
};

/// The most values in a sample and in a measurement for which particles are the default, and for which they can be asked for.
const PARTICLES: [(usize, usize); 2] = [(256, 16), (1024, 256)];
const COVARIANCE_SAMPLES: usize = 2048;

/// A checked problem.
pub(super) struct Problem<'a> {
    pub model: &'a Model<'a>,
    pub restore: &'a Restore,
    pub steering: Steering<'a>,
    pub evidence: Evidence,
    pub method: Restorer,
    /// A latent model's decoder and encoder.
    coders: Option<[Arc<dyn Operator>; 2]>,
    pub observer: &'a dyn Observer,
}

impl<'a> Problem<'a> {
    pub fn new(model: &'a Model, restore: &'a Restore, observer: &'a dyn Observer) -> Result<Self> {
        let request = &restore.request;
        // Every model that restores at all can do so by DPS.
        model.check_restorer(restore.method.unwrap_or(Restorer::Dps))?;
        let mut query = Steering::query(model, request)?;
        let evidence = Evidence::read(model, restore, &mut query)?;
        require(
            [1, evidence.count()].contains(&query.rows),
            format!(
                "expected one row of conditions, or one for each of the {} measurements, not {}",
                evidence.count(),
                query.rows
            ),
        )?;
        request.check_total(evidence.count())?;
        let steering = Steering::with_query(model, request, query, observer)?;
        steering.choices(0)?;

        let (dim, first) = (model.field.dim(), evidence.measurement(model, 0));
        let outputs = if let Evidence::Gaps(_) = evidence { dim } else { first.values.len() };
        let suits = PARTICLES.map(|(most_dim, most_outputs)| dim <= most_dim && outputs <= most_outputs);
        let method = restore.method.unwrap_or(if model.latent.is_some() {
            Restorer::Psld
        } else if suits[0] && model.field.tokens() == 1 {
            Restorer::Particles
        } else {
            Restorer::Moments
        });
        let (most_dim, most_outputs) = PARTICLES[1];
        require(
            suits[1]
                || !(0..evidence.count())
                    .any(|index| method == Restorer::Particles || evidence.lacks_condition(model, index)),
            format!(
                "particles suit at most {most_dim} values and {most_outputs} measured ones, and here there are {dim} and {outputs}: use --method moments, with no condition left empty"
            ),
        )?;
        require(
            method != Restorer::Ddrm || first.operator.filter(&vec![0.0; dim], &|_| 1.0).is_some(),
            "ddrm needs an operator with a cheap singular basis: mask, blur, downsample, mri or a modest matrix, on images or a mixture. Use --method moments",
        )?;
        let coders = model.latent.as_ref().map(|latent| latent.operators(&model.codec));
        Ok(Self { model, restore, steering, evidence, method, coders, observer })
    }

    /// Hands `sink` each sample in order: its measurement's index, and a row with a place for each of the codec's headings.
    pub fn run(&self, mut sink: impl FnMut(usize, &[f64]) -> Result<()>) -> Result<Drawn> {
        let (Self { model, observer, .. }, request, width) =
            (self, &self.restore.request, self.model.codec.headings.len());
        let restoration = Restoration {
            models: Models { field: model.denoiser.as_deref().unwrap_or(model.field.as_ref()), ..model.models() },
            sampler: &self.steering.sampler,
            method: self.method,
            step_size: self.restore.step_size,
            is_learned: matches!(model.origin, Origin::Run(_)),
        };
        let (n, mut sample) = (request.n, request.samples(self.evidence.count()).start);
        let mut sink = |rows: &[f64]| {
            rows.chunks_exact(width).try_for_each(|row| {
                sample += 1;
                sink((sample - 1) / n, row)
            })
        };
        let job = (request, self.evidence.count());
        if !(0..self.evidence.count()).any(|index| self.needs_particles(index)) {
            let draw = |samples| Ok(Piece { values: self.batch(&restoration, samples)?, ..Piece::default() });
            return model.in_batches(job, model.chunk_rows(n * job.1), *observer, &mut sink, draw);
        }
        let covariance = self.covariance()?;
        let (moments, unweighted) =
            (Restoration { method: Restorer::Moments, ..restoration.clone() }, AtomicUsize::new(0));
        let draw = |samples: Range<usize>, stream: &Stream| {
            let (index, count) = (samples.start / n, samples.len());
            let may_give_way = self.restore.method.is_none() && !self.evidence.lacks_condition(model, index);
            let method =
                match self.needs_particles(index).then(|| self.island(&restoration, &covariance, index, count, stream))
                {
                    Some(Err(Error::Sampling(Collapsed { .. }))) if may_give_way => {
                        unweighted.fetch_add(count, Relaxed);
                        &moments
                    }
                    Some(found) => return found,
                    None => &restoration,
                };
            Ok(Piece {
                values: self.batch(method, samples)?,
                rewards: Vec::new(),
                particles: count,
                effective: count as f64,
            })
        };
        let drawn = model.in_islands(job, *observer, &mut sink, draw)?;
        if let count @ 1.. = unweighted.into_inner() {
            observer.note(&format!("warning: {count} samples come from --method moments, since their measurement was too unlikely or too sharp for particles"));
        }
        Ok(drawn)
    }

    /// That of the prior with nothing given, so that no measurement depends on the others' conditions.
    fn covariance(&self) -> Result<Covariance> {
        let (model, root) = (self.model, Stream::new(0, Purpose::Validation));
        let given = if model.has_nulls {
            vec![f32::NAN; model.codec.given_width()]
        } else {
            self.steering.query.encoded(&model.codec, 0)
        };
        let sizes = (COVARIANCE_SAMPLES, model.chunk_rows(COVARIANCE_SAMPLES));
        Ok(Covariance::of(
            &model.collect_chunks(sizes, &Silent, |part| model.draw_plain(part, &root, |_| &given))?,
            model.field.dim(),
        ))
    }

    /// Only particles can weigh an empty condition by the cells beside it.
    fn needs_particles(&self, index: usize) -> bool {
        (self.method == Restorer::Particles && !self.evidence.is_complete(index))
            || self.evidence.lacks_condition(self.model, index)
    }

    fn choices(&self, index: usize) -> Result<Choices> {
        let (codec, choices) = (&self.model.codec, self.steering.choices(index % self.steering.query.rows)?);
        Ok(match &self.evidence {
            Evidence::Gaps(gaps) if self.evidence.lacks_condition(self.model, index) => {
                choices.among(codec, &gaps.empty(index), &gaps.candidates(codec, index))
            }
            _ => choices,
        })
    }

    /// One of them, as a function of the flow's rows.
    fn measurement(&self, index: usize) -> Measurement {
        let seen = self.evidence.measurement(self.model, index);
        let Some([decoder, encoder]) = self.coders.clone() else { return seen };
        seen.of_latent(decoder, (self.method == Restorer::Psld).then_some(encoder))
    }

    fn batch(&self, restoration: &Restoration, samples: Range<usize>) -> Result<Vec<f64>> {
        let (n, root, dim) =
            (self.restore.request.n, Stream::new(self.restore.request.seed, Purpose::Sample), self.model.field.dim());
        let (first, streams): (_, Vec<Stream>) =
            (samples.start / n, samples.clone().map(|sample| root.child(sample as u64)).collect());
        let seen: Vec<Measurement> = (first..=(samples.end - 1) / n).map(|index| self.measurement(index)).collect();
        let aims = aims(samples.clone(), n, &streams, |index| self.choices(index))?;
        let (indices, mut x): (Vec<usize>, _) =
            (samples.map(|sample| sample / n).collect(), vec![0.0; aims.len() * dim]);
        let open: Vec<usize> = (0..aims.len()).filter(|&k| !self.evidence.is_complete(indices[k])).collect();
        if !open.is_empty() {
            let (aims, seen, mut streams): (Vec<_>, Vec<_>, Vec<_>) =
                open.iter().map(|&k| (aims[k].clone(), &seen[indices[k] - first], streams[k].clone())).collect();
            let drawn = restoration.draw(&aims, &seen, &mut streams)?;
            open.iter().zip(drawn.chunks_exact(dim)).for_each(|(k, drawn)| x[k * dim..][..dim].copy_from_slice(drawn));
        }
        Ok(indices
            .into_iter()
            .zip(&aims)
            .zip(x.chunks_exact(dim))
            .flat_map(|((index, aim), x)| self.row(index, aim, x))
            .collect())
    }

    fn island(
        &self,
        restoration: &Restoration,
        covariance: &Covariance,
        index: usize,
        count: usize,
        stream: &Stream,
    ) -> Result<Piece> {
        let (choices, seen) = (self.choices(index)?, self.evidence.measurement(self.model, index));
        let aim = |stream: &mut Stream| choices.draw(stream);
        let found =
            survivors(self.model.engine, &Twisted::new(restoration, covariance, &seen, &aim), count, stream, &|| {
                self.observer.should_stop()
            })?;
        let values =
            found.samples.iter().flat_map(|walker| self.row(index, &walker.particle.aim, &walker.particle.x)).collect();
        Ok(Piece { values, rewards: Vec::new(), particles: found.particles, effective: found.effective })
    }

    fn row(&self, index: usize, aim: &Aim, x: &[f32]) -> Vec<f64> {
        let codec = &self.model.codec;
        let mut row = self.steering.conditions(index % self.steering.query.rows, aim);
        codec.generated.iter().for_each(|&column| row[column] = f64::NAN);
        if let Evidence::Gaps(gaps) = &self.evidence {
            let known = gaps.row(codec, index);
            codec.generated.iter().for_each(|&column| row[column] = known[column]);
        }
        codec.complete(self.model.latent.as_ref().map(|latent| latent.expected(x)).as_deref().unwrap_or(x), &mut row);
        row
    }
}
