//! The log-density of real rows, in the data's units.

use std::{ops::Range, path::Path};

use serde::Serialize;
use tiltflow_data::{Affine, Heading, Kind, Observed, Query, Values, names};
use tiltflow_kernels::{Purpose, Stream};
use tiltflow_model::Given;
use tiltflow_sampler::{Divergence, Solver, log_density};

use crate::{Model, Observer, Result, error::require, output::TableOut};

const MAX_DRAWS: usize = 10_000;

/// Real rows to score, and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scoring {
    /// A table, an array or a folder of images. It needs every generated column. A condition that it lacks is left out.
    pub input: std::path::PathBuf,
    /// Conditions for every row, as (name, value).
    pub given: Vec<(String, String)>,
    /// Estimates to average for each row, where a likelihood is not exact.
    pub draws: usize,
    /// Seeds the estimates.
    pub seed: u64,
}

impl Scoring {
    /// The rows of `input`, with the defaults.
    pub fn new(input: impl AsRef<Path>) -> Self {
        Self { input: input.as_ref().into(), given: Vec::new(), draws: 4, seed: 0 }
    }
}

/// One row's likelihood.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Likelihood {
    /// In nats. Where columns are discrete, it estimates a lower bound on the log-probability.
    pub log_density: f64,
    /// The standard error of the estimate, or 0 if there is nothing random in it.
    pub standard_error: f64,
}

impl Model<'_> {
    /// The likelihood of each row, given the conditions beside it.
    pub fn likelihood(&self, scoring: &Scoring, observer: &dyn Observer) -> Result<Vec<Likelihood>> {
        require((2..=MAX_DRAWS).contains(&scoring.draws), format!("--draws must be from 2 to {MAX_DRAWS}"))?;
        self.needs_velocity("likelihood")?;
        let (observed, query) = self.observe(scoring, observer)?;
        let (codec, field, mut encoded) = (&self.codec, self.field.as_ref(), observed.encode(&self.codec));
        if self.latent.is_some() {
            observer.note(
                "warning: this is a latent model, so each figure is the density of the row's latent, not of the row",
            );
            let z = self.encode(&encoded, &(0..observed.rows).collect::<Vec<_>>(), |row| query.encoded(codec, row));
            encoded = Affine::identity(field.dim()).encode(Values::F32(z));
        }
        let divergence = Divergence::for_dim(field.dim());
        let draws = if divergence == Divergence::Exact && encoded.is_continuous() { 1 } else { scoring.draws };
        if !encoded.is_continuous() {
            observer.note("some columns are discrete, so each figure estimates a lower bound on a log-probability");
        }
        // An estimate's noise dwarfs a fixed solver's error.
        let solver = if divergence == Divergence::Exact { Solver::Adaptive } else { Solver::Multistep };
        let root = Stream::new(scoring.seed, Purpose::Likelihood);
        let score = |rows: Range<usize>| {
            let (mut x1, mut given, mut streams, mut offsets) = (Vec::new(), Given::default(), Vec::new(), Vec::new());
            for (row, draw) in rows.flat_map(|row| (0..draws).map(move |draw| (row, draw))) {
                let (mut stream, start) = (root.child(row as u64).child(draw as u64), x1.len());
                let log_noise = encoded.draw(row, &mut stream, &mut x1) + field.lift(&mut x1[start..], &mut stream);
                let stretch =
                    if self.latent.is_some() { 0.0 } else { codec.log_stretch(|column| observed.value(row, column)) };
                offsets.push(stretch - f64::from(log_noise));
                given.push(&query.encoded(codec, row));
                streams.push(stream);
            }
            let found = log_density(field, &x1, &given, divergence, solver, &mut streams)?;
            let estimates: Vec<f64> = found.iter().zip(offsets).map(|(found, offset)| found + offset).collect();
            Ok(estimates.chunks_exact(draws).map(average).collect::<Vec<_>>())
        };
        let chunk = (self.engine.chunk_rows(field.tokens()) / (draws * divergence.probes(field.dim()))).max(1);
        self.collect_chunks((observed.rows, chunk), observer, score)
    }

    /// [`Model::likelihood`], written as the columns `log_density` and `standard_error` to a file or to standard output.
    pub fn likelihood_to(
        &self,
        scoring: &Scoring,
        out: Option<&Path>,
        observer: &dyn Observer,
    ) -> Result<Vec<Likelihood>> {
        self.protect(out, std::slice::from_ref(&scoring.input))?;
        TableOut::check(out)?;
        let found = self.likelihood(scoring, observer)?;
        let name = if self.latent.is_some() { "latent_log_density" } else { "log_density" };
        let headings = [name, "standard_error"].map(|name| Heading::new(name, Kind::Number));
        let mut table = TableOut::create(out, &headings, &[found.len(), 2])?;
        let round = |value: f64| (value * 1e5).round() / 1e5;
        found.iter().try_for_each(|row| table.write(&[round(row.log_density), round(row.standard_error)]))?;
        table.finish().map(|()| found)
    }

    pub(crate) fn observe(&self, scoring: &Scoring, observer: &dyn Observer) -> Result<(Observed, Query)> {
        let mut query = Query::from_pairs(&self.codec, "--given", &scoring.given)?;
        let observed = Observed::read(&scoring.input, &self.codec, &self.source, &mut query)?;
        query.notes.iter().for_each(|note| observer.note(note));
        let is_complete = (0..self.field.conditions().0.len()).all(|index| query.gives(index));
        require(
            self.has_nulls || is_complete,
            "this run was trained with train.dropout = 0, so it needs every condition",
        )?;
        if let Some(row) = query.first_unseen(&self.codec) {
            self.warn_of_unseen(&names::printable(&query.describe(&self.codec, row)), observer)?;
        }
        Ok((observed, query))
    }
}

fn average(estimates: &[f64]) -> Likelihood {
    let count = estimates.len() as f64;
    let mean = estimates.iter().sum::<f64>() / count;
    let squares: f64 = estimates.iter().map(|estimate| (estimate - mean).powi(2)).sum();
    Likelihood { log_density: mean, standard_error: (squares / (count * (count - 1.0).max(1.0))).sqrt() }
}
