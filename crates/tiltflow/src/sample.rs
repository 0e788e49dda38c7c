//! Sampling: a request is checked once, then run in batches whose rows stream to the caller.

use std::{ops::Range, path::Path};

use burn::tensor::Tensor;
use serde::Serialize;
use tiltflow_data::Heading;
use tiltflow_kernels::{Purpose, Stream, download};
use tiltflow_model::Value;
use tiltflow_sampler::{Aim, Exact, Models, Survivors, Tempered, survivors};

use crate::{
    Model, Observer, Request, Result, RewardMethod,
    batches::emission,
    output::{self, Batches},
    pieces::Piece,
    reward::Rewarded,
    steering::{Choices, Steering, aims},
};

/// How much was drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Drawn {
    /// The number of samples.
    pub rows: usize,
    /// With a particle method, the particles that they were chosen from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub particles: Option<usize>,
    /// What those were worth in independent samples. With exact guidance it is never less than `rows`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective_sample_size: Option<f64>,
    /// With a reward, its mean over plain samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reward_before: Option<f64>,
    /// Its mean over these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reward_after: Option<f64>,
}

/// Rows in the data's units.
#[derive(Clone, Debug)]
pub struct Samples {
    /// The generated and the given columns, in the training file's order.
    pub headings: Vec<Heading>,
    /// One row after another. See [`Heading`] for what a value means.
    pub values: Vec<f64>,
    /// How much was drawn.
    pub drawn: Drawn,
}

impl Samples {
    /// The rows.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.values.chunks_exact(self.headings.len())
    }

    /// One column's values, if there is such a column.
    pub fn numbers(&self, name: &str) -> Option<Vec<f64>> {
        self.position(name).map(|column| self.rows().map(|row| row[column]).collect())
    }

    /// One column's values as text, if there is such a column.
    pub fn texts(&self, name: &str) -> Option<Vec<String>> {
        self.position(name)
            .map(|column| self.rows().map(|row| self.headings[column].show(row[column]).to_string()).collect())
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.headings.iter().position(|heading| heading.name == name)
    }
}

impl Model<'_> {
    /// Samples into memory.
    pub fn sample(&self, request: &Request, observer: &dyn Observer) -> Result<Samples> {
        let job = Job::new(self, request, observer)?;
        let columns = job.steering.shown_columns();
        let (values, drawn) = job.collect(&columns)?;
        Ok(Samples { headings: job.headings(&columns), values, drawn })
    }

    /// Samples into a `.csv`, `.parquet`, `.npy`, `.h5ad` or `.png` file or a folder of images, or as CSV to standard output if `out` is `None`.
    /// Only for `.h5ad` does memory grow with the number of samples. The file appears only when it is complete.
    pub fn sample_to(&self, request: &Request, out: Option<&Path>, observer: &dyn Observer) -> Result<Drawn> {
        self.protect(out, &request.inputs())?;
        output::write(&Job::new(self, request, observer)?, out)
    }
}

/// A checked request.
pub(crate) struct Job<'a> {
    pub model: &'a Model<'a>,
    pub request: &'a Request,
    pub steering: Steering<'a>,
    reward: Option<Rewarded<'a>>,
    observer: &'a dyn Observer,
}

impl<'a> Job<'a> {
    pub fn new(model: &'a Model, request: &'a Request, observer: &'a dyn Observer) -> Result<Self> {
        request.check()?;
        let steering = Steering::new(model, request, observer)?;
        request.check_total(steering.query.rows)?;
        steering.choices(0)?;
        let reward = request.tilt.as_ref().map(|tilt| Rewarded::new(model, request, tilt, &steering, observer));
        Ok(Self { model, request, reward: reward.transpose()?, steering, observer })
    }

    /// A value function weighs the combinations of an expression too: at t = 0 it is their log-mean tilt.
    fn choices(&self, row: usize) -> Result<Choices> {
        let (choices, field) = (self.steering.choices(row)?, &self.model.field);
        let Some(value) = self.reward.as_ref().and_then(|reward| reward.value.as_ref()) else { return Ok(choices) };
        Ok(choices.tilted(|given| {
            download(value.at(
                Tensor::zeros([given.rows(), field.dim()], field.device()),
                &0.0.into(),
                &value.embed(given),
            ))
        }))
    }

    /// The samples as rows of `columns`.
    fn rows(&self, samples: Range<usize>, aims: &[Aim], z: Vec<f32>, columns: &[usize]) -> Vec<f64> {
        let (root, mut values) = (Stream::new(self.request.seed, Purpose::Sample), Vec::new());
        let x = self.model.expand(z, |row| emission(&root, samples.start + row));
        for ((sample, aim), x) in samples.zip(aims).zip(x.chunks_exact(x.len() / aims.len())) {
            let mut row = self.steering.conditions(sample / self.request.n, aim);
            // A class that is also generated shows what was generated.
            self.model.codec.decode(x, &mut row);
            values.extend(columns.iter().map(|&column| row[column]));
        }
        values
    }

    fn batch(&self, samples: Range<usize>, columns: &[usize]) -> Result<Piece> {
        let (root, n) = (Stream::new(self.request.seed, Purpose::Sample), self.request.n);
        let streams: Vec<Stream> = samples.clone().map(|sample| root.child(sample as u64)).collect();
        let aims = aims(samples.clone(), n, &streams, |row| self.choices(row))?;
        let x =
            self.model.draw(&self.steering.sampler, self.reward.as_ref().and_then(Rewarded::pull), &aims, streams)?;
        let rewards = self.reward.as_ref().map(|reward| reward.scorer.rewards(&x, &Aim::conditions(&aims)));
        let rewards = rewards.transpose()?.unwrap_or_default();
        Ok(Piece { values: self.rows(samples, &aims, x, columns), rewards, ..Piece::default() })
    }

    fn island(&self, samples: Range<usize>, stream: &Stream, columns: &[usize]) -> Result<Piece> {
        let (Self { model, steering, observer, .. }, row) = (self, samples.start / self.request.n);
        let (choices, sampler, should_stop) = (steering.choices(row)?, &steering.sampler, || observer.should_stop());
        let models =
            Models { classifier: model.models().classifier.filter(|_| steering.uses_classifier()), ..model.models() };
        let (prior, aim) =
            (steering.prior(&steering.query.encoded(&model.codec, row)), &|stream: &mut Stream| choices.draw(stream));
        let (exact, mut rewards) = (Exact { models, sampler, aim, prior }, Vec::new());
        let found = match self.reward.as_ref().filter(|reward| reward.method.is_some()) {
            None => survivors(model.engine, &exact, samples.len(), stream, &should_stop)?,
            Some(Rewarded { scorer, .. }) => {
                let process =
                    Tempered { models, sampler, aim, reward: scorer, exact: steering.exact.then_some(&exact) };
                let Survivors { samples, particles, effective } =
                    survivors(model.engine, &process, samples.len(), stream, &should_stop)?;
                rewards.extend(samples.iter().map(|climber| climber.reward / scorer.beta));
                Survivors {
                    samples: samples.into_iter().map(|climber| climber.particle).collect(),
                    particles,
                    effective,
                }
            }
        };
        let (aims, x): (Vec<_>, Vec<_>) = found.samples.into_iter().map(|particle| (particle.aim, particle.x)).unzip();
        if let Some(reward) = self.reward.as_ref().filter(|_| rewards.is_empty()) {
            rewards = reward.scorer.rewards(&x.concat(), &Aim::conditions(&aims))?;
        }
        let values = self.rows(samples, &aims, x.concat(), columns);
        Ok(Piece { values, rewards, particles: found.particles, effective: found.effective })
    }
}

impl Batches for Job<'_> {
    fn model(&self) -> &Model<'_> {
        self.model
    }

    fn steering(&self) -> &Steering<'_> {
        &self.steering
    }

    fn request(&self) -> &Request {
        self.request
    }

    fn groups(&self) -> usize {
        self.steering.query.rows
    }

    fn label(&self, group: usize) -> String {
        self.steering.query.describe(&self.model.codec, group)
    }

    fn run(&self, columns: &[usize], sink: &mut dyn FnMut(&[f64]) -> Result<()>) -> Result<Drawn> {
        let (Self { model, observer, .. }, job, reward) = (self, (self.request, self.groups()), self.reward.as_ref());
        let has_particles = reward.is_some_and(|reward| reward.method == Some(RewardMethod::Particles));
        let mut drawn = if self.steering.exact || has_particles {
            model.in_islands(job, *observer, sink, |samples, stream| self.island(samples, stream, columns))?
        } else {
            let chunk = reward.map_or(model.chunk_rows(self.total()), |reward| reward.chunk(model, self.total()));
            let drawn = model.in_batches(job, chunk, *observer, sink, |samples| self.batch(samples, columns))?;
            reward.inspect(|_| {
                observer.note(&format!("effective sample size: {}, since the samples are independent", drawn.rows))
            });
            Drawn { effective_sample_size: reward.map(|_| drawn.rows as f64), ..drawn }
        };
        drawn.reward_before = reward.map(|reward| reward.before);
        if let Some((before, after)) = drawn.reward_before.zip(drawn.reward_after) {
            observer.note(&format!("mean reward: {before:.4} before, {after:.4} after"));
        }
        Ok(drawn)
    }
}
