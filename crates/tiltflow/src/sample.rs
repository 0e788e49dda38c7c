//! Sampling: a request is checked once, then run in batches whose rows stream to the caller.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use tiltflow_data::{Heading, Query};
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_model::Given;
use tiltflow_sampler::Sampler;

use crate::{Model, Observer, Result, error::require, output};

const MAX_STEPS: usize = 100_000;
const MAX_BATCH: usize = 65_536;
const MAX_SAMPLES: usize = 1 << 40;

/// What to sample.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// Samples for each row of conditions.
    pub n: usize,
    /// Conditions as (name, value). The value of a vector is the path of a `.npy` file.
    pub given: Vec<(String, String)>,
    /// A file with one row of conditions in each row.
    pub given_file: Option<PathBuf>,
    /// Guidance and solver.
    pub sampler: Sampler,
    /// Sample k depends only on this and on k.
    pub seed: u64,
    /// Rows that a thread or the GPU takes at once. It changes the speed, not the samples.
    pub batch_size: Option<usize>,
}

impl Request {
    /// `n` samples with nothing given.
    pub fn new(n: usize) -> Self {
        Self { n, ..Self::default() }
    }

    /// Gives a condition.
    pub fn given(mut self, name: &str, value: impl ToString) -> Self {
        self.given.push((name.into(), value.to_string()));
        self
    }

    /// Sets the guidance scale.
    pub fn guidance(mut self, scale: f32) -> Self {
        self.sampler.guidance = scale;
        self
    }

    /// Sets the seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    fn check(&self) -> Result<()> {
        let Sampler { guidance, steps, tolerance, .. } = self.sampler;
        require(self.n > 0, "-n must be at least 1")?;
        require((0.0..=100.0).contains(&guidance), "--guidance must be from 0 to 100")?;
        require(
            steps.is_none_or(|steps| (1..=MAX_STEPS).contains(&steps)),
            format!("--steps must be from 1 to {MAX_STEPS}"),
        )?;
        require((1e-7..=1.0).contains(&tolerance), "--tolerance must be from 1e-7 to 1")?;
        require(
            self.batch_size.is_none_or(|size| (1..=MAX_BATCH).contains(&size)),
            format!("--batch-size must be from 1 to {MAX_BATCH}"),
        )
    }
}

/// Rows in the data's units.
#[derive(Clone, Debug)]
pub struct Samples {
    /// The generated and the given columns, in the training file's order.
    pub headings: Vec<Heading>,
    /// One row after another. See [`Heading`] for what a value means.
    pub values: Vec<f64>,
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
        let (job, mut values) = (Job::new(self, request, observer)?, Vec::new());
        let columns = job.shown_columns();
        job.run(&columns, &mut |rows| {
            values.extend_from_slice(rows);
            Ok(())
        })?;
        Ok(Samples { headings: job.headings(&columns), values })
    }

    /// Samples into a `.csv`, `.parquet`, `.npy` or `.png` file or a folder of images, or as CSV to standard output if `out` is `None`.
    /// Memory does not grow with the number of samples, and the file appears only when it is complete.
    /// Returns the number of samples.
    pub fn sample_to(&self, request: &Request, out: Option<&Path>, observer: &dyn Observer) -> Result<usize> {
        let job = Job::new(self, request, observer)?;
        let mut source = self.source.clone();
        output::protect(out, source.paths_mut().map(|path| &*path).chain(&request.given_file).chain([&self.path]))?;
        output::write(&job, out).map(|()| job.total())
    }
}

/// A checked request.
pub(crate) struct Job<'a> {
    pub model: &'a Model<'a>,
    pub request: &'a Request,
    pub query: Query,
    observer: &'a dyn Observer,
}

impl<'a> Job<'a> {
    pub fn new(model: &'a Model, request: &'a Request, observer: &'a dyn Observer) -> Result<Self> {
        request.check()?;
        let mut query = Query::from_pairs(&model.codec, "--given", &request.given)?;
        if let Some(path) = &request.given_file {
            query.give_file(&model.codec, path, &model.source)?;
        }
        require(request.n.saturating_mul(query.rows) <= MAX_SAMPLES, format!("the limit is {MAX_SAMPLES} samples"))?;
        model.check_query(&query, request.sampler.guidance, observer)?;
        Ok(Self { model, request, query, observer })
    }

    pub fn total(&self) -> usize {
        self.request.n * self.query.rows
    }

    /// The generated columns and those that are given, as positions among the codec's headings.
    pub fn shown_columns(&self) -> Vec<usize> {
        let codec = &self.model.codec;
        let given = codec
            .conditions
            .iter()
            .enumerate()
            .filter(|(index, _)| self.query.gives(*index))
            .filter_map(|(_, condition)| condition.column);
        let mut columns: Vec<usize> = given.chain(codec.generated.iter().copied()).collect();
        columns.sort_unstable();
        columns
    }

    pub fn headings(&self, columns: &[usize]) -> Vec<Heading> {
        columns.iter().map(|&column| self.model.codec.headings[column].clone()).collect()
    }

    /// Hands `sink` the samples in order, a batch of rows of `columns` at a time.
    pub fn run(&self, columns: &[usize], sink: &mut dyn FnMut(&[f64]) -> Result<()>) -> Result<()> {
        let Self { model: Model { codec, field, .. }, request, query, .. } = self;
        let root = Stream::new(request.seed, Purpose::Sample);
        let draw = |samples: Range<usize>| {
            let given: Given = samples.clone().map(|sample| query.encoded(codec, sample / request.n)).collect();
            let x = self.model.draw(
                &request.sampler,
                &given,
                samples.clone().map(|sample| root.child(sample as u64)).collect(),
            )?;
            let (mut row, mut values) = (vec![f64::NAN; codec.headings.len()], Vec::new());
            for (sample, x) in samples.zip(x.chunks_exact(field.dim())) {
                codec.decode(x, &mut row);
                query.fill(codec, sample / request.n, &mut row);
                values.extend(columns.iter().map(|&column| row[column]));
            }
            Ok(values)
        };
        let chunk = request.batch_size.unwrap_or(self.model.chunk_rows(self.total()));
        self.model.in_chunks((self.total(), chunk), self.observer, draw, |values| sink(&values))
    }
}
