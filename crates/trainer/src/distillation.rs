//! Teaching a copy of a flow to jump from knot to knot of its teacher's paths (Luhman and Luhman 2021).

use std::ops::Range;

use burn::tensor::Tensor;
use tiltflow_kernels::{Stream, upload};
use tiltflow_model::{
    Field, Flow, Given, Parameter, Time,
    jumps::{JUMPS, STRONGEST},
    path::{progress, time_at},
};
use tiltflow_sampler::{Solver, noise};

use crate::{Batch, Error, Objective, Prompts, critic::matching_loss};

/// The share of the steps that teach guidance, which costs the teacher twice as much.
const GUIDED: f32 = 0.3;
/// An error's root mean square beyond which it costs only in proportion. A square would blur where paths part.
const BEND: f32 = 0.03;

/// Beside a critic, the weight of the single jump's regression, which would pull it back towards a blur.
const ANCHOR: f32 = 0.1;

/// How the names of a critic's weights start. They follow the student's.
pub(crate) const CRITIC: &str = "critic.";

/// Trains a student. An example is one path of the teacher, and every jump along it.
pub struct Distillation<'a> {
    /// The student, from [`Flow::student`].
    pub student: &'a Flow,
    /// The teacher's definition.
    pub flow: &'a Flow,
    /// The teacher.
    pub teacher: &'a dyn Field,
    /// Its final weights.
    pub weights: &'a [Tensor<2>],
    /// The conditions to train under.
    pub prompts: &'a Prompts,
    /// Whether the teacher can be guided.
    pub is_guided: bool,
    /// Whether a critic corrects the single jump, which needs the teacher's score.
    pub has_critic: bool,
}

impl Distillation<'_> {
    /// The teacher's points at each of the finest knots.
    fn paths(
        &self,
        given: &Given,
        scales: &[f32],
        streams: &mut [Stream],
        knots: &[f32],
    ) -> Result<Vec<Tensor<2>>, Error> {
        let (teacher, substeps) = (self.teacher, if self.student.network.unet.is_some() { 4 } else { 8 });
        let (embedding, beyond) = (
            teacher.embed(given),
            upload(scales.iter().map(|scale| scale - 1.0).collect(), scales.len(), teacher.device()),
        );
        let unguided = scales.iter().any(|&scale| scale != 1.0).then(|| teacher.embed(&teacher.unguided(given)));
        let v = |x: Tensor<2>, t: &Time| {
            let v = teacher.velocity(x.clone(), t, &embedding);
            unguided
                .iter()
                .fold(v, |v, unguided| (v.clone() - teacher.velocity(x.clone(), t, unguided)) * beyond.clone() + v)
        };
        let mut points = vec![noise(teacher, streams)];
        for [from, to] in knots.windows(2).map(|pair| [progress(pair[0]), progress(pair[1])]) {
            let times: Vec<f32> =
                (0..=substeps).map(|k| time_at(from + (to - from) * k as f32 / substeps as f32)).collect();
            points.push(Solver::Multistep.solve(&v, points[points.len() - 1].clone(), &times, 0.0, &mut || {
                unreachable!("an ODE needs no noise")
            })?);
        }
        Ok(points)
    }
}

impl Objective for Distillation<'_> {
    fn parameters(&self) -> Vec<Parameter> {
        let critic = self.flow.network.parameters().into_iter().filter(|_| self.has_critic);
        self.student
            .network
            .parameters()
            .into_iter()
            .chain(critic.map(|parameter| parameter.prefixed(CRITIC)))
            .collect()
    }

    /// The student's further conditions start with no effect, and a critic starts as the teacher.
    fn start(&self) -> Option<Vec<Tensor<2>>> {
        let ([rows, width], mut weights) = (self.parameters()[0].shape, self.weights.to_vec());
        let further = Tensor::zeros([rows - weights[0].dims()[0], width], self.teacher.device());
        weights[0] = Tensor::cat(vec![weights[0].clone(), further], 0);
        weights.extend(self.weights.iter().filter(|_| self.has_critic).cloned());
        Some(weights)
    }

    fn tokens(&self) -> usize {
        self.student.network.tokens() * JUMPS.iter().sum::<usize>()
    }

    fn validation_size(&self) -> usize {
        if self.student.network.unet.is_some() { 16 } else { 512 }
    }

    fn is_endless(&self) -> bool {
        true
    }

    fn loss(&self, mut weights: Vec<Tensor<2>>, batch: &Batch, part: Range<usize>) -> Result<Tensor<2>, Error> {
        let is_guided = self.is_guided && !batch.held_out && batch.stream.clone().uniform() < GUIDED;
        let mut streams: Vec<Stream> = part.map(|k| batch.stream.child(k as u64)).collect();
        let given: Given = streams.iter_mut().map(|stream| self.prompts.draw(stream)).collect();
        // It starts a little below 0, so that 0 itself is learned.
        let scale =
            |stream: &mut Stream| if is_guided { (stream.uniform() * (STRONGEST + 0.3) - 0.3).max(0.0) } else { 1.0 };
        let scales: Vec<f32> = streams.iter_mut().map(scale).collect();
        let critic = weights.split_off(self.weights.len());
        let (student, finest) = (self.student.with(weights), JUMPS[JUMPS.len() - 1]);
        let knots = student.knots(Some(finest)).expect("a student has knots");
        let points = self.paths(&given, &scales, &mut streams, &knots)?;

        let (mut starts, mut targets, mut times, mut rows) = (Vec::new(), Vec::new(), Vec::new(), Given::default());
        for (steps, from) in
            JUMPS.into_iter().flat_map(|steps| (0..finest).step_by(finest / steps).map(move |from| (steps, from)))
        {
            let to = from + finest / steps;
            starts.push(points[from].clone());
            targets.push((points[to].clone() - points[from].clone()) / (knots[to] - knots[from]));
            times.extend(std::iter::repeat_n(knots[from], given.rows()));
            given.iter().zip(&scales).for_each(|(given, &scale)| rows.push(&student.with_jump(given, scale, steps)));
        }
        let error = student.velocity(Tensor::cat(starts, 0), &Time::each(times), &student.embed(&rows))
            - Tensor::cat(targets, 0);
        let single = if self.has_critic { ANCHOR } else { 1.0 };
        let shares = (0..rows.rows()).map(|row| if row < given.rows() { single } else { 1.0 }).collect();
        let errors = (error.square().mean_dim(1) + BEND * BEND).sqrt() - BEND;
        let loss = (errors * upload(shares, rows.rows(), self.teacher.device())).sum().reshape([1, 1]);
        if critic.is_empty() || batch.held_out {
            return Ok(loss);
        }
        // The matching term's value means nothing, so only its gradient is kept.
        let matching = matching_loss([&student, &self.flow.with(critic), self.teacher], &given, &mut streams);
        Ok(loss + matching.clone() - matching.without_autodiff())
    }
}
