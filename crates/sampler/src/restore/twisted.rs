//! Particles on the prior's chain, twisted towards the measurement (Wu et al. 2023).
//!
//! The twist is h = N(y; A(x̂), σ²I + A·C·Aᵀ), with the C of a Gaussian that has the prior's covariance. It steers each
//! step, and the weights undo its error: at the end C is zero, and h is the likelihood itself.

use nalgebra::{DMatrix, DVector};
use tiltflow_kernels::Stream;
use tiltflow_model::path::{spread_at, variance_at};

use super::{
    Measurement, Restoration,
    chain::Chain,
    prior::{Prior, Rows},
    vector::{dot, norm, plus},
};
use crate::{Aim, Error, Particle, Policy, Process};

const POINTS: usize = 64;

/// The prior's covariance, as its principal axes and their variances.
#[derive(Clone, Debug)]
pub struct Covariance {
    axes: Rows,
    variances: Vec<f32>,
    /// A few of the samples, over which a non-linear operator's slopes are averaged.
    points: Rows,
}

impl Covariance {
    /// From samples of the prior, row-major.
    pub fn of(samples: &[f32], dim: usize) -> Self {
        let mut x = DMatrix::from_column_slice(dim, samples.len() / dim, samples).cast::<f64>();
        let mean = x.column_mean();
        x.column_iter_mut().for_each(|mut sample| sample -= &mean);
        let parts = (&x * x.transpose() / x.ncols() as f64).symmetric_eigen();
        Self {
            axes: parts
                .eigenvectors
                .column_iter()
                .map(|axis| axis.iter().map(|&value| value as f32).collect())
                .collect(),
            points: samples.chunks_exact(dim).take(POINTS).map(Vec::from).collect(),
            variances: parts.eigenvalues.iter().map(|&variance| variance.max(1e-6) as f32).collect(),
        }
    }
}

/// [`Restorer::Particles`](super::Restorer::Particles) as a [`Process`], for one measurement.
pub struct Twisted<'a> {
    restoration: &'a Restoration<'a>,
    seen: &'a Measurement,
    aim: &'a (dyn Fn(&mut Stream) -> Aim + Sync),
    times: Vec<f32>,
    /// (σ²I + A·C·Aᵀ)⁻¹ at each time.
    precisions: Vec<DMatrix<f64>>,
    /// For the step to each time, the rows r such that taking (r·n)·r from its noise n narrows it as h does.
    narrowings: Vec<Rows>,
}

/// A particle, with what its next step needs.
#[derive(Clone, Debug)]
pub struct Walker {
    /// Where it is. At the end, the sample.
    pub particle: Particle,
    estimate: Vec<f32>,
    /// ∇log h.
    slope: Vec<f32>,
    /// The residual in standard deviations. A step shifted by more than this would overshoot.
    misfit: f32,
}

impl<'a> Twisted<'a> {
    /// `aim` draws a particle's aim.
    pub fn new(
        restoration: &'a Restoration<'a>,
        covariance: &Covariance,
        seen: &'a Measurement,
        aim: &'a (dyn Fn(&mut Stream) -> Aim + Sync),
    ) -> Self {
        let (times, outputs, dim) = (restoration.times(), seen.values.len(), covariance.axes.len());
        let slopes = |point: &Vec<f32>| {
            DMatrix::from_iterator(
                outputs,
                dim,
                covariance.axes.iter().flat_map(|axis| seen.operator.push_forward(point, axis)).map(f64::from),
            )
        };
        let slopes: Vec<_> =
            covariance.points.iter().take(if seen.operator.is_linear() { 1 } else { POINTS }).map(slopes).collect();
        // The mean of `term` over the points, each with its slopes scaled along each axis by `f` of that axis's variance.
        let mean = |f: &dyn Fn(f32) -> f32, term: fn(DMatrix<f64>) -> DMatrix<f64>| {
            let scaled = |slopes: &DMatrix<f64>| {
                term(slopes.map_with_location(|_, axis, slope| slope * f64::from(f(covariance.variances[axis]))))
            };
            slopes.iter().map(scaled).sum::<DMatrix<f64>>() / slopes.len() as f64
        };
        let basis =
            DMatrix::from_row_iterator(dim, dim, covariance.axes.iter().flatten().map(|&value| f64::from(value)));
        let at = |(stage, &t): (usize, &f32)| {
            let noise = DMatrix::identity(outputs, outputs) * f64::from(seen.noise_variance(spread_at(t, 1.0)));
            let root = (mean(&|variance| spread_at(t, variance).sqrt(), |root| &root * root.transpose()) + noise)
                .cholesky()
                .filter(|_| outputs > 0);
            let Some(root) = root else { return (DMatrix::zeros(outputs, outputs), Vec::new()) };
            // How the step's noise moves the whitened residual, under that Gaussian.
            let deviation = if stage > 0 { Chain::EVEN.step(times[stage - 1], t).deviation() } else { 0.0 };
            let reach = root
                .l()
                .solve_lower_triangular(&mean(
                    &|variance| deviation * t * variance / variance_at(t, variance),
                    |slopes| slopes,
                ))
                .expect("a Cholesky factor")
                * &basis;
            let parts = (&reach * reach.transpose()).symmetric_eigen();
            let row = |(direction, &size): (nalgebra::DVectorView<f64>, &f64)| {
                let length = (1.0 + size + (1.0 + size).sqrt()).sqrt();
                reach.tr_mul(&direction).iter().map(|value| (value / length) as f32).collect()
            };
            (root.inverse(), parts.eigenvectors.column_iter().zip(&parts.eigenvalues).map(row).collect())
        };
        let (precisions, narrowings) = times.iter().enumerate().map(at).unzip();
        Self { restoration, seen, aim, precisions, narrowings, times }
    }
}

impl Process for Twisted<'_> {
    type Particle = Walker;
    type Stage = usize;

    /// Descendants share little but their mode.
    const POLICY: Policy =
        Policy { resample_below: 0.5, samples_per_family: 8.0, most: 1 << 15, most_work: usize::MAX };

    fn next(&self, last: Option<usize>, _: &[Walker]) -> Result<Option<usize>, Error> {
        Ok(crate::particles::counted(last, self.times.len()))
    }

    fn chunk(&self) -> usize {
        crate::particles::chunk(self.restoration.models.field)
    }

    fn start(&self, stream: &mut Stream) -> Walker {
        let particle = Particle::new((self.aim)(stream), self.restoration.models.field.dim(), stream);
        Walker { particle, estimate: Vec::new(), slope: Vec::new(), misfit: 0.0 }
    }

    fn advance(&self, stage: usize, walkers: &mut [Walker], streams: &mut [Stream]) -> Result<Vec<f64>, Error> {
        let (t, mut changes) = (self.times[stage], vec![0.0; walkers.len()]);
        if stage > 0 {
            let step = Chain::EVEN.step(self.times[stage - 1], t);
            for ((Walker { particle, estimate, slope, misfit }, stream), change) in
                walkers.iter_mut().zip(streams).zip(&mut changes)
            {
                // The twist shifts and narrows the step's noise, and the weight pays for that.
                let (noise, deviation): (Vec<f32>, _) = (stream.normals(slope.len()).collect(), step.deviation());
                let shifted = self.narrowings[stage]
                    .iter()
                    .fold(plus(&noise, deviation.min(*misfit / norm(slope)), slope), |shifted, row| {
                        plus(&shifted, -dot(row, &noise) as f32, row)
                    });
                particle.x = plus(&step.mean(&particle.x, estimate), deviation, &shifted);
                *change = (dot(&noise, &noise) - dot(&shifted, &shifted)) / 2.0;
            }
        }
        let (aims, x): (Vec<Aim>, Rows) =
            walkers.iter().map(|walker| (walker.particle.aim.clone(), walker.particle.x.clone())).unzip();
        let prior = Prior::new(self.restoration, &aims);
        let (plain, slopes) = prior.pull_back(&x, t, |plain| {
            let along = |((plain, walker), change): ((&Vec<f32>, &mut Walker), &mut f64)| {
                let residual = DVector::from_vec(self.seen.residual(plain)).cast::<f64>();
                let weighted = &self.precisions[stage] * &residual;
                let squared = residual.dot(&weighted);
                *change += walker.particle.rise_to(-squared / 2.0);
                walker.misfit = squared.sqrt() as f32;
                self.seen.operator.pull_back(plain, weighted.cast::<f32>().as_slice())
            };
            plain.iter().zip(&mut *walkers).zip(&mut changes).map(along).collect()
        });
        for ((walker, estimate), slope) in walkers.iter_mut().zip(prior.steer(&x, t, &plain, plain.clone())).zip(slopes)
        {
            if stage + 1 == self.times.len() {
                walker.particle.x = self.seen.settle(&estimate, t);
            }
            (walker.estimate, walker.slope) = (estimate, slope);
        }
        Ok(changes)
    }
}
