//! A reward in the data's units, as one on the model's rows.

use std::sync::OnceLock;

use tiltflow_model::Given;
use tiltflow_sampler::{Error, Scores};

use super::{
    Function, Reward, Tilt,
    expression::{Expression, Sloped},
    program::Program,
};
use crate::{Drawn, Model, Observer, Samples};

enum Source<'a> {
    Expression(Box<Expression<'a>>),
    Program(Program),
    Function(&'a Function),
}

/// A checked [`Tilt`].
pub(crate) struct Scorer<'a> {
    model: &'a Model<'a>,
    pub beta: f64,
    source: Source<'a>,
    /// The headings that the reward sees.
    columns: Vec<usize>,
    observer: &'a dyn Observer,
    /// The first failure. Other threads then give up too, and do not each wait for a program that hangs.
    failure: OnceLock<String>,
}

/// The mean of the rewards that are defined.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mean {
    sum: f64,
    pub count: usize,
}

impl Mean {
    pub fn with(self, rewards: &[f64]) -> Self {
        let defined = rewards.iter().filter(|reward| reward.is_finite());
        Self { sum: self.sum + defined.clone().sum::<f64>(), count: self.count + defined.count() }
    }

    pub fn value(self) -> f64 {
        self.sum / self.count as f64
    }
}

impl<'a> Scorer<'a> {
    pub fn new(
        model: &'a Model,
        tilt: &'a Tilt,
        columns: Vec<usize>,
        observer: &'a dyn Observer,
    ) -> crate::Result<Self> {
        tilt.check()?;
        let judge = tilt.classifier.as_ref().map(|path| Model::open(path, model.engine)).transpose()?;
        let source = match &tilt.reward {
            Reward::Expression(text) => Source::Expression(Expression::new(model, text, &columns, judge)?.into()),
            Reward::Command(line) => Source::Program(Program::new(line, tilt.timeout)?),
            Reward::Function(function) => Source::Function(function.as_ref()),
        };
        Ok(Self { model, beta: tilt.beta, source, columns, observer, failure: OnceLock::new() })
    }

    /// R for each row of `x`. It is not finite where it is undefined.
    pub fn rewards(&self, x: &[f32], given: &Given) -> Result<Vec<f64>, Error> {
        let expected = self.model.latent.as_ref().map(|latent| latent.expected(x));
        Ok(self.evaluate(&self.decode(expected.as_deref().unwrap_or(x), given).0, false)?.0)
    }

    /// β·R, or −∞ where that is undefined.
    pub fn log_tilt(&self, reward: f64) -> Result<f64, Error> {
        match self.beta * reward {
            f64::INFINITY => Err(Error::Reward("--reward: --beta times the reward is infinite for a sample".into())),
            value => Ok(if value.is_nan() { f64::NEG_INFINITY } else { value }),
        }
    }

    /// Rows with a place for each heading, and which of them lay beyond a bound.
    fn decode(&self, x: &[f32], given: &Given) -> (Vec<f64>, Vec<usize>) {
        let (codec, mut beyond) = (&self.model.codec, Vec::new());
        let mut rows = vec![f64::NAN; given.rows() * codec.headings.len()];
        let inputs = x.chunks_exact(x.len() / given.rows()).zip(given.iter());
        for (index, (row, (x, given))) in rows.chunks_exact_mut(codec.headings.len()).zip(inputs).enumerate() {
            codec.fill_conditions(given, row);
            beyond.extend(codec.decode(x, row).then_some(index));
        }
        (rows, beyond)
    }

    /// The value is that of the row as it would be written. The gradient passes straight through its rounding.
    fn score_rows(&self, x: &[f32], given: &Given, with_gradient: bool) -> Result<Scores, Error> {
        let (codec, dim, (rows, beyond)) = (&self.model.codec, x.len() / given.rows(), self.decode(x, given));
        let (rewards, slopes) = self.evaluate(&rows, with_gradient)?;
        let values: Vec<f64> = rewards.into_iter().map(|reward| self.log_tilt(reward)).collect::<Result<_, _>>()?;
        let mut gradient = vec![0.0; if with_gradient { x.len() } else { 0 }];
        for (row, (gradient, slopes)) in
            gradient.chunks_exact_mut(dim).zip(slopes.chunks_exact(codec.generated.len())).enumerate()
        {
            if values[row].is_finite() && beyond.binary_search(&row).is_err() {
                for (at, slope) in codec.smooth(&x[row * dim..][..dim]).into_iter().zip(slopes) {
                    let slope = if codec.clips(at.value) { 0.0 } else { self.beta * slope * at.slope };
                    gradient[at.place] += slope.clamp(-1e6, 1e6) as f32;
                }
            }
        }
        Ok(Scores { values, gradient, rejected: if self.model.redraws() { beyond } else { Vec::new() } })
    }

    fn evaluate(&self, rows: &[f64], with_slopes: bool) -> Result<Sloped, Error> {
        let headings = &self.model.codec.headings;
        let count = rows.len() / headings.len();
        let samples = || Samples {
            headings: self.columns.iter().map(|&column| headings[column].clone()).collect(),
            values: rows.chunks_exact(headings.len()).flat_map(|row| self.columns.iter().map(|&k| row[k])).collect(),
            drawn: Drawn { rows: count, ..Drawn::default() },
        };
        let (name, found) = match &self.source {
            Source::Expression(expression) => return Ok(expression.evaluate(rows, with_slopes)),
            Source::Program(program) => (program.name(), program.run(&samples(), self)),
            Source::Function(function) => ("the reward function".into(), Ok(function(&samples()))),
        };
        let checked = found.and_then(|values| match values.iter().position(|value| !value.is_finite()) {
            _ if values.len() != count => Err(format!("it gave {} numbers for {count} samples", values.len())),
            Some(row) => Err(format!("it gave {} for sample {} of a batch, which is not finite", values[row], row + 1)),
            None => Ok((values, Vec::new())),
        });
        checked.map_err(|cause| match self.observer.should_stop() {
            true => Error::Interrupted,
            false => Error::Reward(self.failure.get_or_init(|| format!("{name}: {cause}")).clone()),
        })
    }
}

impl Observer for Scorer<'_> {
    fn should_stop(&self) -> bool {
        self.failure.get().is_some() || self.observer.should_stop()
    }
}

impl tiltflow_sampler::Reward for Scorer<'_> {
    fn has_gradient(&self) -> bool {
        matches!(self.source, Source::Expression(_))
    }

    fn score(&self, z: &[f32], given: &Given, with_gradient: bool) -> Result<Scores, Error> {
        let Some(latent) = &self.model.latent else { return self.score_rows(z, given, with_gradient) };
        if !with_gradient {
            return self.score_rows(&latent.expected(z), given, false);
        }
        let (x, pull_back) = latent.means_with_slopes(z);
        self.score_rows(&x, given, true).map(|scores| Scores { gradient: pull_back(scores.gradient), ..scores })
    }
}
