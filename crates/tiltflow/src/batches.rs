//! What every job on a model shares: drawing a batch, and spreading batches over lanes.

use std::ops::Range;

use tiltflow_kernels::Stream;
use tiltflow_sampler::{Aim, Pull, Sampler};

use crate::{Error, Model, Observer, Result, Status, error::require, model::Origin};

/// The decoded values that a lane may hold at once.
const MOST_VALUES: usize = 1 << 21;
const REDRAWS: u64 = 3;
const MOST_REALS_REDRAWN: usize = 32;

/// The stream with which a sample's counts are drawn.
pub(crate) fn emission(root: &Stream, sample: usize) -> Stream {
    root.child(sample as u64).child(u64::MAX - 1)
}

impl Model<'_> {
    /// One sample for each aim, in model units. A network carries a smooth law on past a hard bound, such as a prior's
    /// edge, and drawing again what lands there truncates it.
    pub(crate) fn draw(
        &self,
        sampler: &Sampler,
        pull: Option<Pull>,
        aims: &[Aim],
        mut streams: Vec<Stream>,
    ) -> Result<Vec<f32>> {
        let (dim, mut scratch) = (self.field.dim(), vec![0.0; self.codec.headings.len()]);
        let draw = |aims: &[Aim], streams: &mut [Stream]| match pull {
            Some(pull) => sampler.draw_pulled(self.models(), pull, aims, streams),
            None => sampler.draw(self.models(), aims, streams),
        };
        let mut x = draw(aims, &mut streams)?;
        let mut pending: Vec<(usize, Stream)> = streams.into_iter().enumerate().collect();
        for attempt in 0..if self.redraws() { REDRAWS } else { 0 } {
            pending.retain(|(row, _)| self.codec.decode(&x[row * dim..][..dim], &mut scratch));
            if pending.is_empty() {
                break;
            }
            let (aims, mut streams): (Vec<_>, Vec<_>) =
                pending.iter().map(|(row, stream)| (aims[*row].clone(), stream.child(attempt))).unzip();
            let again = draw(&aims, &mut streams)?;
            pending
                .iter()
                .zip(again.chunks_exact(dim))
                .for_each(|((row, _), again)| x[row * dim..][..dim].copy_from_slice(again));
        }
        Ok(x)
    }

    /// A wide row would nearly always overshoot somewhere.
    pub(crate) fn redraws(&self) -> bool {
        self.codec.reals() <= MOST_REALS_REDRAWN && self.latent.is_none()
    }

    /// The plain conditional for each of `samples`, with the conditions that `given` has for it and its stream under `root`.
    pub(crate) fn draw_plain<'g>(
        &self,
        samples: Range<usize>,
        root: &Stream,
        given: impl Fn(usize) -> &'g [f32],
    ) -> Result<Vec<f32>> {
        let (aims, streams): (Vec<_>, _) =
            samples.map(|sample| (Aim::given(given(sample), 1.0), root.child(sample as u64))).unzip();
        self.draw(&Sampler::default(), None, &aims, streams)
    }

    /// The same as rows of generated `columns`, in the data's units.
    pub(crate) fn sample_plain<'g>(
        &self,
        samples: Range<usize>,
        root: &Stream,
        given: impl Fn(usize) -> &'g [f32],
        columns: &[usize],
    ) -> Result<Vec<f64>> {
        let z = self.draw_plain(samples.clone(), root, given)?;
        Ok(self.decode(&self.expand(z, |row| emission(root, samples.start + row)), columns))
    }

    /// Runs `work` on each `chunk` of `0..total`, a few at once, and hands the results to `sink` in order.
    pub(crate) fn in_chunks<T: Send>(
        &self,
        (total, chunk): (usize, usize),
        observer: &dyn Observer,
        work: impl Fn(Range<usize>) -> Result<T> + Sync + Send,
        mut sink: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let wave = chunk * self.engine.lanes() * 4;
        for first in (0..total).step_by(wave) {
            let end = total.min(first + wave);
            let chunks = (first..end).step_by(chunk).map(|start| start..end.min(start + chunk)).collect();
            let results = self
                .engine
                .map(chunks, |rows| if observer.should_stop() { Err(Error::Interrupted) } else { work(rows) });
            results.into_iter().try_for_each(|result| sink(result?))?;
            observer.status(Status { done: Some(end as f64 / total as f64), count: end as u64, loss: None });
        }
        Ok(())
    }

    /// The rows that a lane takes at once, unless the caller says.
    pub(crate) fn chunk_rows(&self, total: usize) -> usize {
        let most = MOST_VALUES / self.codec.headings.len();
        self.engine.chunk_rows(self.field.tokens()).min(most).min(total.div_ceil(self.engine.lanes())).max(1)
    }

    /// A network can extrapolate to a combination of categories that it never saw. A mixture cannot.
    pub(crate) fn warn_of_unseen(&self, combination: &str, observer: &dyn Observer) -> Result<()> {
        require(
            matches!(self.origin, Origin::Run(_)),
            format!("no component of the mixture has {combination}. --add guides by each condition apart"),
        )?;
        observer.note(&format!("warning: no training row had {combination}, so this is an extrapolation"));
        Ok(())
    }

    /// [`Model::in_chunks`], with the results joined.
    pub(crate) fn collect_chunks<T: Send>(
        &self,
        sizes: (usize, usize),
        observer: &dyn Observer,
        work: impl Fn(Range<usize>) -> Result<Vec<T>> + Sync + Send,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.in_chunks(sizes, observer, work, |found| {
            all.extend(found);
            Ok(())
        })?;
        Ok(all)
    }

    /// Rows in model units as rows of generated `columns` in the data's.
    pub(crate) fn decode(&self, x: &[f32], columns: &[usize]) -> Vec<f64> {
        let (mut row, mut values) = (vec![f64::NAN; self.codec.headings.len()], Vec::new());
        for x in x.chunks_exact(self.codec.width()) {
            self.codec.decode(x, &mut row);
            values.extend(columns.iter().map(|&column| row[column]));
        }
        values
    }
}
