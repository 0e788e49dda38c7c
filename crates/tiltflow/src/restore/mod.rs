//! Inverse problems: samples of what lay behind a measurement, or in a table's empty cells.

mod evidence;
mod instrument;
mod measure;
mod review;
mod solve;
mod units;

use std::{
    cell::RefCell,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;
use tiltflow_data::{Heading, extension};
use tiltflow_sampler::{Restorer, operator::Operator};

use self::{evidence::Evidence, review::Review, solve::Problem};
pub use self::{measure::measure, review::Scores};
use crate::{
    Drawn, Error, Model, Observer, Request, Result, Samples,
    error::require,
    output::{self, Batches, TableOut},
};

/// The measurements.
#[derive(Clone, Debug)]
pub enum Measured {
    /// A `.npy` with a measurement in each entry of its first axis, an image, a folder of images, or a table.
    File(PathBuf),
    /// One after another, in the data's units.
    Values(Vec<f64>),
}

/// What was done to the data before noise was added.
#[derive(Clone)]
pub enum Damage {
    /// As `--operator` spells it, such as `blur:2`.
    Named(String),
    /// Any differentiable function of the generated columns, in the data's units.
    Custom(Arc<dyn Operator>),
}

/// What to restore, and how. Start from [`Restore::new`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Restore {
    /// The samples for each measurement, their conditions and guidance, the steps and the seed. Its solver is not used.
    pub request: Request,
    /// The measurements.
    pub measured: Measured,
    /// With none, a table has its empty cells filled, and anything else has its noise removed.
    pub operator: Option<Damage>,
    /// The standard deviation of the noise on each measured number, in the data's units. It may be 0.
    pub noise: f64,
    /// By default the most accurate that suits the problem's size.
    pub method: Option<Restorer>,
    /// A factor on the step of `dps` and `red-diff`.
    pub step_size: f32,
    /// The true images, to score the samples against.
    pub clean: Option<PathBuf>,
    /// A `.png` of the measurements, samples, mean and spread.
    pub figure: Option<PathBuf>,
}

impl Restore {
    /// With no operator and no noise.
    pub fn new(request: Request, measured: Measured) -> Self {
        Self { request, measured, operator: None, noise: 0.0, method: None, step_size: 1.0, clean: None, figure: None }
    }

    /// Sets the operator and the noise.
    pub fn through(self, operator: Damage, noise: f64) -> Self {
        Self { operator: Some(operator), noise, ..self }
    }

    fn check(&self) -> Result<()> {
        self.request.check()?;
        check_noise(self.noise)?;
        require(!self.request.exact && self.request.tilt.is_none(), "restore has no exact guidance and no reward")?;
        require(self.step_size > 0.0 && self.step_size <= 1e3, "--step-size must be above 0 and at most 1000")?;
        require(self.request.steps != Some(1), "restore needs --steps of 2 or more")?;
        require(self.figure.as_ref().is_none_or(|path| extension(path) == "png"), "--figure must end in .png")
    }

    fn inputs(&self) -> Vec<PathBuf> {
        let measured = if let Measured::File(path) = &self.measured { Some(path.clone()) } else { None };
        let operator = if let Some(Damage::Named(spec)) = &self.operator { Some(operator_file(spec)) } else { None };
        [measured, operator, self.clean.clone()].into_iter().flatten().chain(self.request.inputs()).collect()
    }
}

fn check_noise(noise: f64) -> Result<()> {
    require(
        noise >= 0.0 && noise.is_finite(),
        format!("expected --noise to be a finite number of 0 or more, not {noise}"),
    )
}

/// The file that a spec names, if it names one.
fn operator_file(spec: &str) -> PathBuf {
    spec.split_once(':').map_or("", |(_, argument)| argument.trim()).into()
}

/// How a restoration went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Restored {
    /// The method's name.
    pub method: &'static str,
    /// How much was drawn.
    #[serde(flatten)]
    pub drawn: Drawn,
    /// With the clean data at hand, how near the samples came.
    #[serde(flatten)]
    pub scores: Option<Scores>,
}

impl fmt::Display for Scores {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { psnr, ssim, least_squares_psnr, spread } = self;
        write!(
            out,
            "the samples' mean has PSNR {psnr:.2} dB and SSIM {ssim:.3}; least squares has {least_squares_psnr:.2} dB"
        )?;
        spread.map_or(Ok(()), |spread| {
            write!(out, "\ntheir spread is {spread:.2} of that mean's error, where 1 is honest")
        })
    }
}

impl Model<'_> {
    /// Restores into memory: `n` rows for each measurement in turn. A table with empty cells keeps its own columns.
    pub fn restore(&self, restore: &Restore, observer: &dyn Observer) -> Result<(Samples, Restored)> {
        let (mut headings, mut values) = (Vec::new(), Vec::new());
        let restored = self.restore_with(restore, restore.figure.as_deref(), observer, |task| {
            headings = task.own_headings();
            task.own_rows(&mut |rows| {
                values.extend_from_slice(rows);
                Ok(())
            })
        })?;
        Ok((Samples { headings, values, drawn: restored.drawn }, restored))
    }

    /// Restores into a file, as [`Model::sample_to`] does. For images, a `.png` is the figure.
    pub fn restore_to(&self, restore: &Restore, out: Option<&Path>, observer: &dyn Observer) -> Result<Restored> {
        let inputs = restore.inputs();
        self.protect(out, &inputs)?;
        let is_figure = self.codec.shape.is_some() && out.is_some_and(|out| extension(out) == "png");
        require(
            !(is_figure && restore.figure.is_some()),
            "--out FILE.png is the figure already: drop --figure, or write a .npy",
        )?;
        self.restore_with(restore, if is_figure { out } else { restore.figure.as_deref() }, observer, |task| match task
            .problem
            .evidence
        {
            _ if is_figure => task.own_rows(&mut |_| Ok(())),
            Evidence::Gaps(_) if out.is_none_or(|out| extension(out) != "npy") => {
                let mut table = TableOut::create(out, &task.own_headings(), &[])?;
                let drawn = task.own_rows(&mut |rows| table.write(rows))?;
                table.finish().map(|()| drawn)
            }
            _ => output::write(task, out),
        })
    }

    fn restore_with(
        &self,
        restore: &Restore,
        figure: Option<&Path>,
        observer: &dyn Observer,
        write: impl FnOnce(&Task) -> Result<Drawn>,
    ) -> Result<Restored> {
        restore.check()?;
        require(restore.request.shard.count == 1 || (figure.is_none() && restore.clean.is_none()), output::NO_SHARDS)?;
        self.protect(figure, &restore.inputs())?;
        let problem = Problem::new(self, restore, observer)?;
        let review = match &problem.evidence {
            _ if figure.is_none() && restore.clean.is_none() => None,
            Evidence::Measurements(seen) => Some(Review::new(self, seen, restore.request.n, restore.clean.as_deref())?),
            Evidence::Gaps(_) => {
                return Err(Error::Invalid("a figure and --clean are for images seen through an operator".into()));
            }
        };
        figure.map(|_| crate::plot::Images::new(&self.codec)).transpose()?;
        observer.note(&format!("method: {}", problem.method.name()));
        let task = Task { problem: &problem, review: RefCell::new(review) };
        let drawn = write(&task)?;
        let review = task.review.into_inner();
        figure.zip(review.as_ref()).map_or(Ok(()), |(path, review)| review.figure()?.save(path))?;
        Ok(Restored { method: problem.method.name(), drawn, scores: review.and_then(|review| review.scores()) })
    }
}

/// A problem on its way to an output.
struct Task<'a> {
    problem: &'a Problem<'a>,
    review: RefCell<Option<Review<'a>>>,
}

impl Task<'_> {
    fn own_headings(&self) -> Vec<Heading> {
        match &self.problem.evidence {
            Evidence::Gaps(gaps) => gaps.headings(),
            Evidence::Measurements(_) => self.headings(&self.steering().shown_columns()),
        }
    }

    fn own_rows(&self, sink: &mut dyn FnMut(&[f64]) -> Result<()>) -> Result<Drawn> {
        match &self.problem.evidence {
            Evidence::Gaps(gaps) => self.each(|index, row| sink(&gaps.filled(index, row).collect::<Vec<_>>())),
            Evidence::Measurements(_) => self.run(&self.steering().shown_columns(), sink),
        }
    }

    fn each(&self, mut sink: impl FnMut(usize, &[f64]) -> Result<()>) -> Result<Drawn> {
        let (generated, mut review) = (&self.model().codec.generated, self.review.borrow_mut());
        self.problem.run(|index, row| {
            review
                .iter_mut()
                .for_each(|review| review.add(&generated.iter().map(|&column| row[column]).collect::<Vec<_>>()));
            sink(index, row)
        })
    }
}

impl Batches for Task<'_> {
    fn model(&self) -> &Model<'_> {
        self.problem.model
    }

    fn steering(&self) -> &crate::steering::Steering<'_> {
        &self.problem.steering
    }

    fn request(&self) -> &Request {
        &self.problem.restore.request
    }

    fn groups(&self) -> usize {
        self.problem.evidence.count()
    }

    fn label(&self, group: usize) -> String {
        format!("measurement {}", group + 1)
    }

    fn run(&self, columns: &[usize], sink: &mut dyn FnMut(&[f64]) -> Result<()>) -> Result<Drawn> {
        self.each(|_, row| sink(&columns.iter().map(|&column| row[column]).collect::<Vec<_>>()))
    }
}
