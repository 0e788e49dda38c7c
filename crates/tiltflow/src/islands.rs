//! Spreading islands of particles over lanes.

use std::ops::Range;

use tiltflow_kernels::{Purpose, Stream};
use tiltflow_sampler::ISLAND;

use crate::{Drawn, Error, Model, Observer, Result, reward::Mean};

/// One island's samples as rows, and what they were chosen from.
pub(crate) struct Island {
    pub values: Vec<f64>,
    /// Their rewards, if there is one.
    pub rewards: Vec<f64>,
    pub particles: usize,
    pub effective: f64,
}

impl Model<'_> {
    /// `n` samples for each of `groups`, in order. `draw` is told an island's samples, all of one group, and its own stream.
    pub(crate) fn in_islands(
        &self,
        (groups, n, seed): (usize, usize, u64),
        observer: &dyn Observer,
        sink: &mut dyn FnMut(&[f64]) -> Result<()>,
        draw: impl Fn(Range<usize>, &Stream) -> Result<Island> + Sync + Send,
    ) -> Result<Drawn> {
        let (root, islands, rows) = (Stream::new(seed, Purpose::Sample), n.div_ceil(ISLAND), groups * n);
        let draw = |island: Range<usize>| {
            let (start, first) = (island.start / islands * n, island.start % islands * ISLAND);
            let found = draw(start + first..start + n.min(first + ISLAND), &root.child(island.start as u64));
            found.map_err(|error| if observer.should_stop() { Error::Interrupted } else { error })
        };
        let (mut particles, mut effective, mut mean) = (0, 0.0, Mean::default());
        self.in_chunks((islands * groups, 1), observer, draw, |island| {
            (particles, effective) = (particles + island.particles, effective + island.effective);
            mean = mean.with(&island.rewards);
            sink(&island.values)
        })?;
        observer
            .note(&format!("effective sample size: {effective:.0}, among {particles} particles, for {rows} samples"));
        Ok(Drawn {
            rows,
            particles: Some(particles),
            effective_sample_size: Some(effective),
            reward_before: None,
            reward_after: (mean.count > 0).then(|| mean.value()),
        })
    }
}
