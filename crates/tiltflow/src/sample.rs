//! Sampling: a request is checked once, then run in batches whose rows stream to the caller.

use std::{cell::Cell, ops::Range, path::Path};

use serde::Serialize;
use tiltflow_data::Heading;
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_sampler::{Aim, Exact, ISLAND, Method, Models, survivors};

use crate::{Error, Model, Observer, Request, Result, error::require, output, steering::Steering};

const MAX_SAMPLES: usize = 1 << 40;

/// How much was drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Drawn {
    /// The number of samples.
    pub rows: usize,
    /// With exact guidance, the particles that they were chosen from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub particles: Option<usize>,
    /// What those were worth in independent samples. It is never less than `rows`.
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
        let columns = job.shown_columns();
        let values = job.collect(&columns)?;
        Ok(Samples { headings: job.headings(&columns), values, drawn: job.drawn.get() })
    }

    /// Samples into a `.csv`, `.parquet`, `.npy` or `.png` file or a folder of images, or as CSV to standard output if `out` is `None`.
    /// Memory does not grow with the number of samples, and the file appears only when it is complete.
    pub fn sample_to(&self, request: &Request, out: Option<&Path>, observer: &dyn Observer) -> Result<Drawn> {
        let job = Job::new(self, request, observer)?;
        let mut source = self.source.clone();
        output::protect(out, source.paths_mut().map(|path| &*path).chain(&request.given_file).chain([&self.path]))?;
        output::write(&job, out).map(|()| job.drawn.get())
    }
}

/// A checked request.
pub(crate) struct Job<'a> {
    pub model: &'a Model<'a>,
    pub request: &'a Request,
    pub steering: Steering<'a>,
    observer: &'a dyn Observer,
    drawn: Cell<Drawn>,
}

impl<'a> Job<'a> {
    pub fn new(model: &'a Model, request: &'a Request, observer: &'a dyn Observer) -> Result<Self> {
        request.check()?;
        let steering = Steering::new(model, request, observer)?;
        require(
            request.n.saturating_mul(steering.query.rows) <= MAX_SAMPLES,
            format!("the limit is {MAX_SAMPLES} samples"),
        )?;
        steering.choices(0)?;
        Ok(Self { model, request, steering, observer, drawn: Cell::default() })
    }

    pub fn total(&self) -> usize {
        self.request.n * self.steering.query.rows
    }

    /// The conditions that an expression names, if each sample is drawn from one known combination of them.
    fn drawn_conditions(&self) -> Vec<usize> {
        let is_known = self.steering.sampler.method == Method::Cfg && self.request.guidance >= 1.0;
        if is_known { self.steering.composed() } else { Vec::new() }
    }

    /// The generated columns and those that are given or drawn, as positions among the codec's headings.
    pub fn shown_columns(&self) -> Vec<usize> {
        let (codec, drawn) = (&self.model.codec, self.drawn_conditions());
        let given =
            (0..codec.conditions.len()).filter(|index| self.steering.query.gives(*index) || drawn.contains(index));
        let columns = given.filter_map(|index| codec.conditions[index].column).chain(codec.generated.iter().copied());
        columns.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    pub fn headings(&self, columns: &[usize]) -> Vec<Heading> {
        columns.iter().map(|&column| self.model.codec.headings[column].clone()).collect()
    }

    /// All the samples, as rows of `columns`.
    pub fn collect(&self, columns: &[usize]) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        self.run(columns, &mut |rows| {
            values.extend_from_slice(rows);
            Ok(())
        })?;
        Ok(values)
    }

    /// Hands `sink` the samples in order, a batch of rows of `columns` at a time.
    pub fn run(&self, columns: &[usize], sink: &mut dyn FnMut(&[f64]) -> Result<()>) -> Result<()> {
        let Self { model, request, steering, observer, .. } = self;
        let (root, n, dim) = (Stream::new(request.seed, Purpose::Sample), request.n, model.field.dim());
        let is_composed = !self.drawn_conditions().is_empty();
        let write = |query_row: usize, aim: &Aim, x: &[f32], values: &mut Vec<f64>| {
            let mut row = vec![f64::NAN; model.codec.headings.len()];
            if is_composed {
                model.codec.fill_levels(&aim.0[0].given, &mut row);
            }
            steering.query.fill(&model.codec, query_row, &mut row);
            // A class that is also generated shows what was generated.
            model.codec.decode(x, &mut row);
            values.extend(columns.iter().map(|&column| row[column]));
        };
        self.drawn.set(Drawn { rows: self.total(), ..Drawn::default() });

        if !steering.exact {
            let draw = |samples: Range<usize>| {
                let streams: Vec<Stream> = samples.clone().map(|sample| root.child(sample as u64)).collect();
                let first = samples.start / n;
                let choices =
                    (first..=(samples.end - 1) / n).map(|row| steering.choices(row)).collect::<Result<Vec<_>>>()?;
                let aims: Vec<Aim> = samples
                    .clone()
                    .zip(&streams)
                    .map(|(sample, stream)| choices[sample / n - first].draw(stream))
                    .collect();
                let (x, mut values) = (model.draw(&steering.sampler, &aims, streams)?, Vec::new());
                samples
                    .zip(&aims)
                    .zip(x.chunks_exact(dim))
                    .for_each(|((sample, aim), x)| write(sample / n, aim, x, &mut values));
                Ok(values)
            };
            let chunk = request.batch_size.unwrap_or(model.chunk_rows(self.total()));
            return model.in_chunks((self.total(), chunk), *observer, draw, |values| sink(&values));
        }

        let islands = n.div_ceil(ISLAND);
        let draw = |island: Range<usize>| {
            let (row, place) = (island.start / islands, island.start % islands);
            let (choices, mut values) = (steering.choices(row)?, Vec::new());
            let models = Models {
                classifier: model.models().classifier.filter(|_| steering.uses_classifier()),
                ..model.models()
            };
            let prior = steering.prior(&steering.query.encoded(&model.codec, row));
            let process = Exact { models, sampler: &steering.sampler, aim: &|stream| choices.draw(stream), prior };
            let found = survivors(&process, ISLAND.min(n - place * ISLAND), &root.child(island.start as u64), &|| {
                observer.should_stop()
            });
            let found =
                found.map_err(|error| if observer.should_stop() { Error::Interrupted } else { error.into() })?;
            found.samples.iter().for_each(|particle| write(row, &particle.aim, &particle.x, &mut values));
            Ok((values, found.particles, found.effective))
        };
        let (mut particles, mut effective) = (0, 0.0);
        model.in_chunks((islands * steering.query.rows, 1), *observer, draw, |(values, more, worth)| {
            (particles, effective) = (particles + more, effective + worth);
            sink(&values)
        })?;
        observer.note(&format!(
            "effective sample size: {effective:.0}, among {particles} particles, for {} samples",
            self.total()
        ));
        self.drawn.set(Drawn {
            rows: self.total(),
            particles: Some(particles),
            effective_sample_size: Some(effective),
        });
        Ok(())
    }
}
