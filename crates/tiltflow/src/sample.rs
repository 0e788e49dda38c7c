//! Sampling: a request is checked once, then run in batches whose rows stream to the caller.

use std::{ops::Range, path::Path};

use serde::Serialize;
use tiltflow_data::Heading;
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_sampler::{Aim, Exact, Models, survivors};

use crate::{
    Model, Observer, Request, Result,
    islands::Island,
    output::{self, Batches},
    steering::{Steering, aims},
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

    /// Samples into a `.csv`, `.parquet`, `.npy` or `.png` file or a folder of images, or as CSV to standard output if `out` is `None`.
    /// Memory does not grow with the number of samples, and the file appears only when it is complete.
    pub fn sample_to(&self, request: &Request, out: Option<&Path>, observer: &dyn Observer) -> Result<Drawn> {
        let job = Job::new(self, request, observer)?;
        self.protect(out, request.given_file.as_slice())?;
        output::write(&job, out)
    }
}

/// A checked request.
pub(crate) struct Job<'a> {
    pub model: &'a Model<'a>,
    pub request: &'a Request,
    pub steering: Steering<'a>,
    observer: &'a dyn Observer,
}

impl<'a> Job<'a> {
    pub fn new(model: &'a Model, request: &'a Request, observer: &'a dyn Observer) -> Result<Self> {
        request.check()?;
        let steering = Steering::new(model, request, observer)?;
        request.check_total(steering.query.rows)?;
        steering.choices(0)?;
        Ok(Self { model, request, steering, observer })
    }

    fn push(&self, query_row: usize, aim: &Aim, x: &[f32], columns: &[usize], values: &mut Vec<f64>) {
        let mut row = self.steering.conditions(query_row, aim);
        // A class that is also generated shows what was generated.
        self.model.codec.decode(x, &mut row);
        values.extend(columns.iter().map(|&column| row[column]));
    }

    fn batch(&self, samples: Range<usize>, columns: &[usize]) -> Result<Vec<f64>> {
        let (root, n) = (Stream::new(self.request.seed, Purpose::Sample), self.request.n);
        let streams: Vec<Stream> = samples.clone().map(|sample| root.child(sample as u64)).collect();
        let aims = aims(samples.clone(), n, &streams, |row| self.steering.choices(row))?;
        let (x, mut values) = (self.model.draw(&self.steering.sampler, &aims, streams)?, Vec::new());
        for ((sample, aim), x) in samples.zip(&aims).zip(x.chunks_exact(self.model.field.dim())) {
            self.push(sample / n, aim, x, columns, &mut values);
        }
        Ok(values)
    }

    fn island(&self, row: usize, count: usize, stream: &Stream, columns: &[usize]) -> Result<Island> {
        let Self { model, steering, observer, .. } = self;
        let (choices, mut values) = (steering.choices(row)?, Vec::new());
        let models =
            Models { classifier: model.models().classifier.filter(|_| steering.uses_classifier()), ..model.models() };
        let prior = steering.prior(&steering.query.encoded(&model.codec, row));
        let process = Exact { models, sampler: &steering.sampler, aim: &|stream| choices.draw(stream), prior };
        let found = survivors(&process, count, stream, &|| observer.should_stop())?;
        found.samples.iter().for_each(|particle| self.push(row, &particle.aim, &particle.x, columns, &mut values));
        Ok(Island { values, particles: found.particles, effective: found.effective })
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
        let (Self { model, request, observer, .. }, rows) = (self, self.total());
        if self.steering.exact {
            let sizes = (self.groups(), request.n, request.seed);
            return model.in_islands(sizes, *observer, sink, |samples, stream| {
                self.island(samples.start / request.n, samples.len(), stream, columns)
            });
        }
        let chunk = request.batch_size.unwrap_or(model.chunk_rows(rows));
        model.in_chunks((rows, chunk), *observer, |samples| self.batch(samples, columns), |values| sink(&values))?;
        Ok(Drawn { rows, ..Drawn::default() })
    }
}
