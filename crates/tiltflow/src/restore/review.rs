//! What the samples of each measurement add up to: their mean and spread, a figure, and scores against the clean data.

use std::path::Path;

use serde::Serialize;
use tiltflow_data::{Generator, Images};
use tiltflow_metrics::{psnr, ssim};
use tiltflow_sampler::Measurement;

use crate::{
    Error, Model, Result,
    error::require,
    plot::{self, Labels, Picture},
};

const MOST_SHOWN: (usize, usize) = (16, 6);
/// The spread is drawn this many times larger, so that the most that a pixel can have is white.
const SPREAD_GAIN: f64 = 2.0;

/// The samples' mean against the clean data, averaged over the measurements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Scores {
    /// The peak signal-to-noise ratio, in dB.
    pub psnr: f64,
    /// The structural similarity.
    pub ssim: f64,
    /// The PSNR of regularised least squares, which knows only the data's mean and scale.
    pub least_squares_psnr: f64,
    /// The samples' spread over their mean's error. It is 1 for a true posterior, and needs two samples or more.
    pub spread: Option<f64>,
}

pub(super) struct Review<'a> {
    model: &'a Model<'a>,
    seen: &'a [Measurement],
    n: usize,
    range: [f64; 2],
    clean: Option<Images>,
    /// The samples so far, and for the measurement in hand their mean and their summed squared deviation.
    count: usize,
    moments: Vec<[f64; 2]>,
    shown: Vec<f64>,
    pixels: Vec<f64>,
    scores: Scores,
    /// The summed variance, and the summed squared error.
    squares: [f64; 2],
}

impl<'a> Review<'a> {
    pub fn new(model: &'a Model, seen: &'a [Measurement], n: usize, clean: Option<&Path>) -> Result<Self> {
        let (Some(shape), Generator::Affine(affine)) = (&model.codec.shape, &model.codec.generator) else {
            return Err(Error::Invalid("--clean and --figure are for images and volumes".into()));
        };
        let range = affine.png_range();
        let clean = clean.map(|path| Images::read_like(path, shape, range)).transpose()?;
        if let Some(stack) = clean.as_ref().map(|clean| &clean.stack) {
            require(
                stack.shape[0] == seen.len(),
                Error::in_file(
                    &stack.path,
                    format!("expected {} images, one for each measurement, not {}", seen.len(), stack.shape[0]),
                ),
            )?;
        }
        let (moments, shown, pixels, scores, squares) = Default::default();
        Ok(Self { model, seen, n, range, clean, count: 0, moments, shown, pixels, scores, squares })
    }

    /// Takes the next sample's pixels.
    pub fn add(&mut self, sample: &[f64]) {
        let place = self.count % self.n;
        self.moments.resize(sample.len(), [0.0; 2]);
        for ([mean, squares], &value) in self.moments.iter_mut().zip(sample) {
            let gap = value - *mean;
            *mean += gap / (place + 1) as f64;
            *squares += gap * (value - *mean);
        }
        self.shown.extend(sample.iter().filter(|_| place < MOST_SHOWN.1));
        self.count += 1;
        if place + 1 == self.n {
            self.close(self.count / self.n - 1);
        }
    }

    fn close(&mut self, index: usize) {
        let (codec, [black, white], shown) = (&self.model.codec, self.range, std::mem::take(&mut self.shown));
        let (mean, variance): (Vec<f64>, Vec<f64>) =
            self.moments.drain(..).map(|[mean, squares]| (mean, squares / (self.n - 1).max(1) as f64)).unzip();
        if self.clean.is_none() && index >= MOST_SHOWN.0 {
            return;
        }
        let linear = self.model.decode(&self.seen[index].least_squares(mean.len()), &codec.generated);
        let clean = self.clean.as_ref().map(|clean| clean.stack.row(index));
        if let (Some(clean), Some(shape)) = (&clean, codec.image()) {
            let (range, count) = (white - black, self.seen.len() as f64);
            self.scores.psnr += psnr(&mean, clean, range) / count;
            self.scores.ssim += ssim(&mean, clean, shape, range) / count;
            self.scores.least_squares_psnr += psnr(&linear, clean, range) / count;
            self.squares[0] += variance.iter().sum::<f64>();
            self.squares[1] += mean.iter().zip(clean).map(|(mean, clean)| (mean - clean).powi(2)).sum::<f64>();
        }
        if index < MOST_SHOWN.0 {
            let spread = variance.iter().map(|variance| black + SPREAD_GAIN * variance.sqrt()).collect();
            self.pixels.extend([clean.unwrap_or_default(), linear, shown, mean, spread].concat());
        }
    }

    pub fn scores(&self) -> Option<Scores> {
        let spread = ((1.0 + 1.0 / self.n as f64) * self.squares[0] / self.squares[1]).sqrt();
        self.clean
            .as_ref()
            .map(|_| Scores { spread: Some(spread).filter(|spread| self.n > 1 && spread.is_finite()), ..self.scores })
    }

    /// A row for each of the first measurements.
    pub fn figure(&self) -> Result<Picture> {
        let samples = std::iter::repeat_n("sample", self.n.min(MOST_SHOWN.1));
        let titles = self.clean.iter().map(|_| "clean").chain(["seen"]).chain(samples).chain(["mean", "spread"]);
        Ok(plot::Images::new(&self.model.codec)?
            .sheet(&self.pixels, Labels::Columns(&titles.map(String::from).collect::<Vec<_>>())))
    }
}
