//! Particles for a reward: sequential Monte Carlo on the noise that samples start from (Del Moral et al. 2006).
//!
//! A sample is a function of its noise z, so the target is N(z)·exp(β·R(x(z))). That is exact for the sampler as it is,
//! however it is guided, and the reward only ever sees finished samples. A mild tilt is met by weights alone.
//! A strong one is raised in heats, and Metropolis moves part the copies after each.

use tiltflow_kernels::{Stream, download, upload};
use tiltflow_model::Field;

use super::Reward;
use crate::{
    Aim, Error, Exact, Guided, Method, Models, Particle, Policy, Process, Sampler, Solver, finite,
    particles::{chunk, effective_size},
    vector::{dot, plus, times},
};

/// While this share of the particles is effective, more of them cost less than moves do.
const ENOUGH_FOR_WEIGHTS: f64 = 0.04;
/// The share that stays effective through a heat.
const KEPT: f64 = 0.5;
const MOST_HEATS: usize = 100;
/// The fewest and the most moves after a heat. Between them, moves go on until nine particles in ten have moved.
const MOVES: (usize, usize) = (3, 40);
/// With less than this share of its founder's noise, a particle founds a family of its own.
const FORGOTTEN: f32 = 0.2;
/// How often a move also draws its aim afresh.
const NEW_AIM: f32 = 0.2;
/// A reward with no gradient may be a program, which should be started seldom.
const CHUNKS_AT_ONCE: usize = 32;

/// A reward's particles as a [`Process`].
pub struct Tempered<'a> {
    /// The models.
    pub models: Models<'a>,
    /// How noise becomes a sample.
    pub sampler: &'a Sampler,
    /// Draws a particle's aim.
    pub aim: &'a (dyn Fn(&mut Stream) -> Aim + Sync),
    /// The reward.
    pub reward: &'a dyn Reward,
    /// Makes the guidance exact too.
    pub exact: Option<&'a Exact<'a>>,
}

/// A sample with the noise that it came from.
#[derive(Clone, Debug)]
pub struct Climber {
    /// The sample and its aim.
    pub particle: Particle,
    /// Its β·R.
    pub reward: f64,
    z: Vec<f32>,
    /// The stochastic solver's noise, which no move changes.
    stream: Stream,
    /// log(target / proposal).
    log_tilt: f64,
    /// About its gradient in z, or nothing.
    slope: Vec<f32>,
    /// The share of its founder's noise that is left in `z`.
    inherited: f32,
    just_moved: bool,
    has_moved: bool,
}

impl Climber {
    /// No trained flow means anything this far out, and a tilt with no distribution drives particles ever further.
    fn has_run_off(&self) -> bool {
        self.z.iter().any(|z| z.abs() > 12.0)
    }
}

/// Where the particles stand.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    work: Work,
    /// The power of the tilt that is reached, from 0 to 1.
    power: f64,
    heats: usize,
    /// The deviation of a move's fresh noise.
    stride: f32,
}

#[derive(Clone, Copy, Debug)]
enum Work {
    Draw,
    /// Raise the power by this much.
    Heat(f64),
    /// The move with this number since the last heat.
    Move(usize),
}

impl Tempered<'_> {
    /// A gradient through classifier guidance is second-order, and the adaptive solver's steps have none.
    fn has_slopes(&self) -> bool {
        self.reward.has_gradient() && self.sampler.method == Method::Cfg && self.sampler.solver != Solver::Adaptive
    }

    /// Fills in all that follows from each climber's noise and aim.
    fn evaluate(&self, climbers: &mut [Climber], with_slopes: bool) -> Result<(), Error> {
        let (field, dim): (&dyn Field, _) = (self.models.field, self.models.field.dim());
        let aims: Vec<Aim> = climbers.iter().map(|climber| climber.particle.aim.clone()).collect();
        let (followed, powers) = self.exact.map_or_else(|| (aims.clone(), Vec::new()), |_| Exact::proposal(&aims));
        let (mut x, mut graphs) = (Vec::new(), Vec::new());
        for (part, aims) in climbers.chunks(chunk(field)).zip(followed.chunks(chunk(field))) {
            let z = upload(part.iter().flat_map(|climber| &climber.z).copied().collect(), part.len(), field.device());
            let z = if with_slopes { z.autodiff().require_grad() } else { z };
            let mut streams: Vec<Stream> = part.iter().map(|climber| climber.stream.clone()).collect();
            let v = Guided::new(self.models, aims, self.sampler);
            let end = self.sampler.follow(field, &v, z.clone(), &self.sampler.times(field), &mut streams)?;
            x.extend(finite(end.clone())?);
            graphs.extend(with_slopes.then_some((z, end)));
        }
        let given = Aim::conditions(&aims);
        let scores = self.reward.score(&x, &given, with_slopes)?;
        let mut slopes = Vec::new();
        for ((z, end), gradient) in graphs.into_iter().zip(scores.gradient.chunks(chunk(field) * dim)) {
            let gradients = (end * upload(gradient.into(), gradient.len() / dim, field.device())).backward();
            let found = download(z.grad(&gradients).expect("a sample depends on its noise"));
            slopes.extend(found.into_iter().map(|slope| if slope.is_finite() { slope } else { 0.0 }));
        }
        let mut log_tilts = scores.values.clone();
        scores.rejected.iter().for_each(|&row| log_tilts[row] = f64::NEG_INFINITY);
        if let Some(exact) = self.exact {
            let parts = x.chunks(chunk(field) * dim).zip(aims.chunks(chunk(field)));
            for ((x, aims), sums) in parts.zip(log_tilts.chunks_mut(chunk(field))) {
                sums.iter_mut().zip(exact.log_potentials(x, 1.0, aims, &powers)?).for_each(|(sum, term)| *sum += term);
            }
        }
        for (row, climber) in climbers.iter_mut().enumerate() {
            climber.particle.x = x[row * dim..][..dim].into();
            climber.slope = slopes.get(row * dim..(row + 1) * dim).unwrap_or_default().into();
            (climber.reward, climber.log_tilt) = (scores.values[row], log_tilts[row]);
        }
        Ok(())
    }

    /// A Crank–Nicolson Langevin move (Cotter et al. 2013): z′ = ρ·z + (1−ρ)·slope + √(1−ρ²)·noise.
    /// With no slope it leaves the prior alone, so its acceptance does not fall with the dimension.
    fn walk(&self, stage: Stage, climbers: &mut [Climber], streams: &mut [Stream]) -> Result<(), Error> {
        if self.has_slopes() && climbers.iter().any(|climber| climber.slope.is_empty()) {
            self.evaluate(climbers, true)?;
        }
        let centre = |from: &Climber, stride: f32| {
            let rho = (1.0 - stride * stride).sqrt();
            let kept = times(rho, &from.z);
            if from.slope.is_empty() { kept } else { plus(&kept, (1.0 - rho) * stage.power as f32, &from.slope) }
        };
        let propose = |(from, stream): (&Climber, &mut Stream)| {
            // Modes differ in how far a move can go.
            let (stride, mut to) = ((stage.stride * (0.5 * stream.normal()).exp()).min(1.0), from.clone());
            to.z = plus(&centre(from, stride), stride, &stream.normals(from.z.len()).collect::<Vec<_>>());
            to.z.iter_mut().for_each(|z| *z = z.clamp(-1e3, 1e3));
            to.inherited *= 1.0 - stride * stride;
            if stream.uniform() < NEW_AIM {
                to.particle.aim = (self.aim)(stream);
            }
            (to, stride)
        };
        let (mut proposals, strides): (Vec<_>, Vec<_>) = climbers.iter().zip(&mut *streams).map(propose).unzip();
        self.evaluate(&mut proposals, self.has_slopes())?;
        for (((from, to), stride), stream) in climbers.iter_mut().zip(proposals).zip(strides).zip(streams) {
            let log_flow = |a: &Climber, b: &Climber| {
                let jump = plus(&b.z, -1.0, &centre(a, stride));
                stage.power * a.log_tilt - (dot(&a.z, &a.z) + dot(&jump, &jump) / f64::from(stride).powi(2)) / 2.0
            };
            from.just_moved = false;
            if f64::from(stream.uniform()).ln() < log_flow(&to, from) - log_flow(from, &to) {
                *from = Climber { just_moved: true, has_moved: true, ..to };
            }
        }
        Ok(())
    }
}

/// The largest rise in the power, up to `most`, that keeps a share of the particles effective.
fn rise(climbers: &[Climber], most: f64, share: f64) -> f64 {
    let defined: Vec<f64> = climbers.iter().map(|climber| climber.log_tilt).filter(|tilt| tilt.is_finite()).collect();
    let keeps = |rise: f64| {
        effective_size(&defined.iter().map(|tilt| rise * tilt).collect::<Vec<_>>()) >= share * defined.len() as f64
    };
    std::iter::successors(Some(most), |rise| Some(0.85 * rise)).take(1000).find(|&rise| keeps(rise)).unwrap_or(most)
}

impl Process for Tempered<'_> {
    type Particle = Climber;
    type Stage = Stage;

    /// A heat is always followed by resampling, and its moves leave descendants little in common but their mode.
    const POLICY: Policy = Policy { resample_below: 0.999, samples_per_family: 4.0, most: 1 << 15, most_work: 1 << 18 };

    fn chunk(&self) -> usize {
        chunk(self.models.field) * if self.has_slopes() { 1 } else { CHUNKS_AT_ONCE }
    }

    fn start(&self, stream: &mut Stream) -> Climber {
        let particle = Particle::new((self.aim)(stream), self.models.field.dim(), stream);
        let (z, stream, slope) = (particle.x.clone(), stream.child(0), Vec::new());
        Climber {
            particle,
            reward: 0.0,
            z,
            stream,
            log_tilt: 0.0,
            slope,
            inherited: 1.0,
            just_moved: false,
            has_moved: false,
        }
    }

    fn is_renewed(&self, climber: &mut Climber) -> bool {
        (climber.inherited < FORGOTTEN).then(|| climber.inherited = 1.0).is_some()
    }

    fn next(&self, last: Option<Stage>, climbers: &[Climber]) -> Result<Option<Stage>, Error> {
        let Some(mut stage) = last else {
            return Ok(Some(Stage { work: Work::Draw, power: 0.0, heats: 0, stride: 0.5 }));
        };
        let share = |holds: fn(&Climber) -> bool| {
            climbers.iter().filter(|climber| holds(climber)).count() as f32 / climbers.len() as f32
        };
        let heat = |stage: Stage, rise: f64| {
            let power = if rise == 1.0 - stage.power { 1.0 } else { stage.power + rise };
            Ok(Some(Stage { work: Work::Heat(rise), power, heats: stage.heats + 1, ..stage }))
        };
        match stage.work {
            Work::Draw if share(|climber| climber.log_tilt.is_finite()) == 0.0 => {
                Err(Error::Reward(format!("the reward is undefined for all of {} samples", climbers.len())))
            }
            Work::Draw if rise(climbers, 1.0, ENOUGH_FOR_WEIGHTS) == 1.0 => heat(stage, 1.0),
            Work::Draw => heat(stage, rise(climbers, 1.0, KEPT)),
            Work::Heat(1.0) => Ok(None),
            Work::Heat(_) => Ok(Some(Stage { work: Work::Move(1), ..stage })),
            Work::Move(moves) => {
                let (wanted, moved) = (if self.has_slopes() { 0.5 } else { 0.3 }, share(|climber| climber.has_moved));
                stage.stride = (stage.stride * (2.0 * (share(|climber| climber.just_moved) - wanted)).exp()).min(1.5);
                if moves < MOVES.0 || (moved < 0.9 && moves < MOVES.1) {
                    Ok(Some(Stage { work: Work::Move(moves + 1), ..stage }))
                } else if moved < 0.75 || share(Climber::has_run_off) > 0.5 || stage.heats >= MOST_HEATS {
                    Err(Error::TooSteep { reached: stage.power })
                } else if stage.power == 1.0 {
                    Ok(None)
                } else {
                    heat(stage, rise(climbers, 1.0 - stage.power, KEPT))
                }
            }
        }
    }

    fn advance(&self, stage: Stage, climbers: &mut [Climber], streams: &mut [Stream]) -> Result<Vec<f64>, Error> {
        match stage.work {
            Work::Draw => self.evaluate(climbers, false)?,
            Work::Move(_) => self.walk(stage, climbers, streams)?,
            Work::Heat(rise) => {
                climbers.iter_mut().for_each(|climber| climber.has_moved = false);
                return Ok(climbers.iter().map(|climber| rise * climber.log_tilt).collect());
            }
        }
        Ok(vec![0.0; climbers.len()])
    }
}
