//! Drawing a request's samples in pieces, spread over lanes: batches, or islands of particles.
//!
//! A shard draws each piece of the whole job that holds any of its samples, so that even their rounding is the same.

use std::ops::Range;

use tiltflow_kernels::{Purpose, Stream};
use tiltflow_sampler::ISLAND;

use crate::{Drawn, Error, Model, Observer, Request, Result, reward::Mean};

/// Some samples as rows, and the particles that they were chosen from.
#[derive(Default)]
pub(crate) struct Piece {
    pub values: Vec<f64>,
    /// Their rewards, if there is one.
    pub rewards: Vec<f64>,
    pub particles: usize,
    pub effective: f64,
}

/// A request, and the groups for each of which it wants `n` samples.
type Job<'a> = (&'a Request, usize);
type Sink<'a> = &'a mut dyn FnMut(&[f64]) -> Result<()>;

impl Model<'_> {
    /// `draw` is told `chunk` samples at a time, unless the request has a size of its own.
    pub(crate) fn in_batches(
        &self,
        (request, groups): Job,
        chunk: usize,
        observer: &dyn Observer,
        sink: Sink,
        draw: impl Fn(Range<usize>) -> Result<Piece> + Sync + Send,
    ) -> Result<Drawn> {
        let (chunk, total) = (request.batch_size.unwrap_or(chunk), request.n * groups);
        let samples = |piece: usize| piece * chunk..total.min((piece + 1) * chunk);
        let wanted = request.samples(groups);
        let drawn = self.in_pieces(wanted, |sample| sample / chunk, samples, observer, sink, |k| draw(samples(k)))?;
        Ok(Drawn { particles: None, effective_sample_size: None, ..drawn })
    }

    /// `draw` is told an island's samples, all of one group, and its own stream.
    pub(crate) fn in_islands(
        &self,
        (request, groups): Job,
        observer: &dyn Observer,
        sink: Sink,
        draw: impl Fn(Range<usize>, &Stream) -> Result<Piece> + Sync + Send,
    ) -> Result<Drawn> {
        let (root, n, each) = (Stream::new(request.seed, Purpose::Sample), request.n, request.n.div_ceil(ISLAND));
        let samples = |island: usize| {
            let (start, first) = (island / each * n, island % each * ISLAND);
            start + first..start + n.min(first + ISLAND)
        };
        let draw = |island: usize| {
            let found = draw(samples(island), &root.child(island as u64));
            found.map_err(|error| if observer.should_stop() { Error::Interrupted } else { error })
        };
        let island_of = |sample: usize| sample / n * each + sample % n / ISLAND;
        let drawn = self.in_pieces(request.samples(groups), island_of, samples, observer, sink, draw)?;
        if let Drawn { rows, particles: Some(particles), effective_sample_size: Some(effective), .. } = drawn {
            observer.note(&format!(
                "effective sample size: {effective:.0}, among {particles} particles, for {rows} samples"
            ));
        }
        Ok(drawn)
    }

    fn in_pieces(
        &self,
        wanted: Range<usize>,
        piece_of: impl Fn(usize) -> usize,
        samples: impl Fn(usize) -> Range<usize>,
        observer: &dyn Observer,
        sink: Sink,
        draw: impl Fn(usize) -> Result<Piece> + Sync + Send,
    ) -> Result<Drawn> {
        let (first, last) = (piece_of(wanted.start), piece_of(wanted.end - 1));
        let (mut particles, mut effective, mut mean) = (0, 0.0, Mean::default());
        let draw = |k: Range<usize>| Ok((first + k.start, draw(first + k.start)?));
        self.in_chunks((last + 1 - first, 1), observer, draw, |(k, piece)| {
            let all = samples(k);
            let kept = wanted.start.saturating_sub(all.start)..all.len().min(wanted.end - all.start);
            let width = piece.values.len() / all.len();
            (particles, effective) = (particles + piece.particles, effective + piece.effective);
            mean = mean.with(piece.rewards.get(kept.clone()).unwrap_or_default());
            sink(&piece.values[kept.start * width..kept.end * width])
        })?;
        Ok(Drawn {
            rows: wanted.len(),
            particles: Some(particles),
            effective_sample_size: Some(effective),
            reward_before: None,
            reward_after: (mean.count > 0).then(|| mean.value()),
        })
    }
}
