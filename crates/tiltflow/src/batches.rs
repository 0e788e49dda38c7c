//! What every job on a model shares: checking conditions, drawing a batch, and spreading batches over lanes.

use std::ops::Range;

use tiltflow_data::{Query, names};
use tiltflow_kernels::Stream;
use tiltflow_model::Given;
use tiltflow_sampler::Sampler;

use crate::{Error, Model, Observer, Result, Status, error::require};

const REDRAWS: u64 = 3;
const MOST_REALS_REDRAWN: usize = 32;

impl Model<'_> {
    /// One sample for each row of `given`, in model units. A network carries a smooth law on past a hard bound, such as
    /// a prior's edge, and drawing again what lands there truncates it. A wide row would nearly always overshoot somewhere.
    pub(crate) fn draw(&self, sampler: &Sampler, given: &Given, mut streams: Vec<Stream>) -> Result<Vec<f32>> {
        let (dim, mut scratch) = (self.field.dim(), vec![0.0; self.codec.headings.len()]);
        let mut x = sampler.draw(self.field.as_ref(), given, &mut streams)?;
        let mut pending: Vec<(usize, Stream)> = streams.into_iter().enumerate().collect();
        for attempt in 0..if self.codec.reals() <= MOST_REALS_REDRAWN { REDRAWS } else { 0 } {
            pending.retain(|(row, _)| self.codec.decode(&x[row * dim..][..dim], &mut scratch));
            if pending.is_empty() {
                break;
            }
            let mut streams: Vec<Stream> = pending.iter().map(|(_, stream)| stream.child(attempt)).collect();
            let again = sampler.draw(
                self.field.as_ref(),
                &pending.iter().map(|(row, _)| given.row(*row)).collect(),
                &mut streams,
            )?;
            pending
                .iter()
                .zip(again.chunks_exact(dim))
                .for_each(|((row, _), again)| x[row * dim..][..dim].copy_from_slice(again));
        }
        Ok(x)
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
        self.engine.chunk_rows().min(total.div_ceil(self.engine.lanes())).max(1)
    }

    /// Refuses what the model has not learned, and warns of a combination of categories that it never saw.
    pub(crate) fn check_query(&self, query: &Query, guidance: f32, observer: &dyn Observer) -> Result<()> {
        query.notes.iter().for_each(|note| observer.note(note));
        let count = self.codec.conditions.len();
        let given = (0..count).filter(|&index| query.gives(index)).count();
        require(given > 0 || guidance <= 1.0, "--guidance has no effect unless a condition is given")?;
        let needs_nulls = count > 0 && (given < count || guidance != 1.0);
        require(
            self.has_nulls || !needs_nulls,
            "this run was trained with train.dropout = 0, so it needs every condition, and --guidance 1",
        )?;
        let Some(row) = query.first_unseen(&self.codec) else { return Ok(()) };
        let combination = names::printable(&query.describe(&self.codec, row));
        require(self.path.is_dir(), format!("no component of the mixture has {combination}"))?;
        observer.note(&format!("warning: no training row had {combination}, so its samples are an extrapolation"));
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
        for x in x.chunks_exact(self.field.dim()) {
            self.codec.decode(x, &mut row);
            values.extend(columns.iter().map(|&column| row[column]));
        }
        values
    }
}
