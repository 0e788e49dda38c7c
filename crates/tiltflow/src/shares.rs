//! A last correction to a table's flow, so that each level is sampled as often as it occurs.
//!
//! Weight decay shrinks the ties between columns, and the ODE turns that into errors of a percent or two in their
//! shares. Moving each logit's bias by the log of the ratio removes most of it, as in iterative proportional fitting.

use burn::tensor::Tensor;
use tiltflow_data::Dataset;
use tiltflow_kernels::{Purpose, Stream, upload};
use tiltflow_model::Flow;
use tiltflow_sampler::Solver;

use crate::{Model, Observer, Result};

/// The share of the training's arithmetic that is spent on this.
pub(crate) const EFFORT: f64 = 0.04;
/// The share of the samples that each round takes, and how much of the error it corrects.
const ROUNDS: [(f64, f32); 3] = [(0.2, 0.8), (0.3, 0.6), (0.5, 0.6)];
/// With fewer samples their own noise is as large as the error. More gain nothing.
const SAMPLES: [f64; 2] = [30_000.0, 1_000_000.0];

/// Corrects `weights`, which `model` is then given, after training on this many examples.
pub(crate) fn correct(
    model: &mut Model,
    flow: &Flow,
    weights: &mut [Tensor<2>],
    (dataset, examples): (&Dataset, u64),
    observer: &dyn Observer,
) -> Result<()> {
    // A training example costs three calls of the network.
    let samples = (3.0 * examples as f64 * EFFORT / Solver::default().default_steps() as f64).min(SAMPLES[1]);
    if flow.shares.is_empty() || flow.anchored || samples < SAMPLES[0] {
        return Ok(());
    }
    let (layout, bias) = (flow.with(weights.to_vec()).layout().clone(), weights.len() - 1);
    for (round, (share, gain)) in (0..).zip(ROUNDS) {
        let (count, root) = ((samples * share) as usize, Stream::new(round, Purpose::Validation));
        let draw = |part: std::ops::Range<usize>| {
            let x = model.draw_plain(part, &root, |sample| dataset.given(sample * dataset.rows() / count))?;
            let level =
                |row: &[f32], block: &std::ops::Range<usize>| block.clone().max_by(|&a, &b| row[a].total_cmp(&row[b]));
            Ok(x.chunks_exact(layout.width())
                .flat_map(|row| layout.blocks().iter().filter_map(move |block| level(row, block)))
                .collect::<Vec<_>>())
        };
        let mut counts = vec![0.0f32; layout.width()];
        model.in_chunks((count, model.chunk_rows(count)), observer, draw, |levels| {
            levels.into_iter().for_each(|level| counts[level] += 1.0);
            Ok(())
        })?;
        // Five more of each keeps a rare level's noise out of its bias.
        let moves = flow
            .shares
            .iter()
            .flatten()
            .zip(&counts[flow.reals..])
            .map(|(share, found)| gain * ((share * count as f32 + 5.0) / (found + 5.0)).ln());
        weights[bias] = weights[bias].clone()
            + upload(std::iter::repeat_n(0.0, flow.reals).chain(moves).collect(), 1, model.engine.device());
        model.field = Box::new(flow.with(weights.to_vec()));
    }
    Ok(())
}
