//! A first look at a finished run.

use tiltflow_data::Coding;
use tiltflow_kernels::{Engine, Purpose, Stream};
use tiltflow_model::{Flow, Given};
use tiltflow_sampler::{Sampler, Solver};
use tiltflow_trainer::Rows;

use crate::{
    Model, Result, Silent,
    plot::{self, Images, Picture, Series},
};

const PLOTTED: usize = 500;
const IN_A_ROW: usize = 12;
const MOST_ROWS: usize = 20;

/// A generous estimate of the time that the plots and the preview take, for a core that does 25 GFLOP/s.
pub(crate) fn seconds_needed(flow: &Flow, engine: &Engine) -> f64 {
    let flops = 2 * flow.network.parameter_count() * PLOTTED * Solver::default().default_steps();
    0.15 + flops as f64 / (25e9 * engine.lanes().min(4) as f64)
}

/// For images, a row for each class. For a table, samples over real rows with the same conditions.
pub(crate) fn draw(model: &Model, Rows { dataset, split }: Rows) -> Result<Picture> {
    let codec = &model.codec;
    let Ok(images) = Images::new(codec) else {
        let (columns, mut real) = (plot::choose_columns(codec), Vec::new());
        let rows: Vec<usize> = split.held.iter().chain(&split.train).copied().take(PLOTTED).collect();
        let mut stream = Stream::new(0, Purpose::Validation);
        for &row in &rows {
            dataset.encoded.draw(row, &mut stream, &mut real);
        }
        let made = model.draw_all(&rows.iter().cycle().take(PLOTTED).map(|&row| dataset.given(row)).collect())?;
        let series = [("real", real), ("samples", made)]
            .map(|(label, x)| Series { label: label.into(), values: model.decode(&x, &columns) });
        return Ok(plot::pairs(
            &columns.iter().map(|&column| codec.headings[column].clone()).collect::<Vec<_>>(),
            &series,
        ));
    };
    let (mut rows, mut labels) = (Vec::new(), Vec::new());
    match codec.categories().next().map(|(condition, place)| (condition.column, &condition.coding, place)) {
        Some((Some(column), Coding::Levels(levels), place)) => {
            for (level, value) in levels.iter().take(MOST_ROWS).enumerate() {
                rows.extend(
                    split
                        .train
                        .iter()
                        .filter(|&&row| dataset.given(row)[place] as usize == level)
                        .cycle()
                        .take(IN_A_ROW),
                );
                labels.push(codec.headings[column].show(value.unwrap_or(f64::NAN)).to_string());
            }
        }
        _ => rows.extend(split.train.iter().cycle().take(64)),
    }
    let made = model.draw_all(&rows.into_iter().map(|&row| dataset.given(row)).collect())?;
    Ok(images.sheet(&model.decode(&made, &codec.generated), &labels))
}

impl Model<'_> {
    /// A plain conditional sample for each row, in model units.
    pub(crate) fn draw_all(&self, given: &Given) -> Result<Vec<f32>> {
        let (root, mut all) = (Stream::new(0, Purpose::Sample), Vec::new());
        let draw = |rows: std::ops::Range<usize>| {
            let streams = rows.clone().map(|row| root.child(row as u64)).collect();
            self.draw(&Sampler::default(), &rows.map(|row| given.row(row)).collect(), streams)
        };
        self.in_chunks((given.rows(), self.chunk_rows(given.rows())), &Silent, draw, |x| {
            all.extend(x);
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
